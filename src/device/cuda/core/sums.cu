/* The gradients of matrices and of biases: each group's contribution, rounded to the grid and added as an
 * integer. */
#include "device/cuda/core/tile.h"

/* A walk over groups' rows, in stages that stay within a group. */
typedef struct walk {
    unsigned group;
    unsigned row, begin, end; /* from the first row of the first group of all */
} walk;

LS_DEVICE unsigned row_of_group(const ls_weight_sum_arguments *p, unsigned group) {
    return (unsigned)(ls_group_start(&p->groups, group) - ls_group_start(&p->groups, p->first_group));
}

LS_DEVICE unsigned stage_terms(walk w) {
    return LS_MIN(w.end - w.row, (unsigned)LS_STAGE_TERMS);
}

LS_DEVICE void advance(walk *w, const ls_weight_sum_arguments *p) {
    w->row += stage_terms(*w);
    if (w->row < w->end)
        return;
    w->begin = w->row;
    w->end = row_of_group(p, ++w->group + 1);
}

/* Copies 64 columns of a stage's rows, of which `columns` exist. */
LS_DEVICE void fetch_rows(float *to, unsigned to_row, const float *from, size_t from_row, unsigned terms,
                          unsigned columns) {
    if (((uintptr_t)from | from_row * sizeof(float) | columns * sizeof(float)) % sizeof(ls_float4) == 0) {
        const unsigned column = ls_thread() % (LS_SMALL_TILE / 4) * 4,
                       line = ls_thread() / (LS_SMALL_TILE / 4);
        LS_UNROLLED
        for (unsigned i = 0; i < LS_STAGE_TERMS; i += LS_SUM_THREADS / (LS_SMALL_TILE / 4))
            ls_copy_async(to + (line + i) * to_row + column, from + (line + i) * from_row + column, 16,
                          line + i < terms && column < columns);
        return;
    }
    const unsigned column = ls_thread() % LS_SMALL_TILE;
    LS_ROLLED
    for (unsigned i = ls_thread() / LS_SMALL_TILE; i < terms; i += LS_SUM_THREADS / LS_SMALL_TILE)
        ls_copy_async(to + i * to_row + column, from + i * from_row + column, 4, column < columns);
}

typedef struct sum_tile {
    unsigned row, column, end_group;
} sum_tile;

LS_DEVICE void fetch_next(walk *w, const ls_weight_sum_arguments *p, tiling t, sum_tile tile,
                          unsigned stage) {
    if (w->group < tile.end_group) {
        fetch_rows(left_terms(t, stage), t.rows + LS_STAGE_PADDING, p->dy + w->row * p->dy_row + tile.row,
                   p->dy_row, stage_terms(*w), p->m - tile.row);
        fetch_rows(right_terms(t, stage), t.columns, p->x + w->row * p->x_row + tile.column, p->x_row,
                   stage_terms(*w), p->n - tile.column);
        advance(w, p);
    }
    ls_commit_copies();
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument
#define EACH_OUTPUT(r, c)                                                                                    \
    LS_UNROLLED for (unsigned r = 0; r < THREAD_ROWS; r++) LS_UNROLLED for (unsigned c = 0; c < 4; c++)
// NOLINTEND(bugprone-macro-parentheses)

/* A group of more than 256 rows keeps the sum of its blocks so far in shared memory, after the stages. */
LS_DEVICE float *earlier_blocks(tiling t, unsigned r, unsigned c) {
    return left_terms(t, LS_TILE_STAGES) + (r * 4 + c) * LS_SUM_THREADS + ls_thread();
}

/* Scaling by a power of two is exact, so rounding the scaled value gives the integer that the CPU's magic
 * constant does. The integers stay in registers from group to group. */
LS_RESIDENT_KERNEL(sum_products, ls_weight_sum_arguments, LS_SUM_THREADS, 3) {
    const tiling t = {LS_SMALL_TILE, LS_SMALL_TILE, 1, false};
    const unsigned across = (a->n + t.columns - 1) / t.columns,
                   group = a->first_group + ls_block_z() * a->groups_each;
    const sum_tile tile = {ls_block_x() / across * t.rows, ls_block_x() % across * t.columns,
                           LS_MIN(group + a->groups_each, a->end_group)};
    walk here = {group, row_of_group(a, group), row_of_group(a, group), row_of_group(a, group + 1)},
         ahead = here;
    LS_ROLLED
    for (unsigned stage = 0; stage < LS_TILE_STAGES - 1; stage++)
        fetch_next(&ahead, a, t, tile, stage);

    const bool has_outputs = tile.row + tile_row(t, 0) < a->m && tile.column + tile_column(t, 0) < a->n;
    uint64_t units[THREAD_ROWS][4] = {{0}};
    uint32_t peak = 0;
    for (unsigned stage = 0; here.group < tile.end_group;) {
        const unsigned stop = LS_MIN(here.row + LS_BLOCK, here.end);
        const bool is_first = here.row == here.begin, is_last = stop == here.end;
        chains sums;
        clear_chains(&sums, t);
        LS_ROLLED
        do {
            AWAIT_STAGE();
            fetch_next(&ahead, a, t, tile, previous_stage(stage));
            if (has_outputs)
                add_stage(&sums, t, stage, stage_terms(here));
            stage = next_stage(stage);
            advance(&here, a);
        } while (here.row < stop);
        if (!has_outputs)
            continue;
        if (!is_first) {
            EACH_OUTPUT(r, c) {
                sums.at[r][c] += *earlier_blocks(t, r, c);
            }
        }
        if (!is_last) {
            EACH_OUTPUT(r, c) {
                *earlier_blocks(t, r, c) = sums.at[r][c];
            }
            continue;
        }
        EACH_OUTPUT(r, c) {
            units[r][c] += (uint64_t)ls_nearest_integer(sums.at[r][c] * a->units_in_one);
            peak = LS_MAX(peak, ls_float_bits(sums.at[r][c]) & INT32_MAX);
        }
    }
    EACH_OUTPUT(r, c) {
        const unsigned row = tile.row + tile_row(t, r), column = tile.column + tile_column(t, c);
        if (row < a->m && column < a->n && a->sums)
            ls_atomic_add_64(a->sums + (size_t)row * a->n + column, (int64_t)units[r][c]);
        else if (row < a->m && column < a->n)
            a->gradient[(size_t)row * a->n + column] = (float)(int64_t)units[r][c] * a->unit;
    }
    peak = warp_largest(peak);
    if (ls_lane() == 0 && peak > *a->largest)
        ls_atomic_max(a->largest, peak);
}

/* Block x has 32 columns of one group. Each warp takes a block of 256 rows, and the first adds them in order.
 */
LS_KERNEL(sum_columns, ls_column_sum_arguments, LS_COLUMN_SUM_WARPS *LS_WARP) {
    const unsigned strips = (unsigned)((a->width + LS_WARP - 1) / LS_WARP), group = ls_block_x() / strips;
    const unsigned warp = ls_thread() / LS_WARP, warps = ls_threads() / LS_WARP;
    const size_t column = ls_block_x() % strips * LS_WARP + ls_lane();
    const size_t begin = ls_group_start(&a->groups, group), end = ls_group_start(&a->groups, group + 1);
    float *blocks = (float *)ls_shared(), sum = 0;
    for (size_t start = begin; start < end; start += warps * LS_BLOCK) {
        const size_t first = start + warp * LS_BLOCK,
                     stop = column < a->width ? LS_MIN(first + LS_BLOCK, end) : 0;
        float chain = 0;
        for (size_t at = first * a->width + column; at < stop * a->width; at += a->width)
            chain = fmaf(a->a[at], a->b ? a->b[at] : 1, chain);
        blocks[ls_thread()] = chain;
        ls_barrier();
        for (unsigned i = 0; warp == 0 && i < warps && start + i * LS_BLOCK < end; i++)
            sum += blocks[i * LS_WARP + ls_lane()];
        ls_barrier();
    }
    if (warp == 0 && column < a->width)
        contribute(a->sums + column, a->largest, sum, a->grid);
}

LS_KERNEL(add_sums, ls_sums_arguments, 256) {
    size_t i = ls_grid_thread();
    if (i < a->count)
        a->sums[i] = (int64_t)((uint64_t)a->sums[i] + (uint64_t)a->terms[i]);
}

LS_KERNEL(round_sums, ls_sums_arguments, 256) {
    size_t i = ls_grid_thread();
    if (i < a->count)
        a->gradient[i] = (float)a->sums[i] * (float)a->unit;
}
