#include "graph/ops.h"

static bool positions_after_infer(ls_node *node) {
    return node->type.dtype == LS_I32 && node->type.width == 1;
}

static void positions_after_row(const ls_row *row) {
    int32_t position = *(const int32_t *)row->in[0] + (int32_t)row->node->attr.padding_row + 1;
    memcpy(row->out, &position, sizeof position);
}

static const ls_op positions_after = {.name = "positions_after",
                                      .kind = LS_OP_ROWWISE,
                                      .infer = positions_after_infer,
                                      .row = positions_after_row};

ls_value ls_positions_after(ls_graph *graph, ls_value positions, int64_t padding_row) {
    return ls_graph_append(
        graph, (ls_node){.op = &positions_after, .in = {positions}, .attr.padding_row = padding_row});
}
