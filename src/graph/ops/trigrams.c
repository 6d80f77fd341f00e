#include "graph/ops.h"

enum {
    NEXT,
    CURRENT,
    PREVIOUS,
    PARTS
};

static bool trigrams_infer(ls_node *node) {
    node->type.width *= PARTS;
    return node->type.rows == LS_ROWS_TOKEN;
}

static void copy_or_zero(float *to, const float *from, size_t n) {
    if (from)
        memcpy(to, from, n * sizeof *to);
    else
        memset(to, 0, n * sizeof *to);
}

static ls_status trigrams_run(const ls_call *call) {
    size_t n = call->node->in_type[0].width;
    const float *x = call->in[0];
    float *y = call->out;
    for (size_t s = 0; s < call->host->pass->samples; s++) {
        int32_t begin = call->host->offsets[s], end = call->host->offsets[s + 1];
        for (int32_t t = begin; t < end; t++, x += n, y += PARTS * n) {
            copy_or_zero(y + NEXT * n, t + 1 < end ? x + n : NULL, n);
            memcpy(y + CURRENT * n, x, n * sizeof *y);
            copy_or_zero(y + PREVIOUS * n, t > begin ? x - n : NULL, n);
        }
    }
    return LS_OK;
}

static bool backward_infer(ls_node *node) {
    node->type.width /= PARTS;
    return true;
}

static ls_status backward_run(const ls_call *call) {
    const ls_kernels *kernels = call->host->kernels;
    size_t n = call->node->type.width, stride = PARTS * n;
    const float *dy = call->in[0];
    float *dx = call->out;
    for (size_t s = 0; s < call->host->pass->samples; s++) {
        int32_t begin = call->host->offsets[s], end = call->host->offsets[s + 1];
        for (int32_t t = begin; t < end; t++, dx += n, dy += stride) {
            memcpy(dx, dy + CURRENT * n, n * sizeof *dx);
            if (t > begin)
                kernels->add(dx, dx, dy - stride + NEXT * n, n);
            if (t + 1 < end)
                kernels->add(dx, dx, dy + stride + PREVIOUS * n, n);
        }
    }
    return LS_OK;
}

/* in: dy */
static const ls_op backward = {
    .name = "trigrams_grad", .kind = LS_OP_SAMPLEWISE, .infer = backward_infer, .run = backward_run};

static void trigrams_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)node, (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy}});
}

const ls_op ls_op_trigrams = {.name = "trigrams",
                              .kind = LS_OP_SAMPLEWISE,
                              .infer = trigrams_infer,
                              .grad = trigrams_grad,
                              .run = trigrams_run};

ls_value ls_trigrams(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_trigrams, .in = {x}});
}
