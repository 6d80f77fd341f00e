#include "graph/ops.h"

static bool layer_norm_infer(ls_node *node) {
    return ls_type_size(node->in_type[1]) == node->type.width &&
           (!node->in[2] || ls_type_size(node->in_type[2]) == node->type.width);
}

static void layer_norm_row(const ls_row *row) {
    row->host->kernels->layer_norm(row->out, row->in[0], row->in[1], row->in[2], row->width,
                                   row->node->attr.epsilon);
}

static void backward_row(const ls_row *row) {
    row->host->kernels->layer_norm_grad(row->out, row->in[0], row->in[1], row->in[2], row->width,
                                        row->node->attr.epsilon);
}

/* in: x. It is recomputed for gamma's gradient, which costs less than keeping it. */
static const ls_op standardise = {.name = "standardise", .kind = LS_OP_ROWWISE, .row = layer_norm_row};

/* in: dy, x, gamma */
static const ls_op backward = {
    .name = "layer_norm_grad", .kind = LS_OP_ROWWISE, .in_place = true, .row = backward_row};

static void layer_norm_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                            ls_value *din) {
    (void)result;
    ls_value x = node->in[0], gamma = node->in[1], beta = node->in[2];
    ls_value standard = ls_graph_append(graph, (ls_node){.op = &standardise, .in = {x}, .attr = node->attr});
    ls_sum_columns(graph, dy, standard, gamma);
    if (beta)
        ls_sum_columns(graph, dy, 0, beta);
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, x, gamma}, .attr = node->attr});
}

const ls_op ls_op_layer_norm = {.name = "layer_norm",
                                .kind = LS_OP_ROWWISE,
                                .in_place = true,
                                .infer = layer_norm_infer,
                                .grad = layer_norm_grad,
                                .row = layer_norm_row};

ls_value ls_layer_norm(ls_graph *graph, ls_value x, ls_value gamma, ls_value beta, float epsilon) {
    return ls_graph_append(
        graph, (ls_node){.op = &ls_op_layer_norm, .in = {x, gamma, beta}, .attr.epsilon = epsilon});
}
