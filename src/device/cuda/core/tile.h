/* The inner loop of products. A block brings both operands into shared memory 16 terms at a time, as
 * [terms, rows] and [terms, columns], while it multiplies those that came before. A thread keeps 8 rows of 4
 * or 8 columns in registers, in squares of 4 by 4 that lie half a warp's tile apart, so that a warp's reads
 * of shared memory never conflict. Every output is one chain over ascending terms. */
#ifndef LS_DEVICE_CUDA_CORE_TILE_H
#define LS_DEVICE_CUDA_CORE_TILE_H

#include "device/cuda/ops/maths.h"

#include "device/cuda/core/products.h"

enum {
    THREAD_ROWS = 8,
    WARP_ROWS = 32,
    SQUARE_ROWS_APART = 16,
    SQUARE_COLUMNS_APART = 32
};

/* All are constants. */
typedef struct tiling {
    unsigned rows, columns; /* of a block */
    unsigned squares;       /* across a thread: 1 or 2 */
    bool is_int8;
} tiling;

/* In int8 a term is a word of four values, and a sum an integer. Both travel as the floats with their bits.
 */
LS_DEVICE float add_product(float sum, float a, float b, bool is_int8) {
    return is_int8 ? ls_float_from_bits(ls_dot4(ls_float_bits(a), ls_float_bits(b), ls_float_bits(sum)))
                   : fmaf(a, b, sum);
}

LS_DEVICE float add_chains(float a, float b, bool is_int8) {
    return is_int8 ? ls_float_from_bits(ls_float_bits(a) + ls_float_bits(b)) : a + b;
}

typedef struct chains {
    float at[THREAD_ROWS][8];
} chains;

LS_DEVICE unsigned threads_of(tiling t) {
    return t.rows * t.columns / (THREAD_ROWS * 4 * t.squares);
}

/* Of this thread's row r and column c, within the block's tile. */
LS_DEVICE unsigned tile_row(tiling t, unsigned r) {
    unsigned warps_across = t.columns / (SQUARE_COLUMNS_APART * t.squares);
    return ls_thread() / LS_WARP / warps_across * WARP_ROWS + ls_lane() / 8 * 4 + r / 4 * SQUARE_ROWS_APART +
           r % 4;
}

LS_DEVICE unsigned tile_column(tiling t, unsigned c) {
    unsigned warp_columns = SQUARE_COLUMNS_APART * t.squares;
    return ls_thread() / LS_WARP % (t.columns / warp_columns) * warp_columns + ls_lane() % 8 * 4 +
           c / 4 * SQUARE_COLUMNS_APART + c % 4;
}

/* A stage holds the left operand's terms, then the right's. */
LS_DEVICE float *left_terms(tiling t, unsigned stage) {
    return (float *)ls_shared() + stage * ls_stage_floats(t.rows, t.columns);
}

LS_DEVICE float *right_terms(tiling t, unsigned stage) {
    return left_terms(t, stage) + LS_STAGE_TERMS * (t.rows + LS_STAGE_PADDING);
}

LS_DEVICE unsigned next_stage(unsigned stage) {
    return stage == LS_TILE_STAGES - 1 ? 0 : stage + 1;
}

LS_DEVICE unsigned previous_stage(unsigned stage) {
    return stage == 0 ? LS_TILE_STAGES - 1 : stage - 1;
}

LS_DEVICE void clear_chains(chains *sums, tiling t) {
    LS_UNROLLED
    for (unsigned i = 0; i < THREAD_ROWS * 4 * t.squares; i++)
        sums->at[i % THREAD_ROWS][i / THREAD_ROWS] = 0;
}

LS_DEVICE void read_four(float *to, const float *from) {
    ls_float4 four = ls_load4(from);
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

/* The last two are constants to the host's compiler too, which can then use vectors. */
LS_DEVICE void add_outer_product(chains *sums, const float *a, const float *b, unsigned columns,
                                 bool is_int8) {
    LS_UNROLLED
    for (unsigned r = 0; r < THREAD_ROWS; r++) {
        LS_UNROLLED
        for (unsigned c = 0; c < columns; c++)
            sums->at[r][c] = add_product(sums->at[r][c], a[r], b[c], is_int8);
    }
}

LS_DEVICE void add_term(chains *sums, tiling t, const float *left, const float *right) {
    float a[THREAD_ROWS], b[8];
    read_four(a, left);
    read_four(a + 4, left + SQUARE_ROWS_APART);
    read_four(b, right);
    if (t.squares == 2)
        read_four(b + 4, right + SQUARE_COLUMNS_APART);
    if (t.is_int8)
        add_outer_product(sums, a, b, 8, true);
    else if (t.squares == 2)
        add_outer_product(sums, a, b, 8, false);
    else
        add_outer_product(sums, a, b, 4, false);
}

/* A short stage is not padded with zeros, which would turn a sum of -0 into +0. */
LS_DEVICE void add_stage(chains *sums, tiling t, unsigned stage, unsigned terms) {
    const float *left = left_terms(t, stage) + tile_row(t, 0),
                *right = right_terms(t, stage) + tile_column(t, 0);
    const unsigned left_step = t.rows + LS_STAGE_PADDING;
    if (terms == LS_STAGE_TERMS) {
        LS_UNROLLED
        for (unsigned i = 0; i < LS_STAGE_TERMS; i++)
            add_term(sums, t, left + i * left_step, right + i * t.columns);
        return;
    }
    LS_ROLLED
    for (unsigned i = 0; i < terms; i++)
        add_term(sums, t, left + i * left_step, right + i * t.columns);
}

LS_DEVICE uint32_t warp_largest(uint32_t own) {
    LS_UNROLLED
    for (unsigned half = LS_WARP / 2; half > 0; half /= 2) {
        uint32_t other = ls_shuffle_bits(LS_WHOLE_WARP, own, ls_lane() ^ half);
        own = LS_MAX(own, other);
    }
    return own;
}

/* Waits until the oldest stage has arrived, and every thread has left the one before it. */
#define AWAIT_STAGE()                                                                                        \
    do {                                                                                                     \
        ls_await_copies(LS_TILE_STAGES - 2);                                                                 \
        ls_barrier();                                                                                        \
    } while (0)

#endif
