/* Sentence-transformers' pooling. Every mode but the maximum is a weighted sum of a sample's tokens. */
#include "graph/ops.h"

#include <math.h>

/* One sample's tokens: those in [start, length) are pooled. */
typedef struct span {
    const float *x;
    size_t start, length, width;
} span;

static span sample_span(const ls_call *call, size_t sample) {
    const int32_t *offsets = call->host->offsets, *starts = call->in[1];
    size_t width = call->node->in_type[0].width, length = (size_t)(offsets[sample + 1] - offsets[sample]);
    size_t start = starts ? LS_MIN((size_t)starts[sample], length - 1) : 0;
    return (span){(const float *)call->in[0] + (size_t)offsets[sample] * width, start, length, width};
}

static float token_weight(ls_pooling mode, span tokens, size_t position) {
    switch (mode) {
    case LS_POOL_FIRST:
        return position == tokens.start ? 1 : 0;
    case LS_POOL_LAST:
        return position == tokens.length - 1 ? 1 : 0;
    case LS_POOL_WEIGHTED_MEAN:
        return (float)(position + 1);
    default:
        return 1;
    }
}

static float final_factor(ls_pooling mode, span tokens) {
    float total = 0;
    for (size_t t = tokens.start; t < tokens.length; t++)
        total += token_weight(mode, tokens, t);
    return 1 / (mode == LS_POOL_MEAN_SQRT_LENGTH ? sqrtf(total) : total);
}

/* A row reduction turned on its side: token t goes to lane t mod 16, and each lane is a row of `lanes`. */
static void weighted_sum(const ls_kernels *kernels, float *y, ls_pooling mode, span tokens, float *lanes) {
    size_t width = tokens.width;
    memset(lanes, 0, LS_LANES * width * sizeof *lanes);
    for (size_t t = tokens.start; t < tokens.length; t++) {
        float weight = token_weight(mode, tokens, t);
        if (weight != 0)
            kernels->add_scaled(lanes + t % LS_LANES * width, tokens.x + t * width, weight, width);
    }
    for (size_t half = LS_LANES / 2; half > 0; half /= 2)
        kernels->add(lanes, lanes, lanes + half * width, half * width);
    kernels->scale(y, lanes, final_factor(mode, tokens), width);
}

static void pool_sample(void *job, size_t sample, size_t thread) {
    const ls_call *call = job;
    const ls_poolings *poolings = &call->node->attr.poolings;
    span tokens = sample_span(call, sample);
    float *y = (float *)call->out + sample * call->node->type.width;
    for (size_t i = 0; i < poolings->count; i++, y += tokens.width) {
        if (poolings->modes[i] != LS_POOL_MAX) {
            weighted_sum(call->host->kernels, y, poolings->modes[i], tokens,
                         ls_host_scratch(call->host, thread));
            continue;
        }
        memcpy(y, tokens.x + tokens.start * tokens.width, tokens.width * sizeof *y);
        for (size_t t = tokens.start + 1; t < tokens.length; t++)
            call->host->kernels->maximum(y, tokens.x + t * tokens.width, y, tokens.width);
    }
}

static bool pool_infer(ls_node *node) {
    node->type.rows = LS_ROWS_SAMPLE;
    node->type.width *= node->attr.poolings.count;
    return node->in_type[0].rows == LS_ROWS_TOKEN && node->type.width > 0;
}

static ls_status pool_run(const ls_call *call) {
    LS_TRY(ls_host_reserve(call->host, 0, LS_LANES * call->node->in_type[0].width * sizeof(float)));
    ls_pool_run(call->host->pool, call->host->pass->samples, pool_sample, (void *)call);
    return LS_OK;
}

/* Each column's gradient goes to the first token that holds its maximum. */
static void maximum_backward(float *dx, const float *dy, span tokens) {
    for (size_t column = 0; column < tokens.width; column++) {
        size_t best = tokens.start * tokens.width + column;
        for (size_t at = best; at < tokens.length * tokens.width; at += tokens.width)
            if (tokens.x[at] > tokens.x[best])
                best = at;
        dx[best] += dy[column];
    }
}

static void backward_sample(void *job, size_t sample, size_t thread) {
    (void)thread;
    const ls_call *call = job;
    const ls_poolings *poolings = &call->node->attr.poolings;
    span tokens = sample_span(call, sample);
    const float *dy = (const float *)call->in[2] + sample * call->node->in_type[2].width;
    float *dx = (float *)call->out + (size_t)call->host->offsets[sample] * tokens.width;
    memset(dx, 0, tokens.length * tokens.width * sizeof *dx);
    for (size_t i = 0; i < poolings->count; i++, dy += tokens.width) {
        ls_pooling mode = poolings->modes[i];
        if (mode == LS_POOL_MAX) {
            maximum_backward(dx, dy, tokens);
            continue;
        }
        float factor = final_factor(mode, tokens);
        for (size_t t = tokens.start; t < tokens.length; t++)
            call->host->kernels->add_scaled(dx + t * tokens.width, dy, factor * token_weight(mode, tokens, t),
                                            tokens.width);
    }
}

static ls_status backward_run(const ls_call *call) {
    ls_pool_run(call->host->pool, call->host->pass->samples, backward_sample, (void *)call);
    return LS_OK;
}

/* in: x, start, dy */
static const ls_op backward = {.name = "pool_grad", .kind = LS_OP_SAMPLEWISE, .run = backward_run};

static void pool_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(
        graph, (ls_node){.op = &backward, .in = {node->in[0], node->in[1], dy}, .attr = node->attr});
}

const ls_op ls_op_pool = {
    .name = "pool", .kind = LS_OP_SAMPLEWISE, .infer = pool_infer, .grad = pool_grad, .run = pool_run};

ls_value ls_pool_tokens(ls_graph *graph, ls_value x, ls_value start, ls_poolings poolings) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_pool, .in = {x, start}, .attr.poolings = poolings});
}
