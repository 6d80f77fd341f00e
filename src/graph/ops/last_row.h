#ifndef LS_GRAPH_OPS_LAST_ROW_H
#define LS_GRAPH_OPS_LAST_ROW_H

#include "graph/op.h"

/* Each sample's last token row, as a sample row. It has no gradient. */
ls_value ls_last_row(ls_graph *graph, ls_value x);

extern const ls_op ls_op_last_row;

#endif
