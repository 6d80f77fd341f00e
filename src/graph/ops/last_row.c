#include "graph/ops/last_row.h"

static bool last_row_infer(ls_node *node) {
    node->type.rows = LS_ROWS_SAMPLE;
    return node->in_type[0].rows == LS_ROWS_TOKEN;
}

static ls_status last_row_run(const ls_call *call) {
    size_t bytes = call->node->type.width * sizeof(float);
    const char *x = call->in[0];
    for (size_t s = 0; s < call->host->pass->samples; s++)
        memcpy((char *)call->out + s * bytes, x + (size_t)(call->host->offsets[s + 1] - 1) * bytes, bytes);
    return LS_OK;
}

const ls_op ls_op_last_row = {
    .name = "last_row", .kind = LS_OP_SAMPLEWISE, .infer = last_row_infer, .run = last_row_run};

ls_value ls_last_row(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_last_row, .in = {x}});
}
