/* The product's tile of 6 x 16 outputs, and the packing that feeds it. */
#ifndef LS_KERNELS_SIMD_PRODUCT_H
#define LS_KERNELS_SIMD_PRODUCT_H

#include "kernels/simd/narrow.h"

enum {
    CHAIN_UNROLL = 4,
    SHORT_CHAIN = 128,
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
    if (a_step == 1 ? rows >= 4 : a_step == LS_TILE_ROWS && rows == LS_TILE_ROWS) {
        ls_whole_tile(tile, rows, a, a_row, a_step, b, k, &ahead->address, ahead->step);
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

/* Stores a tile whose chains have ended. `left` is how many columns remain from its own. */
LS_INLINE void finish_tile(const ls_product_block *p, ls_vf *tile, size_t rows, size_t row, size_t column,
                           size_t left) {
    const ls_product_finish *finish = p->finish;
    size_t c_row = p->c_row;
    float *c = p->c + row * c_row + column;
    if (p->accumulate) {
        LS_UNROLL
        for (size_t r = 0; r < rows; r++)
            tile[r] = ls_vf_add(ls_vf_read(c + r * c_row, left), tile[r]);
    }
    if (p->bias) {
        LS_UNROLL
        for (size_t r = 0; r < rows; r++)
            tile[r] = ls_vf_add(tile[r], ls_vf_read(p->bias + column, left));
    }
    if (finish) {
        if (finish->addend) {
            LS_UNROLL
            for (size_t r = 0; r < rows; r++)
                tile[r] = ls_vf_add(
                    tile[r], ls_vf_read(finish->addend + (row + r) * finish->addend_row + column, left));
        }
        if (finish->scale) {
            LS_UNROLL
            for (size_t r = 0; r < rows; r++)
                tile[r] = ls_vf_fma(tile[r], ls_vf_read(finish->scale + column, left),
                                    ls_vf_read(finish->shift + column, left));
        }
        if (finish->rectify) {
            LS_UNROLL
            for (size_t r = 0; r < rows; r++)
                tile[r] = ls_vf_max(ls_vf_zero(), tile[r]);
        }
        c_row = finish->out_row;
        c = finish->out + row * c_row + column;
    }
    LS_UNROLL
    for (size_t r = 0; r < rows; r++)
        ls_vf_write(c + r * c_row, tile[r], left);
}

/* Out of line, so that whole tiles carry no masks. */
static __attribute__((noinline)) void finish_from_memory(const ls_product_block *p, const float *tile,
                                                         size_t rows, size_t row, size_t column) {
    for (size_t r = 0; r < rows; r++) {
        ls_vf line = ls_vf_load(tile + r * LS_LANES);
        finish_tile(p, &line, 1, row + r, column, p->n - column);
    }
}

LS_INLINE void finish_any_tile(const ls_product_block *p, ls_vf *tile, size_t rows, size_t row,
                               size_t column) {
    if (__builtin_expect(column + LS_LANES <= p->n, 1)) {
        finish_tile(p, tile, rows, row, column, LS_LANES);
        return;
    }
    float lines[LS_TILE_ROWS * LS_LANES];
    LS_UNROLL
    for (size_t r = 0; r < rows; r++)
        ls_vf_store(lines + r * LS_LANES, tile[r]);
    finish_from_memory(p, lines, rows, row, column);
}

/* Asks for what the tile will finish with. Asking to write takes a line from another core in good time. */
LS_INLINE void prefetch_for_tile(const ls_product_block *p, size_t rows, size_t row, size_t column) {
    LS_UNROLL
    for (size_t r = 0; r < rows; r++)
        __builtin_prefetch(p->c + (row + r) * p->c_row + column, 1, 3);
    const ls_product_finish *finish = p->finish;
    if (finish && finish->addend) {
        LS_UNROLL
        for (size_t r = 0; r < rows; r++)
            __builtin_prefetch(finish->addend + (row + r) * finish->addend_row + column, 0, 3);
    }
}

/* `count` tiles of `rows` rows each, from `row` down, on the panel at `column`. */
LS_INLINE void tiles_of(const ls_product_block *p, size_t rows, size_t count, size_t row, size_t column,
                        size_t a_row, size_t a_step, lookahead *ahead) {
    const float *b = panel_of(p, column);
    lookahead next = *ahead;
    for (; count > 0; count--, row += rows) {
        ls_vf tile[LS_TILE_ROWS];
        prefetch_for_tile(p, rows, row, column);
        chain(tile, rows, p->a + row * a_row, a_row, a_step, b, p->k, &next);
        finish_any_tile(p, tile, rows, row, column);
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
    float lines[LS_TILE_ROWS * LS_LANES];
    LS_UNROLL
    for (size_t i = 0; i < rows * panels; i++)
        ls_vf_store(lines + i * LS_LANES, tile[i]);
    for (size_t j = 0; j < panels; j++)
        finish_from_memory(p, lines + j * rows * LS_LANES, rows, 0, column + j * LS_LANES);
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

LS_INLINE void bare_tiles(const ls_product_block *p, size_t rows) {
    const float *a = p->a, *b = p->b;
    size_t a_row = p->a_row, c_row = p->c_row, k = p->k, panel_size = (k + p->b_unread) * LS_LANES;
    for (float *c = p->c, *end = c + p->n; c < end; c += LS_LANES, b += panel_size) {
        ls_vf tile[LS_TILE_ROWS];
        lookahead none = {.address = (uintptr_t)b};
        chain(tile, rows, a, a_row, 1, b, k, &none);
        LS_UNROLL
        for (size_t r = 0; r < rows; r++)
            ls_vf_store(c + r * c_row, tile[r]);
    }
}

/* One row of whole tiles that only store their chains, as attention's scores do. The chains are so short that
 * a call for each panel would show. */
static bool is_bare_row(const ls_product_block *p) {
    return p->m >= 4 && p->m <= LS_TILE_ROWS && p->k <= SHORT_CHAIN && p->a_step == 1 &&
           p->n % LS_LANES == 0 && !p->accumulate && !p->bias && !p->finish;
}

static __attribute__((noinline)) void bare_row(const ls_product_block *p) {
    if (p->m == 6)
        bare_tiles(p, 6);
    else if (p->m == 5)
        bare_tiles(p, 5);
    else
        bare_tiles(p, 4);
}

#if LS_TILE_PANELS > 1
#include "kernels/simd/broad_tiles.h"
#endif

/* A panel of b stays in L1 while a's rows stream past it. The rows are dealt evenly (16 as 6, 5 and 5),
 * because a tile of under 4 rows has too few chains to hide their latency. */
static void product_block(const ls_product_block *p) {
    if (p->m <= 2) {
        few_rows(p);
        return;
    }
    if (LS_TILE_PANELS == 1 && is_bare_row(p)) {
        bare_row(p);
        return;
    }
    size_t tiles = ls_ceil_div(p->m, LS_TILE_ROWS), rows = p->m / tiles, taller = p->m % tiles;
    lookahead ahead = {.step = lookahead_step(tiles)};
#if LS_TILE_PANELS > 1
    if (p->n > LS_LANES) {
        broad_product_block(p, ahead);
        return;
    }
#endif
    for (size_t column = 0; column < p->n; column += LS_LANES) {
        ahead.address = (uintptr_t)(column + LS_LANES < p->n ? panel_of(p, column + LS_LANES) : p->b_next);
        if (taller)
            (p->a_step == 1 ? plain_tiles : transposed_tiles)(p, rows + 1, taller, 0, column, &ahead);
        (p->a_step == 1 ? plain_tiles : transposed_tiles)(p, rows, tiles - taller, taller * (rows + 1),
                                                          column, &ahead);
    }
}

/* As many chains as a tile has, with no loads. */
static double spin_fma(size_t rounds) {
    ls_vf chains[LS_TILE_ROWS * LS_TILE_PANELS], term = ls_vf_set(1 / (float)rounds), total = ls_vf_zero();
    float starts[LS_LANES]; /* they differ, or the compiler would run one register of a vector for all */
    for (size_t lane = 0; lane < LS_LANES; lane++)
        starts[lane] = (float)(rounds + lane);
    LS_UNROLL
    for (size_t i = 0; i < LS_COUNT(chains); i++)
        chains[i] = ls_vf_add(ls_vf_load(starts), ls_vf_set((float)i));
    for (size_t round = 0; round < rounds; round++) {
        LS_UNROLL
        for (size_t i = 0; i < LS_COUNT(chains); i++)
            chains[i] = ls_vf_fma(term, term, chains[i]);
    }
    LS_UNROLL
    for (size_t i = 0; i < LS_COUNT(chains); i++)
        total = ls_vf_add(total, chains[i]);
    volatile float kept = ls_vf_sum(total);
    (void)kept;
    return 2.0 * LS_LANES * LS_TILE_ROWS * LS_TILE_PANELS * (double)rounds;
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
