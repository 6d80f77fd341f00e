#ifndef LS_GRAPH_OPS_MOVE_SUMS_H
#define LS_GRAPH_OPS_MOVE_SUMS_H

#include "graph/op.h"

/* Adds the exact sums in[0] to those in `out`, and clears them. */
extern const ls_op ls_op_move_sums;

#endif
