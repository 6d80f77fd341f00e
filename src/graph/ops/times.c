#include "graph/ops.h"

static void times_row(const ls_row *row) {
    row->host->kernels->scale(row->out, row->in[0], row->node->attr.scale, row->width);
}

static void times_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_times(graph, dy, node->attr.scale);
}

const ls_op ls_op_times = {.name = "times", .kind = LS_OP_ELEMENTWISE, .grad = times_grad, .row = times_row};

ls_value ls_times(ls_graph *graph, ls_value x, float factor) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_times, .in = {x}, .attr.scale = factor});
}
