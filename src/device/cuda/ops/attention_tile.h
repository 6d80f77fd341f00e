/* Attention's two products on tiles in shared memory. Half a warp has four of the block's own rows. A thread
 * has a 4 x 4 patch: its lane's among the other rows, which makes it a lane of their sums, or four adjacent
 * columns of a head. Every thread of the block must make each call. */
#ifndef LS_DEVICE_CUDA_OPS_ATTENTION_TILE_H
#define LS_DEVICE_CUDA_OPS_ATTENTION_TILE_H

#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/attention.h"

enum {
    SIDE = 4
};

typedef struct patch {
    float at[SIDE][SIDE];
} patch;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the counter
#define EACH_SIDE(i)                                                                                         \
    LS_UNROLLED                                                                                              \
    for (int i = 0; (i) < SIDE; (i)++)
#define EACH_OF_PATCH(i, j)                                                                                  \
    EACH_SIDE(i)                                                                                             \
        EACH_SIDE(j)
// NOLINTEND(bugprone-macro-parentheses)

/* Rows of one head. */
typedef struct strip {
    const float *first;
    size_t stride;
    int count;
} strip;

LS_DEVICE int own_row(int i) {
    return (int)ls_thread() / LS_LANES * SIDE + i;
}

LS_DEVICE int other_row(int j) {
    return (int)ls_thread() % LS_LANES + j * LS_LANES;
}

LS_DEVICE int own_column(void) {
    return (int)ls_thread() % LS_LANES * SIDE;
}

LS_DEVICE float *own_tile(int row) {
    return (float *)ls_shared() + row * LS_TILE_STRIDE;
}

LS_DEVICE float *other_tile(int row) {
    return own_tile(LS_OWN_ROWS + row);
}

LS_DEVICE patch zero_patch(void) {
    patch zeros;
    EACH_OF_PATCH(i, j)
        zeros.at[i][j] = 0;
    return zeros;
}

/* Starts to copy `width` columns. Zeros pad them to a multiple of 4, and the rows to one of 16. */
LS_DEVICE void load_tile(float *tile, strip rows, int column, int width) {
    int at = own_column(), padded = (rows.count + LS_LANES - 1) / LS_LANES * LS_LANES;
    const float *first = rows.first + column;
    bool aligned = ((uintptr_t)first / sizeof(float) | rows.stride | (size_t)width) % SIDE == 0;
    for (int row = (int)ls_thread() / LS_LANES; row < padded && at < width;
         row += LS_ATTENTION_THREADS / LS_LANES) {
        float *to = tile + row * LS_TILE_STRIDE + at;
        const float *from = row < rows.count ? first + row * rows.stride + at : first;
        if (aligned) {
            ls_copy_async(to, from, sizeof(ls_float4), row < rows.count);
            continue;
        }
        EACH_SIDE(i)
            ls_copy_async(to + i, at + i < width ? from + i : from, sizeof(float),
                          row < rows.count && at + i < width);
    }
}

LS_DEVICE void await_tiles(void) {
    ls_commit_copies();
    ls_await_copies(0);
    ls_barrier();
}

LS_DEVICE float chain4(ls_float4 a, ls_float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

/* Each own row's product with each other row. The depth is at most LS_BLOCK, so that is one chain. */
LS_DEVICE patch dot_rows(strip own, strip other, int depth) {
    patch dots = zero_patch();
    for (int column = 0; column < depth; column += LS_TILE) {
        int width = LS_MIN(depth - column, (int)LS_TILE);
        ls_barrier();
        load_tile(own_tile(0), own, column, width);
        load_tile(other_tile(0), other, column, width);
        await_tiles();
        for (int d = 0; d < width && own_row(0) < own.count; d += SIDE) {
            ls_float4 left[SIDE];
            EACH_SIDE(i)
                left[i] = ls_load4(own_tile(own_row(i)) + d);
            EACH_SIDE(j) {
                if (j * LS_LANES < other.count) {
                    ls_float4 right = ls_load4(other_tile(other_row(j)) + d);
                    EACH_SIDE(i)
                        dots.at[i][j] = chain4(left[i], right, dots.at[i][j]);
                }
            }
        }
    }
    return dots;
}

/* A product over the other rows, whose chains are cut every LS_BLOCK of them. */
typedef struct weighted_sum {
    patch total, chain;
} weighted_sum;

LS_DEVICE void end_chain(weighted_sum *sum) {
    EACH_OF_PATCH(i, j) {
        sum->total.at[i][j] += sum->chain.at[i][j];
        sum->chain.at[i][j] = 0;
    }
}

/* The block's part of a head's columns, which it chooses by y. */
LS_DEVICE int slice_start(void) {
    return (int)ls_block_y() * LS_TILE;
}

/* Adds the other rows, which start at `position`, by their weights. Those past the last have none. */
LS_DEVICE void weigh_rows(weighted_sum *sum, const patch *weights, int own_count, strip other, int position,
                          int depth) {
    int width = LS_MIN(depth - slice_start(), (int)LS_TILE);
    ls_barrier();
    load_tile(other_tile(0), other, slice_start(), width);
    EACH_OF_PATCH(i, j)
        own_tile(own_row(i))[other_row(j)] = weights->at[i][j];
    await_tiles();
    for (int row = 0; row < other.count && own_row(0) < own_count && own_column() < width; row += SIDE) {
        ls_float4 right[SIDE];
        EACH_SIDE(k)
            right[k] = ls_load4(other_tile(row + k) + own_column());
        ls_float4 columns[SIDE] = {{right[0].x, right[1].x, right[2].x, right[3].x},
                                   {right[0].y, right[1].y, right[2].y, right[3].y},
                                   {right[0].z, right[1].z, right[2].z, right[3].z},
                                   {right[0].w, right[1].w, right[2].w, right[3].w}};
        EACH_SIDE(i) {
            ls_float4 left = ls_load4(own_tile(own_row(i)) + row);
            EACH_SIDE(j)
                sum->chain.at[i][j] = chain4(left, columns[j], sum->chain.at[i][j]);
        }
    }
    if ((position + LS_TILE) % LS_BLOCK == 0)
        end_chain(sum);
}

/* `head` is the first own row's. */
LS_DEVICE void store_rows(float *head, size_t stride, int count, int depth, const patch *values) {
    int column = slice_start() + own_column();
    EACH_OF_PATCH(i, j)
        if (own_row(i) < count && column + j < depth)
            head[own_row(i) * stride + column + j] = values->at[i][j];
}

#endif
