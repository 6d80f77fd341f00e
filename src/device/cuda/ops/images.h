/* What the kernels of convolution, pooling and BatchNorm are given. Each has a thread for `count` elements.
 */
#ifndef LS_DEVICE_CUDA_OPS_IMAGES_H
#define LS_DEVICE_CUDA_OPS_IMAGES_H

#include "graph/graph.h"

typedef struct ls_cuda_sweep {
    ls_sweep sweep;
    const float *x, *dy;
    float *out;
    size_t count;
    bool as_saved; /* taps are unfolded as [channels, height, width], and not with channels last */
} ls_cuda_sweep;

typedef struct ls_cuda_epilogue {
    float *y;
    const float *mean, *variance, *gamma, *beta, *residual;
    size_t count, channels;
    float epsilon;
    bool rectify;
} ls_cuda_epilogue;

enum {
    LS_BLOCK_VECTORS = 3 /* of sums over a block of pixels */
};

typedef struct ls_cuda_norm {
    const float *in[3]; /* the op's */
    float *out;
    float *block_sums; /* [groups, blocks, LS_BLOCK_VECTORS, channels] */
    size_t count, channels, pixels, blocks, samples, group_size;
    float epsilon;
} ls_cuda_norm;

/* A vector that each group has in its first sample's row, and where it goes. */
typedef struct ls_group_vectors {
    const float *vectors;
    size_t stride, count, channels, samples, group_size;
    int64_t *sums;
    uint32_t *largest;
    ls_grid grid;
    ls_total *totals;
} ls_group_vectors;

typedef struct ls_statistic_update {
    float *running;
    const ls_total *totals;
    size_t count;
    double momentum;
} ls_statistic_update;

#endif
