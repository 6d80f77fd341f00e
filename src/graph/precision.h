/* Reduced precision. */
#ifndef LS_GRAPH_PRECISION_H
#define LS_GRAPH_PRECISION_H

#include "graph/rewrite.h"
#include "kernels/compact.h"

enum {
    LS_PRECISIONS = LS_INT8 + 1
};

/* *name is "f32", "bf16", "f16", "int8" or NULL, and is replaced with a static string. */
LS_NODISCARD ls_status ls_precision_find(ls_float_type *precision, const char **name);

/* For inference: notes, in a copy of the graph's parameters, which views of them its ops can read in 16 bits.
 */
void ls_allow_narrow_copies(const ls_graph *graph, ls_parameter *marked);

/* How a view of a parameter is kept: as f32, bf16 or f16, or as an ls_compact in int8. A packed view in any
 * of the last three is an ls_compact. Only int8 changes any result. */
ls_float_type ls_view_type(const ls_graph *graph, const ls_parameter *parameter, ls_view view);

/* The number of terms in each of a product's sums. */
static inline size_t ls_product_depth(const ls_node *node) {
    return node->op->views[1] == LS_VIEW_PACKED ? node->in_type[1].height : node->in_type[1].width;
}

/* Whether the node can read its in[1] in whatever type attr.weight_type names. */
bool ls_takes_weight_type(const ls_node *node);

/* Adds the roundings or the quantizing that the graph's precision stands for, and sets each attr.weight_type.
 * It comes after extraction and before autodiff, and alone decides which values are rounded:
 * docs/precision.md has the rule. */
LS_NODISCARD ls_status ls_insert_roundings(ls_program *program);

#endif
