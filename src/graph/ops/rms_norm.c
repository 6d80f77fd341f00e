#include "graph/ops/rms_norm.h"

#include <math.h>

static bool rms_norm_infer(ls_node *node) {
    node->attr.columns = node->attr.heads * ls_type_size(node->in_type[1]);
    return node->attr.columns > 0 && node->attr.first_column + node->attr.columns <= node->type.width;
}

static size_t depth_of(const ls_row *row) {
    return row->node->attr.columns / row->node->attr.heads;
}

static float inverse_rms(const ls_row *row, const float *x, size_t n) {
    return 1 / sqrtf(row->host->kernels->dot(x, x, n) / (float)n + row->node->attr.epsilon);
}

static void pass_other_columns(const ls_row *row, const float *from) {
    size_t first = row->node->attr.first_column, end = first + row->node->attr.columns;
    memcpy(row->out, from, first * sizeof *from);
    memcpy(row->out + end, from + end, (row->width - end) * sizeof *from);
}

/* y holds the normed columns alone. gamma may be NULL. */
static void normalise(const ls_row *row, float *y, const float *gamma) {
    const ls_kernels *kernels = row->host->kernels;
    const float *x = (const float *)row->in[0] + row->node->attr.first_column;
    for (size_t at = 0, n = depth_of(row); at < row->node->attr.columns; at += n) {
        kernels->scale(y + at, x + at, inverse_rms(row, x + at, n), n);
        if (gamma)
            kernels->multiply(y + at, y + at, gamma, n);
    }
}

static void rms_norm_row(const ls_row *row) {
    pass_other_columns(row, row->in[0]);
    normalise(row, row->out + row->node->attr.first_column, row->in[1]);
}

static bool standardise_infer(ls_node *node) {
    node->type.width = node->attr.columns;
    return true;
}

static void standardise_row(const ls_row *row) {
    normalise(row, row->out, NULL);
}

/* With g = dy gamma and r the inverse of the root: dx = r (g - x r^2 mean(g x)). */
static void backward_row(const ls_row *row) {
    const ls_kernels *kernels = row->host->kernels;
    const float *dy = row->in[0], *x = row->in[1];
    size_t first = row->node->attr.first_column, n = depth_of(row);
    pass_other_columns(row, dy);
    for (size_t at = first; at < first + row->node->attr.columns; at += n) {
        float *dx = row->out + at, r = inverse_rms(row, x + at, n);
        kernels->multiply(dx, dy + at, row->in[2], n);
        kernels->add_scaled(dx, x + at, -(kernels->dot(dx, x + at, n) / (float)n * r * r), n);
        kernels->scale(dx, dx, r, n);
    }
}

/* in: x. It is recomputed for gamma's gradient, which costs less than keeping it. */
static const ls_op standardise = {
    .name = "rms_standardise", .kind = LS_OP_ROWWISE, .infer = standardise_infer, .row = standardise_row};

/* in: dy, x, gamma */
static const ls_op backward = {.name = "rms_norm_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void rms_norm_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    ls_value x = node->in[0], gamma = node->in[1];
    ls_value standard = ls_graph_append(graph, (ls_node){.op = &standardise, .in = {x}, .attr = node->attr});
    bool whole = node->attr.columns == node->type.width;
    ls_sum_columns(graph, whole ? dy : ls_columns(graph, dy, node->attr.first_column, node->attr.columns),
                   standard, gamma);
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, x, gamma}, .attr = node->attr});
}

const ls_op ls_op_rms_norm = {.name = "rms_norm",
                              .kind = LS_OP_ROWWISE,
                              .infer = rms_norm_infer,
                              .grad = rms_norm_grad,
                              .row = rms_norm_row};

ls_value ls_rms_norm(ls_graph *graph, ls_value x, ls_value gamma, size_t first_column, size_t heads,
                     float epsilon) {
    ls_attributes attr = {.first_column = first_column, .heads = heads, .epsilon = epsilon};
    return ls_graph_append(graph, (ls_node){.op = &ls_op_rms_norm, .in = {x, gamma}, .attr = attr});
}
