/* Reduced precision. */
#ifndef LS_GRAPH_PRECISION_H
#define LS_GRAPH_PRECISION_H

#include "graph/rewrite.h"

enum {
    LS_PRECISIONS = LS_FLOAT16 + 1
};

/* *name is "f32", "bf16", "f16" or NULL, and is replaced with a static string. */
LS_NODISCARD ls_status ls_precision_find(ls_float_type *precision, const char **name);

/* Adds the roundings that the graph's precision stands for. It comes after extraction and before autodiff,
 * and alone decides which values are rounded: docs/precision.md has the rule. */
LS_NODISCARD ls_status ls_insert_roundings(ls_program *program);

#endif
