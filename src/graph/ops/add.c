#include "graph/ops.h"

static bool add_infer(ls_node *node) {
    return node->in_type[1].width == node->type.width && node->in_type[1].rows == node->type.rows;
}

static void add_row(const ls_row *row) {
    row->host->kernels->add(row->out, row->in[0], row->in[1], row->width);
}

static void add_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)graph, (void)node, (void)result;
    din[0] = din[1] = dy;
}

const ls_op ls_op_add = {
    .name = "add", .kind = LS_OP_ELEMENTWISE, .infer = add_infer, .grad = add_grad, .row = add_row};

ls_value ls_add(ls_graph *graph, ls_value a, ls_value b) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_add, .in = {a, b}});
}
