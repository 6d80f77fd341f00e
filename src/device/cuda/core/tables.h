/* The arguments of the kernels in tables.cu. */
#ifndef LS_DEVICE_CUDA_CORE_TABLES_H
#define LS_DEVICE_CUDA_CORE_TABLES_H

#include "graph/ops/reduce.h"
#include "graph/ops/update.h"

enum {
    LS_PACK_TILE = 32, /* rows and columns that a block of 256 threads packs at a time */
    LS_PACK_SHARED_BYTES = sizeof(float[LS_PACK_TILE][LS_PACK_TILE + 1])
};

typedef struct ls_pack_arguments {
    const float *values; /* [height, width] */
    size_t values_row, height, width;
    float *packed, *transposed; /* either may be NULL */
    ls_float_type precision;
} ls_pack_arguments;

/* The host cannot read the table, so every kernel has as many blocks as fill the GPU, and each finds its
 * share.
 */
typedef struct ls_table_arguments {
    const ls_table_entry *entries;
    size_t count;
    void *out;
    float unit;
    bool skips_direct;

    const ls_update_settings *settings;
    const float *rescale;
    const ls_tensor_rates *rates;
    const ls_trust_totals *totals;
    const double *ratios;
} ls_table_arguments;

typedef struct ls_clip_arguments {
    const ls_total *squares;
    size_t count;
    float *out, limit;
} ls_clip_arguments;

#endif
