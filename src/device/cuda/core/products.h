/* The arguments of the kernels in product.cu and sums.cu. */
#ifndef LS_DEVICE_CUDA_CORE_PRODUCTS_H
#define LS_DEVICE_CUDA_CORE_PRODUCTS_H

#include "device/cuda/ops/rows.h"
#include "kernels/compact.h"

enum {
    LS_STAGE_TERMS = 16,
    LS_TILE_STAGES = 3,
    LS_STAGE_PADDING = 4, /* floats after each term's rows, which spread a transposing copy over the banks */
    LS_LARGE_TILE = 128,
    LS_SMALL_TILE = 64,
    LS_FEW_ROWS = 8,
    LS_FEW_ROWS_COLUMNS = 64,
    LS_SUM_THREADS = 128,
    LS_COLUMN_SUM_WARPS = 8
};

static inline unsigned ls_stage_floats(unsigned rows, unsigned columns) {
    return LS_STAGE_TERMS * (rows + LS_STAGE_PADDING + columns);
}

/* If the grid has depth, block z multiplies only the terms of block z, and leaves them in partial[z, m, n]
 * for finish_product to add up. In int8, `a` is the first row's values and `k` counts their words. */
typedef struct ls_product_arguments {
    const float *a;
    const void *b;
    const float *bias;
    float *c, *partial;
    size_t a_row, c_row;
    unsigned m, n, k;
    ls_float_type b_type;
    bool keeps_c; /* something other than the tail reads it */
    ls_row_program tail;
} ls_product_arguments;

/* Element i of row r is x[r * x_row + i * x_step]. The rows become ls_int8_row, or an ls_compact's columns.
 */
typedef struct ls_compact_arguments {
    const float *x;
    size_t x_row, x_step, rows, k;
    void *out;
    bool as_columns;
    ls_float_type type;
} ls_compact_arguments;

/* Where the groups of a chunk's rows start. */
typedef struct ls_group_rows {
    const int32_t *offsets; /* NULL if a row is a sample */
    unsigned samples, group_size, pixels;
} ls_group_rows;

static inline size_t ls_group_start(const ls_group_rows *groups, unsigned group) {
    unsigned sample =
        group * groups->group_size < groups->samples ? group * groups->group_size : groups->samples;
    return (size_t)(groups->offsets ? (unsigned)groups->offsets[sample] : sample) * groups->pixels;
}

/* Block z takes `groups_each` groups. */
typedef struct ls_weight_sum_arguments {
    const float *dy, *x;
    int64_t *sums;
    float *gradient;
    uint32_t *largest;
    size_t dy_row, x_row;
    ls_group_rows groups;
    unsigned first_group, end_group, groups_each, m, n;
    float units_in_one, unit;
} ls_weight_sum_arguments;

typedef struct ls_column_sum_arguments {
    const float *a, *b;
    int64_t *sums;
    uint32_t *largest;
    size_t width;
    ls_group_rows groups;
    ls_grid grid;
} ls_column_sum_arguments;

typedef struct ls_sums_arguments {
    int64_t *sums;
    const int64_t *terms;
    float *gradient;
    size_t count;
    double unit; /* a float would leave padding, whose stray bytes look like new arguments to a graph */
} ls_sums_arguments;

#endif
