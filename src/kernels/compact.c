#include "kernels/compact.h"

enum {
    PAIRED_ROWS = 12,
    PAIRED_RESULTS = (LS_COMPACT_PRODUCT_SCRATCH - LS_COMPACT_KERNEL_SCRATCH) / sizeof(float)
};

static void multiply_int8(const ls_kernels *kernels, const ls_compact_product *product) {
    const ls_int8_dot *dot = kernels->compact->dot;
    (dot && dot->is_present() ? dot->product : kernels->compact->int8_product)(product);
}

/* Each half of a pair is a row of one product, so that the weights are read once for both. */
static void multiply_pairs(const ls_kernels *kernels, const ls_compact_product *p) {
    float *halves = (float *)p->scratch + LS_COMPACT_KERNEL_SCRATCH / sizeof(float);
    size_t most = PAIRED_RESULTS / (2 * LS_MIN(p->m, (size_t)PAIRED_ROWS)) / LS_LANES * LS_LANES;
    for (size_t column = 0; column < p->b.n; column += most) {
        ls_compact b = ls_compact_columns(p->b, column, LS_MIN(column + most, p->b.n));
        for (size_t first = 0; first < p->m; first += PAIRED_ROWS) {
            size_t rows = LS_MIN(p->m - first, (size_t)PAIRED_ROWS);
            multiply_int8(kernels, &(ls_compact_product){2 * rows, p->a + first * p->a_row, p->a_row / 2, b,
                                                         halves, b.n, NULL, p->scratch});
            for (size_t r = 0; r < rows; r++) {
                float *c = p->c + (first + r) * p->c_row + column;
                kernels->add(c, halves + 2 * r * b.n, halves + (2 * r + 1) * b.n, b.n);
                if (p->bias)
                    kernels->add(c, c, p->bias + column, b.n);
            }
        }
    }
}

void ls_compact_multiply(const ls_kernels *kernels, const ls_compact_product *product) {
    if (product->b.type != LS_INT8)
        kernels->compact->narrow_product(product);
    else if (product->m > 0 && product->a_row == 2 * ls_int8_row_words(product->b.k))
        multiply_pairs(kernels, product);
    else
        multiply_int8(kernels, product);
}

/* A panel's columns as f32, and then one of them quantized. */
size_t ls_compact_scratch_bytes(size_t k) {
    return (k * LS_LANES + ls_int8_row_words(k)) * sizeof(float);
}

static void set_int8_column(ls_int8_panel *panel, size_t lane, const ls_int8_row *column, size_t k) {
    panel->scales[lane] = column->scale;
    uint8_t *to = panel->lines + lane * LS_INT8_GROUP;
    for (size_t i = 0, depth = ls_int8_depth(k); i < depth; i += LS_INT8_GROUP, to += LS_INT8_LINE) {
        uint32_t group;
        memcpy(&group, column->values + i, sizeof group);
        group ^= LS_INT8_OFFSET * 0x01010101U;
        memcpy(to, &group, sizeof group);
    }
}

static void pack_int8(const ls_kernels *kernels, ls_compact panel, const float *values, size_t values_row,
                      bool transposed, float *scratch) {
    if (!transposed) {
        kernels->transpose(scratch, panel.k, values, values_row, panel.k, panel.n);
        values = scratch;
        values_row = panel.k;
    }
    ls_int8_row *column = (void *)(scratch + panel.k * LS_LANES);
    for (size_t lane = 0; lane < LS_LANES; lane++) {
        if (lane < panel.n)
            kernels->compact->quantize(column, values + lane * values_row, panel.k);
        else
            memset(column, 0, ls_int8_row_words(panel.k) * sizeof(float));
        set_int8_column(panel.data, lane, column, panel.k);
    }
}

static void pack_narrow(const ls_kernels *kernels, ls_compact panel, const float *values, size_t values_row,
                        bool transposed, float *scratch) {
    (transposed ? kernels->pack_transposed : kernels->pack)(scratch, panel.k * LS_LANES, values, values_row,
                                                            panel.k, panel.n, (ls_packing){0});
    kernels->narrow(panel.data, scratch, panel.k * LS_LANES, panel.type);
}

void ls_compact_pack(const ls_kernels *kernels, ls_compact to, const float *values, size_t values_row,
                     bool transposed, void *scratch) {
    for (size_t column = 0; column < to.n; column += LS_LANES)
        (to.type == LS_INT8 ? pack_int8 : pack_narrow)(
            kernels, ls_compact_columns(to, column, LS_MIN(column + LS_LANES, to.n)),
            values + column * (transposed ? values_row : 1), values_row, transposed, scratch);
}
