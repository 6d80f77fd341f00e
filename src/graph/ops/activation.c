#include "graph/ops.h"

static void activation_row(const ls_row *row) {
    row->host->kernels->activate[row->node->attr.activation](row->out, row->in[0], row->width);
}

static void backward_row(const ls_row *row) {
    row->host->kernels->activate_grad[row->node->attr.activation](row->out, row->in[0], row->in[1],
                                                                  row->width);
}

/* in: dy, x */
static const ls_op backward = {.name = "activation_grad", .kind = LS_OP_ELEMENTWISE, .row = backward_row};

static void activation_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                            ls_value *din) {
    /* A ReLU's result has the same slope as its input, and is kept for the next layer anyway. */
    ls_value x = node->attr.activation == LS_RELU ? result : node->in[0];
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, x}, .attr = node->attr});
}

const ls_op ls_op_activation = {
    .name = "activation", .kind = LS_OP_ELEMENTWISE, .grad = activation_grad, .row = activation_row};

ls_value ls_activate(ls_graph *graph, ls_value x, ls_activation activation) {
    return ls_graph_append(graph,
                           (ls_node){.op = &ls_op_activation, .in = {x}, .attr.activation = activation});
}

ls_value ls_sigmoid(ls_graph *graph, ls_value x) {
    return ls_activate(graph, x, LS_SIGMOID);
}
