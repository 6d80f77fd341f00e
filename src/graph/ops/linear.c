#include "graph/ops.h"
#include "kernels/compact.h"

/* With an int8 weight, the rows of x come quantized, once or twice. */
static bool product_infer(ls_node *node, size_t k, size_t n) {
    node->type.dtype = LS_F32;
    node->type.width = n;
    size_t width = node->in_type[0].width, words = ls_int8_row_words(k);
    return (node->attr.weight_type == LS_INT8 ? width == words || width == 2 * words : width == k) &&
           (!node->in[2] || ls_type_size(node->in_type[2]) == n);
}

static bool linear_infer(ls_node *node) {
    return product_infer(node, node->in_type[1].width, node->in_type[1].height);
}

static bool backward_infer(ls_node *node) {
    node->type.width = node->in_type[1].width;
    return true;
}

/* in: dy, weight */
static const ls_op backward = {
    .name = "linear_grad", .kind = LS_OP_PRODUCT, .views = {[1] = LS_VIEW_PACKED}, .infer = backward_infer};

/* The input's gradient comes last, so that whatever reads it next can become its epilogue. */
static void linear_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    ls_value x = node->in[0], weight = node->in[1], bias = node->in[2];
    if (bias)
        ls_sum_columns(graph, dy, 0, bias);
    ls_sum_products(graph, dy, x, weight);
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward, .in = {dy, weight}});
}

const ls_op ls_op_linear = {.name = "linear",
                            .kind = LS_OP_PRODUCT,
                            .views = {[1] = LS_VIEW_PACKED_TRANSPOSED},
                            .infer = linear_infer,
                            .grad = linear_grad};

ls_value ls_linear(ls_graph *graph, ls_value x, ls_value weight, ls_value bias) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_linear, .in = {x, weight, bias}});
}

/* The same for a weight that is stored as [k, n]. */

static bool stored_by_input_infer(ls_node *node) {
    return product_infer(node, node->in_type[1].height, node->in_type[1].width);
}

static void stored_by_input_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                                 ls_value *din) {
    (void)result;
    ls_value x = node->in[0], weight = node->in[1], bias = node->in[2];
    if (bias)
        ls_sum_columns(graph, dy, 0, bias);
    ls_sum_products(graph, x, dy, weight);
    din[0] = ls_linear(graph, dy, weight, 0);
}

const ls_op ls_op_multiply = {.name = "multiply",
                              .kind = LS_OP_PRODUCT,
                              .views = {[1] = LS_VIEW_PACKED},
                              .infer = stored_by_input_infer,
                              .grad = stored_by_input_grad};

ls_value ls_multiply_by(ls_graph *graph, ls_value x, ls_value weight, ls_value bias) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_multiply, .in = {x, weight, bias}});
}
