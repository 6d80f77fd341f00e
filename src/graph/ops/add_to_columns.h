#ifndef LS_GRAPH_OPS_ADD_TO_COLUMNS_H
#define LS_GRAPH_OPS_ADD_TO_COLUMNS_H

#include "graph/ops.h"

/* x, with scale times `term` added to as many of its columns as the term has, from `first`. */
ls_value ls_add_to_columns(ls_graph *graph, ls_value x, ls_value term, size_t first, float scale);

#endif
