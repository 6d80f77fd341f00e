/* A parameter in the order that products read it. */
#ifndef LS_GRAPH_OPS_PACK_H
#define LS_GRAPH_OPS_PACK_H

#include "core/split.h"
#include "graph/op.h"

typedef struct ls_packed_copies {
    const float *values; /* [height, width] */
    size_t height, width;
    float *packed, *transposed; /* either may be NULL */
    ls_float_type precision;    /* that the copies are rounded to */
} ls_packed_copies;

/* `rows` begins at a multiple of 16. */
void ls_pack_parameter_rows(const ls_kernels *kernels, const ls_packed_copies *copies, ls_range rows);

/* One of a parameter's two packed views, as a value. Its height and width are multiples of 16. */
ls_value ls_packed_view(ls_graph *graph, ls_value parameter, ls_view view);

/* The state op that fills a parameter's copy of the type attr.weight_type, which is not f32.
 * out: the values, which are only read.  in: the packed view, or else the transposed one, or else a table */
extern const ls_op ls_op_pack_compact;

#endif
