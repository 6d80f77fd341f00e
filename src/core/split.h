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

/* A tuner's departures from the usual way to cut up a product. Each 0 keeps the default. */
typedef struct ls_blocking {
    size_t block_rows;    /* the most that a task takes of the result: a multiple of 6 */
    size_t block_columns; /* likewise: a multiple of 16 */
    size_t sharers;       /* the threads that ls_product_blocks() is told of */
    size_t span_rows;     /* of a weight sum's terms, taken at a time */
} ls_blocking;

/* A product's [m, n] result, cut into a grid of blocks, of which each thread's share is a rectangle. A
 * share's last block is cut into ever narrower ones, so that threads finish together even when their cores
 * run at different speeds. Shares are numbered as ls_pool_run() deals them. */
typedef struct ls_blocks {
    size_t m, n;
    size_t bands, across;              /* of the grid */
    size_t shares_down, shares_across; /* which divide those two */
    size_t halvings;                   /* of each share's last block */
    size_t count;
} ls_blocks;

/* `max_rows` is a multiple of 6 and `max_columns` of 16, as blocks' corners then are. k is the depth. */
ls_blocks ls_product_blocks(size_t m, size_t n, size_t k, size_t max_rows, size_t max_columns,
                            size_t threads);
/* Returns the block's band. */
size_t ls_product_block_at(const ls_blocks *blocks, size_t index, ls_range *rows, ls_range *columns);

#endif
