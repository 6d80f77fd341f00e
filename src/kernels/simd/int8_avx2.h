/* The int8 kernels for x86 CPUs that have no dot product of bytes.
 *
 * vpmaddubsw multiplies unsigned weights by signed values, and adds each pair in 16 bits. Two of its results
 * still add up exactly if, of their four values, the positive ones and the negative ones each total at most
 * 128, as 255 * 128 < 2^15. Most values are far below their row's peak, so nearly all sets of four do. From
 * the others the largest values are taken out, and multiplied in a few extra steps. That makes three
 * multiplying instructions for 64 terms, where forms that suit any values need four. */
#ifndef LS_KERNELS_SIMD_INT8_AVX2_H
#define LS_KERNELS_SIMD_INT8_AVX2_H

enum {
    INT8_TILE_ROWS = 4,
    INT8_STEP = 2 * LS_INT8_GROUP,
    STREAM_TURN = 2 * INT8_STEP,
    BAND_TILES = 6,
    BAND_DEPTH = 1024,
    BAND_ROW = BAND_DEPTH + 64,                   /* spreads the rows over the cache's sets */
    MOST_EXTRAS = 3 * BAND_DEPTH / INT8_STEP * 2, /* of a row: three values from each set of four */
};

/* Values that were taken out of one group, at most one of each pair, and where its line is in the panel. */
typedef struct extra {
    int32_t values;
    uint32_t offset;
} extra;

/* Some rows, over some of their depth, ready to multiply. */
typedef struct int8_band {
    _Alignas(64) int8_t values[BAND_TILES * INT8_TILE_ROWS][BAND_ROW];
    extra extras[MOST_EXTRAS + MOST_EXTRAS / 3][INT8_TILE_ROWS]; /* a step for each row of a tile */
    size_t first_extra[BAND_TILES + 1];
    size_t row, rows, start, depth;
} int8_band;

LS_INLINE __m256i load_bytes(const void *p) {
    return _mm256_loadu_si256(p);
}

/* These give store_int8(), int8_steps(), extra_step() and conversions, on each width of register. */
#if defined(LS_ISA_AVX512)
#include "kernels/simd/int8_avx512_steps.h"
#else
#include "kernels/simd/int8_avx2_steps.h"
#endif

LS_INLINE int32_t sum_int8(const int8_t *values, size_t depth) {
    __m256i sums = _mm256_setzero_si256();
    for (size_t i = 0; i < depth; i += LS_INT8_DEPTH_UNIT) {
        __m256i raised = _mm256_xor_si256(load_bytes(values + i), _mm256_set1_epi8(INT8_MIN));
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(raised, _mm256_setzero_si256()));
    }
    __m128i two = _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return _mm_cvtsi128_si32(two) + _mm_extract_epi32(two, 2) + INT8_MIN * (int32_t)depth;
}

/* Each pair of values, exchanged with the one that shares its 16-bit sum. */
LS_INLINE __m256i partner_pairs(__m256i pairs) {
    return _mm256_shuffle_epi32(pairs, 0xB1);
}

LS_INLINE __m256i total_of_four(__m256i magnitudes) {
    __m256i pairs = _mm256_maddubs_epi16(magnitudes, _mm256_set1_epi8(1));
    return _mm256_add_epi16(pairs, partner_pairs(pairs));
}

/* A mask of the sets of four whose products might not fit 16 bits. */
LS_INLINE __m256i overflowing(__m256i values) {
    __m256i positive = _mm256_max_epi8(values, _mm256_setzero_si256());
    __m256i worse =
        _mm256_max_epi16(total_of_four(positive), total_of_four(_mm256_sub_epi8(positive, values)));
    return _mm256_cmpgt_epi16(worse, _mm256_set1_epi16(128));
}

/* A mask of one value of the largest magnitude in each set of four. A key is a magnitude and then a place. */
LS_INLINE __m256i largest_of_four(__m256i values) {
    __m256i magnitudes = _mm256_abs_epi8(values), high = _mm256_set1_epi16(~0xFF);
    __m256i even = _mm256_or_si256(_mm256_slli_epi16(magnitudes, 8), _mm256_set1_epi64x(0x0002000200000000));
    __m256i odd = _mm256_or_si256(_mm256_and_si256(magnitudes, high), _mm256_set1_epi64x(0x0003000300010001));
    __m256i best = _mm256_max_epi16(even, odd);
    best = _mm256_max_epi16(best, partner_pairs(best));
    return _mm256_blendv_epi8(_mm256_cmpeq_epi16(even, best), _mm256_cmpeq_epi16(odd, best), high);
}

/* Takes values out of the 32 at `at` until the rest are safe. Returns the row's new count of extra steps. */
LS_INLINE size_t take_extras(int8_t *row, size_t at, extra (*extras)[INT8_TILE_ROWS], size_t r,
                             size_t count) {
    __m256i values = load_bytes(row + at), unsafe = overflowing(values);
    do {
        __m256i taken = _mm256_and_si256(values, _mm256_and_si256(unsafe, largest_of_four(values)));
        int32_t groups[8];
        _mm256_storeu_si256((void *)groups, taken);
        __m256 empty = _mm256_castsi256_ps(_mm256_cmpeq_epi32(taken, _mm256_setzero_si256()));
        for (unsigned left = (unsigned)_mm256_movemask_ps(empty) ^ 0xFF; left; left &= left - 1) {
            size_t group = (size_t)__builtin_ctz(left);
            extras[count++][r] = (extra){groups[group], (uint32_t)(at * LS_LANES + group * LS_INT8_LINE)};
        }
        values = _mm256_xor_si256(values, taken);
        unsafe = overflowing(values);
    } while (_mm256_movemask_epi8(unsafe));
    _mm256_storeu_si256((void *)(row + at), values);
    return count;
}

/* Returns how many extra steps the tile needs. A row that needs fewer gets empty ones. */
static size_t fill_tile(int8_band *band, const ls_compact_product *p, size_t tile, size_t rows) {
    extra(*extras)[INT8_TILE_ROWS] = band->extras + band->first_extra[tile];
    size_t counts[INT8_TILE_ROWS] = {0}, most = 0, depth = band->depth;
    for (size_t r = 0; r < rows; r++) {
        const int8_t *from = ls_int8_row_of(p, band->row + tile * INT8_TILE_ROWS + r)->values + band->start;
        int8_t *to = band->values[tile * INT8_TILE_ROWS + r];
        uint32_t unsafe = 0; /* a bit for every 32 values */
        for (size_t i = depth; i > 0;) {
            i -= LS_INT8_DEPTH_UNIT;
            __m256i values = load_bytes(from + i);
            _mm256_storeu_si256((void *)(to + i), values);
            unsafe = 2 * unsafe + (_mm256_movemask_epi8(overflowing(values)) != 0);
        }
        for (; unsafe; unsafe &= unsafe - 1)
            counts[r] =
                take_extras(to, (size_t)__builtin_ctz(unsafe) * LS_INT8_DEPTH_UNIT, extras, r, counts[r]);
        most = LS_MAX(most, counts[r]);
    }
    for (size_t r = 0; r < rows; r++)
        for (size_t i = counts[r]; i < most; i++)
            extras[i][r] = (extra){0};
    return most;
}

/* Takes rows from band->row on, for as long as the worst of tiles would still fit. */
static void fill_band(int8_band *band, const ls_compact_product *p) {
    band->rows = band->first_extra[0] = 0;
    for (size_t tile = 0; tile < BAND_TILES && band->row + band->rows < p->m &&
                          band->first_extra[tile] + MOST_EXTRAS <= LS_COUNT(band->extras);
         tile++) {
        size_t rows = LS_MIN(p->m - band->row - band->rows, (size_t)INT8_TILE_ROWS);
        band->first_extra[tile + 1] = band->first_extra[tile] + fill_tile(band, p, tile, rows);
        band->rows += rows;
    }
}

/* The sums start by cancelling the weights' offset, and may wrap on the way. Between bands of depth they wait
 * in the result's place. */
LS_INLINE ls_vu opening_sums(const ls_compact_product *p, size_t start, size_t row, size_t column) {
    if (start == 0)
        return ls_vu_set((uint32_t)ls_int8_row_of(p, row)->sum * (uint32_t)-LS_INT8_OFFSET);
    return bits_of_floats(ls_vf_read(p->c + row * p->c_row + column, p->b.n - column));
}

/* One tile of a band, on one panel. `rows` is a constant. */
typedef struct int8_tile {
    size_t index, rows, column;
    const ls_int8_panel *panel;
} int8_tile;

LS_INLINE const uint8_t *lines_of(const int8_band *band, int8_tile tile) {
    return tile.panel->lines + band->start * LS_LANES;
}

LS_INLINE void open_tile(ls_vu *sums, const ls_compact_product *p, const int8_band *band, int8_tile tile) {
    LS_UNROLL
    for (size_t r = 0; r < tile.rows; r++)
        sums[r] = opening_sums(p, band->start, band->row + tile.index * INT8_TILE_ROWS + r, tile.column);
}

/* The extra steps come last, when their lines are in the cache. */
LS_INLINE void close_tile(ls_vu *sums, const ls_compact_product *p, const int8_band *band, int8_tile tile) {
    for (size_t i = band->first_extra[tile.index]; i < band->first_extra[tile.index + 1]; i++) {
        LS_UNROLL
        for (size_t r = 0; r < tile.rows; r++)
            sums[r] = extra_step(sums[r], band->extras[i][r], lines_of(band, tile));
    }
    size_t row = band->row + tile.index * INT8_TILE_ROWS;
    bool last = band->start + band->depth >= p->b.k;
    LS_UNROLL
    for (size_t r = 0; r < tile.rows; r++) {
        if (last)
            finish_int8(p, row + r, tile.column, tile.panel, sums_as_floats(sums[r]));
        else
            ls_vf_write(p->c + (row + r) * p->c_row + tile.column, floats_of_bits(sums[r]),
                        p->b.n - tile.column);
    }
}

LS_INLINE void multiply_tile(const ls_compact_product *p, const int8_band *band, int8_tile tile,
                             uintptr_t ahead, size_t ahead_step) {
    ls_vu sums[INT8_TILE_ROWS];
    open_tile(sums, p, band, tile);
    int8_steps(sums, tile.rows, band->values[tile.index * INT8_TILE_ROWS], lines_of(band, tile), band->depth,
               ahead, ahead_step);
    close_tile(sums, p, band, tile);
}

/* A panel stays in L1 while the band's tiles pass it, and they share out prefetching the next. */
static __attribute__((noinline)) void multiply_band(const ls_compact_product *product,
                                                    const int8_band *band) {
    const ls_compact_product p = *product;
    size_t whole = band->rows / INT8_TILE_ROWS, rest = band->rows % INT8_TILE_ROWS;
    size_t step = ls_ceil_div(2 * LS_INT8_LINE, whole + (rest > 0)),
           panel_bytes = ls_compact_panel_bytes(p.b);
    const char *at = p.b.data;
    for (size_t column = 0; column < p.b.n; column += LS_LANES, at += panel_bytes) {
        const ls_int8_panel *panel = (const void *)at;
        uintptr_t ahead = (uintptr_t)at + panel_bytes + band->start * LS_LANES;
        for (size_t tile = 0; tile < whole; tile++, ahead += band->depth / INT8_STEP * step)
            multiply_tile(&p, band, (int8_tile){tile, INT8_TILE_ROWS, column, panel}, ahead, step);
        if (rest == 3)
            multiply_tile(&p, band, (int8_tile){whole, 3, column, panel}, ahead, step);
        else if (rest == 2)
            multiply_tile(&p, band, (int8_tile){whole, 2, column, panel}, ahead, step);
        else if (rest == 1)
            multiply_tile(&p, band, (int8_tile){whole, 1, column, panel}, ahead, step);
    }
}

/* A band of one tile is bound by reading the weights, so it takes a few lines from each stream in turn. */
LS_INLINE void stream_band_of(const ls_compact_product *p, const int8_band *band, size_t rows) {
    size_t apart = stream_columns(p->b.n, WEIGHT_STREAMS);
    for (size_t first = 0; first < apart; first += LS_LANES) {
        size_t count = ls_ceil_div(p->b.n - first, apart);
        int8_tile tiles[WEIGHT_STREAMS];
        ls_vu sums[WEIGHT_STREAMS][INT8_TILE_ROWS];
        for (size_t s = 0; s < count; s++) {
            tiles[s] = (int8_tile){0, rows, first + s * apart, ls_compact_panel(p->b, first + s * apart)};
            open_tile(sums[s], p, band, (int8_tile){0, rows, tiles[s].column, NULL});
        }
        for (size_t at = 0; at < band->depth; at += STREAM_TURN)
            for (size_t s = 0; s < count; s++) {
                const uint8_t *lines = lines_of(band, tiles[s]) + at * LS_LANES;
                uintptr_t ahead = (uintptr_t)lines + STREAM_AHEAD;
                LS_UNROLL
                for (size_t line = 1; line < STREAM_TURN / LS_INT8_GROUP; line += 2)
                    prefetch_line(ahead + line * LS_INT8_LINE);
                int8_steps(sums[s], rows, band->values[0] + at, lines, STREAM_TURN, ahead, 2 * LS_INT8_LINE);
            }
        for (size_t s = 0; s < count; s++)
            close_tile(sums[s], p, band, (int8_tile){0, rows, tiles[s].column, tiles[s].panel});
    }
}

static __attribute__((noinline)) void stream_band(const ls_compact_product *p, const int8_band *band) {
    if (band->rows == 1)
        stream_band_of(p, band, 1);
    else if (band->rows == 2)
        stream_band_of(p, band, 2);
    else if (band->rows == 3)
        stream_band_of(p, band, 3);
    else
        stream_band_of(p, band, 4);
}

static void int8_product(const ls_compact_product *p) {
    _Static_assert(sizeof(int8_band) <= LS_COMPACT_KERNEL_SCRATCH, "a band fits the scratch");
    int8_band *band = p->scratch;
    size_t depth = ls_int8_depth(p->b.k);
    size_t each = ls_int8_depth(ls_ceil_div(depth, ls_ceil_div(depth, BAND_DEPTH)));
    for (band->start = 0; band->start < depth; band->start += each) {
        band->depth = LS_MIN(depth - band->start, each);
        for (band->row = 0; band->row < p->m; band->row += band->rows) {
            fill_band(band, p);
            (band->rows > INT8_TILE_ROWS ? multiply_band : stream_band)(p, band);
        }
    }
}

#endif
