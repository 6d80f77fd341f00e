/* The int8 product over register tiles. The file that includes this one defines:
 *   INT8_SUMS      how many int8_sums fit in registers, and INT8_ROWS, the most rows in a tile
 *   INT8_STEP      the terms that int8_step() adds to each sum; it divides LS_INT8_DEPTH_UNIT
 *   opening_sums() what a row's sums start from, and sums_as_floats() */
#ifndef LS_KERNELS_SIMD_INT8_TILES_H
#define LS_KERNELS_SIMD_INT8_TILES_H

#include "kernels/simd/int8_finish.h"

enum {
    INT8_GROUP_PANELS = 4 /* every row passes these before the next are read */
};

/* Walks the next group of panels into the L2 cache. An integer, as the address may lie past the matrix. */
typedef struct int8_lookahead {
    uintptr_t address;
    size_t step;
} int8_lookahead;

static __attribute__((noinline)) void finish_int8_tile(const ls_compact_product *product, const ls_vf *sums,
                                                       size_t rows, size_t panels, size_t row,
                                                       size_t column) {
    const ls_compact_product p = *product; /* a copy that no store can alias */
    for (size_t j = 0; j < panels; j++, column += LS_LANES)
        for (size_t r = 0; r < rows; r++)
            finish_int8(&p, row + r, column, ls_compact_panel(p.b, column), sums[r * panels + j]);
}

/* `rows` and `panels` are constants. */
LS_INLINE void int8_tile(const ls_compact_product *p, size_t rows, size_t panels, size_t row, size_t column,
                         int8_lookahead *ahead) {
    const size_t panel_bytes = ls_compact_panel_bytes(p->b), a_row = p->a_row * sizeof *p->a;
    const ls_int8_panel *first = ls_compact_panel(p->b, column);
    const int8_t *a = ls_int8_row_of(p, row)->values, *end = a + ls_int8_depth(p->b.k);
    int8_sums sums[INT8_SUMS];
    LS_UNROLL
    for (size_t i = 0; i < rows * panels; i++)
        sums[i] = opening_sums(ls_int8_row_of(p, row + i / panels));
    for (const uint8_t *lines = first->lines; a < end; a += INT8_STEP, lines += INT8_STEP * LS_LANES) {
        __builtin_prefetch((const void *)ahead->address, 0, 2); // NOLINT(performance-no-int-to-ptr)
        ahead->address += ahead->step;
        int8_step(sums, rows, panels, a, a_row, lines, panel_bytes);
    }
    ls_vf results[INT8_SUMS];
    LS_UNROLL
    for (size_t i = 0; i < rows * panels; i++)
        results[i] = sums_as_floats(sums[i]);
    finish_int8_tile(p, results, rows, panels, row, column);
}

/* Few rows take several panels at once, to have enough sums in flight. Returns `rows`. */
LS_INLINE size_t int8_tiles(const ls_compact_product *p, size_t rows, size_t row, size_t column, size_t end,
                            int8_lookahead *ahead) {
    size_t panels = 4 * rows <= INT8_SUMS ? 4 : 2 * rows <= INT8_SUMS ? 2 : 1;
    for (; column + (panels - 1) * LS_LANES < end; column += panels * LS_LANES)
        int8_tile(p, rows, panels, row, column, ahead);
    for (; panels > 1 && column < end; column += LS_LANES)
        int8_tile(p, rows, 1, row, column, ahead);
    return rows;
}

static void int8_product(const ls_compact_product *p) {
    const size_t width = INT8_GROUP_PANELS * LS_LANES, tiles = ls_ceil_div(p->m, INT8_ROWS);
    for (size_t column = 0; column < p->b.n; column += width) {
        size_t end = LS_MIN(column + width, p->b.n), row = 0;
        int8_lookahead ahead = {
            (uintptr_t)ls_compact_panel(p->b, column) + INT8_GROUP_PANELS * ls_compact_panel_bytes(p->b),
            LS_MIN(INT8_SUMS / INT8_ROWS * INT8_STEP * LS_LANES / LS_MAX(tiles, 1), (size_t)LS_INT8_LINE)};
        for (; row + INT8_ROWS <= p->m; row += INT8_ROWS)
            int8_tiles(p, INT8_ROWS, row, column, end, &ahead);
        if (INT8_ROWS > 4 && p->m - row >= 4)
            row += int8_tiles(p, 4, row, column, end, &ahead);
        if (INT8_ROWS > 2 && p->m - row >= 2)
            row += int8_tiles(p, 2, row, column, end, &ahead);
        if (row < p->m)
            int8_tiles(p, 1, row, column, end, &ahead);
    }
}

#endif
