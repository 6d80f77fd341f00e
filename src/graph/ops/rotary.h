#ifndef LS_GRAPH_OPS_ROTARY_H
#define LS_GRAPH_OPS_ROTARY_H

#include "graph/op.h"

/* The radians that a pair of a head's elements turns from one position to the next. */
float ls_rotary_frequency(const ls_attributes *attr, size_t pair, size_t depth);

#endif
