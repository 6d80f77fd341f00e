/* Kernels that sum parameters' gradients over the batch, exactly. */
#include "kernels/simd/product.h"

enum {
    TILE_SIZE = LS_TILE_ROWS * LS_LANES,
    HELD_GROUPS = 16, /* whose tiles wait in L1 to be turned into integers together */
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

/* What the biases of `count` contributions add up to cancel. */
LS_INLINE ls_vl negative_bias(size_t count, ls_grid grid) {
    return ls_vl_set(0 - count * ls_double_bits(grid.magic));
}

LS_INLINE void add_units(int64_t *sums, ls_vl units, size_t left) {
    if (__builtin_expect(left >= LS_LANES, 1)) {
        ls_vl_store(sums, ls_vl_add(ls_vl_load(sums), units));
        return;
    }
    int64_t padded[LS_LANES] = {0};
    memcpy(padded, sums, left * sizeof *sums);
    ls_vl_store(padded, ls_vl_add(ls_vl_load(padded), units));
    memcpy(sums, padded, left * sizeof *sums);
}

static uint32_t exact_add(int64_t *sums, const float *x, size_t n, ls_grid grid) {
    ls_peak peak = ls_peak_zero();
    for (size_t i = 0; i < n; i += LS_LANES) {
        float padded[LS_LANES];
        ls_vf_store(padded, ls_vf_read(x + i, n - i));
        add_units(sums + i, ls_vl_add(ls_vl_biased_units(padded, grid), negative_bias(1, grid)), n - i);
        peak = ls_peak_update(peak, ls_vf_load(padded));
    }
    return ls_peak_bits(peak);
}

static void exact_finish(float *y, int64_t *sums, size_t n, ls_grid grid) {
    size_t i = 0;
    for (; i + LS_LANES <= n; i += LS_LANES) {
        ls_vf_store(y + i, ls_vl_to_floats(ls_vl_load(sums + i), grid));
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

/* One tile of each of `count` groups' products. `a` and `b` start at the first group's first token. */
static __attribute__((noinline)) void group_tiles(float *tiles, const int32_t *bounds, size_t count,
                                                  const float *a, const float *b, lookahead *ahead) {
    lookahead next = *ahead;
    for (size_t group = 0; group < count; group++, tiles += TILE_SIZE) {
        size_t length = (size_t)(bounds[group + 1] - bounds[group]);
        for (size_t done = 0; done < length; done += LS_BLOCK) {
            ls_vf tile[LS_TILE_ROWS];
            size_t k = LS_MIN(length - done, (size_t)LS_BLOCK);
            chain(tile, LS_TILE_ROWS, a, 1, LS_TILE_ROWS, b, k, &next);
            a += k * LS_TILE_ROWS;
            b += k * LS_LANES;
            LS_UNROLL
            for (size_t r = 0; r < LS_TILE_ROWS; r++)
                ls_vf_store(tiles + r * LS_LANES,
                            done ? ls_vf_add(ls_vf_load(tiles + r * LS_LANES), tile[r]) : tile[r]);
        }
    }
    *ahead = next;
}

/* Sums the tile at `row` and `column` over the span's groups. Its integers are in `carried` in between. */
LS_INLINE ls_peak sum_tile(const ls_outer_sum *p, size_t row, size_t column, const float *a, const float *b,
                           int64_t *carried, ls_peak peak, lookahead *ahead) {
    _Alignas(64) float tiles[HELD_GROUPS * TILE_SIZE];
    const ls_grid grid = p->grid;
    size_t rows = LS_MIN(p->m - row, (size_t)LS_TILE_ROWS), at = row * p->out_row + column;
    for (size_t r = 0; r < rows && p->last_span; r++) {
        if (p->sums) {
            __builtin_prefetch(p->sums + at + r * p->out_row, 1, 3);
            __builtin_prefetch(p->sums + at + r * p->out_row + 8, 1, 3);
        } else {
            __builtin_prefetch(p->gradient + at + r * p->out_row, 1, 3);
        }
    }
    for (size_t group = 0; group < p->groups; group += HELD_GROUPS) {
        size_t count = LS_MIN(p->groups - group, (size_t)HELD_GROUPS),
               token = (size_t)(p->bounds[group] - p->bounds[0]);
        bool first = p->first_span && group == 0, last = p->last_span && group + count == p->groups;
        group_tiles(tiles, p->bounds + group, count, a + token * LS_TILE_ROWS, b + token * LS_LANES, ahead);
        for (size_t r = 0; r < rows; r++) {
            ls_vl units = first ? negative_bias(p->all_groups, grid) : ls_vl_load(carried + r * LS_LANES);
            for (const float *x = tiles + r * LS_LANES; x < tiles + count * TILE_SIZE; x += TILE_SIZE) {
                units = ls_vl_add(units, ls_vl_biased_units(x, grid));
                peak = ls_peak_update(peak, ls_vf_load(x));
            }
            if (!last)
                ls_vl_store(carried + r * LS_LANES, units);
            else if (p->sums)
                add_units(p->sums + at + r * p->out_row, units, p->n - column);
            else
                ls_vf_write(p->gradient + at + r * p->out_row, ls_vl_to_floats(units, grid), p->n - column);
        }
    }
    return peak;
}

static uint32_t outer_sum(const ls_outer_sum *sum) {
    const ls_outer_sum p = *sum; /* a copy that no store can alias */
    size_t tokens = (size_t)(p.bounds[p.groups] - p.bounds[0]);
    size_t strip_size = tokens * LS_TILE_ROWS + LS_LANES; /* the padding spreads strips over cache sets */
    pack_strips(p.a_packed, strip_size, p.a, p.a_row, tokens, p.m);

    ls_peak peak = ls_peak_zero();
    lookahead ahead = {.step = lookahead_step(ls_ceil_div(p.m, LS_TILE_ROWS))};
    int64_t *carried = p.carried;
    size_t advance = p.first_span && p.last_span ? 0 : TILE_SIZE;
    for (size_t column = 0; column < p.n; column += LS_LANES) {
        const float *b = p.b + column * tokens, *a = p.a_packed;
        ahead.address = (uintptr_t)(b + LS_LANES * tokens);
        for (size_t row = 0; row < p.m; row += LS_TILE_ROWS, a += strip_size, carried += advance)
            peak = sum_tile(&p, row, column, a, b, carried, peak, &ahead);
    }
    return ls_peak_bits(peak);
}
