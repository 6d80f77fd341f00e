/* What attention's kernels are given. */
#ifndef LS_DEVICE_CUDA_OPS_ATTENTION_H
#define LS_DEVICE_CUDA_OPS_ATTENTION_H

#include "kernels/kernels.h"

/* A block owns some rows, which are queries or keys, and meets the other kind a tile at a time. */
enum {
    LS_OWN_ROWS = 32,
    LS_TILE = 64, /* the rows of the other kind, and the columns of a head that are taken at once */
    LS_TILE_STRIDE = LS_TILE + 4, /* spreads rows over the banks of shared memory */
    LS_TILES_FLOATS = (LS_OWN_ROWS + LS_TILE) * LS_TILE_STRIDE,
    LS_ATTENTION_THREADS = 128,
    LS_MAX_BUCKETS = 512, /* a side */
    LS_FAR = 1 << 30      /* beyond any position */
};

/* What the queries' backward pass leaves for the keys'. */
typedef struct ls_query_statistics {
    float largest, inverse_sum;
    float along; /* the sum of the kept weights times their gradients */
} ls_query_statistics;

typedef struct ls_cuda_bias {
    float *line;     /* [heads, 2 reach + 1], by key - query. It is constant beyond the reach. */
    int32_t *starts; /* as in ls_buckets */
    int reach, per_side;
} ls_cuda_bias;

typedef struct ls_bias_spread {
    ls_cuda_bias bias;
    const float *table;
    int heads;
    bool causal;
    int32_t starts[LS_MAX_BUCKETS + 1];
} ls_bias_spread;

typedef struct ls_cuda_attention {
    const float *q, *k, *v, *dy; /* at the first head */
    float *out, *dq, *dk, *dv, *dbias;
    size_t q_row, kv_row, dy_row, out_row; /* the last is the gradients' too */
    const int32_t *query_offsets, *key_offsets;
    ls_query_statistics *statistics; /* [query rows, heads] */
    int samples, heads, key_heads, depth, window;
    bool causal, first_row_only, last_row_only;
    float scale;
    ls_dropout_mask mask;
    ls_cuda_bias bias;
    int tiles;      /* of a sample's own rows */
    int held_tiles; /* of scores, which wait in shared memory. Later ones are made again. */

    /* With a cache. A head's part of a page is [256, depth] keys, and then as many values. */
    float *pages;
    const int32_t *index;
    size_t page_size, new_keys;
    bool of_source;
} ls_cuda_attention;

#endif
