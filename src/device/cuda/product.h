/* Matrix products for launchers, in the order that docs/numerics.md defines. */
#ifndef LS_DEVICE_CUDA_PRODUCT_H
#define LS_DEVICE_CUDA_PRODUCT_H

#include "device/cuda/launch.h"

/* c[m, n] = a[m, k] b[k, n] (+ bias[n]) */
typedef struct ls_cuda_product {
    size_t m, n, k;
    const float *a; /* with an int8 b, its rows are ls_int8_row */
    size_t a_row;
    const void *b; /* as on the CPU: an ls_packed's data if it is f32, or else an ls_compact's */
    const float *bias;
    float *c;
    size_t c_row;
    ls_float_type b_type; /* that its elements are stored in */
} ls_cuda_product;

LS_NODISCARD ls_status ls_cuda_multiply(ls_cuda_device *device, const ls_cuda_product *product);

/* Packs b[k, n] or, if `transposed`, b[n, k], into ls_packed_size(k, n) floats, rounded to `type`. */
LS_NODISCARD ls_status ls_cuda_pack(ls_cuda_device *device, void *packed, const float *b, size_t b_row,
                                    size_t k, size_t n, bool transposed, ls_float_type type);

/* The exact sum, over groups [first_group, end_group) of the call's pass, of each group's dy^T x. */
typedef struct ls_cuda_weight_sum {
    size_t first_group, end_group;
    ls_rows rows;
    size_t pixels; /* how many rows of dy and x each such row is; 0 means 1 */
    size_t m, n;
    const float *dy, *x; /* [the groups' rows, m] and [the groups' rows, n] */
    size_t dy_row, x_row;
    int64_t *sums;   /* [m, n]: it adds to this or, if it is NULL, */
    float *gradient; /* writes this */
    uint32_t *largest;
} ls_cuda_weight_sum;

LS_NODISCARD ls_status ls_cuda_sum_products(const ls_cuda_call *call, const ls_cuda_weight_sum *sum);

#endif
