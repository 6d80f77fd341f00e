/* The mask is a function of the site, the sample and the element, so the gradient is the same op again. */
#include "graph/ops.h"

static void dropout_row(const ls_row *row) {
    ls_dropout_mask mask = ls_host_mask(row->host, row->node, row->sample, 0);
    size_t first = row->position * row->node->type.width + row->column;
    row->host->kernels->dropout(row->out, row->in[0], row->width, &mask, first);
}

static void dropout_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &ls_op_dropout, .in = {dy}, .attr = node->attr});
}

const ls_op ls_op_dropout = {
    .name = "dropout", .kind = LS_OP_ELEMENTWISE, .grad = dropout_grad, .row = dropout_row};

ls_value ls_dropout(ls_graph *graph, ls_value x, float rate) {
    ls_attributes attr = {.dropout_rate = rate, .dropout_site = graph->dropout_sites++};
    return ls_graph_append(graph, (ls_node){.op = &ls_op_dropout, .in = {x}, .attr = attr});
}
