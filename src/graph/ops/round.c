#include "graph/ops/round.h"

static ls_value convert(ls_graph *graph, const ls_op *op, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = op, .in = {x}, .attr.precision = graph->precision});
}

static void round_row(const ls_row *row) {
    row->host->kernels->round_to(row->out, row->in[0], row->width, row->node->attr.precision);
}

static void round_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)node, (void)result;
    din[0] = ls_round(graph, dy);
}

const ls_op ls_op_round = {.name = "round", .kind = LS_OP_ELEMENTWISE, .grad = round_grad, .row = round_row};

ls_value ls_round(ls_graph *graph, ls_value x) {
    return convert(graph, &ls_op_round, x);
}

static bool narrow_infer(ls_node *node) {
    node->type.dtype = LS_NARROW;
    return node->in_type[0].dtype == LS_F32;
}

static void narrow_row(const ls_row *row) {
    row->host->kernels->narrow((void *)row->out, row->in[0], row->width, row->node->attr.precision);
}

static const ls_op narrow_op = {
    .name = "narrow", .kind = LS_OP_ELEMENTWISE, .infer = narrow_infer, .row = narrow_row};

ls_value ls_narrow(ls_graph *graph, ls_value x) {
    return convert(graph, &narrow_op, x);
}

static bool widen_infer(ls_node *node) {
    node->type.dtype = LS_F32;
    return node->in_type[0].dtype == LS_NARROW;
}

static void widen_row(const ls_row *row) {
    row->host->kernels->widen(row->out, row->in[0], row->width, row->node->attr.precision);
}

static const ls_op widen_op = {
    .name = "widen", .kind = LS_OP_ELEMENTWISE, .infer = widen_infer, .row = widen_row};

ls_value ls_widen(ls_graph *graph, ls_value narrow) {
    return convert(graph, &widen_op, narrow);
}
