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

/* Runs `block` over all of b's depth, on b's columns from `column`, a multiple of 16. It sets block's k, b
 * and b_next itself; the bias, like c, starts at that column. */
void ls_multiply(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t column);

/* The same on all of b's columns, where a holds only the terms [begin, end) and the others count as zero. The
 * blocks stay where they are in b. It takes no bias. */
void ls_multiply_rows(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t begin,
                      size_t end);

#endif
