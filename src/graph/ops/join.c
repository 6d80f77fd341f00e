/* Putting rows side by side, and taking them apart. */
#include "graph/ops.h"

static bool columns_infer(ls_node *node) {
    node->type.width = node->attr.columns;
    return node->attr.first_column + node->attr.columns <= node->in_type[0].width;
}

static void columns_row(const ls_row *row) {
    memcpy(row->out, (const float *)row->in[0] + row->node->attr.first_column, row->width * sizeof(float));
}

static const ls_op columns = {
    .name = "columns", .kind = LS_OP_ROWWISE, .infer = columns_infer, .row = columns_row};

ls_value ls_columns(ls_graph *graph, ls_value x, size_t first, size_t count) {
    ls_attributes attr = {.first_column = first, .columns = count};
    return ls_graph_append(graph, (ls_node){.op = &columns, .in = {x}, .attr = attr});
}

static bool join_infer(ls_node *node) {
    node->type.width += node->in_type[1].width;
    return node->in_type[1].rows == node->type.rows;
}

static void join_row(const ls_row *row) {
    size_t left = row->node->in_type[0].width;
    memcpy(row->out, row->in[0], left * sizeof(float));
    memcpy(row->out + left, row->in[1], (row->width - left) * sizeof(float));
}

static void join_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_columns(graph, dy, 0, node->in_type[0].width);
    din[1] = ls_columns(graph, dy, node->in_type[0].width, node->in_type[1].width);
}

const ls_op ls_op_join = {
    .name = "join", .kind = LS_OP_ROWWISE, .infer = join_infer, .grad = join_grad, .row = join_row};

ls_value ls_join(ls_graph *graph, ls_value left, ls_value right) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_join, .in = {left, right}});
}
