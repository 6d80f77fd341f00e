/* Shared by the ops that change a parameter. */
#ifndef LS_GRAPH_OPS_PACK_H
#define LS_GRAPH_OPS_PACK_H

#include "core/split.h"
#include "kernels/kernels.h"

typedef struct ls_packed_copies {
    const float *values; /* [height, width] */
    size_t height, width;
    float *packed, *transposed; /* either may be NULL */
    ls_float_type precision;    /* that the copies are rounded to */
} ls_packed_copies;

/* `rows` begins at a multiple of 16. */
void ls_pack_parameter_rows(const ls_kernels *kernels, const ls_packed_copies *copies, ls_range rows);

#endif
