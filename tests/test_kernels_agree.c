/* Every kernel of every table gives the plain C table's bits, on awkward values and sizes. Only which NaN a
 * result is may differ. tools/check-isas.sh runs this on emulated CPUs too. */
#include "kernels/product.h"
#include "support/numbers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Zeros, subnormals, ties and limits of the narrow types, and the places where functions change form. */
static const float edges[] = {0,        0x1p-149F, 0x1.8p-127F, FLT_MIN,   0x1p-100F,  0x1p-25F,
                              0x3p-25F, 0x1p-45F,  0x1.01p0F,   0x1.03p0F, 0x1.002p0F, 0.625F,
                              1,        6,         10,          44,        44.000004F, 89,
                              65504,    65520,     1e19F,       FLT_MAX,   INFINITY,   NAN};

typedef enum value_kind {
    ORDINARY,
    TINY,       /* so that products and sums are subnormal */
    SOME_EDGES, /* one value in 16, so that many reductions stay finite */
    ALL_EDGES,
    VALUE_KINDS
} value_kind;

enum {
    INPUTS = 4,
    INPUT_SIZE = 1 << 13,
    MOST_OUTPUTS = 128
};

/* One table's run. Arrays end at guard pages, and every run starts from the same contents. */
typedef struct trial {
    const ls_kernels *kernels;
    const float *inputs[INPUTS];
    size_t count;
    struct output {
        float *values;
        size_t size;
        int line;
    } outputs[MOST_OUTPUTS];
} trial;

static const float *awkward_floats(value_kind kind, uint32_t seed) {
    float *values = random_floats(INPUT_SIZE, seed, kind == TINY ? 1e-20 : 2);
    for (size_t i = 0; i < INPUT_SIZE; i++) {
        uint64_t bits = ls_random_bits((ls_random_key){{seed, 1}}, i, 0);
        if (kind == ALL_EDGES || (kind == SOME_EDGES && bits % 16 == 0))
            values[i] = copysignf(edges[bits / 16 % LS_COUNT(edges)], values[i]);
    }
    return values;
}

static const float *input(const trial *t, size_t which, size_t size) {
    assert_true(size <= INPUT_SIZE);
    return t->inputs[which] + INPUT_SIZE - size;
}

static float *add_output(trial *t, size_t size, int line) {
    assert_true(t->count < MOST_OUTPUTS);
    float *values = memcpy(guarded(size * sizeof *values), input(t, INPUTS - 1, size), size * sizeof *values);
    t->outputs[t->count++] = (struct output){values, size, line};
    return values;
}

#define OUTPUT(size) add_output(t, size, __LINE__)

static void forget_which_nan(const struct output *o) {
    for (size_t i = 0; i < o->size; i++)
        if (isnan(o->values[i]))
            o->values[i] = 0x1.5555p77F;
}

static void compare(const trial *got, const trial *wanted, size_t table, value_kind kind, size_t n) {
    for (size_t i = 0; i < wanted->count; i++) {
        const struct output *o = &got->outputs[i];
        forget_which_nan(o);
        forget_which_nan(&wanted->outputs[i]);
        assert_same_bits(o->values, wanted->outputs[i].values, o->size,
                         "table %zu (%s), line %d, values of kind %d, n = %zu\n", table, got->kernels->name,
                         o->line, kind, n);
    }
}

static void assert_tables_agree(void (*run)(trial *t, size_t n), const size_t *sizes, size_t size_count) {
    size_t plain = 0;
    while (ls_kernels_available(plain + 1))
        plain++;
    for (value_kind kind = ORDINARY; kind < VALUE_KINDS; kind++) {
        trial blank = {0};
        for (uint32_t i = 0; i < INPUTS; i++)
            blank.inputs[i] = awkward_floats(kind, i);
        for (const size_t *n = sizes; n < sizes + size_count; n++) {
            trial wanted = blank;
            wanted.kernels = ls_kernels_available(plain);
            run(&wanted, *n);
            for (size_t table = 0; table < plain; table++) {
                trial got = blank;
                got.kernels = ls_kernels_available(table);
                run(&got, *n);
                compare(&got, &wanted, table, kind, *n);
            }
        }
        release_guarded(NULL);
    }
}

/* Every length of tail, with and without whole vectors before it. */
static const size_t lengths[] = {1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 22, 25, 26, 27, 29, 30, 48, 67, 403};

static void run_elementwise(trial *t, size_t n) {
    const ls_kernels *k = t->kernels;
    const float *a = input(t, 0, n), *b = input(t, 1, n), *c = input(t, 2, n);
    const ls_dropout_mask mask = {{{11, 22}}, 3, 4, 5, .threshold = 40000, .scale = 1.5F};
    k->fill(OUTPUT(n), *a, n);
    k->add(OUTPUT(n), a, b, n);
    k->add_scaled(OUTPUT(n), a, 0.3F, n);
    k->scale(OUTPUT(n), a, 0.3F, n);
    k->scale_difference(OUTPUT(n), a, b, 0.3F, n);
    k->scale_add(OUTPUT(n), a, 0.3F, b, n);
    k->multiply(OUTPUT(n), a, b, n);
    k->multiply_add(OUTPUT(n), a, b, c, n);
    k->rotate(OUTPUT(n), a, b, 1, n / 2, -1);
    k->maximum(OUTPUT(n), a, b, n);
    k->dropout(OUTPUT(n), a, n, &mask, 100);
    for (size_t f = 0; f < LS_ACTIVATION_COUNT; f++) {
        k->activate[f](OUTPUT(n), a, n);
        k->activate_grad[f](OUTPUT(n), b, a, n);
    }
    const ls_float_type types[] = {LS_BFLOAT16, LS_FLOAT16};
    for (size_t i = 0; i < LS_COUNT(types); i++) {
        uint16_t *halves = guarded(n * sizeof *halves);
        k->narrow(halves, a, n, types[i]);
        k->widen(OUTPUT(n), halves, n, types[i]);
        k->round_to(OUTPUT(n), a, n, types[i]);
    }
}

static void elementwise_kernels_agree(void **state) {
    (void)state;
    assert_tables_agree(run_elementwise, lengths, LS_COUNT(lengths));
}

static void run_reductions(trial *t, size_t n) {
    const ls_kernels *k = t->kernels;
    const float *a = input(t, 0, n), *b = input(t, 1, n), *c = input(t, 2, n);
    const size_t rows = 9;
    *OUTPUT(1) = k->sum(a, n);
    *OUTPUT(1) = k->dot(a, b, n);
    *OUTPUT(1) = k->squared_distance(a, b, n);
    *OUTPUT(1) = k->logistic_loss(a, b, n);
    *OUTPUT(1) = ls_float_from_bits(k->update.largest(a, n));
    float *largest = OUTPUT(1);
    *OUTPUT(1) = k->exp_sum(a, n, largest);
    k->layer_norm(OUTPUT(n), a, b, c, n, 1e-5F);
    k->layer_norm(OUTPUT(n), a, b, NULL, n, 1e-5F);
    k->layer_norm(OUTPUT(n), a, NULL, NULL, n, 1e-5F);
    k->layer_norm_grad(OUTPUT(n), b, a, c, n, 1e-5F);
    a = input(t, 0, rows * n), b = input(t, 1, rows * n), c = input(t, 2, rows * n);
    k->softmax(OUTPUT(rows * n), a, rows, n, n, 9);
    k->softmax_scores(OUTPUT(rows * ls_round_up(n, LS_LANES)), rows, ls_round_up(n, LS_LANES), n, 1 + n / 2,
                      9);
    k->softmax_grad(OUTPUT(rows * n), a, b, c, rows, n, n, 0.5F);
    k->column_sum(OUTPUT(n), a, b, rows, n, n);
    k->column_sum(OUTPUT(n), a, NULL, rows, n, n);
}

static void reductions_agree(void **state) {
    (void)state;
    assert_tables_agree(run_reductions, lengths, LS_COUNT(lengths));
}

static void run_layers(trial *t, size_t n) {
    const ls_kernels *k = t->kernels;
    const size_t pixels = 6, all = pixels * n;
    const float *x = input(t, 0, all), *dy = input(t, 1, all);
    const float *a = input(t, 0, n), *b = input(t, 1, n), *c = input(t, 2, n);
    const ls_patch patch = {.rows = 2, .columns = 3, .channels = n, .row_stride = 3 * n};
    const ls_channel_norm norm = {n, a, b, c};
    k->transpose(OUTPUT(19 * n), 19, input(t, 0, 19 * n), n, 19, n);
    k->copy_runs(OUTPUT(all), n, x, n, pixels, n);
    k->add_runs(OUTPUT(all), n / 2, x, n, pixels, n);
    k->patch_maximum(OUTPUT(n), x, &patch);
    k->patch_maximum_grad(OUTPUT(all), b, x, &patch);
    k->patch_average(OUTPUT(n), x, &patch, 6);
    k->patch_average_grad(OUTPUT(all), b, &patch, 6);
    k->channel_moments(OUTPUT(n), OUTPUT(n), OUTPUT(n), x, pixels, n, n);
    k->centred_sums(OUTPUT(n), OUTPUT(n), dy, x, c, pixels, n, n);
    k->batch_norm(OUTPUT(all), x, pixels, &norm, b);
    k->finish_convolution(OUTPUT(all), &(ls_epilogue){pixels, n, norm, b, x, true});
    k->batch_norm_grad(OUTPUT(all), dy, x, pixels, &norm, c, b, 0.25F);
    k->lstm_cell(OUTPUT(all), x, dy, input(t, 2, all), n);
    k->lstm_cell_grad(OUTPUT(LS_LSTM_GATES * n), OUTPUT(n), b, c, x, dy, n);
}

static void kernels_of_layers_agree(void **state) {
    (void)state;
    assert_tables_agree(run_layers, lengths, LS_COUNT(lengths));
}

static void run_updates(trial *t, size_t n) {
    const ls_update_kernels *k = &t->kernels->update;
    const ls_update_step step = {.rescale = 0.7F,
                                 .limit = n % 2 ? 1 : 0,
                                 .weight_decay = 0.01F,
                                 .shrink = 0.99F,
                                 .step_size = 0.1F,
                                 .momentum = 0.9F,
                                 .nesterov = n % 3 == 0,
                                 .beta2 = 0.99F,
                                 .one_minus_beta1 = 0.1F,
                                 .one_minus_beta2 = 0.01F,
                                 .epsilon = 1e-8F,
                                 .mean_scale = 1.1F,
                                 .variance_scale = 1.2F};
    ls_update_span spans[3];
    for (size_t i = 0; i < LS_COUNT(spans); i++) {
        spans[i] = (ls_update_span){OUTPUT(n), {OUTPUT(n), OUTPUT(n)}, input(t, 0, n), n};
        for (size_t j = 0; j < n; j++)
            spans[i].states[1][j] = fabsf(input(t, 1, n)[j]);
    }
    *(ls_trust_squares *)OUTPUT(2) = k->lars_measure(&spans[0], &step);
    k->sgd(&spans[0], &step);
    k->adam(&spans[1], &step);
    *(ls_trust_squares *)OUTPUT(2) = k->lamb_measure(&spans[2], &step);
    k->lamb_apply(&spans[2], &step);
}

static void optimizers_agree(void **state) {
    (void)state;
    assert_tables_agree(run_updates, lengths, LS_COUNT(lengths));
}

/* Sums of values beyond the grid's range mean nothing, so only the largest magnitude is compared there. */
static void run_exact_sums(trial *t, size_t n) {
    const ls_kernels *k = t->kernels;
    const ls_grid grid = ls_grid_of(LS_FINEST_GRID);
    int64_t *sums = guarded(n * sizeof *sums);
    float *in_range = OUTPUT(n);
    for (size_t i = 0; i < n; i++)
        in_range[i] = fabsf(in_range[i]) < 128 ? in_range[i] : 127.99999F;
    for (int times = 0; times < 9; times++)
        k->exact_add(sums, in_range, n, grid);
    k->exact_finish(OUTPUT(n), sums, n, grid);
    *OUTPUT(1) = ls_float_from_bits(k->exact_add(sums, input(t, 0, n), n, grid));

    const int32_t bounds[] = {0, 1, 6, 19};
    const size_t m = 1 + n % 14, tokens = 19;
    float *panels = guarded(ls_packed_size(tokens, n) * sizeof *panels);
    k->pack(panels, tokens * LS_LANES, input(t, 1, tokens * n), n, tokens, n, (ls_packing){0});
    const size_t strips = ls_ceil_div(m, LS_TILE_ROWS);
    ls_outer_sum sum = {.m = m,
                        .n = n,
                        .a = input(t, 0, tokens * m),
                        .a_row = m,
                        .b = panels,
                        .bounds = bounds,
                        .groups = 3,
                        .all_groups = 3,
                        .first_span = true,
                        .last_span = true,
                        .grid = grid,
                        .a_packed = guarded(strips * (tokens * LS_TILE_ROWS + LS_LANES) * sizeof(float)),
                        .carried = guarded(ls_packed_size(strips * LS_TILE_ROWS, n) * sizeof(int64_t)),
                        .gradient = OUTPUT(m * n),
                        .out_row = n};
    float largest = *OUTPUT(1) = ls_float_from_bits(k->outer_sum(&sum));
    if (!(largest < 128))
        memset(sum.gradient, 0, m * n * sizeof(float));
}

static void exact_sums_agree(void **state) {
    (void)state;
    assert_tables_agree(run_exact_sums, lengths, LS_COUNT(lengths));
}

/* Each height of tile, over n columns. */
static void run_products(trial *t, size_t n) {
    const ls_kernels *k = t->kernels;
    for (size_t m = 1; m <= 14; m++) {
        size_t depth = 1 + (5 * m + n) % 23;
        ls_packed b = {guarded(ls_packed_size(depth, n) * sizeof(float)), depth, n, {.cold = m % 3 == 0}};
        if (m % 2)
            ls_pack(k, b, input(t, 1, depth * n), n, 0, depth);
        else
            ls_pack_transposed(k, b, input(t, 1, depth * n), depth, 0, n);
        ls_product_block block = {.m = m,
                                  .n = n,
                                  .a = input(t, 0, m * depth),
                                  .a_row = depth,
                                  .a_step = 1,
                                  .c = OUTPUT(m * n),
                                  .c_row = n,
                                  .bias = input(t, 2, n)};
        ls_multiply(k, block, b, 0);
        block = (ls_product_block){.m = m,
                                   .n = n,
                                   .a = block.a,
                                   .a_row = 1,
                                   .a_step = m,
                                   .c = OUTPUT(m * n),
                                   .c_row = n,
                                   .accumulate = true};
        const ls_product_finish finish = {
            input(t, 0, m * n), input(t, 1, n), input(t, 2, n), n % 2, OUTPUT(m * n), n, n};
        block.finish = m % 3 ? &finish : NULL;
        ls_multiply(k, block, b, 0);
    }
}

/* From one panel to nine, whole and not. */
static const size_t widths[] = {1, 16, 27, 48, 50, 64, 77, 96, 109, 131};

static void products_agree(void **state) {
    (void)state;
    assert_tables_agree(run_products, widths, LS_COUNT(widths));
}

/* LOCKSTEP_ISA makes this fail on an emulated CPU that lacks the table which it was meant to try. */
static void the_fastest_table_is_chosen_unless_one_is_named(void **state) {
    (void)state;
    const ls_kernels *kernels;
    const char *name = getenv("LOCKSTEP_ISA");
    assert_ok(ls_kernels_choose(&kernels, NULL));
    assert_string_equal(kernels->name, name && *name ? name : ls_kernels_available(0)->name);
    assert_ok(ls_kernels_choose(&kernels, "portable"));
    assert_string_equal(kernels->name, "portable");
}

static void an_unknown_instruction_set_is_refused_with_the_choices(void **state) {
    (void)state;
    const ls_kernels *kernels;
    assert_fails(ls_kernels_choose(&kernels, "mmx"), LS_ERR_UNSUPPORTED, ls_kernels_available(0)->name);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_kernels_agree),
        cmocka_unit_test(reductions_agree),
        cmocka_unit_test(kernels_of_layers_agree),
        cmocka_unit_test(optimizers_agree),
        cmocka_unit_test(exact_sums_agree),
        cmocka_unit_test(products_agree),
        cmocka_unit_test(the_fastest_table_is_chosen_unless_one_is_named),
        cmocka_unit_test(an_unknown_instruction_set_is_refused_with_the_choices),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
