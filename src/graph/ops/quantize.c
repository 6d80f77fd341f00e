#include "graph/ops/quantize.h"

#include "kernels/compact.h"

static bool quantize_infer(ls_node *node) {
    node->type.dtype = LS_OPAQUE;
    node->type.width = ls_int8_row_words(node->in_type[0].width);
    return node->in_type[0].dtype == LS_F32;
}

static void quantize_row(const ls_row *row) {
    row->host->kernels->compact->quantize((void *)row->out, row->in[0], row->node->in_type[0].width);
}

static const ls_op quantize_op = {
    .name = "quantize", .kind = LS_OP_ROWWISE, .infer = quantize_infer, .row = quantize_row};

ls_value ls_quantize(ls_graph *graph, ls_value x) {
    return ls_graph_append(graph, (ls_node){.op = &quantize_op, .in = {x}});
}

/* in: x, quantized x */
static void remainder_row(const ls_row *row) {
    const float *x = row->in[0];
    const ls_int8_row *quantized = row->in[1];
    float scale = quantized->scale;
    for (size_t i = 0; i < row->width; i++)
        row->out[i] = x[i] - (float)quantized->values[i] * scale;
}

static const ls_op remainder_op = {.name = "int8_remainder", .kind = LS_OP_ROWWISE, .row = remainder_row};

static bool pair_infer(ls_node *node) {
    node->type.width *= 2;
    return node->in_type[0].width == node->in_type[1].width;
}

static void pair_row(const ls_row *row) {
    size_t half = row->width / 2;
    memcpy(row->out, row->in[0], half * sizeof(float));
    memcpy(row->out + half, row->in[1], half * sizeof(float));
}

static const ls_op pair_op = {
    .name = "int8_pair", .kind = LS_OP_ROWWISE, .infer = pair_infer, .row = pair_row};

ls_value ls_quantize_twice(ls_graph *graph, ls_value x) {
    ls_value first = ls_quantize(graph, x);
    ls_value second =
        ls_quantize(graph, ls_graph_append(graph, (ls_node){.op = &remainder_op, .in = {x, first}}));
    return ls_graph_append(graph, (ls_node){.op = &pair_op, .in = {first, second}});
}
