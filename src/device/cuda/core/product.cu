/* Products. Blocks of 256 terms are independent chains, so when the result has too few tiles to fill
 * the GPU, each goes to a block of threads of its own. */
#include "device/cuda/core/tile.h"

#include "device/cuda/ops/elements.h"

/* Where the panel of `column` starts in the block of terms that starts at `start`. */
LS_DEVICE size_t packed_place(const ls_product_arguments *p, unsigned start, unsigned column,
                              ls_float_type type) {
    if (type != LS_FLOAT32) {
        unsigned scales = type == LS_INT8; /* a line of them begins each panel */
        return ((size_t)(column / LS_LANES) * (scales + p->k) + scales + start) * LS_LANES +
               column % LS_LANES;
    }
    unsigned depth = LS_MIN(p->k - start, (unsigned)LS_BLOCK);
    return (size_t)start * ((p->n + LS_LANES - 1) / LS_LANES * LS_LANES) +
           (size_t)(column / LS_LANES * LS_LANES) * depth + column % LS_LANES;
}

typedef struct corner {
    unsigned row, column;
} corner;

/* Neighbouring blocks share their columns, so a weight comes from the GPU's memory once. */
LS_DEVICE corner corner_of(const ls_product_arguments *p, unsigned rows, unsigned columns) {
    unsigned down = (p->m + rows - 1) / rows;
    corner at = {ls_block_x() % down * rows, ls_block_x() / down * columns};
    return at;
}

/* For rare work, whose addresses would otherwise be kept in registers that the chains need. */
LS_DEVICE corner afresh(corner at) {
    corner same = {ls_afresh(at.row), ls_afresh(at.column)};
    return same;
}

/* The left operand is transposed as it is copied, a word at a time, so it may lie anyhow. `inside` is a
 * constant, which says that nothing lies beyond an edge. */
LS_DEVICE void copy_terms(const ls_product_arguments *p, tiling t, corner at, unsigned first, unsigned end,
                          unsigned stage, bool inside) {
    const unsigned rows_apart = threads_of(t) / 8, term = ls_thread() % 8, row = ls_thread() / 8;
    const float *a = p->a + (at.row + row) * p->a_row + first + term;
    float *left = left_terms(t, stage) + term * (t.rows + LS_STAGE_PADDING) + row;
    LS_UNROLLED
    for (unsigned r = 0; r < t.rows; r += rows_apart, a += rows_apart * p->a_row) {
        bool has_row = at.row + row + r < p->m;
        ls_copy_async(left + r, a, 4, inside || (has_row && first + term < end));
        ls_copy_async(left + r + 8 * (t.rows + LS_STAGE_PADDING), a + 8, 4,
                      inside || (has_row && first + term + 8 < end));
    }

    const unsigned across = t.columns / 4, column = ls_thread() % across * 4, line = ls_thread() / across;
    const float *b =
        (const float *)p->b +
        packed_place(p, first / LS_BLOCK * LS_BLOCK, at.column + column, t.is_int8 ? LS_INT8 : LS_FLOAT32) +
        (first % LS_BLOCK + line) * LS_LANES;
    float *right = right_terms(t, stage) + line * t.columns + column;
    LS_UNROLLED
    for (unsigned i = 0; i < LS_STAGE_TERMS; i += threads_of(t) / across)
        ls_copy_async(right + i * t.columns, b + i * LS_LANES, 16,
                      inside || (at.column + column < p->n && first + line + i < end));
}

LS_DEVICE void fetch_stage(const ls_product_arguments *p, tiling t, corner at, unsigned first, unsigned end,
                           unsigned stage) {
    if (at.row + t.rows <= p->m && at.column + t.columns <= p->n && first + LS_STAGE_TERMS <= end)
        copy_terms(p, t, at, first, end, stage, true);
    else if (first < end)
        copy_terms(p, t, afresh(at), first, end, stage, false);
    ls_commit_copies();
}

/* `c` is this thread's first output, from which the result goes on for `rows` and `columns`. It moves `width`
 * outputs at a time. All are read before any is written, so that the reads overlap. */
LS_DEVICE void store_outputs(chains *sums, tiling t, float *c, size_t c_row, int rows, int columns, bool adds,
                             unsigned width) {
    LS_UNROLLED
    for (unsigned pass = 0; pass < 2; pass++) {
        if (pass == 0 && !adds)
            continue;
        LS_UNROLLED
        for (unsigned i = 0; i < THREAD_ROWS * 8; i += width) {
            const unsigned row = i / 32 * SQUARE_ROWS_APART + i / 8 % 4,
                           column = i / 4 % 2 * SQUARE_COLUMNS_APART + i % 4;
            const bool inside = (int)row < rows && (int)column < columns;
            float *own = &sums->at[i / 8][i % 8], *place = c + row * c_row + column, before[4] = {0};
            if (pass == 1 && inside && width == 4) {
                const ls_float4 four = {own[0], own[1], own[2], own[3]};
                ls_store4(place, four);
            } else if (pass == 1 && inside) {
                *place = *own;
            } else if (inside && width == 4) {
                read_four(before, place);
            } else if (inside) {
                *before = *place;
            }
            LS_UNROLLED
            for (unsigned j = 0; pass == 0 && j < width; j++)
                own[j] = add_chains(before[j], own[j], t.is_int8);
        }
    }
}

/* The sum of the blocks so far waits in the result, which leaves the registers to the chains. */
LS_DEVICE void store_chains(chains *sums, tiling t, const ls_product_arguments *p, corner at, bool adds) {
    float *c = p->partial ? p->partial + (size_t)ls_block_z() * p->m * p->n : p->c;
    const size_t c_row = p->partial ? p->n : p->c_row;
    const unsigned row = at.row + tile_row(t, 0), column = at.column + tile_column(t, 0);
    const bool aligned =
        ((uintptr_t)c | c_row * sizeof(float) | p->n * sizeof(float)) % sizeof(ls_float4) == 0;
    c += row * c_row + column;
    if (aligned)
        store_outputs(sums, t, c, c_row, (int)(p->m - row), (int)(p->n - column), adds, 4);
    else
        store_outputs(sums, t, c, c_row, (int)(p->m - row), (int)(p->n - column), adds, 1);
}

/* The weights are unsigned, so the row's sum times their offset comes off first. */
LS_DEVICE float scaled_sum(const ls_product_arguments *p, size_t row, unsigned column, float biased) {
    const ls_int8_row *x = (const ls_int8_row *)((const char *)(p->a + row * p->a_row) - sizeof(ls_int8_row));
    int32_t sum = (int32_t)(ls_float_bits(biased) - (uint32_t)x->sum * LS_INT8_OFFSET);
    float scale = ((const float *)p->b)[packed_place(p, 0, column, LS_INT8) - LS_LANES];
    return fmaf((float)sum * x->scale, scale, p->bias ? p->bias[column] : 0);
}

LS_DEVICE void finish_quad(const ls_product_arguments *p, quad *q) {
    EACH_OF_QUAD(i, q) {
        if (p->b_type == LS_INT8)
            q->values[i] = scaled_sum(p, q->place.row, column_of(q, i), q->values[i]);
        else if (p->bias)
            q->values[i] += p->bias[column_of(q, i)];
    }
    EACH_OF_QUAD(i, q) {
        if (p->keeps_c)
            p->c[q->place.row * p->c_row + column_of(q, i)] = q->values[i];
    }
    run_quad(&p->tail, q);
}

/* While the tile is still in the cache. A warp's quads cover a row of it. */
LS_DEVICE void finish_tile(const ls_product_arguments *p, tiling t, corner at) {
    ls_barrier();
    LS_ROLLED
    for (unsigned row = at.row + ls_thread() / LS_WARP; row < LS_MIN(at.row + t.rows, p->m);
         row += threads_of(t) / LS_WARP) {
        unsigned column = at.column + ls_lane(), end = LS_MIN(at.column + t.columns, p->n);
        if (column >= end)
            return;
        quad q = quad_at(place_of_row(&p->tail, row), column, end);
        EACH_OF_QUAD(i, &q) {
            q.values[i] = p->c[row * p->c_row + column_of(&q, i)];
        }
        finish_quad(p, &q);
    }
}

LS_DEVICE void multiply_tile(const ls_product_arguments *p, tiling t) {
    const corner at = corner_of(p, t.rows, t.columns);
    const unsigned begin = ls_block_z() * LS_BLOCK, end = p->partial ? LS_MIN(begin + LS_BLOCK, p->k) : p->k;
    LS_ROLLED
    for (unsigned stage = 0; stage < LS_TILE_STAGES - 1; stage++)
        fetch_stage(p, t, at, begin + stage * LS_STAGE_TERMS, end, stage);
    const bool has_outputs = at.row + tile_row(t, 0) < p->m && at.column + tile_column(t, 0) < p->n;
    unsigned stage = 0;
    for (unsigned start = begin; start < end; start += LS_BLOCK) {
        chains sums;
        clear_chains(&sums, t);
        LS_ROLLED
        for (unsigned first = start; first < LS_MIN(start + LS_BLOCK, end); first += LS_STAGE_TERMS) {
            AWAIT_STAGE();
            fetch_stage(p, t, at, first + (LS_TILE_STAGES - 1) * LS_STAGE_TERMS, end, previous_stage(stage));
            if (has_outputs)
                add_stage(&sums, t, stage, LS_MIN(end - first, (unsigned)LS_STAGE_TERMS));
            stage = next_stage(stage);
        }
        store_chains(&sums, t, p, afresh(at), start > begin);
    }
    if (!p->partial && (p->bias || p->tail.count || t.is_int8))
        finish_tile(p, t, at);
}

LS_RESIDENT_KERNEL(multiply_large_tiles, ls_product_arguments, 256, 2) {
    const tiling large = {LS_LARGE_TILE, LS_LARGE_TILE, 2, false};
    multiply_tile(a, large);
}

LS_RESIDENT_KERNEL(multiply_small_tiles, ls_product_arguments, 64, 6) {
    const tiling small = {LS_SMALL_TILE, LS_SMALL_TILE, 2, false};
    multiply_tile(a, small);
}

LS_RESIDENT_KERNEL(multiply_int8_tiles, ls_product_arguments, 64, 6) {
    const tiling small = {LS_SMALL_TILE, LS_SMALL_TILE, 2, true};
    multiply_tile(a, small);
}

/* A few rows cost what reading the weight does. A thread has one column of one block of terms, and asks for
 * many terms before it uses the first. */

enum {
    TERMS_AHEAD = 32
};

LS_DEVICE float weight_at(const void *b, size_t index, ls_float_type type) {
    return type == LS_FLOAT32 || type == LS_INT8 ? ((const float *)b)[index]
           : type == LS_BFLOAT16                 ? ls_from_bf16(((const uint16_t *)b)[index])
                                                 : ls_from_half(((const uint16_t *)b)[index]);
}

LS_DEVICE void add_weight(float *sums, const float *terms, float weight, ls_float_type type) {
    float a[LS_FEW_ROWS];
    read_four(a, terms);
    read_four(a + 4, terms + 4);
    LS_UNROLLED
    for (unsigned r = 0; r < LS_FEW_ROWS; r++)
        sums[r] = add_product(sums[r], a[r], weight, type == LS_INT8);
}

LS_DEVICE void multiply_column(float *sums, const void *b, size_t first, unsigned depth, ls_float_type type) {
    const float *terms = (const float *)ls_shared();
    unsigned i = 0;
    LS_ROLLED
    for (; i + TERMS_AHEAD <= depth; i += TERMS_AHEAD) {
        float weights[TERMS_AHEAD];
        LS_UNROLLED
        for (unsigned j = 0; j < TERMS_AHEAD; j++)
            weights[j] = weight_at(b, first + (size_t)i * LS_LANES + j * LS_LANES, type);
        LS_UNROLLED
        for (unsigned j = 0; j < TERMS_AHEAD; j++)
            add_weight(sums, terms + (i + j) * LS_FEW_ROWS, weights[j], type);
    }
    LS_ROLLED
    for (; i < depth; i++)
        add_weight(sums, terms + i * LS_FEW_ROWS, weight_at(b, first + i * LS_LANES, type), type);
}

LS_KERNEL(multiply_few_rows, ls_product_arguments, LS_FEW_ROWS_COLUMNS) {
    const corner at = corner_of(a, LS_FEW_ROWS, LS_FEW_ROWS_COLUMNS);
    const unsigned start = ls_block_z() * LS_BLOCK, depth = LS_MIN(a->k - start, (unsigned)LS_BLOCK);
    for (unsigned i = ls_thread(); i < depth * LS_FEW_ROWS; i += LS_FEW_ROWS_COLUMNS) {
        unsigned row = at.row + i % LS_FEW_ROWS;
        ls_copy_async((float *)ls_shared() + i, a->a + row * a->a_row + start + i / LS_FEW_ROWS, 4,
                      row < a->m);
    }
    ls_commit_copies();
    ls_await_copies(0);
    ls_barrier();
    const unsigned column = at.column + ls_thread();
    if (column >= a->n)
        return;
    float sums[LS_FEW_ROWS] = {0};
    const size_t first = packed_place(a, start, column, a->b_type);
    if (a->b_type == LS_FLOAT32)
        multiply_column(sums, a->b, first, depth, LS_FLOAT32);
    else if (a->b_type == LS_BFLOAT16)
        multiply_column(sums, a->b, first, depth, LS_BFLOAT16);
    else if (a->b_type == LS_FLOAT16)
        multiply_column(sums, a->b, first, depth, LS_FLOAT16);
    else
        multiply_column(sums, a->b, first, depth, LS_INT8);
    LS_UNROLLED
    for (unsigned r = 0; r < LS_FEW_ROWS; r++)
        if (at.row + r < a->m)
            a->partial[((size_t)ls_block_z() * a->m + at.row + r) * a->n + column] = sums[r];
}

/* Block x has a row, and the blocks along y share its columns. */
LS_KERNEL(finish_product, ls_product_arguments, 256) {
    const row_place place = place_of_row(&a->tail, ls_block_x());
    const size_t plane = (size_t)a->m * a->n;
    for (unsigned column = ls_block_y() * ls_threads() + ls_thread(); column < a->n;
         column += ls_blocks_y() * ls_threads()) {
        const float *partial = a->partial + place.row * a->n + column;
        float sum = partial[0];
        for (unsigned z = 1; z < (a->k + LS_BLOCK - 1) / LS_BLOCK; z++)
            sum = add_chains(sum, partial[z * plane], a->b_type == LS_INT8);
        quad q = {place, column, 1, {sum}};
        finish_quad(a, &q);
    }
}

/* From a 16-bit b to a packed one in c. */
LS_KERNEL(widen_weight, ls_product_arguments, 256) {
    const size_t panel = (size_t)a->k * LS_LANES, i = ls_grid_thread();
    if (i >= panel * ((a->n + LS_LANES - 1) / LS_LANES))
        return;
    unsigned term = (unsigned)(i % panel / LS_LANES),
             column = (unsigned)(i / panel * LS_LANES + i % LS_LANES);
    a->c[packed_place(a, term / LS_BLOCK * LS_BLOCK, column, LS_FLOAT32) + term % LS_BLOCK * LS_LANES] =
        weight_at(a->b, i, a->b_type);
}

/* To a 16-bit ls_compact's columns, or else to the same layout as x, which is then one row. */
LS_KERNEL(narrow_weight, ls_compact_arguments, 256) {
    const size_t i = ls_grid_thread(), panel = a->k * LS_LANES;
    const size_t row = a->as_columns ? i / panel * LS_LANES + i % LS_LANES : i / a->k;
    if (row >= (a->as_columns ? ls_round_up(a->rows, LS_LANES) : 1))
        return;
    float x =
        row < a->rows ? a->x[row * a->x_row + (a->as_columns ? i % panel / LS_LANES : i) * a->x_step] : 0;
    ((uint16_t *)a->out)[i] = a->type == LS_BFLOAT16 ? ls_to_bf16(x) : ls_to_f16(x);
}

/* A warp for each row, and for each column that pads a panel. kernels/compact.h defines the rounding. */
LS_KERNEL(quantize_rows, ls_compact_arguments, LS_WARP) {
    const size_t row = ls_block_x(), words = ls_int8_depth(a->k) / LS_INT8_GROUP,
                 k = row < a->rows ? a->k : 0;
    const float *x = a->x + row * a->x_row;
    uint32_t largest = 0, sum = 0;
    for (size_t i = ls_lane(); i < k; i += LS_WARP)
        largest = LS_MAX(largest, ls_float_bits(x[i * a->x_step]) & INT32_MAX);
    const float peak = ls_float_from_bits(warp_largest(largest));
    const bool finite = ls_float_bits(peak) < LS_INFINITY_BITS, usable = finite && peak >= 0x1p-120F;
    const float factor = 127 / peak;
    uint32_t *out =
        (uint32_t *)a->out + (a->as_columns ? row / LS_LANES * (1 + words) * LS_LANES + row % LS_LANES
                                            : row * ls_int8_row_words(a->k));
    for (size_t w = ls_lane(); w < words; w += LS_WARP) {
        uint32_t word = 0;
        for (size_t j = 0, i = w * LS_INT8_GROUP; usable && j < LS_INT8_GROUP && i < k; j++, i++) {
            uint32_t value = (uint32_t)(int32_t)rintf(x[i * a->x_step] * factor);
            word |= (value & 0xFF) << 8 * j;
            sum += value;
        }
        if (a->as_columns)
            out[(1 + w) * LS_LANES] = word ^ LS_INT8_OFFSET * 0x01010101U;
        else
            out[sizeof(ls_int8_row) / sizeof *out + w] = word;
    }
    for (unsigned half = LS_WARP / 2; half > 0; half /= 2)
        sum += ls_shuffle_bits(LS_WHOLE_WARP, sum, ls_lane() ^ half);
    if (ls_lane() == 0)
        out[0] = ls_float_bits(usable ? peak / 127 : finite ? 0 : NAN);
    if (ls_lane() == 0 && !a->as_columns)
        out[1] = sum;
}
