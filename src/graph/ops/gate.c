#include "graph/ops.h"

static bool gate_infer(ls_node *node) {
    node->type.width /= 2;
    return node->in_type[0].width % 2 == 0;
}

static void gate_row(const ls_row *row) {
    const ls_kernels *kernels = row->host->kernels;
    const float *x = row->in[0];
    kernels->activate[row->node->attr.activation](row->out, x, row->width);
    kernels->multiply(row->out, row->out, x + row->width, row->width);
}

static void backward_row(const ls_row *row) {
    const ls_kernels *kernels = row->host->kernels;
    ls_activation activation = row->node->attr.activation;
    size_t half = row->width / 2;
    const float *x = row->in[0], *dy = row->in[1];
    float *left = row->out, *right = left + half;
    kernels->multiply(left, dy, x + half, half);
    kernels->activate_grad[activation](left, left, x, half);
    kernels->activate[activation](right, x, half);
    kernels->multiply(right, right, dy, half);
}

/* in: x, dy */
static const ls_op backward = {.name = "gate_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void gate_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {node->in[0], dy}, .attr = node->attr});
}

const ls_op ls_op_gate = {
    .name = "gate", .kind = LS_OP_ROWWISE, .infer = gate_infer, .grad = gate_grad, .row = gate_row};

ls_value ls_gate(ls_graph *graph, ls_value x, ls_activation activation) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_gate, .in = {x}, .attr.activation = activation});
}
