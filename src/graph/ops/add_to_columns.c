#include "graph/ops/add_to_columns.h"

enum {
    X,
    TERM
};

static bool add_infer(ls_node *node) {
    return node->attr.first_column + node->in_type[TERM].width <= node->type.width;
}

static void add_row(const ls_row *row) {
    const float *x = row->in[X];
    size_t first = row->node->attr.first_column, end = first + row->node->in_type[TERM].width;
    memcpy(row->out, x, first * sizeof *x);
    row->host->kernels->scale_add(row->out + first, row->in[TERM], row->node->attr.scale, x + first,
                                  end - first);
    memcpy(row->out + end, x + end, (row->width - end) * sizeof *x);
}

static bool backward_infer(ls_node *node) {
    node->type.width = node->attr.columns;
    return true;
}

static void backward_row(const ls_row *row) {
    const ls_attributes *attr = &row->node->attr;
    row->host->kernels->scale(row->out, (const float *)row->in[0] + attr->first_column, attr->scale,
                              row->width);
}

/* in: dy */
static const ls_op backward = {
    .name = "add_to_columns_grad", .kind = LS_OP_ROWWISE, .infer = backward_infer, .row = backward_row};

static void add_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    ls_node of_term = {.op = &backward, .in = {dy}, .attr = node->attr};
    of_term.attr.columns = node->in_type[TERM].width;
    din[X] = dy;
    din[TERM] = ls_graph_append(graph, of_term);
}

const ls_op ls_op_add_to_columns = {
    .name = "add_to_columns", .kind = LS_OP_ROWWISE, .infer = add_infer, .grad = add_grad, .row = add_row};

ls_value ls_add_to_columns(ls_graph *graph, ls_value x, ls_value term, size_t first, float scale) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_add_to_columns,
                                            .in = {x, term},
                                            .attr = {.first_column = first, .scale = scale}});
}
