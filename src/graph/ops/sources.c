/* Where values come from: the batch, the parameters, other state, and the seed of the backward pass. */
#include "graph/ops.h"

const ls_op ls_op_input = {.name = "input", .kind = LS_OP_SOURCE};
const ls_op ls_op_parameter = {.name = "parameter", .kind = LS_OP_SOURCE};
const ls_op ls_op_state = {.name = "state", .kind = LS_OP_SOURCE};

ls_value ls_batch_input(ls_graph *graph, ls_input input) {
    bool per_sample = input == LS_INPUT_LABELS || input == LS_INPUT_POOLING_START;
    bool of_source = input == LS_INPUT_SOURCE_IDS || input == LS_INPUT_SOURCE_POSITIONS;
    ls_type type = {.rows = per_sample  ? LS_ROWS_SAMPLE
                            : of_source ? LS_ROWS_SOURCE
                                        : LS_ROWS_TOKEN,
                    .dtype = LS_I32,
                    .width = 1};
    return ls_graph_append(graph, (ls_node){.op = &ls_op_input, .attr.input = input, .type = type});
}

ls_value ls_float_input(ls_graph *graph, ls_input input, ls_rows rows, size_t width) {
    ls_type type = {.rows = rows, .dtype = LS_F32, .height = rows == LS_ROWS_FIXED, .width = width};
    return ls_graph_append(graph, (ls_node){.op = &ls_op_input, .attr.input = input, .type = type});
}

static void loss_scale_row(const ls_row *row) {
    for (size_t i = 0; i < row->width; i++)
        row->out[i] = row->host->pass->loss_scale;
}

/* in: the losses, for their shape */
const ls_op ls_op_loss_scale = {.name = "loss_scale", .kind = LS_OP_ELEMENTWISE, .row = loss_scale_row};
