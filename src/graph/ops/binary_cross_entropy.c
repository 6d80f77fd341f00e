#include "graph/ops.h"

static bool loss_infer(ls_node *node) {
    node->type.width = 1;
    return node->in_type[1].width == node->in_type[0].width && node->in_type[1].rows == node->type.rows;
}

static void loss_row(const ls_row *row) {
    size_t width = row->node->in_type[0].width;
    row->out[0] = row->host->kernels->logistic_loss(row->in[0], row->in[1], width) / (float)width;
}

static void backward_row(const ls_row *row) {
    const ls_kernels *kernels = row->host->kernels;
    const float *dy = row->in[2];
    kernels->activate[LS_SIGMOID](row->out, row->in[0], row->width);
    kernels->scale_difference(row->out, row->out, row->in[1], *dy / (float)row->width, row->width);
}

/* in: logits, targets, dy */
static const ls_op backward = {
    .name = "binary_cross_entropy_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void targets_backward_row(const ls_row *row) {
    const float *dy = row->in[1];
    row->host->kernels->scale(row->out, row->in[0], -*dy / (float)row->width, row->width);
}

/* in: logits, dy. It is pruned where the targets are the batch's own. */
static const ls_op targets_backward = {
    .name = "binary_targets_grad", .kind = LS_OP_ROWWISE, .row = targets_backward_row};

static void loss_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {node->in[0], node->in[1], dy}});
    din[1] = ls_graph_append(graph, (ls_node){.op = &targets_backward, .in = {node->in[0], dy}});
}

const ls_op ls_op_binary_cross_entropy = {.name = "binary_cross_entropy",
                                          .kind = LS_OP_ROWWISE,
                                          .infer = loss_infer,
                                          .grad = loss_grad,
                                          .row = loss_row};

ls_value ls_binary_cross_entropy(ls_graph *graph, ls_value logits, ls_value targets) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_binary_cross_entropy, .in = {logits, targets}});
}
