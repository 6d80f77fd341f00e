/* Cutting work into tasks. No result depends on the cuts. */
#ifndef LS_CORE_SPLIT_H
#define LS_CORE_SPLIT_H

#include <stddef.h>

typedef struct ls_range {
    size_t begin, end;
} ls_range;

/* Piece `index` of [0, total) cut into `pieces` even ones, at multiples of `unit`. */
ls_range ls_piece(size_t total, size_t unit, size_t pieces, size_t index);

/* How many tasks to make of `items` that together touch `elements` floats: one if waking threads would cost
 * more than it saves, else a few a thread, so that a slow core is evened out. */
size_t ls_task_count(size_t items, size_t elements, size_t threads);

typedef struct ls_blocks {
    size_t down, across;
} ls_blocks;

/* Cuts a product's [m, n] result, of depth k, into blocks of at most max_m by max_n that share out evenly. */
ls_blocks ls_product_blocks(size_t m, size_t n, size_t k, size_t max_m, size_t max_n, size_t threads);

#endif
