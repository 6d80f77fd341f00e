#include "graph/ops.h"

static bool first_row_infer(ls_node *node) {
    node->type.rows = LS_ROWS_SAMPLE;
    return node->in_type[0].rows == LS_ROWS_TOKEN;
}

static ls_status first_row_run(const ls_call *call) {
    size_t bytes = call->node->type.width * sizeof(float);
    const char *x = call->in[0];
    for (size_t s = 0; s < call->host->pass->samples; s++)
        memcpy((char *)call->out + s * bytes, x + (size_t)call->host->offsets[s] * bytes, bytes);
    return LS_OK;
}

static bool backward_infer(ls_node *node) {
    node->type.rows = LS_ROWS_TOKEN;
    return true;
}

static ls_status backward_run(const ls_call *call) {
    size_t bytes = call->node->type.width * sizeof(float);
    const char *dy = call->in[0];
    memset(call->out, 0, call->host->pass->tokens * bytes);
    for (size_t s = 0; s < call->host->pass->samples; s++)
        memcpy((char *)call->out + (size_t)call->host->offsets[s] * bytes, dy + s * bytes, bytes);
    return LS_OK;
}

/* in: dy */
static const ls_op backward = {
    .name = "first_row_grad", .kind = LS_OP_SAMPLEWISE, .infer = backward_infer, .run = backward_run};

static void first_row_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                           ls_value *din) {
    (void)node, (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy}});
}

const ls_op ls_op_first_row = {.name = "first_row",
                               .kind = LS_OP_SAMPLEWISE,
                               .infer = first_row_infer,
                               .grad = first_row_grad,
                               .run = first_row_run};

ls_value ls_first_row(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_first_row, .in = {x}});
}
