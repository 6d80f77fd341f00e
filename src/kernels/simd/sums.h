/* Kernels that sum parameters' gradients over the batch, exactly. */
#include "kernels/simd/product.h"

#if defined(LS_HAS_WHOLE_TILE)
#include "kernels/simd/avx2_sums.h"
#endif

enum {
    TILE_SIZE = LS_TILE_ROWS * LS_LANES,
    STRIP_TOKENS = 8,
    SUMMED_ROWS = 4,
    SUMMED_COLUMNS = 2048
};

/* Takes the chains of n columns on by `rows` rows, from +0 unless they are `begun`. */
LS_INLINE void sum_down(float *chains, const float *a, const float *b, size_t rows, size_t stride, size_t n,
                        bool begun) {
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf sum = begun ? ls_vf_load(chains + i) : ls_vf_zero();
        LS_UNROLL
        for (size_t row = 0; row < rows; row++) {
            ls_vf term = ls_vf_read(a + row * stride + i, n - i);
            sum = b ? ls_vf_fma(term, ls_vf_read(b + row * stride + i, n - i), sum) : ls_vf_add(term, sum);
        }
        ls_vf_store(chains + i, sum);
    }
}

/* It reads along a few rows at a time, which the hardware prefetches, and keeps the chains in the L1 cache.
 */
static void column_sum(float *y, const float *a, const float *b, size_t rows, size_t stride, size_t n) {
    _Alignas(64) float chains[SUMMED_COLUMNS];
    for (size_t first = 0; first < rows; first += LS_BLOCK) {
        size_t end = LS_MIN(first + LS_BLOCK, rows);
        for (size_t column = 0; column < n; column += SUMMED_COLUMNS) {
            size_t width = LS_MIN(n - column, (size_t)SUMMED_COLUMNS), row = first,
                   at = row * stride + column;
            for (; row + SUMMED_ROWS <= end; row += SUMMED_ROWS, at += SUMMED_ROWS * stride)
                if (b)
                    sum_down(chains, a + at, b + at, SUMMED_ROWS, stride, width, row > first);
                else
                    sum_down(chains, a + at, NULL, SUMMED_ROWS, stride, width, row > first);
            for (; row < end; row++, at += stride)
                sum_down(chains, a + at, b ? b + at : NULL, 1, stride, width, row > first);
            for (size_t i = 0; i < width; i += LS_LANES) {
                ls_vf sum = ls_vf_load(chains + i);
                ls_vf_write(y + column + i,
                            first ? ls_vf_add(ls_vf_read(y + column + i, width - i), sum) : sum, width - i);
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

/* a[tokens, m] to strips of 6 columns that lie `strip_size` apart, padded with zeros. A few tokens at a time
 * fill whole lines of a strip. Where the row goes on, 8 floats are quicker to copy than 6: the next token, or
 * the strip's padding, takes the other two. */
static void pack_strips(float *strips, size_t strip_size, const float *a, size_t a_row, size_t tokens,
                        size_t m) {
    for (size_t first = 0; first < tokens; first += STRIP_TOKENS) {
        size_t end = LS_MIN(first + STRIP_TOKENS, tokens), column = 0;
        for (size_t t = first + 2 * STRIP_TOKENS; t < LS_MIN(end + 2 * STRIP_TOKENS, tokens); t++)
            for (size_t i = 0; i < m; i += LS_LANES)
                __builtin_prefetch(a + t * a_row + i, 0, 2);
        float *strip = strips;
        for (; column + 8 <= m; column += LS_TILE_ROWS, strip += strip_size)
            for (size_t t = first; t < end; t++)
                memcpy(strip + t * LS_TILE_ROWS, a + t * a_row + column, 8 * sizeof *a);
        for (; column + LS_TILE_ROWS <= m; column += LS_TILE_ROWS, strip += strip_size)
            for (size_t t = first; t < end; t++)
                memcpy(strip + t * LS_TILE_ROWS, a + t * a_row + column, LS_TILE_ROWS * sizeof *a);
        for (size_t t = first; t < end && column < m; t++)
            for (size_t i = 0; i < LS_TILE_ROWS; i++)
                strip[t * LS_TILE_ROWS + i] = column + i < m ? a[t * a_row + column + i] : 0;
    }
}

/* A group's tile waits here, and is turned into integers while the chains of the next one run. */
typedef struct waiting_tile {
    _Alignas(64) float values[TILE_SIZE];
    const int64_t *from; /* the sums that it adds to, */
    int64_t *to;         /* and where they go */
    ls_grid grid;
    ls_peak peak; /* of the tiles before */
#if defined(LS_HAS_CONVERTING_TILE)
    ls_converter converter; /* which has the rest of that peak */
#endif
} waiting_tile;

LS_INLINE void convert_rows(waiting_tile *w, size_t first) {
    const int64_t *from = w->from;
    int64_t *to = w->to;
    ls_grid grid = w->grid;
    ls_peak peak = w->peak;
    for (size_t at = first * LS_LANES; at < TILE_SIZE; at += LS_LANES) {
        ls_vl_store(to + at, ls_vl_add(ls_vl_load(from + at), ls_vl_biased_units(w->values + at, grid)));
        peak = ls_peak_update(peak, ls_vf_load(w->values + at));
    }
    w->peak = peak;
}

/* One block of a group's terms, which follows others unless it is the `first`. */
static __attribute__((noinline)) void chain_block(float *values, const float *a, const float *b, size_t k,
                                                  bool first, lookahead *ahead) {
    ls_vf tile[LS_TILE_ROWS];
    chain(tile, LS_TILE_ROWS, a, 1, LS_TILE_ROWS, b, k, ahead);
    LS_UNROLL
    for (size_t r = 0; r < LS_TILE_ROWS; r++, values += LS_LANES)
        ls_vf_store(values, first ? tile[r] : ls_vf_add(ls_vf_load(values), tile[r]));
}

LS_INLINE void convert_and_chain(waiting_tile *w, const float *a, const float *b, size_t k,
                                 lookahead *ahead) {
#if defined(LS_HAS_CONVERTING_TILE)
    if (k >= LS_LAST_STEPS) {
        size_t hidden = LS_MIN((k - LS_LAST_STEPS) / LS_STEPS_PER_CONVERSION, (size_t)LS_TILE_ROWS);
        if (hidden < LS_TILE_ROWS)
            convert_rows(w, hidden);
        ls_converting_tile(w->values, a, b, k, hidden, w->from, w->to, &w->converter, &ahead->address,
                           ahead->step);
        return;
    }
#endif
    convert_rows(w, 0);
    chain_block(w->values, a, b, k, true, ahead);
}

/* Converts the waiting tile, and leaves a group's in its place. */
LS_INLINE void next_tile(waiting_tile *w, const float *a, const float *b, size_t length, lookahead *ahead) {
    size_t k = LS_MIN(length, (size_t)LS_BLOCK);
    convert_and_chain(w, a, b, k, ahead);
    for (size_t done = k; done < length; done += LS_BLOCK)
        chain_block(w->values, a + done * LS_TILE_ROWS, b + done * LS_LANES,
                    LS_MIN(length - done, (size_t)LS_BLOCK), false, ahead);
}

LS_INLINE void begin_waiting(waiting_tile *w, int64_t *spare, ls_grid grid) {
    *w = (waiting_tile){.from = spare, .to = spare, .grid = grid, .peak = ls_peak_zero()};
#if defined(LS_HAS_CONVERTING_TILE)
    w->converter = ls_converter_for(grid);
#endif
}

/* Converts the last tile, and returns the bits of the largest magnitude in any. */
LS_INLINE uint32_t end_waiting(waiting_tile *w) {
    convert_rows(w, 0);
    uint32_t largest = ls_peak_bits(w->peak);
#if defined(LS_HAS_CONVERTING_TILE)
    largest = LS_MAX(largest, ls_converter_peak_bits(&w->converter));
#endif
    return largest;
}

typedef struct corner {
    size_t row, column;
} corner;

/* Brings in the lines that a tile's sums end in. */
LS_INLINE void prefetch_result(const ls_outer_sum *p, corner of) {
    size_t at = of.row * p->out_row + of.column;
    for (size_t r = 0; r < LS_MIN(p->m - of.row, (size_t)LS_TILE_ROWS); r++, at += p->out_row) {
        if (p->sums) {
            __builtin_prefetch(p->sums + at, 1, 3);
            __builtin_prefetch(p->sums + at + 8, 1, 3);
        } else {
            __builtin_prefetch(p->gradient + at, 1, 3);
        }
    }
}

/* The next span's rows of a follow this one's, and each tile brings in a few of them. Returns the next row.
 */
LS_INLINE size_t prefetch_next_span(const ls_outer_sum *p, size_t row, size_t count, size_t tokens) {
    size_t end = LS_MIN(row + count, 2 * tokens);
    for (; row < end; row++)
        for (size_t i = 0; i < p->m; i += LS_LANES)
            prefetch_line((uintptr_t)p->a + (row * p->a_row + i) * sizeof *p->a);
    return end;
}

static __attribute__((noinline)) void write_result(const ls_outer_sum *p, corner of, const int64_t *units) {
    const ls_grid grid = p->grid;
    size_t at = of.row * p->out_row + of.column, left = p->n - of.column;
    for (size_t r = 0; r < LS_MIN(p->m - of.row, (size_t)LS_TILE_ROWS); r++, at += p->out_row) {
        ls_vl row = ls_vl_load(units + r * LS_LANES);
        if (p->sums)
            add_units(p->sums + at, row, left);
        else
            ls_vf_write(p->gradient + at, ls_vl_to_floats(row, grid), left);
    }
}

#if LS_TILE_PANELS > 1
#include "kernels/simd/broad_sums.h"
#endif

/* Each tile of the result goes through all of the span's groups. It is whole once the next tile has begun. */
static uint32_t outer_sum(const ls_outer_sum *sum) {
    const ls_outer_sum p = *sum; /* a copy that no store can alias */
    size_t tokens = (size_t)(p.bounds[p.groups] - p.bounds[0]);
    size_t strip_size = tokens * LS_TILE_ROWS + LS_LANES; /* the padding spreads strips over cache sets */
    pack_strips(p.a_packed, strip_size, p.a, p.a_row, tokens, p.m);
#if LS_TILE_PANELS > 1
    if (p.n > LS_LANES)
        return broad_outer_sum(sum, tokens, strip_size);
#endif

    _Alignas(64) int64_t empty[TILE_SIZE], own[TILE_SIZE] = {0};
    for (size_t at = 0; at < TILE_SIZE; at += LS_LANES)
        ls_vl_store(empty + at, negative_bias(p.all_groups, p.grid));
    waiting_tile w;
    begin_waiting(&w, own, p.grid);
    lookahead ahead = {.step = lookahead_step(ls_ceil_div(p.m, LS_TILE_ROWS))};
    corner before = {0, 0};
    int64_t *carried = p.carried;
    size_t coming = tokens,
           rows_each = ls_ceil_div(tokens, ls_ceil_div(p.m, LS_TILE_ROWS) * ls_ceil_div(p.n, LS_LANES));
    for (size_t column = 0; column < p.n; column += LS_LANES) {
        const float *a = p.a_packed, *b = p.b + column * tokens;
        ahead.address = (uintptr_t)(b + LS_LANES * tokens);
        for (size_t row = 0; row < p.m; row += LS_TILE_ROWS, a += strip_size, carried += TILE_SIZE) {
            next_tile(&w, a, b, (size_t)(p.bounds[1] - p.bounds[0]), &ahead);
            if (p.last_span && row + column > 0)
                write_result(sum, before, own);
            before = (corner){row, column};
            if (p.last_span)
                prefetch_result(&p, before);
            else
                coming = prefetch_next_span(&p, coming, rows_each, tokens);
            w.from = p.first_span ? empty : carried;
            w.to = p.last_span ? own : carried;
            for (size_t group = 1; group < p.groups; group++) {
                size_t token = (size_t)(p.bounds[group] - p.bounds[0]);
                next_tile(&w, a + token * LS_TILE_ROWS, b + token * LS_LANES,
                          (size_t)(p.bounds[group + 1] - p.bounds[group]), &ahead);
                w.from = w.to;
            }
        }
    }
    uint32_t largest = end_waiting(&w);
    if (p.last_span)
        write_result(sum, before, own);
    return largest;
}
