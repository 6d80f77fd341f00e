/* The ops that follow the backward pass. */
#ifndef LS_GRAPH_OPS_UPDATE_H
#define LS_GRAPH_OPS_UPDATE_H

#include "graph/op.h"

extern const ls_op ls_op_finish_sums, ls_op_square_total, ls_op_clip_factor, ls_op_adamw;

#endif
