/* Matrix products of any depth, over a packed right-hand side. */
#ifndef LS_KERNELS_PRODUCT_H
#define LS_KERNELS_PRODUCT_H

#include "core/memory.h"
#include "kernels/kernels.h"

/* A matrix b[k, n] in the order that products read it: blocks of 256 rows, each as panels of 16 columns. */
typedef struct ls_packed {
    float *data;
    size_t k, n;
    ls_packing how;
} ls_packed;

/* A matrix that grows lies in pages, each of which is a packed matrix of 256 of its rows, or of its columns.
 * That side's length is then a multiple of 256, and `data` is the matrix's place within page 0. */
typedef struct ls_paging {
    const int32_t *pages; /* their numbers, in order */
    size_t page_size;     /* in floats */
    bool of_columns;
} ls_paging;

/* In floats. */
static inline size_t ls_packed_size(size_t k, size_t n) {
    return k * ls_round_up(n, LS_LANES);
}

/* Packs rows [begin, end) of b[k, n]. */
void ls_pack(const ls_kernels *kernels, ls_packed packed, const float *b, size_t b_row, size_t begin,
             size_t end);

/* Packs rows [begin, end) of b[n, k]. `begin` is a multiple of 16. */
void ls_pack_transposed(const ls_kernels *kernels, ls_packed packed, const float *b, size_t b_row,
                        size_t begin, size_t end);

/* Both write `count` rows of b, as the matrix's rows or as its columns, from number `first` on. The second
 * may overwrite the columns after them in their panel, and cannot round unless `first` is a multiple of 16.
 */
void ls_append_rows(const ls_kernels *kernels, ls_packed packed, size_t first, const float *b, size_t b_row,
                    size_t count);
void ls_append_columns(const ls_kernels *kernels, ls_packed packed, size_t first, const float *b,
                       size_t b_row, size_t count);

/* Runs `block` over all of b's depth, on b's columns from `column`, a multiple of 16. It sets block's k, b
 * and what to prefetch itself; the bias, like c, starts at that column. A paged b takes no finish. */
void ls_multiply(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t column);

/* The same on all of b's columns, where a holds only the terms [begin, end) and the others count as zero. The
 * blocks stay where they are in b. It takes no bias. */
void ls_multiply_rows(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t begin,
                      size_t end);

#endif
