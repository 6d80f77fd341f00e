/* The left operand of an int8 product. Only the precision's pass adds these ops, and they have no gradient.
 */
#ifndef LS_GRAPH_OPS_QUANTIZE_H
#define LS_GRAPH_OPS_QUANTIZE_H

#include "graph/op.h"

/* Each row as the opaque words of an ls_int8_row. */
ls_value ls_quantize(ls_graph *graph, ls_value x);

/* Each row as two of them: x, and then what quantizing left of it, x - value * scale with two roundings. */
ls_value ls_quantize_twice(ls_graph *graph, ls_value x);

#endif
