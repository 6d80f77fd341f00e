/* The product's tile of 6 x 16 outputs, and the packing that feeds it. */
#ifndef LS_KERNELS_SIMD_PRODUCT_H
#define LS_KERNELS_SIMD_PRODUCT_H

#include "kernels/simd/narrow.h"

enum {
    CHAIN_UNROLL = 4,
    LINE_BYTES = LS_LANES * sizeof(float)
};

/* Walks the panel that comes next into the L2 cache, a little for each step of the chains on this one. */
typedef struct lookahead {
    uintptr_t address;
    size_t step; /* bytes for every CHAIN_UNROLL steps; two lines at most */
} lookahead;

/* `uses` is how many tiles read each panel of `depth` rows. */
LS_INLINE size_t lookahead_step(size_t uses) {
    return ls_ceil_div(CHAIN_UNROLL * LINE_BYTES, LS_MAX(uses, 2));
}

/* An integer, because the address may lie past the matrix. */
LS_INLINE void prefetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

LS_INLINE void chain_step(ls_vf *tile, size_t rows, const float *a, size_t a_row, const float *b) {
    ls_vf columns = ls_vf_load(b);
    LS_UNROLL
    for (size_t r = 0; r < rows; r++)
        tile[r] = ls_vf_chain(tile[r], a + r * a_row, columns);
}

/* Each output is one chain of fused multiply-adds over ascending k, from +0. `rows` is a constant. */
LS_INLINE void chain(ls_vf *tile, size_t rows, const float *a, size_t a_row, size_t a_step, const float *b,
                     size_t k, lookahead *ahead) {
#if defined(LS_HAS_WHOLE_TILE)
    if (rows == LS_TILE_ROWS && (a_step == 1 || a_step == LS_TILE_ROWS) && ahead->step <= LINE_BYTES) {
        ls_whole_tile(tile, a, a_row, a_step, b, k, &ahead->address, ahead->step);
        return;
    }
#endif
    LS_UNROLL
    for (size_t r = 0; r < rows; r++)
        tile[r] = ls_vf_zero();
    for (; k >= CHAIN_UNROLL; k -= CHAIN_UNROLL) {
        prefetch_line(ahead->address);
        prefetch_line(ahead->address + ahead->step / 2);
        ahead->address += ahead->step;
        LS_UNROLL
        for (size_t i = 0; i < CHAIN_UNROLL; i++, a += a_step, b += LS_LANES)
            chain_step(tile, rows, a, a_row, b);
    }
    for (; k > 0; k--, a += a_step, b += LS_LANES)
        chain_step(tile, rows, a, a_row, b);
}

LS_INLINE const float *panel_of(const ls_product_block *p, size_t column) {
    return p->b + column * (p->k + p->b_unread);
}

/* `count` tiles of `rows` rows each, from `row` down, on the panel at `column`. */
LS_INLINE void tiles_of(const ls_product_block *p, size_t rows, size_t count, size_t row, size_t column,
                        size_t a_row, size_t a_step, lookahead *ahead) {
    const float *b = panel_of(p, column);
    size_t left = p->n - column;
    lookahead next = *ahead;
    for (; count > 0; count--, row += rows) {
        ls_vf tile[LS_TILE_ROWS];
        float *c = p->c + row * p->c_row + column;
        LS_UNROLL
        for (size_t r = 0; r < rows; r++)
            __builtin_prefetch(c + r * p->c_row, 1, 3);
        chain(tile, rows, p->a + row * a_row, a_row, a_step, b, p->k, &next);
        const size_t c_row = p->c_row;
        const bool accumulate = p->accumulate;
        const float *bias = p->bias;
        LS_UNROLL
        for (size_t r = 0; r < rows; r++, c += c_row) {
            if (accumulate)
                tile[r] = ls_vf_add(ls_vf_read(c, left), tile[r]);
            if (bias)
                tile[r] = ls_vf_add(tile[r], ls_vf_read(bias + column, left));
            ls_vf_write(c, tile[r], left);
        }
    }
    *ahead = next;
}

/* Turns the height into a constant, so that each tile lives in registers. */
LS_INLINE void tiles_of_any_height(const ls_product_block *p, size_t rows, size_t count, size_t row,
                                   size_t column, size_t a_row, size_t a_step, lookahead *ahead) {
    if (rows == 6)
        tiles_of(p, 6, count, row, column, a_row, a_step, ahead);
    else if (rows == 5)
        tiles_of(p, 5, count, row, column, a_row, a_step, ahead);
    else if (rows == 4)
        tiles_of(p, 4, count, row, column, a_row, a_step, ahead);
    else if (rows == 3)
        tiles_of(p, 3, count, row, column, a_row, a_step, ahead);
    else if (rows == 2)
        tiles_of(p, 2, count, row, column, a_row, a_step, ahead);
    else
        tiles_of(p, 1, count, row, column, a_row, a_step, ahead);
}

static __attribute__((noinline)) void plain_tiles(const ls_product_block *p, size_t rows, size_t count,
                                                  size_t row, size_t column, lookahead *ahead) {
    tiles_of_any_height(p, rows, count, row, column, p->a_row, 1, ahead);
}

static __attribute__((noinline)) void transposed_tiles(const ls_product_block *p, size_t rows, size_t count,
                                                       size_t row, size_t column, lookahead *ahead) {
    tiles_of_any_height(p, rows, count, row, column, 1, p->a_step, ahead);
}

/* One or two rows are bound by reading b. Walking a few panels at once gives them enough chains, and the
 * hardware as many streams to prefetch, which it does a quarter faster than one stream with hints. */
LS_INLINE void wide_tile(const ls_product_block *p, size_t rows, size_t panels, size_t column) {
    ls_vf tile[LS_TILE_ROWS];
    const float *a = p->a, *b = panel_of(p, column);
    size_t panel_size = (p->k + p->b_unread) * LS_LANES;
    LS_UNROLL
    for (size_t i = 0; i < rows * panels; i++)
        tile[i] = ls_vf_zero();
    for (size_t k = p->k; k > 0; k--, a += p->a_step, b += LS_LANES) {
        LS_UNROLL
        for (size_t j = 0; j < panels; j++)
            chain_step(tile + j * rows, rows, a, p->a_row, b + j * panel_size);
    }
    LS_UNROLL
    for (size_t i = 0; i < rows * panels; i++) {
        size_t at = column + i / rows * LS_LANES, left = p->n - at;
        float *c = p->c + i % rows * p->c_row + at;
        if (p->accumulate)
            tile[i] = ls_vf_add(ls_vf_read(c, left), tile[i]);
        if (p->bias)
            tile[i] = ls_vf_add(tile[i], ls_vf_read(p->bias + at, left));
        ls_vf_write(c, tile[i], left);
    }
}

LS_INLINE void wide_tiles(const ls_product_block *p, size_t rows) {
    size_t most = rows == 1 ? 4 : 3, panels = ls_ceil_div(p->n, LS_LANES), column = 0;
    for (size_t tiles = ls_ceil_div(panels, most); tiles > 0; tiles--) {
        size_t count = ls_ceil_div(panels, tiles);
        if (count == most)
            wide_tile(p, rows, most, column);
        else if (count == 3)
            wide_tile(p, rows, 3, column);
        else if (count == 2)
            wide_tile(p, rows, 2, column);
        else
            wide_tile(p, rows, 1, column);
        panels -= count;
        column += count * LS_LANES;
    }
}

static __attribute__((noinline)) void few_rows(const ls_product_block *p) {
    if (p->m == 1)
        wide_tiles(p, 1);
    else if (p->m == 2)
        wide_tiles(p, 2);
}

/* A panel of b stays in L1 while a's rows stream past it. The rows are dealt evenly (16 as 6, 5 and 5),
 * because a tile of under 4 rows has too few chains to hide their latency. */
static void product_block(const ls_product_block *p) {
    if (p->m <= 2) {
        few_rows(p);
        return;
    }
    size_t tiles = ls_ceil_div(p->m, LS_TILE_ROWS), rows = p->m / tiles, taller = p->m % tiles;
    lookahead ahead = {.step = lookahead_step(tiles)};
    for (size_t column = 0; column < p->n; column += LS_LANES) {
        ahead.address = (uintptr_t)(column + LS_LANES < p->n ? panel_of(p, column + LS_LANES) : p->b_next);
        if (taller)
            (p->a_step == 1 ? plain_tiles : transposed_tiles)(p, rows + 1, taller, 0, column, &ahead);
        (p->a_step == 1 ? plain_tiles : transposed_tiles)(p, rows, tiles - taller, taller * (rows + 1),
                                                          column, &ahead);
    }
}

LS_INLINE void store_line(float *to, ls_vf line, ls_packing how) {
    line = ls_vf_round(line, how.precision);
    if (how.cold)
        ls_vf_stream(to, line);
    else
        ls_vf_store(to, line);
}

/* A few rows at a time, so that both sides move in runs of whole cache lines. */
static void pack(float *panels, size_t panel_size, const float *b, size_t b_row, size_t k, size_t n,
                 ls_packing how) {
    for (size_t first = 0; first < k; first += 8) {
        size_t end = LS_MIN(first + 8, k);
        float *panel = panels;
        for (size_t column = 0; column < n; column += LS_LANES, panel += panel_size)
            for (size_t row = first; row < end; row++)
                store_line(panel + row * LS_LANES, ls_vf_read(b + row * b_row + column, n - column), how);
    }
    if (how.cold)
        ls_stream_fence();
}

/* Up to 16 rows of up to 16 columns become a panel's next `depth` lines. */
LS_INLINE void pack_square(float *to, const float *from, size_t from_row, size_t height, size_t depth,
                           ls_packing how) {
    _Alignas(64) float padded[LS_LANES * LS_LANES], turned[LS_LANES * LS_LANES];
    if (height < LS_LANES || depth < LS_LANES) {
        for (size_t r = 0; r < LS_LANES; r++)
            ls_vf_store(padded + r * LS_LANES,
                        r < height ? ls_vf_read(from + r * from_row, depth) : ls_vf_zero());
        from = padded;
        from_row = LS_LANES;
    }
    float *lines = depth == LS_LANES && !how.cold && how.precision == LS_FLOAT32 ? to : turned;
    ls_transpose_16x8(lines, from, from_row);
    ls_transpose_16x8(lines + 8 * LS_LANES, from + 8, from_row);
    for (size_t i = 0; lines != to && i < depth; i++)
        store_line(to + i * LS_LANES, ls_vf_load(turned + i * LS_LANES), how);
}

static void pack_transposed(float *panels, size_t panel_size, const float *b, size_t b_row, size_t k,
                            size_t n, ls_packing how) {
    for (size_t column = 0; column < n; column += LS_LANES, panels += panel_size)
        for (size_t i = 0; i < k; i += LS_LANES)
            pack_square(panels + i * LS_LANES, b + column * b_row + i, b_row,
                        LS_MIN(n - column, (size_t)LS_LANES), LS_MIN(k - i, (size_t)LS_LANES), how);
    if (how.cold)
        ls_stream_fence();
}

#endif
