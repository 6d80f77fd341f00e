#include "kernels/product.h"

static size_t block_depth(ls_packed packed, size_t block_start) {
    return LS_MIN(packed.k - block_start, (size_t)LS_BLOCK);
}

static float *panel_at(ls_packed packed, size_t block_start, size_t column) {
    size_t depth = block_depth(packed, block_start);
    const ls_paging *paging = packed.how.paging;
    if (!paging)
        return packed.data + ls_packed_size(block_start, packed.n) + column * depth;
    size_t page = (size_t)paging->pages[(paging->of_columns ? column : block_start) / LS_BLOCK];
    return packed.data + page * paging->page_size +
           (paging->of_columns ? block_start * LS_BLOCK + column % LS_BLOCK * depth : column * depth);
}

/* How many of `count` columns, from `column` on, have their panels side by side. */
static size_t adjacent_columns(ls_packed packed, size_t column, size_t count) {
    const ls_paging *paging = packed.how.paging;
    return paging && paging->of_columns ? LS_MIN(count, LS_BLOCK - column % LS_BLOCK) : count;
}

void ls_append_rows(const ls_kernels *kernels, ls_packed packed, size_t first, const float *b, size_t b_row,
                    size_t count) {
    for (size_t row = first, end = first + count; row < end;) {
        size_t start = row - row % LS_BLOCK, stop = LS_MIN(end, start + LS_BLOCK);
        kernels->pack(panel_at(packed, start, 0) + (row - start) * LS_LANES,
                      block_depth(packed, start) * LS_LANES, b + (row - first) * b_row, b_row, stop - row,
                      packed.n, packed.how);
        row = stop;
    }
}

static void set_column(ls_packed packed, size_t column, const float *values) {
    size_t lane = column % LS_LANES;
    for (size_t start = 0; start < packed.k; start += LS_BLOCK) {
        float *panel = panel_at(packed, start, column - lane);
        for (size_t i = 0; i < block_depth(packed, start); i++)
            panel[i * LS_LANES + lane] = values[start + i];
    }
}

void ls_append_columns(const ls_kernels *kernels, ls_packed packed, size_t first, const float *b,
                       size_t b_row, size_t count) {
    size_t done = 0;
    for (; done < count && (first + done) % LS_LANES; done++)
        set_column(packed, first + done, b + done * b_row);
    while (done < count) {
        size_t width = adjacent_columns(packed, first + done, count - done);
        for (size_t start = 0; start < packed.k; start += LS_BLOCK) {
            size_t depth = block_depth(packed, start);
            kernels->pack_transposed(panel_at(packed, start, first + done), depth * LS_LANES,
                                     b + done * b_row + start, b_row, depth, width, packed.how);
        }
        done += width;
    }
}

void ls_pack(const ls_kernels *kernels, ls_packed packed, const float *b, size_t b_row, size_t begin,
             size_t end) {
    ls_append_rows(kernels, packed, begin, b + begin * b_row, b_row, end - begin);
}

void ls_pack_transposed(const ls_kernels *kernels, ls_packed packed, const float *b, size_t b_row,
                        size_t begin, size_t end) {
    ls_append_columns(kernels, packed, begin, b + begin * b_row, b_row, end - begin);
}

/* The terms [begin, end), on adjacent columns. */
static void multiply_terms(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t column,
                           size_t begin, size_t end) {
    const ls_product_block whole = block;
    /* The block to the right is the likeliest to come next. */
    size_t right = column + ls_round_up(block.n, LS_LANES), next = right < b.n && !b.how.paging ? right : 0;
    for (size_t at = begin; at < end; at += block.k) {
        size_t start = at - at % LS_BLOCK;
        bool last = start + LS_BLOCK >= end;
        block.k = LS_MIN(end, start + LS_BLOCK) - at;
        block.b = panel_at(b, start, column) + (at - start) * LS_LANES;
        block.b_unread = block_depth(b, start) - block.k;
        block.b_next =
            last ? panel_at(b, begin - begin % LS_BLOCK, next) : panel_at(b, start + LS_BLOCK, column);
        block.bias = last ? whole.bias : NULL;
        block.finish = last ? whole.finish : NULL;
        kernels->product_block(&block);
        block.accumulate = true;
        block.a += last ? 0 : block.k * block.a_step;
    }
}

void ls_multiply(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t column) {
    for (size_t done = 0; done < block.n;) {
        ls_product_block part = block;
        part.n = adjacent_columns(b, column + done, block.n - done);
        part.c += done;
        part.bias = block.bias ? block.bias + done : NULL;
        multiply_terms(kernels, part, b, column + done, 0, b.k);
        done += part.n;
    }
}

void ls_multiply_rows(const ls_kernels *kernels, ls_product_block block, ls_packed b, size_t begin,
                      size_t end) {
    multiply_terms(kernels, block, b, 0, begin, end);
}
