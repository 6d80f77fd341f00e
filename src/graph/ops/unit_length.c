/* x / max(|x|, 1e-12) */
#include "graph/ops.h"

#include <math.h>

static float inverse_length(const ls_row *row, const float *x) {
    float length = sqrtf(row->host->kernels->dot(x, x, row->width));
    return 1 / (length < 1e-12F ? 1e-12F : length);
}

static void unit_length_row(const ls_row *row) {
    row->host->kernels->scale(row->out, row->in[0], inverse_length(row, row->in[0]), row->width);
}

static void backward_row(const ls_row *row) {
    const ls_kernels *kernels = row->host->kernels;
    const float *dy = row->in[0], *y = row->in[2];
    float inverse = inverse_length(row, row->in[1]);
    kernels->scale(row->out, dy, inverse, row->width);
    kernels->add_scaled(row->out, y, -inverse * kernels->dot(y, dy, row->width), row->width);
}

/* in: dy, x, y */
static const ls_op backward = {.name = "unit_length_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void unit_length_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                             ls_value *din) {
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, node->in[0], result}});
}

const ls_op ls_op_unit_length = {
    .name = "unit_length", .kind = LS_OP_ROWWISE, .grad = unit_length_grad, .row = unit_length_row};

ls_value ls_unit_length(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_unit_length, .in = {x}});
}
