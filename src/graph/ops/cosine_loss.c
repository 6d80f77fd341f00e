/* Sentence-transformers' CosineSimilarityLoss. A group holds whole pairs. */
#include "graph/ops/similarity.h"

static float error_of(const ls_call *call, size_t first) {
    size_t width = call->node->in_type[0].width;
    const float *x = (const float *)call->in[0] + first * width, *targets = call->in[1];
    return call->host->kernels->dot(x, x + width, width) - targets[first];
}

static bool cosine_infer(ls_node *node) {
    node->type.width = 1;
    return node->type.rows == LS_ROWS_SAMPLE && node->in_type[1].width == 1;
}

static ls_status cosine_run(const ls_call *call) {
    float *losses = call->out;
    for (size_t first = 0; first + 1 < call->host->pass->samples; first += 2) {
        float error = error_of(call, first);
        losses[first] = error * error;
        losses[first + 1] = 0;
    }
    return LS_OK;
}

static ls_status backward_run(const ls_call *call) {
    size_t width = call->node->type.width;
    const float *x = call->in[0], *dy = call->in[2];
    float *dx = call->out;
    for (size_t first = 0; first + 1 < call->host->pass->samples; first += 2) {
        float factor = 2 * error_of(call, first) * dy[first];
        call->host->kernels->scale(dx + first * width, x + (first + 1) * width, factor, width);
        call->host->kernels->scale(dx + (first + 1) * width, x + first * width, factor, width);
    }
    return LS_OK;
}

/* in: x, targets, dy */
static const ls_op backward = {.name = "cosine_loss_grad", .kind = LS_OP_GROUPWISE, .run = backward_run};

static void cosine_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {node->in[0], node->in[1], dy}});
}

static const ls_op cosine_loss = {.name = "cosine_loss",
                                  .kind = LS_OP_GROUPWISE,
                                  .infer = cosine_infer,
                                  .grad = cosine_grad,
                                  .run = cosine_run};

ls_value ls_cosine_loss(ls_graph *graph, ls_value x, ls_value targets) {
    return ls_graph_append(graph, (ls_node){.op = &cosine_loss, .in = {x, targets}});
}
