#include "graph/ops.h"

static void softmax_row(const ls_row *row) {
    row->host->kernels->softmax(row->out, row->in[0], 1, row->width, row->width, 1);
}

static void backward_row(const ls_row *row) {
    row->host->kernels->softmax_grad(row->out, row->in[0], row->in[1], row->in[1], 1, row->width, row->width,
                                     1);
}

/* in: dy, y */
static const ls_op backward = {.name = "softmax_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void softmax_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)node;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, result}});
}

const ls_op ls_op_softmax = {
    .name = "softmax", .kind = LS_OP_ROWWISE, .grad = softmax_grad, .row = softmax_row};

ls_value ls_softmax(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_softmax, .in = {x}});
}
