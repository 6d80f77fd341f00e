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

/* A product's [m, n] result, cut into blocks. They shrink towards the end, so that threads finish together
 * even when their cores run at different speeds. */
typedef struct ls_blocks {
    size_t m, n, threads;
    size_t max_rows; /* of a block */
    size_t across;   /* blocks side by side */
    size_t count;
} ls_blocks;

/* `max_rows` is a multiple of 6 and `max_columns` of 16, as blocks' corners then are. k is the depth. */
ls_blocks ls_product_blocks(size_t m, size_t n, size_t k, size_t max_rows, size_t max_columns,
                            size_t threads);
void ls_product_block_at(const ls_blocks *blocks, size_t index, ls_range *rows, ls_range *columns);

#endif
