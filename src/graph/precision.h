/* Reduced precision. */
#ifndef LS_GRAPH_PRECISION_H
#define LS_GRAPH_PRECISION_H

#include "graph/graph.h"

/* *name is "f32", "bf16", "f16" or NULL, and is replaced with a static string. */
LS_NODISCARD ls_status ls_precision_find(ls_float_type *precision, const char **name);

#endif
