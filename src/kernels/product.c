#include "kernels/product.h"

static size_t block_depth(ls_packed packed, size_t block_start) {
    return LS_MIN(packed.k - block_start, (size_t)LS_BLOCK);
}

static float *panel_at(ls_packed packed, size_t block_start, size_t column) {
    return packed.data + ls_packed_size(block_start, packed.n) + column * block_depth(packed, block_start);
}

void ls_pack(const ls_kernels *kernels, ls_packed packed, const float *b, size_t b_row, size_t begin,
             size_t end) {
    while (begin < end) {
        size_t start = begin - begin % LS_BLOCK, stop = LS_MIN(end, start + LS_BLOCK);
        kernels->pack(panel_at(packed, start, 0) + (begin - start) * LS_LANES,
                      block_depth(packed, start) * LS_LANES, b + begin * b_row, b_row, stop - begin, packed.n,
                      packed.how);
        begin = stop;
    }
}

void ls_pack_transposed(const ls_kernels *kernels, ls_packed packed, const float *b, size_t b_row,
                        size_t begin, size_t end) {
    for (size_t start = 0; start < packed.k; start += LS_BLOCK) {
        size_t depth = block_depth(packed, start);
        kernels->pack_transposed(panel_at(packed, start, begin), depth * LS_LANES, b + begin * b_row + start,
                                 b_row, depth, end - begin, packed.how);
    }
}

void ls_multiply(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t column) {
    const float *a = block.a, *bias = block.bias;
    for (size_t start = 0; start < b.k; start += LS_BLOCK) {
        bool last = start + LS_BLOCK >= b.k;
        block.k = block_depth(b, start);
        block.a = a + start * block.a_step;
        block.b = panel_at(b, start, column);
        block.b_next = panel_at(b, last ? 0 : start + LS_BLOCK, column);
        block.bias = last ? bias : NULL;
        kernels->product_block(&block);
        block.accumulate = true;
    }
}

void ls_multiply_rows(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t begin,
                      size_t end) {
    if (begin == 0 && end == b.k) {
        ls_multiply(kernels, block, b, 0);
        return;
    }
    /* The panels of part of a block are not adjacent, so each is a product of its own. */
    for (size_t at = begin; at < end; at += block.k) {
        size_t start = at - at % LS_BLOCK;
        block.k = LS_MIN(end, start + LS_BLOCK) - at;
        for (size_t column = 0; column < block.n; column += LS_LANES) {
            ls_product_block panel = block;
            panel.n = LS_MIN(block.n - column, (size_t)LS_LANES);
            panel.a += (at - begin) * block.a_step;
            panel.b = panel.b_next = panel_at(b, start, column) + (at - start) * LS_LANES;
            panel.c += column;
            kernels->product_block(&panel);
        }
        block.accumulate = true;
    }
}
