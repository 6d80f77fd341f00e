/* The product where the registers hold a tile of several panels. product.h includes this, for its helpers. */
#ifndef LS_KERNELS_SIMD_BROAD_TILES_H
#define LS_KERNELS_SIMD_BROAD_TILES_H

_Static_assert(LS_TILE_PANELS == 4, "every count of panels needs its case below");

/* The left and right operands of a tile's chains. */
typedef struct tile_operands {
    const float *a, *b;
    size_t a_row, a_step, panel_size, k;
} tile_operands;

/* As chain(), for constant `rows` and `panels`. Panel j's rows start at tile[j * rows]. The panels are too
 * large for L1, and stream from L2 while a's rows stay. The loop is not unrolled, so that each load has one
 * stride, which the hardware's prefetcher follows. */
LS_INLINE void broad_chain(ls_vf *tile, size_t rows, size_t panels, tile_operands x, lookahead *ahead) {
    const size_t step = ahead->step;
    uintptr_t address = ahead->address;
    LS_UNROLL
    for (size_t i = 0; i < rows * panels; i++)
        tile[i] = ls_vf_zero();
    for (; x.k > 0; x.k--, x.a += x.a_step, x.b += LS_LANES, address += step) {
        prefetch_line(address);
        ls_vf lines[LS_TILE_PANELS];
        LS_UNROLL
        for (size_t j = 0; j < panels; j++)
            lines[j] = ls_vf_load(x.b + j * x.panel_size);
        LS_UNROLL
        for (size_t r = 0; r < rows; r++) {
            ls_vf term = ls_vf_set(x.a[r * x.a_row]);
            LS_UNROLL
            for (size_t j = 0; j < panels; j++)
                tile[j * rows + r] = ls_vf_fma(term, lines[j], tile[j * rows + r]);
        }
    }
    ahead->address = address;
}

/* Here the step is for each term, and a line at most. `uses` tiles read each set of panels. */
LS_INLINE size_t broad_lookahead_step(size_t uses) {
    return ls_ceil_div(LS_TILE_PANELS * LINE_BYTES, LS_MAX(uses, LS_TILE_PANELS));
}

/* How many panels the tiles at `column` take. They are dealt evenly (5 as 3 and 2), so none is left alone. */
LS_INLINE size_t panels_from(size_t column, size_t n) {
    size_t left = ls_ceil_div(n - column, LS_LANES);
    return ls_ceil_div(left, ls_ceil_div(left, LS_TILE_PANELS));
}

/* `count` tiles of `rows` rows each, from `row` down, on the panels from `column`. */
LS_INLINE void broad_tiles(const ls_product_block *p, size_t rows, size_t panels, size_t count, size_t row,
                           size_t column, lookahead *ahead) {
    for (; count > 0; count--, row += rows) {
        ls_vf tile[LS_TILE_ROWS * LS_TILE_PANELS];
        for (size_t j = 0; j < panels; j++)
            prefetch_for_tile(p, rows, row, column + j * LS_LANES);
        tile_operands x = {p->a + row * p->a_row,
                           panel_of(p, column),
                           p->a_row,
                           p->a_step,
                           (p->k + p->b_unread) * LS_LANES,
                           p->k};
        broad_chain(tile, rows, panels, x, ahead);
        LS_UNROLL
        for (size_t j = 0; j < panels; j++)
            finish_any_tile(p, tile + j * rows, rows, row, column + j * LS_LANES);
    }
}

LS_INLINE void broad_tiles_of_any_width(const ls_product_block *p, size_t rows, size_t panels, size_t count,
                                        size_t row, size_t column, lookahead *ahead) {
    if (panels == 4)
        broad_tiles(p, rows, 4, count, row, column, ahead);
    else if (panels == 3)
        broad_tiles(p, rows, 3, count, row, column, ahead);
    else
        broad_tiles(p, rows, 2, count, row, column, ahead);
}

static __attribute__((noinline)) void any_broad_tiles(const ls_product_block *p, size_t rows, size_t panels,
                                                      size_t count, size_t row, size_t column,
                                                      lookahead *ahead) {
    if (rows == 6)
        broad_tiles_of_any_width(p, 6, panels, count, row, column, ahead);
    else if (rows == 5)
        broad_tiles_of_any_width(p, 5, panels, count, row, column, ahead);
    else if (rows == 4)
        broad_tiles_of_any_width(p, 4, panels, count, row, column, ahead);
    else
        broad_tiles_of_any_width(p, 3, panels, count, row, column, ahead);
}

/* For three rows or more, and two panels or more. */
static void broad_product_block(const ls_product_block *p, lookahead ahead) {
    size_t tiles = ls_ceil_div(p->m, LS_TILE_ROWS), rows = p->m / tiles, taller = p->m % tiles;
    ahead.step = broad_lookahead_step(tiles);
    for (size_t column = 0, next; column < p->n; column = next) {
        size_t panels = panels_from(column, p->n);
        next = column + panels * LS_LANES;
        ahead.address = (uintptr_t)(next < p->n ? panel_of(p, next) : p->b_next);
        if (taller)
            any_broad_tiles(p, rows + 1, panels, taller, 0, column, &ahead);
        any_broad_tiles(p, rows, panels, tiles - taller, taller * (rows + 1), column, &ahead);
    }
}

#endif
