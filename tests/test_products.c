/* Products and exact sums, bit for bit against their definitions written out in scalar code. */
#include "kernels/product.h"
#include "support/numbers.h"

#include <math.h>

static float blocked_dot(const float *a, size_t a_step, const float *b, size_t b_step, size_t k) {
    float total = 0;
    for (size_t start = 0; start < k; start += 256) {
        float chain = 0;
        for (size_t i = start; i < k && i < start + 256; i++)
            chain = fmaf(a[i * a_step], b[i * b_step], chain);
        total = start ? total + chain : chain;
    }
    return total;
}

static void check_product(size_t m, size_t n, size_t k, bool a_transposed, bool b_transposed) {
    const float *a = random_floats(m * k, 1, 1), *b = random_floats(k * n, 2, 1),
                *bias = random_floats(n, 3, 1);
    size_t a_row = a_transposed ? 1 : k, a_step = a_transposed ? m : 1;
    size_t b_column = b_transposed ? k : 1, b_step = b_transposed ? 1 : n;
    float *wanted = guarded(m * n * sizeof(float));
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++)
            wanted[i * n + j] = blocked_dot(a + i * a_row, a_step, b + j * b_column, b_step, k) + bias[j];

    const ls_kernels *kernels;
    for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++) {
        ls_packed packed = {guarded(ls_packed_size(k, n) * sizeof(float)), k, n, {.cold = m % 3 == 0}};
        size_t rows = b_transposed ? n : k, cut = rows / 32 * 16; /* packed in two pieces, as threads would */
        (b_transposed ? ls_pack_transposed : ls_pack)(kernels, packed, b, b_transposed ? k : n, cut, rows);
        (b_transposed ? ls_pack_transposed : ls_pack)(kernels, packed, b, b_transposed ? k : n, 0, cut);
        float *c = random_floats(m * n, 4, 1);
        ls_multiply(
            kernels,
            (ls_product_block){
                .m = m, .n = n, .a = a, .a_row = a_row, .a_step = a_step, .c = c, .c_row = n, .bias = bias},
            packed, 0);
        assert_same_bits(c, wanted, m * n, "%s, %zu x %zu x %zu\n", kernels->name, m, k, n);
    }
    release_guarded(NULL);
}

static void a_product_is_chains_in_blocks_of_256(void **state) {
    (void)state;
    const size_t widths[] = {1, 7, 8, 15, 16, 17, 41, 100}, depths[] = {1, 3, 4, 20, 256, 257, 530};
    for (size_t m = 1; m <= 26; m++)
        for (size_t j = 0; j < LS_COUNT(widths) - (m > 3); j++) /* the last is for tiles of several panels */
            for (size_t i = 0; i < LS_COUNT(depths); i++)
                check_product(m, widths[j], depths[i], (m + i) % 2, (m / 2 + j) % 2);
}

/* As a KV cache is used: rows [length, depth] arrive in pieces, and become the rows of one matrix and the
 * columns of another, in pages that are out of order. */
static void check_paged_products(const ls_kernels *kernels, size_t m, size_t depth) {
    const size_t cuts[] = {0, 1, 16, 17, 21, 250, 256, 257, 530}, length = 530, room = 768;
    const int32_t pages[] = {2, 0, 3};
    const float *rows = random_floats(length * depth, 1, 1), *a = random_floats(m * length, 2, 1);
    size_t keys_size = ls_packed_size(depth, 256), page_size = keys_size + ls_packed_size(256, depth);
    float *memory = random_floats(4 * page_size, 3, 1), *c = guarded(m * length * sizeof(float));
    ls_paging of_columns = {pages, page_size, true}, of_rows = {pages, page_size, false};
    ls_packed turned = {memory, depth, room, {.paging = &of_columns}};
    ls_packed plain = {memory + keys_size, room, depth, {.paging = &of_rows}};
    for (size_t i = 1; i < LS_COUNT(cuts); i++) {
        size_t first = cuts[i - 1], end = cuts[i];
        ls_append_columns(kernels, turned, first, rows + first * depth, depth, end - first);
        ls_append_rows(kernels, plain, first, rows + first * depth, depth, end - first);
        ls_product_block block = {
            .m = m, .n = end, .a = a, .a_row = length, .a_step = 1, .c = c, .c_row = length};
        ls_multiply(kernels, block, turned, 0);
        for (size_t at = 0; at < m * end; at++)
            assert_true(c[at / end * length + at % end] ==
                        blocked_dot(a + at / end * length, 1, rows + at % end * depth, 1, depth));
        block.n = depth;
        ls_multiply_rows(kernels, block, plain, 0, end);
        for (size_t at = 0; at < m * depth; at++)
            assert_true(c[at / depth * length + at % depth] ==
                        blocked_dot(a + at / depth * length, 1, rows + at % depth, depth, end));
    }
    release_guarded(NULL);
}

static void pages_change_no_product(void **state) {
    (void)state;
    for (size_t isa = 0; ls_kernels_available(isa); isa++) {
        check_paged_products(ls_kernels_available(isa), 1, 72);
        check_paged_products(ls_kernels_available(isa), 2, 270);
        check_paged_products(ls_kernels_available(isa), 11, 40);
    }
}

static const int32_t bounds[] = {0, 3, 4, 300, 361, 874, 878, 905, 956};
enum {
    GROUPS = LS_COUNT(bounds) - 1
};

/* Runs the groups in two spans, of which the first has `cut` groups and may be empty. */
static uint32_t run_outer_sum(const ls_kernels *kernels, ls_outer_sum sum, const float *b, size_t cut) {
    const float *a = sum.a;
    uint32_t largest = 0;
    sum.carried = guarded(ls_round_up(sum.m, LS_TILE_ROWS) * ls_round_up(sum.n, LS_LANES) * sizeof(uint64_t));
    for (size_t span = cut ? 0 : 1; span < 2; span++) {
        sum.bounds = bounds + (span ? cut : 0);
        sum.groups = span ? GROUPS - cut : cut;
        sum.first_span = sum.bounds == bounds;
        sum.last_span = span == 1;
        size_t start = (size_t)sum.bounds[0], tokens = (size_t)sum.bounds[sum.groups] - start;
        float *panels = guarded(ls_packed_size(tokens, sum.n) * sizeof(float));
        kernels->pack(panels, tokens * LS_LANES, b + start * sum.n, sum.n, tokens, sum.n, (ls_packing){0});
        sum.a = a + start * sum.m;
        sum.b = panels;
        sum.a_packed =
            guarded(ls_ceil_div(sum.m, LS_TILE_ROWS) * (tokens * LS_TILE_ROWS + LS_LANES) * sizeof(float));
        uint32_t bits = kernels->outer_sum(&sum);
        largest = LS_MAX(largest, bits);
    }
    return largest;
}

static void check_outer_sum(size_t m, size_t n, double deviation, int exponent) {
    const float *a = random_floats(bounds[GROUPS] * m, 5, deviation),
                *b = random_floats(bounds[GROUPS] * n, 6, 1);
    int64_t *units = guarded(m * n * sizeof *units);
    float *wanted = guarded(m * n * sizeof *wanted), largest = 0;
    for (size_t i = 0; i < m * n; i++) {
        for (size_t g = 0; g < GROUPS; g++) {
            float part = blocked_dot(a + bounds[g] * m + i / n, m, b + bounds[g] * n + i % n, n,
                                     bounds[g + 1] - bounds[g]);
            units[i] += llrint(ldexp(part, -exponent));
            largest = fmaxf(largest, fabsf(part));
        }
        wanted[i] = (float)ldexpl(units[i], exponent);
    }
    assert_true(ls_grid_exponent_for(ls_float_bits(largest), GROUPS) <= exponent);

    const ls_kernels *kernels;
    for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++) {
        for (size_t cut = 0; cut < GROUPS; cut += 3) {
            ls_outer_sum sum = {.m = m,
                                .n = n,
                                .a = a,
                                .a_row = m,
                                .all_groups = GROUPS,
                                .grid = ls_grid_of(exponent),
                                .gradient = random_floats(m * n, 7, 1),
                                .out_row = n};
            assert_int_equal(run_outer_sum(kernels, sum, b, cut), ls_float_bits(largest));
            assert_same_bits(sum.gradient, wanted, m * n, "%s, %zu x %zu\n", kernels->name, m, n);
            sum.sums = guarded(m * n * sizeof *sum.sums);
            run_outer_sum(kernels, sum, b, cut);
            assert_memory_equal(sum.sums, units, m * n * sizeof *units);
        }
    }
    release_guarded(NULL);
}

static void a_weight_gradient_is_the_integer_sum_of_its_groups(void **state) {
    (void)state;
    for (size_t m = 1; m <= 25; m += 6) {
        check_outer_sum(m, 3 * m + 1, 1e-7, -44); /* where the grid rounds */
        check_outer_sum(m, 16, 1, -44);
        check_outer_sum(m, 23, 100, -36);
    }
}

static void column_sums_are_products_too(void **state) {
    (void)state;
    for (size_t rows = 1; rows < 600; rows += 149) {
        for (size_t n = 1; n < 90; n += 11) {
            const float *a = random_floats(rows * n, 8, 1), *b = random_floats(rows * n, 9, 1), one = 1;
            float plain[90], weighted[90], *got = guarded(n * sizeof *got);
            for (size_t j = 0; j < n; j++) {
                plain[j] = blocked_dot(a + j, n, &one, 0, rows);
                weighted[j] = blocked_dot(a + j, n, b + j, n, rows);
            }
            const ls_kernels *kernels;
            for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++) {
                kernels->column_sum(got, a, NULL, rows, n, n);
                assert_same_bits(got, plain, n, "%s, %zu x %zu\n", kernels->name, rows, n);
                kernels->column_sum(got, a, b, rows, n, n);
                assert_same_bits(got, weighted, n, "%s, %zu x %zu\n", kernels->name, rows, n);
            }
        }
    }
}

static void integers_of_any_size_are_rounded_once(void **state) {
    (void)state;
    enum {
        COUNT = 61 * LS_LANES + 5
    };
    int64_t sums[COUNT], zeros[COUNT] = {0};
    float got[COUNT], wanted[COUNT];
    const ls_kernels *kernels;
    for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++) {
        for (size_t i = 0; i < COUNT; i++) {
            /* At and beside a tie, where going through a rounded double would err. */
            int64_t top = INT64_C(1) << (i / LS_LANES + 1);
            sums[i] = (top + (top >> 24) * (int64_t)(i / 2 % 4) + (int64_t)(i % 3) - 1) * (i % 2 ? -1 : 1);
            wanted[i] = (float)ldexpl(sums[i], -44);
        }
        kernels->exact_finish(got, sums, COUNT, ls_grid_of(-44));
        assert_same_bits(got, wanted, COUNT, "%s\n", kernels->name);
        assert_memory_equal(sums, zeros, sizeof sums);
    }
}

static void contributions_round_to_even_and_nan_is_the_largest(void **state) {
    (void)state;
    const float x[] = {0x1p-45F, 0x3p-45F, -0x5p-45F, 127.5F, -0.0F}, bad[] = {1, -NAN, INFINITY};
    const int64_t wanted[] = {0, 2, -2, INT64_C(255) << 43, 0};
    const ls_kernels *kernels;
    for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++) {
        int64_t *sums = guarded(sizeof wanted);
        assert_int_equal(kernels->exact_add(sums, x, LS_COUNT(x), ls_grid_of(-44)), ls_float_bits(127.5F));
        assert_memory_equal(sums, wanted, sizeof wanted);
        assert_true(kernels->exact_add(sums, bad, LS_COUNT(bad), ls_grid_of(-44)) > LS_INFINITY_BITS);
    }
}

static void the_grid_is_the_finest_that_fits(void **state) {
    (void)state;
    assert_int_equal(ls_grid_exponent_for(0, 8), -44);
    assert_int_equal(ls_grid_exponent_for(ls_float_bits(nextafterf(128, 0)), 4095), -44);
    assert_int_equal(ls_grid_exponent_for(ls_float_bits(128), 1), -36);
    assert_int_equal(ls_grid_exponent_for(ls_float_bits(100), 4096), -36);
    assert_int_equal(ls_grid_exponent_for(ls_float_bits(32768), 1), -28);
    assert_int_equal(ls_grid_exponent_for(LS_INFINITY_BITS - 1, 1), 84);
}

static void a_total_loses_nothing(void **state) {
    (void)state;
    const float terms[] = {3e38F, 0x1p-149F, 1.5F, -3e38F, 0x1p-140F, -1.5F};
    ls_total first = {0}, second = {0};
    for (size_t i = 0; i < LS_COUNT(terms); i++)
        ls_total_add(i % 2 ? &first : &second, terms[i]);
    ls_total_merge(&first, &second);
    assert_true(ls_total_value(&first) == 0x1p-149 + 0x1p-140);
    ls_total_add(&first, -INFINITY);
    assert_true(isnan(ls_total_value(&first)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_is_chains_in_blocks_of_256),
        cmocka_unit_test(pages_change_no_product),
        cmocka_unit_test(a_weight_gradient_is_the_integer_sum_of_its_groups),
        cmocka_unit_test(column_sums_are_products_too),
        cmocka_unit_test(integers_of_any_size_are_rounded_once),
        cmocka_unit_test(contributions_round_to_even_and_nan_is_the_largest),
        cmocka_unit_test(the_grid_is_the_finest_that_fits),
        cmocka_unit_test(a_total_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
