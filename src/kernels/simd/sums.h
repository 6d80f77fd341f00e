/* Kernels that sum parameters' gradients over the batch, exactly. */
#include "kernels/simd/product.h"

enum {
    TILE_SIZE = LS_TILE_ROWS * LS_LANES,
    COLUMN_SUM_VECTORS = 4
};

static void column_sum(float *y, const float *a, const float *b, size_t rows, size_t stride, size_t n) {
    for (size_t first = 0; first < rows; first += LS_BLOCK) {
        size_t end = LS_MIN(first + LS_BLOCK, rows);
        for (size_t column = 0; column < n; column += (size_t)COLUMN_SUM_VECTORS * LS_LANES) {
            ls_vf sums[COLUMN_SUM_VECTORS] = {ls_vf_zero(), ls_vf_zero(), ls_vf_zero(), ls_vf_zero()};
            for (size_t row = first; row < end; row++) {
                LS_UNROLL
                for (size_t v = 0; v < COLUMN_SUM_VECTORS; v++) {
                    size_t i = column + v * LS_LANES;
                    if (i >= n)
                        continue;
                    ls_vf term = ls_vf_read(a + row * stride + i, n - i);
                    sums[v] = b ? ls_vf_fma(term, ls_vf_read(b + row * stride + i, n - i), sums[v])
                                : ls_vf_add(term, sums[v]);
                }
            }
            LS_UNROLL
            for (size_t v = 0; v < COLUMN_SUM_VECTORS; v++) {
                size_t i = column + v * LS_LANES;
                if (i < n)
                    ls_vf_write(y + i, first ? ls_vf_add(ls_vf_read(y + i, n - i), sums[v]) : sums[v], n - i);
            }
        }
    }
}

/* Sums may wrap while the grid is too fine, and are then discarded, so they are added as unsigned. */
LS_INLINE void add_units(int64_t *sums, const uint64_t *units, size_t left) {
    uint64_t *wrapping = (uint64_t *)sums;
    if (left >= LS_LANES)
        for (size_t i = 0; i < LS_LANES; i++)
            wrapping[i] += units[i];
    else
        for (size_t i = 0; i < left; i++)
            wrapping[i] += units[i];
}

/* What `count` calls of ls_vf_add_biased() will cancel. */
LS_INLINE void start_biased(uint64_t *units, size_t size, size_t count, ls_grid grid) {
    uint64_t bias = 0 - count * ls_double_bits(grid.magic);
    for (size_t i = 0; i < size; i++)
        units[i] = bias;
}

static uint32_t exact_add(int64_t *sums, const float *x, size_t n, ls_grid grid) {
    ls_peak peak = ls_peak_zero();
    for (size_t i = 0; i < n; i += LS_LANES) {
        uint64_t units[LS_LANES];
        ls_vf value = ls_vf_read(x + i, n - i);
        start_biased(units, LS_LANES, 1, grid);
        ls_vf_add_biased(units, value, &grid.magic);
        add_units(sums + i, units, n - i);
        peak = ls_peak_update(peak, value);
    }
    return ls_peak_bits(peak);
}

static void exact_finish(float *y, int64_t *sums, size_t n, ls_grid grid) {
    size_t i = 0;
    for (; i + LS_LANES <= n; i += LS_LANES) {
        ls_vf_store(y + i, ls_vf_from_sums(sums + i, grid));
        memset(sums + i, 0, LS_LANES * sizeof *sums);
    }
    for (; i < n; i++) {
        y[i] = (float)sums[i] * (float)grid.unit;
        sums[i] = 0;
    }
}

/* a[tokens, m] to strips of 6 columns that lie `strip_size` apart, padded with zeros. */
static void pack_strips(float *strips, size_t strip_size, const float *a, size_t a_row, size_t tokens,
                        size_t m) {
    size_t whole = m / LS_TILE_ROWS, rest = m % LS_TILE_ROWS;
    for (size_t t = 0; t < tokens; t++, a += a_row, strips += LS_TILE_ROWS) {
        if (t + 8 < tokens)
            for (size_t i = 0; i < m; i += LS_LANES)
                __builtin_prefetch(a + 8 * a_row + i, 0, 3);
        for (size_t s = 0; s < whole; s++)
            memcpy(strips + s * strip_size, a + s * LS_TILE_ROWS, LS_TILE_ROWS * sizeof *a);
        for (size_t i = 0; rest && i < LS_TILE_ROWS; i++)
            strips[whole * strip_size + i] = i < rest ? a[whole * LS_TILE_ROWS + i] : 0;
    }
}

/* Adds one contribution for each group to a tile's integers, which stay in L1. */
static __attribute__((noinline)) void outer_sum_tile(const ls_outer_sum *p, const float *a, const float *b,
                                                     uint64_t *units, ls_peak *peak, lookahead *ahead) {
    lookahead next = *ahead;
    for (size_t group = 0; group < p->groups; group++) {
        ls_vf tile[LS_TILE_ROWS];
        float earlier[TILE_SIZE]; /* the sum of the group's earlier blocks */
        size_t left = (size_t)(p->bounds[group + 1] - p->bounds[group]);
        for (bool first = true;; first = false) {
            size_t k = LS_MIN(left, (size_t)LS_BLOCK);
            chain(tile, LS_TILE_ROWS, a, 1, LS_TILE_ROWS, b, k, &next);
            a += k * LS_TILE_ROWS;
            b += k * LS_LANES;
            left -= k;
            if (!first) {
                LS_UNROLL
                for (size_t r = 0; r < LS_TILE_ROWS; r++)
                    tile[r] = ls_vf_add(ls_vf_load(earlier + r * LS_LANES), tile[r]);
            }
            if (left == 0)
                break;
            LS_UNROLL
            for (size_t r = 0; r < LS_TILE_ROWS; r++)
                ls_vf_store(earlier + r * LS_LANES, tile[r]);
        }
        ls_peak seen = *peak;
        LS_UNROLL
        for (size_t r = 0; r < LS_TILE_ROWS; r++) {
            ls_vf_add_biased(units + r * LS_LANES, tile[r], &p->grid.magic);
            seen = ls_peak_update(seen, tile[r]);
        }
        *peak = seen;
    }
    *ahead = next;
}

static uint32_t outer_sum(const ls_outer_sum *p) {
    size_t tokens = (size_t)(p->bounds[p->groups] - p->bounds[0]);
    size_t strip_size = tokens * LS_TILE_ROWS + LS_LANES; /* the padding spreads strips over cache sets */
    pack_strips(p->a_packed, strip_size, p->a, p->a_row, tokens, p->m);

    ls_peak peak = ls_peak_zero();
    lookahead ahead = {.step = lookahead_step(ls_ceil_div(p->m, LS_TILE_ROWS))};
    uint64_t *units = p->carried;
    size_t advance = p->first_span && p->last_span ? 0 : TILE_SIZE;
    for (size_t column = 0; column < p->n; column += LS_LANES) {
        const float *b = p->b + column * tokens, *a = p->a_packed;
        ahead.address = (uintptr_t)(b + LS_LANES * tokens);
        for (size_t row = 0; row < p->m; row += LS_TILE_ROWS, a += strip_size, units += advance) {
            size_t rows = p->last_span ? LS_MIN(p->m - row, (size_t)LS_TILE_ROWS) : 0;
            size_t at = row * p->out_row + column;
            for (size_t r = 0; r < rows; r++) {
                if (p->sums) {
                    __builtin_prefetch(p->sums + at + r * p->out_row, 1, 3);
                    __builtin_prefetch(p->sums + at + r * p->out_row + 8, 1, 3);
                } else {
                    __builtin_prefetch(p->gradient + at + r * p->out_row, 1, 3);
                }
            }
            if (p->first_span)
                start_biased(units, TILE_SIZE, p->all_groups, p->grid);
            outer_sum_tile(p, a, b, units, &peak, &ahead);
            for (size_t r = 0; r < rows; r++, at += p->out_row) {
                const uint64_t *done = units + r * LS_LANES;
                if (p->sums)
                    add_units(p->sums + at, done, p->n - column);
                else
                    ls_vf_write(p->gradient + at, ls_vf_from_sums((const int64_t *)done, p->grid),
                                p->n - column);
            }
        }
    }
    return ls_peak_bits(peak);
}
