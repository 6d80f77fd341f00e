#include "core/split.h"

#include "core/memory.h"

enum {
    MIN_TASK_ELEMENTS = 4096,
    MIN_SHARED_PRODUCT = 1 << 16, /* multiply-adds */
    TASKS_PER_THREAD = 16,
    ROW_UNIT = 6,
    COLUMN_UNIT = 16,
    MIN_SHARE_ROWS = 30, /* fewer would wait for the other operand to come from memory */
    MIN_TAIL_COLUMNS = 32,
    MIN_TAIL_PRODUCT = 1 << 19,
    MAX_HALVINGS = 4
};

ls_range ls_piece(size_t total, size_t unit, size_t pieces, size_t index) {
    size_t units = ls_ceil_div(total, unit);
    return (ls_range){LS_MIN(units * index / pieces * unit, total),
                      LS_MIN(units * (index + 1) / pieces * unit, total)};
}

size_t ls_task_count(size_t items, size_t elements, size_t threads) {
    size_t tasks = LS_MIN(items, elements / MIN_TASK_ELEMENTS);
    return threads == 1 || tasks == 0 ? 1 : LS_MIN(tasks, TASKS_PER_THREAD * threads);
}

/* Threads share out rows while they have enough, because the next op then finds its rows in the same cache.
 * Otherwise they share out columns, so that each weight is read once. */
static size_t shares_down(size_t m, size_t panels, size_t threads) {
    size_t down = threads;
    for (size_t fewer = threads - 1; fewer > 0 && m < down * MIN_SHARE_ROWS; fewer--)
        if (threads % fewer == 0 && threads / fewer <= panels)
            down = fewer;
    return down;
}

static size_t count_halvings(size_t rows, size_t columns, size_t k) {
    size_t halvings = 0;
    while (halvings < MAX_HALVINGS && (columns /= 2) >= MIN_TAIL_COLUMNS &&
           rows * columns * k >= MIN_TAIL_PRODUCT)
        halvings++;
    return halvings;
}

/* The fewest pieces of at most `most` units that the shares divide. Any that would be empty cost the shares.
 */
static size_t count_pieces(size_t units, size_t most, size_t *shares) {
    size_t pieces = ls_round_up(ls_ceil_div(units, most), *shares);
    if (pieces > units)
        *shares = 1;
    return LS_MIN(pieces, units);
}

ls_blocks ls_product_blocks(size_t m, size_t n, size_t k, size_t max_rows, size_t max_columns,
                            size_t threads) {
    ls_blocks blocks = {.m = m, .n = n};
    if (m == 0 || n == 0)
        return blocks;
    if (m * n * k < MIN_SHARED_PRODUCT)
        threads = 1;
    size_t panels = ls_ceil_div(n, COLUMN_UNIT);
    blocks.shares_down = shares_down(m, panels, threads);
    blocks.shares_across = threads / blocks.shares_down;
    blocks.bands = count_pieces(ls_ceil_div(m, ROW_UNIT), max_rows / ROW_UNIT, &blocks.shares_down);
    blocks.across = count_pieces(panels, max_columns / COLUMN_UNIT, &blocks.shares_across);
    if (threads > 1)
        blocks.halvings = count_halvings(m / blocks.bands, panels / blocks.across * COLUMN_UNIT, k);
    blocks.count = blocks.bands * blocks.across + blocks.shares_down * blocks.shares_across * blocks.halvings;
    return blocks;
}

size_t ls_product_block_at(const ls_blocks *blocks, size_t index, ls_range *rows, ls_range *columns) {
    size_t down = blocks->bands / blocks->shares_down, across = blocks->across / blocks->shares_across;
    size_t last = down * across - 1, tasks = last + 1 + blocks->halvings;
    size_t share = index / tasks, task = index % tasks, cell = LS_MIN(task, last);
    size_t band = share / blocks->shares_across * down + cell / across;
    *rows = ls_piece(blocks->m, ROW_UNIT, blocks->bands, band);
    *columns = ls_piece(blocks->n, COLUMN_UNIT, blocks->across,
                        share % blocks->shares_across * across + cell % across);
    for (size_t cut = last; cut <= task && cut < tasks - 1; cut++) {
        size_t middle = columns->begin + ls_piece(columns->end - columns->begin, COLUMN_UNIT, 2, 0).end;
        *(cut == task ? &columns->end : &columns->begin) = middle;
    }
    return band;
}
