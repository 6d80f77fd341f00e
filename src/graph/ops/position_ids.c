#include "graph/ops.h"

static bool position_ids_infer(ls_node *node) {
    return node->type.rows == LS_ROWS_TOKEN && node->type.dtype == LS_I32 && node->attr.padding_row >= 0;
}

static ls_status position_ids_run(const ls_call *call) {
    const int32_t *ids = call->in[0], *offsets = call->host->offsets;
    int32_t *positions = call->out, pad = (int32_t)call->node->attr.padding_row;
    for (size_t s = 0; s < call->host->pass->samples; s++) {
        int32_t last = pad;
        for (int32_t t = offsets[s]; t < offsets[s + 1]; t++)
            positions[t] = ids[t] == pad ? pad : ++last;
    }
    return LS_OK;
}

static const ls_op position_ids = {
    .name = "position_ids", .kind = LS_OP_SAMPLEWISE, .infer = position_ids_infer, .run = position_ids_run};

ls_value ls_position_ids(ls_graph *graph, ls_value ids, int64_t pad_id) {
    return ls_graph_append(graph, (ls_node){.op = &position_ids, .in = {ids}, .attr.padding_row = pad_id});
}
