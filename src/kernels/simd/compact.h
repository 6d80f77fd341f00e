/* The product with 16-bit weights, and the table of all kernels for compact weights. */
#ifndef LS_KERNELS_SIMD_COMPACT_H
#define LS_KERNELS_SIMD_COMPACT_H

#include "kernels/simd/int8.h"

enum {
    NARROW_SUMS = 4 /* vectors of sums that a few rows keep in registers */
};

/* A few rows widen each weight as they read it, from panels that are `apart` columns from each other. The
 * type and the counts are constants. */
LS_INLINE void narrow_tile(const ls_compact_product *p, ls_float_type type, size_t rows, size_t panels,
                           size_t column, size_t apart) {
    const size_t k = p->b.k, a_row = p->a_row, stride = apart * k;
    const uint16_t *b = (const uint16_t *)p->b.data + column * k;
    for (size_t start = 0; start < k; start += LS_BLOCK) {
        size_t stop = LS_MIN(start + LS_BLOCK, k);
        ls_vf tile[NARROW_SUMS];
        LS_UNROLL
        for (size_t i = 0; i < rows * panels; i++)
            tile[i] = ls_vf_zero();
        for (const float *a = p->a + start, *end = p->a + stop; a < end; a++, b += LS_LANES) {
            LS_UNROLL
            for (size_t j = 0; j < panels; j++) {
                prefetch_line((uintptr_t)(b + j * stride) + STREAM_AHEAD);
                ls_vf line = ls_vf_read_narrow(b + j * stride, LS_LANES, type);
                LS_UNROLL
                for (size_t r = 0; r < rows; r++)
                    tile[j * rows + r] = ls_vf_fma(ls_vf_set(a[r * a_row]), line, tile[j * rows + r]);
            }
        }
        LS_UNROLL
        for (size_t i = 0; i < rows * panels; i++) {
            size_t at = column + i / rows * apart, left = p->b.n - at;
            float *c = p->c + i % rows * p->c_row + at;
            if (start > 0)
                tile[i] = ls_vf_add(ls_vf_read(c, left), tile[i]);
            if (p->bias && stop == k)
                tile[i] = ls_vf_add(tile[i], ls_vf_read(p->bias + at, left));
            ls_vf_write(c, tile[i], left);
        }
    }
}

LS_INLINE void narrow_tiles(const ls_compact_product *p, ls_float_type type, size_t rows) {
    size_t most = NARROW_SUMS / rows, apart = stream_columns(p->b.n, most);
    for (size_t column = 0; column < apart; column += LS_LANES) {
        size_t panels = ls_ceil_div(p->b.n - column, apart);
        if (panels == most)
            narrow_tile(p, type, rows, most, column, apart);
        else if (most > 3 && panels == 3)
            narrow_tile(p, type, rows, 3, column, apart);
        else if (most > 2 && panels == 2)
            narrow_tile(p, type, rows, 2, column, apart);
        else
            narrow_tile(p, type, rows, 1, column, apart);
    }
}

LS_INLINE void few_narrow_rows(const ls_compact_product *p, ls_float_type type) {
    if (p->m == 1)
        narrow_tiles(p, type, 1);
    else if (p->m == 2)
        narrow_tiles(p, type, 2);
    else if (p->m == 3)
        narrow_tiles(p, type, 3);
    else if (p->m == 4)
        narrow_tiles(p, type, 4);
}

/* More rows share a panel that is widened once, a block at a time. */
static void many_narrow_rows(const ls_compact_product *p) {
    _Static_assert(sizeof(float[LS_BLOCK][LS_LANES]) <= LS_COMPACT_KERNEL_SCRATCH,
                   "a panel fits the scratch");
    float *panel = p->scratch;
    ls_product_block block = {.m = p->m, .a_row = p->a_row, .a_step = 1, .b = panel, .c_row = p->c_row};
    for (size_t start = 0; start < p->b.k; start += LS_BLOCK) {
        block.k = LS_MIN(p->b.k - start, (size_t)LS_BLOCK);
        block.a = p->a + start;
        block.accumulate = start > 0;
        for (size_t column = 0; column < p->b.n; column += LS_LANES) {
            const uint16_t *b = (const uint16_t *)p->b.data + column * p->b.k + start * LS_LANES;
            widen(panel, b, block.k * LS_LANES, p->b.type);
            block.n = LS_MIN(p->b.n - column, (size_t)LS_LANES);
            block.c = p->c + column;
            block.bias = p->bias && start + block.k == p->b.k ? p->bias + column : NULL;
            block.b_next = (const void *)(column + LS_LANES < p->b.n ? b + p->b.k * LS_LANES : p->b.data);
            product_block(&block);
        }
    }
}

static void narrow_product(const ls_compact_product *p) {
    if (p->m > NARROW_SUMS)
        many_narrow_rows(p);
    else if (p->b.type == LS_BFLOAT16)
        few_narrow_rows(p, LS_BFLOAT16);
    else
        few_narrow_rows(p, LS_FLOAT16);
}

#if defined(LS_INT8_DOT)
extern const ls_int8_dot LS_INT8_DOT;
static const ls_compact_kernels compact_kernels = {quantize, int8_product, narrow_product, &LS_INT8_DOT};
#else
static const ls_compact_kernels compact_kernels = {quantize, int8_product, narrow_product, NULL};
#endif

#endif
