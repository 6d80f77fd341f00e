/* Products with a weight that is kept in fewer than 32 bits, for inference. */
#ifndef LS_KERNELS_COMPACT_H
#define LS_KERNELS_COMPACT_H

#include "core/memory.h"
#include "kernels/kernels.h"

/* A precision and a type of weights, though no type of the public API's arrays. */
#define LS_INT8 ((ls_float_type)(LS_FLOAT64 + 1))

enum {
    LS_INT8_GROUP = 4,         /* consecutive terms that share a word */
    LS_INT8_DEPTH_UNIT = 32,   /* zeros pad a depth to a multiple of this */
    LS_INT8_DEEPEST = 1 << 17, /* 127 * 127 times this is below 2^31 */
    LS_INT8_LINE = LS_LANES * LS_INT8_GROUP,
    LS_COMPACT_KERNEL_SCRATCH = 60 << 10, /* bytes: the part of the next that a kernel may use */
    LS_COMPACT_PRODUCT_SCRATCH = 84 << 10
};

/* Is added to each weight. x86 multiplies unsigned bytes by signed ones, and Arm two signed ones. */
#if defined(__x86_64__)
#define LS_INT8_OFFSET 128
#else
#define LS_INT8_OFFSET 0
#endif

/* A row x in int8. With `peak` its largest magnitude, scale = peak / 127, and each value is x * (127 / peak)
 * rounded to the nearest integer, ties to even. If the peak is below 2^-120, the values and the scale are 0.
 * If it is infinite or NaN, the values are 0 and the scale is NaN. */
typedef struct ls_int8_row {
    float scale;
    int32_t sum; /* of the values */
    int8_t values[];
} ls_int8_row;

/* Sixteen columns of a weight, each quantized like a row. Columns past the last are 0. */
typedef struct ls_int8_panel {
    float scales[LS_LANES];
    uint8_t lines[]; /* [padded depth / 4, 16, 4]: the values plus LS_INT8_OFFSET */
} ls_int8_panel;

static inline size_t ls_int8_depth(size_t k) {
    return ls_round_up(k, LS_INT8_DEPTH_UNIT);
}

static inline size_t ls_int8_row_words(size_t k) {
    return (sizeof(ls_int8_row) + ls_int8_depth(k)) / sizeof(float);
}

/* A matrix b[k, n] as panels of 16 columns, each whole and after the one before. A bf16 or f16 panel is
 * [k, 16]. */
typedef struct ls_compact {
    void *data;
    size_t k, n;
    ls_float_type type;
} ls_compact;

static inline size_t ls_compact_panel_bytes(ls_compact b) {
    return b.type == LS_INT8 ? sizeof(ls_int8_panel) + ls_int8_depth(b.k) * LS_LANES
                             : b.k * LS_LANES * sizeof(uint16_t);
}

static inline size_t ls_compact_bytes(ls_compact b) {
    return ls_ceil_div(b.n, LS_LANES) * ls_compact_panel_bytes(b);
}

/* `column` is a multiple of 16. */
static inline void *ls_compact_panel(ls_compact b, size_t column) {
    return (char *)b.data + column / LS_LANES * ls_compact_panel_bytes(b);
}

/* c[m, n] = a[m, k] b[k, n] + bias[n].
 *
 * With 16-bit weights it has the bits of the f32 product. In int8, a's rows are ls_int8_row, and with s the
 * exact sum of the values' products, c = fma((float)s * the row's scale, the column's scale, bias or +0).
 * If a_row is just wide enough for two of them, ls_compact_multiply() adds their results, and then the bias.
 */
typedef struct ls_compact_product {
    size_t m;
    const float *a;
    size_t a_row; /* in words */
    ls_compact b;
    float *c;
    size_t c_row;
    const float *bias; /* or NULL */
    void *scratch;     /* LS_COMPACT_PRODUCT_SCRATCH bytes, aligned to 64: too many for a caller's stack */
} ls_compact_product;

/* The int8 product with VNNI or NEON's dot product, which only some CPUs of an instruction set have. */
typedef struct ls_int8_dot {
    bool (*is_present)(void);
    void (*product)(const ls_compact_product *product);
} ls_int8_dot;

typedef struct ls_compact_kernels {
    void (*quantize)(ls_int8_row *y, const float *x, size_t n);
    void (*int8_product)(const ls_compact_product *product);
    void (*narrow_product)(const ls_compact_product *product);
    const ls_int8_dot *dot; /* or NULL */
} ls_compact_kernels;

static inline const ls_int8_row *ls_int8_row_of(const ls_compact_product *product, size_t row) {
    return (const ls_int8_row *)(const void *)(product->a + row * product->a_row);
}

/* Columns [begin, end) of b. `begin` is a multiple of 16. */
static inline ls_compact ls_compact_columns(ls_compact b, size_t begin, size_t end) {
    return (ls_compact){ls_compact_panel(b, begin), b.k, end - begin, b.type};
}

void ls_compact_multiply(const ls_kernels *kernels, const ls_compact_product *product);

/* Fills `to` from f32 values[k, n] or, if `transposed`, values[n, k]. `scratch` is aligned to 64 bytes. */
size_t ls_compact_scratch_bytes(size_t k);
void ls_compact_pack(const ls_kernels *kernels, ls_compact to, const float *values, size_t values_row,
                     bool transposed, void *scratch);

#endif
