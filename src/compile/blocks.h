/* The stretches of a model between which it is cheap to cut. */
#ifndef LS_COMPILE_BLOCKS_H
#define LS_COMPILE_BLOCKS_H

#include "graph/op.h"

/* Numbers the blocks of a graph that has no backward pass yet, in its nodes, and counts them. */
LS_NODISCARD ls_status ls_mark_blocks(ls_graph *graph, size_t *count);

#endif
