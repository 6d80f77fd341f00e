#include "graph/ops.h"

static bool scale_shift_infer(ls_node *node) {
    return ls_type_size(node->in_type[1]) == node->type.width &&
           (!node->in[2] || ls_type_size(node->in_type[2]) == node->type.width);
}

static void scale_shift_row(const ls_row *row) {
    const ls_kernels *kernels = row->host->kernels;
    const float *weight = row->in[1], *bias = row->in[2];
    if (bias)
        kernels->multiply_add(row->out, row->in[0], weight + row->column, bias + row->column, row->width);
    else
        kernels->multiply(row->out, row->in[0], weight + row->column, row->width);
}

static void scale_shift_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                             ls_value *din) {
    (void)result;
    ls_value x = node->in[0], weight = node->in[1], bias = node->in[2];
    ls_sum_columns(graph, dy, x, weight);
    if (bias)
        ls_sum_columns(graph, dy, 0, bias);
    din[0] = ls_scale_shift(graph, dy, weight, 0);
}

const ls_op ls_op_scale_shift = {.name = "scale_shift",
                                 .kind = LS_OP_ELEMENTWISE,
                                 .infer = scale_shift_infer,
                                 .grad = scale_shift_grad,
                                 .row = scale_shift_row};

ls_value ls_scale_shift(ls_graph *graph, ls_value x, ls_value weight, ls_value bias) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_scale_shift, .in = {x, weight, bias}});
}
