/* Where a chunk meets a loss over the whole batch: its rows go out, and their gradient comes back. */
#include "graph/ops/similarity.h"

static float *place_in_batch(const ls_call *call) {
    return (float *)call->in[1] + call->host->pass->first_sample * call->node->in_type[0].width;
}

static size_t chunk_bytes(const ls_call *call) {
    return call->host->pass->samples * call->node->in_type[0].width * sizeof(float);
}

static ls_status own_rows_run(const ls_call *call) {
    memcpy(call->out, place_in_batch(call), chunk_bytes(call));
    return LS_OK;
}

/* in: x, for its shape */
const ls_op ls_op_own_rows = {.name = "own_rows", .kind = LS_OP_SAMPLEWISE, .run = own_rows_run};

static bool gather_infer(ls_node *node) {
    node->type.width = 1;
    return node->type.rows == LS_ROWS_SAMPLE;
}

static ls_status gather_run(const ls_call *call) {
    memcpy(place_in_batch(call), call->in[0], chunk_bytes(call));
    memset(call->out, 0, call->host->pass->samples * sizeof(float));
    return LS_OK;
}

static void gather_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result, (void)dy; /* the whole batch's gradient is scaled already */
    din[0] = ls_graph_append(graph, (ls_node){.op = &ls_op_own_rows, .in = {node->in[0]}});
}

const ls_op ls_op_gather_rows = {.name = "gather_rows",
                                 .kind = LS_OP_SAMPLEWISE,
                                 .infer = gather_infer,
                                 .grad = gather_grad,
                                 .run = gather_run};

ls_value ls_ranking_loss(ls_graph *graph, ls_value x, float scale) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_gather_rows, .in = {x}, .attr.limit = scale});
}
