#include "core/split.h"

#include "core/memory.h"

enum {
    MIN_TASK_ELEMENTS = 4096,
    MIN_SHARED_PRODUCT = 1 << 16, /* multiply-adds */
    TASKS_PER_THREAD = 16,
    ROW_UNIT = 6,
    COLUMN_UNIT = 16,
    MIN_BLOCK_ROWS = 12, /* fewer do not repay bringing the other operand into the cache */
    MIN_BLOCK_COLUMNS = 32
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

/* The end of the band of rows that starts at `row`: its blocks each take half a thread's share of the rest.
 */
static size_t band_end(const ls_blocks *blocks, size_t row) {
    size_t left = blocks->m - row, rows = blocks->max_rows;
    if (blocks->threads > 1) {
        size_t share = ls_round_up(left * blocks->across / (2 * blocks->threads), ROW_UNIT);
        rows = LS_MIN(rows, LS_MAX(share, (size_t)MIN_BLOCK_ROWS));
    }
    if (left > rows && left < rows + MIN_BLOCK_ROWS) /* leave no sliver */
        rows = left <= blocks->max_rows ? left : ls_round_up(left / 2, ROW_UNIT);
    return row + LS_MIN(rows, left);
}

ls_blocks ls_product_blocks(size_t m, size_t n, size_t k, size_t max_rows, size_t max_columns,
                            size_t threads) {
    if (m * n * k < MIN_SHARED_PRODUCT)
        threads = 1;
    ls_blocks blocks = {m, n, threads, max_rows, ls_ceil_div(n, max_columns), 0};
    /* Too few rows to share out: cut across instead, so that each weight is read once. */
    if (threads > 1 && m < 2 * threads * MIN_BLOCK_ROWS) {
        size_t wanted = ls_round_up(LS_MAX(blocks.across, 4 * threads), threads);
        blocks.across = LS_MAX(blocks.across, LS_MIN(wanted, n / MIN_BLOCK_COLUMNS));
    }
    for (size_t row = 0; row < m; row = band_end(&blocks, row))
        blocks.count += blocks.across;
    return blocks;
}

void ls_product_block_at(const ls_blocks *blocks, size_t index, ls_range *rows, ls_range *columns) {
    *rows = (ls_range){0, band_end(blocks, 0)};
    for (size_t band = index / blocks->across; band > 0; band--)
        *rows = (ls_range){rows->end, band_end(blocks, rows->end)};
    *columns = ls_piece(blocks->n, COLUMN_UNIT, blocks->across, index % blocks->across);
}
