#include "core/split.h"

#include "core/memory.h"

enum {
    MIN_TASK_ELEMENTS = 4096,
    MIN_SHARED_PRODUCT = 1 << 16, /* multiply-adds */
    TASKS_PER_THREAD = 8,
    MIN_BLOCK_ROWS = 48, /* fewer do not repay bringing the other operand into the cache */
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

ls_blocks ls_product_blocks(size_t m, size_t n, size_t k, size_t max_m, size_t max_n, size_t threads) {
    ls_blocks blocks = {ls_ceil_div(m, max_m), ls_ceil_div(n, max_n)};
    while (threads > 1 && m * n * k >= MIN_SHARED_PRODUCT) {
        size_t tasks = blocks.down * blocks.across;
        if (tasks >= TASKS_PER_THREAD * threads || (tasks >= 2 * threads && tasks % threads == 0))
            break;
        if (m / (blocks.down + 1) >= MIN_BLOCK_ROWS)
            blocks.down++;
        else if (n / (blocks.across + 1) >= MIN_BLOCK_COLUMNS)
            blocks.across++;
        else
            break;
    }
    return blocks;
}
