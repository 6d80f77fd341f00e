#include "graph/ops.h"
#include "kernels/scalar.h"

static bool cross_entropy_infer(ls_node *node) {
    node->type.width = 1;
    return node->in_type[1].dtype == LS_I32;
}

static void cross_entropy_row(const ls_row *row) {
    const float *logits = row->in[0];
    const int32_t *label = row->in[1];
    float largest, sum = row->host->kernels->exp_sum(logits, row->node->in_type[0].width, &largest);
    row->out[0] = (float)(ls_log(sum) + ((double)largest - logits[*label]));
}

static void backward_row(const ls_row *row) {
    const int32_t *label = row->in[1];
    const float *dy = row->in[2];
    row->host->kernels->softmax(row->out, row->in[0], 1, row->width, row->width, 1);
    row->out[*label] -= 1;
    row->host->kernels->scale(row->out, row->out, *dy, row->width);
}

/* in: logits, labels, dy */
static const ls_op backward = {.name = "cross_entropy_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void cross_entropy_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                               ls_value *din) {
    (void)result;
    din[0] = ls_graph_add(graph, (ls_node){.op = &backward, .in = {node->in[0], node->in[1], dy}});
}

const ls_op ls_op_cross_entropy = {.name = "cross_entropy",
                                   .kind = LS_OP_ROWWISE,
                                   .infer = cross_entropy_infer,
                                   .grad = cross_entropy_grad,
                                   .row = cross_entropy_row};

ls_value ls_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels) {
    return ls_graph_add(graph, (ls_node){.op = &ls_op_cross_entropy, .in = {logits, labels}});
}
