/* Rounding to the graph's precision, which is bf16 or f16. Only passes add these ops. */
#ifndef LS_GRAPH_OPS_ROUND_H
#define LS_GRAPH_OPS_ROUND_H

#include "graph/op.h"

/* The nearest values that the precision holds, as f32. The gradient is rounded likewise. */
ls_value ls_round(ls_graph *graph, ls_value x);

/* The same rounding in two halves, with 16-bit elements between them. They have no gradient. */
ls_value ls_narrow(ls_graph *graph, ls_value x);
ls_value ls_widen(ls_graph *graph, ls_value narrow);

extern const ls_op ls_op_round;

static inline size_t ls_element_bytes(ls_type type) {
    return type.dtype == LS_NARROW ? sizeof(uint16_t) : sizeof(float);
}

#endif
