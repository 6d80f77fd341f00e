#include "graph/ops.h"

static bool squared_error_infer(ls_node *node) {
    node->type.width = 1;
    return node->in_type[1].width == node->in_type[0].width && node->in_type[1].rows == node->type.rows;
}

static void squared_error_row(const ls_row *row) {
    size_t width = row->node->in_type[0].width;
    row->out[0] = row->host->kernels->squared_distance(row->in[0], row->in[1], width) / (float)width;
}

static void backward_row(const ls_row *row) {
    const float *dy = row->in[2];
    row->host->kernels->scale_difference(row->out, row->in[0], row->in[1], 2 * *dy / (float)row->width,
                                         row->width);
}

/* in: x, targets, dy */
static const ls_op backward = {.name = "squared_error_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void squared_error_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                               ls_value *din) {
    (void)result;
    for (size_t i = 0; i < 2; i++) /* the two inputs are alike, but a batch's own values need no gradient */
        if (graph->nodes[node->in[i]].op != &ls_op_input)
            din[i] =
                ls_graph_append(graph, (ls_node){.op = &backward, .in = {node->in[i], node->in[1 - i], dy}});
}

const ls_op ls_op_squared_error = {.name = "squared_error",
                                   .kind = LS_OP_ROWWISE,
                                   .infer = squared_error_infer,
                                   .grad = squared_error_grad,
                                   .row = squared_error_row};

ls_value ls_squared_error(ls_graph *graph, ls_value x, ls_value targets) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_squared_error, .in = {x, targets}});
}
