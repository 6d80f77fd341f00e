/* The kernels for int8 and 16-bit weights, against the definitions. */
#include "kernels/compact.h"
#include "kernels/narrow.h"
#include "support/numbers.h"

#include <math.h>

typedef struct shape {
    size_t m, n, k;
} shape;

/* Each height of tile, ragged panels, and depths on both sides of a group, a block and a band. */
static const shape shapes[] = {{1, 1, 1},     {1, 70, 33}, {2, 50, 257},  {3, 17, 31},   {4, 16, 600},
                               {5, 33, 1025}, {7, 80, 8},  {26, 20, 100}, {55, 9, 2100}, {17, 150, 40}};

typedef struct operands {
    shape size;
    float *a, *b, *bias; /* [m, k], [n, k], [n] or NULL */
} operands;

static operands random_operands(shape size, uint64_t seed) {
    return (operands){size, random_floats(size.m * size.k, seed, 1),
                      random_floats(size.n * size.k, seed + 1, 1),
                      seed % 4 ? random_floats(size.n, seed + 2, 1) : NULL};
}

static float *transpose_of(const float *x, size_t rows, size_t columns) {
    float *turned = guarded(rows * columns * sizeof *turned);
    for (size_t i = 0; i < rows * columns; i++)
        turned[i % columns * rows + i / columns] = x[i];
    return turned;
}

static void *guarded_lines(size_t bytes) {
    return guarded(ls_round_up(bytes, 64));
}

/* The weight is packed from [n, k] if `transposed`, and from [k, n] if not. */
static float *multiply(const ls_kernels *kernels, operands x, ls_float_type type, bool transposed) {
    size_t m = x.size.m, n = x.size.n, k = x.size.k;
    ls_compact_product p = {m,
                            x.a,
                            k,
                            {NULL, k, n, type},
                            guarded(m * n * sizeof(float)),
                            n,
                            x.bias,
                            guarded_lines(LS_COMPACT_PRODUCT_SCRATCH)};
    p.b.data = guarded(ls_compact_bytes(p.b));
    ls_compact_pack(kernels, p.b, transposed ? x.b : transpose_of(x.b, n, k), transposed ? k : n, transposed,
                    guarded_lines(ls_compact_scratch_bytes(k)));
    if (type == LS_INT8) {
        p.a_row = ls_int8_row_words(k);
        float *rows = guarded(m * p.a_row * sizeof *rows);
        for (size_t row = 0; row < m; row++)
            kernels->compact->quantize((void *)(rows + row * p.a_row), x.a + row * k, k);
        p.a = rows;
    }
    ls_compact_multiply(kernels, &p);
    return p.c;
}

static void assert_every_table_gives(const float *wanted, operands x, ls_float_type type) {
    const ls_kernels *kernels;
    for (size_t i = 0; (kernels = ls_kernels_available(i)); i++) {
        ls_compact_kernels without_dot = *kernels->compact;
        ls_kernels tables[] = {*kernels, *kernels};
        without_dot.dot = NULL;
        tables[1].compact = &without_dot;
        for (int second = 0; second < 2; second++) /* which also packs the other way */
            assert_same_bits(multiply(&tables[second], x, type, second), wanted, x.size.m * x.size.n,
                             "%s, run %d, %zu x %zu x %zu\n", kernels->name, second, x.size.m, x.size.n,
                             x.size.k);
    }
}

/* The oracle: docs/precision.md's words, in libm and 64-bit integers. Returns the scale. */
static float define_row(int64_t *values, const float *x, size_t k) {
    float peak = 0;
    bool finite = true;
    for (size_t i = 0; i < k; i++) {
        peak = fmaxf(peak, fabsf(x[i]));
        finite &= isfinite(x[i]) != 0;
    }
    bool usable = finite && peak >= 0x1p-120F;
    for (size_t i = 0; i < k; i++)
        values[i] = usable ? llrintf(x[i] * (127 / peak)) : 0;
    return usable ? peak / 127 : finite ? 0 : NAN;
}

static float *define_int8_product(operands x) {
    size_t m = x.size.m, n = x.size.n, k = x.size.k;
    int64_t *row = guarded(k * sizeof *row), *column = guarded(k * sizeof *column);
    float *c = guarded(m * n * sizeof *c);
    for (size_t i = 0; i < m; i++) {
        float row_scale = define_row(row, x.a + i * k, k);
        for (size_t j = 0; j < n; j++) {
            float column_scale = define_row(column, x.b + j * k, k);
            int64_t sum = 0;
            for (size_t term = 0; term < k; term++)
                sum += row[term] * column[term];
            c[i * n + j] = fmaf((float)sum * row_scale, column_scale, x.bias ? x.bias[j] : 0);
        }
    }
    return c;
}

static void assert_int8_is_as_defined(operands x) {
    assert_every_table_gives(define_int8_product(x), x, LS_INT8);
}

static void int8_products_are_as_defined(void **state) {
    for (size_t i = 0; i < LS_COUNT(shapes); i++) {
        operands x = random_operands(shapes[i], 3 * i);
        assert_int8_is_as_defined(x);
        for (size_t at = 0; at < x.size.m * x.size.k; at += 97) /* outliers leave the rest small */
            x.a[at] *= 10;
        assert_int8_is_as_defined(x);
        release_guarded(state);
    }
}

/* A value is off by half a step at most, so a sum's error is bounded by the other side's magnitudes. */
static void int8_products_are_within_their_rounding_of_the_true_ones(void **state) {
    (void)state;
    operands x = random_operands((shape){5, 20, 300}, 0);
    const float *c = multiply(ls_kernels_available(0), x, LS_INT8, true);
    for (size_t i = 0; i < x.size.m * x.size.n; i++) {
        const float *a = x.a + i / x.size.n * x.size.k, *b = x.b + i % x.size.n * x.size.k;
        double sum = 0, a_peak = 0, b_peak = 0, a_total = 0, b_total = 0;
        for (size_t term = 0; term < x.size.k; term++) {
            sum += (double)a[term] * b[term];
            a_peak = fmax(a_peak, fabsf(a[term])), a_total += fabsf(a[term]);
            b_peak = fmax(b_peak, fabsf(b[term])), b_total += fabsf(b[term]);
        }
        double a_error = a_peak / 254, b_error = b_peak / 254;
        assert_true(fabs(c[i] - sum) <=
                    a_error * b_total + b_error * a_total + a_error * b_error * (double)x.size.k);
    }
}

/* Rows of these magnitudes come on both sides of what 16-bit partial sums can hold. */
static void int8_sums_never_saturate(void **state) {
    const float levels[] = {127, 65, 64, 43, 42, 33, 32};
    for (int signs = 0; signs < 3; signs++) {
        operands x = random_operands((shape){2 * LS_COUNT(levels) + 12, 19, 1024}, 4);
        for (size_t i = 0; i < x.size.m * x.size.k; i++) {
            size_t row = i / x.size.k;
            float level = i % x.size.k && row >= 12 ? levels[(row - 12) / 2] : 127;
            x.a[i] = copysignf(level, signs == 2 ? x.a[i] : row % 2 ? -1 : 1);
        }
        for (size_t i = 0; i < x.size.n * x.size.k; i++)
            x.b[i] = copysignf(1, signs ? x.b[i] : i / x.size.k % 2 ? -1 : 1);
        assert_int8_is_as_defined(x);
        release_guarded(state);
    }
}

static void the_deepest_int8_sum_is_exact(void **state) {
    (void)state;
    operands x = random_operands((shape){1, 2, LS_INT8_DEEPEST}, 0);
    for (size_t i = 0; i < x.size.k; i++) {
        x.a[i] = x.b[i] = 127;
        x.b[x.size.k + i] = -127;
    }
    const float sum = 127.0F * 127 * LS_INT8_DEEPEST;
    assert_every_table_gives((const float[]){sum, -sum}, x, LS_INT8);
}

static void quantizing_sends_ties_to_even(void **state) {
    (void)state;
    const float x[] = {-127, 0.5F, 1.5F, 2.5F, -0.5F, -1.5F, 126.5F, 0x1.000002p-1F};
    const int8_t wanted[LS_INT8_DEPTH_UNIT] = {-127, 0, 2, 2, 0, -2, 126, 1};
    ls_int8_row *row = guarded(ls_int8_row_words(LS_COUNT(x)) * sizeof(float));
    const ls_kernels *kernels;
    for (size_t i = 0; (kernels = ls_kernels_available(i)); i++) {
        memset(row->values, 1, sizeof wanted);
        kernels->compact->quantize(row, x, LS_COUNT(x));
        assert_memory_equal(row->values, wanted, sizeof wanted);
        assert_true(row->scale == 1 && row->sum == 2);
    }
}

static void an_unusual_row_or_column_affects_only_its_own_results(void **state) {
    (void)state;
    enum {
        K = 40,
        USUAL = 7
    };
    const float peaks[USUAL] = {0, 0x1p-149F, 0x1.fffffep-121F, 0x1p-120F, NAN, INFINITY, -INFINITY};
    operands x = random_operands((shape){USUAL + 1, USUAL + 1, K}, 1);
    for (size_t i = 0; i < USUAL; i++) {
        for (size_t term = 0; term < K; term++)
            x.a[i * K + term] = x.b[i * K + term] = isfinite(peaks[i]) ? 0 : 1;
        x.a[i * K + 5 * i] = x.b[i * K + 5 * i] = peaks[i];
    }
    const float *c = define_int8_product(x);
    assert_every_table_gives(c, x, LS_INT8);
    for (size_t i = 0; i <= USUAL; i++) {
        assert_true(i > 2 || c[i * x.size.n + USUAL] == x.bias[USUAL]);
        assert_int_equal(isnan(c[i * x.size.n + USUAL]) != 0, i >= 4 && i < USUAL);
    }
}

static void a_pair_of_int8_rows_adds_their_products_and_then_the_bias(void **state) {
    (void)state;
    const size_t m = 14, n = 300, k = 40, words = ls_int8_row_words(k);
    operands halves = random_operands((shape){2 * m, n, k}, 0);
    const float *parts = define_int8_product(halves), *bias = random_floats(n, 9, 1);
    float *wanted = guarded(m * n * sizeof *wanted), *rows = guarded(2 * m * words * sizeof *rows);
    for (size_t i = 0; i < m * n; i++)
        wanted[i] = parts[i / n * n + i] + parts[i / n * n + i + n] + bias[i % n];
    const ls_kernels *kernels = ls_kernels_available(0);
    ls_compact_product p = {m,
                            rows,
                            2 * words,
                            {NULL, k, n, LS_INT8},
                            guarded(m * n * sizeof(float)),
                            n,
                            bias,
                            guarded_lines(LS_COMPACT_PRODUCT_SCRATCH)};
    p.b.data = guarded(ls_compact_bytes(p.b));
    ls_compact_pack(kernels, p.b, halves.b, k, true, guarded_lines(ls_compact_scratch_bytes(k)));
    for (size_t row = 0; row < 2 * m; row++)
        kernels->compact->quantize((void *)(rows + row * words), halves.a + row * k, k);
    ls_compact_multiply(kernels, &p);
    assert_same_bits(p.c, wanted, m * n, "pairs\n");
}

static float *define_narrow_product(operands x, ls_float_type type) {
    size_t n = x.size.n, k = x.size.k;
    float *c = guarded(x.size.m * n * sizeof *c);
    for (size_t i = 0; i < x.size.m * n; i++) {
        for (size_t start = 0; start < k; start += LS_BLOCK) {
            float chain = 0;
            for (size_t term = start; term < LS_MIN(start + LS_BLOCK, k); term++) {
                float b = x.b[i % n * k + term];
                b = type == LS_BFLOAT16 ? ls_from_bf16(ls_to_bf16(b)) : ls_from_f16(ls_to_f16(b));
                chain = fmaf(x.a[i / n * k + term], b, chain);
            }
            c[i] = start ? c[i] + chain : chain;
        }
        c[i] = x.bias ? c[i] + x.bias[i % n] : c[i];
    }
    return c;
}

static void narrow_weights_give_the_f32_product_of_their_values(void **state) {
    for (size_t i = 0; i < LS_COUNT(shapes); i++) {
        operands x = random_operands(shapes[i], 3 * i);
        assert_every_table_gives(define_narrow_product(x, LS_BFLOAT16), x, LS_BFLOAT16);
        assert_every_table_gives(define_narrow_product(x, LS_FLOAT16), x, LS_FLOAT16);
        release_guarded(state);
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, release_guarded)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(int8_products_are_as_defined),
        TEST(int8_products_are_within_their_rounding_of_the_true_ones),
        TEST(int8_sums_never_saturate),
        TEST(the_deepest_int8_sum_is_exact),
        TEST(quantizing_sends_ties_to_even),
        TEST(an_unusual_row_or_column_affects_only_its_own_results),
        TEST(a_pair_of_int8_rows_adds_their_products_and_then_the_bias),
        TEST(narrow_weights_give_the_f32_product_of_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
