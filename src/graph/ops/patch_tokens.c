#include "graph/ops/patch_tokens.h"

enum {
    PATCHES,
    CLASS_TOKEN,
    POSITIONS
};

static bool patch_tokens_infer(ls_node *node) {
    ls_type positions = node->in_type[POSITIONS];
    node->type.rows = LS_ROWS_TOKEN;
    node->type.width = positions.width;
    return node->in_type[PATCHES].rows == LS_ROWS_SAMPLE && positions.height == node->attr.sample_tokens &&
           ls_type_size(node->in_type[CLASS_TOKEN]) == positions.width &&
           node->in_type[PATCHES].width + positions.width == ls_type_size(positions);
}

static void sample_task(void *argument, size_t sample, size_t thread) {
    (void)thread;
    const ls_call *call = argument;
    size_t width = call->node->type.width, patches = call->node->in_type[PATCHES].width;
    const float *positions = call->in[POSITIONS];
    float *out = (float *)call->out + sample * (width + patches);
    call->host->kernels->add(out, call->in[CLASS_TOKEN], positions, width);
    call->host->kernels->add(out + width, (const float *)call->in[PATCHES] + sample * patches,
                             positions + width, patches);
}

static ls_status patch_tokens_run(const ls_call *call) {
    ls_pool_run(call->host->pool, call->host->pass->samples, sample_task, (void *)call);
    return LS_OK;
}

static bool sample_rows_infer(ls_node *node) {
    node->type.rows = LS_ROWS_SAMPLE;
    node->type.width *= node->attr.sample_tokens;
    return true;
}

static ls_status sample_rows_run(const ls_call *call) {
    memcpy(call->out, call->in[0], call->host->pass->samples * call->node->type.width * sizeof(float));
    return LS_OK;
}

/* A sample's tokens side by side.  in: dy */
static const ls_op sample_rows = {.name = "patch_tokens_grad",
                                  .kind = LS_OP_SAMPLEWISE,
                                  .infer = sample_rows_infer,
                                  .run = sample_rows_run};

static void patch_tokens_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                              ls_value *din) {
    (void)result;
    ls_value rows = ls_graph_append(graph, (ls_node){.op = &sample_rows, .in = {dy}, .attr = node->attr});
    ls_sum_columns(graph, rows, 0, node->in[POSITIONS]);
    ls_sum_columns(graph, ls_columns(graph, rows, 0, node->type.width), 0, node->in[CLASS_TOKEN]);
    din[PATCHES] = ls_columns(graph, rows, node->type.width, node->in_type[PATCHES].width);
}

static const ls_op patch_tokens = {.name = "patch_tokens",
                                   .kind = LS_OP_SAMPLEWISE,
                                   .infer = patch_tokens_infer,
                                   .grad = patch_tokens_grad,
                                   .run = patch_tokens_run};

ls_value ls_patch_tokens(ls_graph *graph, ls_image patches, ls_value class_token, ls_value positions) {
    return ls_graph_append(graph, (ls_node){.op = &patch_tokens,
                                            .in = {patches.value, class_token, positions},
                                            .attr.sample_tokens = 1 + patches.height * patches.width});
}
