/* The optimizers on a caller's arrays: what they compute, and what they refuse. */
#include "kernels/kernels.h"
#include "kernels/narrow.h"
#include "support/models.h"
#include "support/optimizers.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

enum {
    STEPS = 100
};

static ls_float_array f32(float *data, size_t count) {
    return (ls_float_array){data, count, LS_FLOAT32};
}

static ls_optimizer_rates rates_of(double learning_rate, double weight_decay) {
    ls_optimizer_rates rates;
    ls_optimizer_rates_init(&rates, sizeof rates);
    rates.learning_rate = learning_rate;
    rates.weight_decay = weight_decay;
    return rates;
}

static ls_optimizer_options usual_options(void) {
    ls_optimizer_options options;
    ls_optimizer_options_init(&options, sizeof options);
    return options;
}

static ls_optimizer *create(const char *name, const ls_float_array *weights, size_t count,
                            const ls_optimizer_options *options) {
    ls_optimizer *optimizer;
    assert_ok(ls_optimizer_create(&optimizer, name, weights, count, options, NULL));
    return optimizer;
}

static char *saved(const ls_optimizer *optimizer) {
    char *state = guarded(ls_optimizer_state_size(optimizer));
    assert_ok(ls_optimizer_save(optimizer, state, ls_optimizer_state_size(optimizer)));
    return state;
}

/* The second tensor starts at zero and the third has no gradient at first, so a trust ratio's norms are 0. */
static void each_optimizer_follows_a_float64_oracle(void **state) {
    (void)state;
    const size_t lengths[] = {2100, 37, 5};
    const double decays[] = {0.05, 0, 0.2};
    const float *noise = random_floats(lengths[0] + 13 * STEPS + 3, 9, 0.05), *zeros = random_floats(5, 0, 0);
    for (size_t c = 0; c < OPTIMIZER_CASES; c++) {
        optimizer_case chosen = optimizer_case_at(c);
        ls_float_array weights[3], gradients[3];
        oracle_tensor oracles[3];
        for (size_t i = 0; i < 3; i++) {
            weights[i] = f32(random_floats(lengths[i], i, i != 1), lengths[i]);
            oracles[i] = oracle_tensor_of(weights[i].data, lengths[i]);
        }
        ls_optimizer *optimizer = create(chosen.name, weights, 3, &chosen.options);
        double learning_rates[3];
        ls_optimizer_rates rates = {
            .size = sizeof rates, .learning_rates = learning_rates, .weight_decays = decays, .rescale = 0.7};
        for (size_t step = 0; step < STEPS; step++) {
            for (size_t i = 0; i < 3; i++) {
                learning_rates[i] = 0.1 * (double)(i + 1) / (double)(10 + step);
                gradients[i] = f32((float *)(i == 2 && step < 3 ? zeros : noise + 13 * step + i), lengths[i]);
                oracle_step(&oracles[i], &chosen, gradients[i].data, rates.rescale, learning_rates[i],
                            decays[i]);
            }
            assert_ok(ls_optimizer_step(optimizer, gradients, 3, &rates));
        }
        for (size_t i = 0; i < 3; i++)
            assert_follows_oracle(weights[i].data, &oracles[i], chosen.name);
        ls_optimizer_free(optimizer);
    }
}

static double number_or(const json_t *object, const char *key, double usual) {
    return json_object_get(object, key) ? json_number_value(json_object_get(object, key)) : usual;
}

/* As in tools/record_optimizers.py. */
static void fill_pattern(float *values, size_t count, size_t step) {
    for (size_t i = 0; i < count; i++)
        values[i] = ((float)((i + 3) * (step + 5) * (i + step + 7) % 257) - 128) / 128;
}

static void sgd_adam_and_adamw_follow_pytorch(void **state) {
    (void)state;
    json_t *recorded = load_json(LS_FIXTURES, "optimizers.json"),
           *cases = json_object_get(recorded, "optimizers");
    assert_true(json_array_size(cases) > 0);
    for (size_t c = 0; c < json_array_size(cases); c++) {
        const json_t *run = json_array_get(cases, c), *wanted = json_object_get(run, "weights");
        const char *name = json_string_value(json_object_get(run, "optimizer"));
        ls_optimizer_options options = usual_options();
        options.momentum = number_or(run, "momentum", options.momentum);
        options.beta1 = number_or(run, "beta1", options.beta1);
        options.beta2 = number_or(run, "beta2", options.beta2);
        options.epsilon = number_or(run, "epsilon", options.epsilon);
        options.max_grad_value = number_or(run, "max_grad_value", options.max_grad_value);
        options.nesterov = json_is_true(json_object_get(run, "nesterov"));
        size_t n = json_array_size(wanted);
        float *values = random_floats(n, 0, 0);
        ls_float_array weights = f32(values, n), gradient = f32(random_floats(n, 0, 0), n);
        fill_pattern(values, n, 0);
        ls_optimizer *optimizer = create(name, &weights, 1, &options);
        for (size_t step = 1; step <= STEPS; step++) {
            ls_optimizer_rates rates = rates_of(0.2 / (double)(10 + step), number_or(run, "weight_decay", 0));
            rates.rescale = number_or(run, "rescale", 1);
            fill_pattern(gradient.data, n, step);
            assert_ok(ls_optimizer_step(optimizer, &gradient, 1, &rates));
        }
        for (size_t i = 0; i < n; i++)
            assert_close(values[i], json_number_value(json_array_get(wanted, i)), STEPS * FLT_EPSILON, name);
        ls_optimizer_free(optimizer);
    }
    json_decref(recorded);
}

static uint16_t narrowed(float value, ls_float_type type) {
    return type == LS_BFLOAT16 ? ls_to_bf16(value) : ls_to_f16(value);
}

static float widened(uint16_t value, ls_float_type type) {
    return type == LS_BFLOAT16 ? ls_from_bf16(value) : ls_from_f16(value);
}

/* With master weights it is the f32 run, rounded for show; without, an f32 run rounded after every step. */
static void check_narrow_run(optimizer_case chosen, ls_float_type type, bool master) {
    const size_t n = 1061;
    float *wide = random_floats(n, 1, 1), *wide_gradient = random_floats(n, 2, 0.05);
    uint16_t *narrow = guarded(n * sizeof *narrow), *narrow_gradient = guarded(n * sizeof *narrow);
    for (size_t i = 0; i < n; i++) {
        wide[i] = widened(narrow[i] = narrowed(wide[i], type), type);
        wide_gradient[i] = widened(narrow_gradient[i] = narrowed(wide_gradient[i], type), type);
    }
    chosen.options.no_master_weights = !master;
    ls_float_array weights[] = {f32(wide, n), {narrow, n, type}};
    ls_float_array gradients[] = {f32(wide_gradient, n), {narrow_gradient, n, type}};
    ls_optimizer *optimizer = create(chosen.name, weights, 2, &chosen.options);
    ls_optimizer_rates rates = rates_of(0.01, 0.1);
    for (size_t step = 0; step < 5; step++) {
        assert_ok(ls_optimizer_step(optimizer, gradients, 2, &rates));
        for (size_t i = 0; i < n; i++) {
            assert_int_equal(narrow[i], narrowed(wide[i], type));
            wide[i] = master ? wide[i] : widened(narrow[i], type);
        }
    }
    ls_optimizer_free(optimizer);
}

static void sixteen_bits_change_only_the_storage(void **state) {
    (void)state;
    for (size_t i = 0; i < 4 * OPTIMIZER_CASES; i++)
        check_narrow_run(optimizer_case_at(i / 4), i & 1 ? LS_BFLOAT16 : LS_FLOAT16, i & 2);
}

static void decaying_states_reach_zero_and_are_never_subnormal(void **state) {
    (void)state;
    const ls_update_step step = {.shrink = 1,
                                 .step_size = 0.01F,
                                 .momentum = 0.6F,
                                 .beta2 = 0.7F,
                                 .one_minus_beta1 = 0.4F,
                                 .one_minus_beta2 = 0.3F,
                                 .epsilon = 1e-8F,
                                 .mean_scale = 1,
                                 .variance_scale = 1};
    const ls_kernels *k;
    for (size_t table = 0; (k = ls_kernels_available(table)); table++) {
        float weight = 1, states[] = {-1, 1, 1, 1, -1};
        for (size_t i = 0; i < 400; i++) {
            k->update.sgd(&(ls_update_span){&weight, {&states[0]}, NULL, 1}, &step);
            k->update.adam(&(ls_update_span){&weight, {&states[1], &states[2]}, NULL, 1}, &step);
            k->update.lamb_measure(&(ls_update_span){&weight, {&states[4], &states[3]}, NULL, 1}, &step);
            for (size_t s = 0; s < LS_COUNT(states); s++)
                assert_int_not_equal(fpclassify(states[s]), FP_SUBNORMAL);
        }
        assert_same_bits(states, (float[5]){0}, 5, "%s\n", k->name);
    }
}

static void sums_of_squares_agree_with_float64(void **state) {
    (void)state;
    uint16_t three_and_four[] = {ls_to_f16(3), ls_to_f16(-4)};
    float *values = random_floats(40001, 1, 3);
    ls_float_array arrays[] = {f32(values, 40001), f32(NULL, 0), {three_and_four, 2, LS_FLOAT16}};
    ls_optimizer *optimizer = create("sgd", arrays, 3, NULL);
    double each[3], total, wanted = 0;
    for (size_t i = 0; i < arrays[0].count; i++)
        wanted += (double)values[i] * values[i];
    assert_ok(ls_optimizer_sum_squares(optimizer, arrays, 3, each, &total));
    assert_close(each[0], wanted, wanted * FLT_EPSILON, "a sum");
    assert_true(each[1] == 0 && each[2] == 25 && total == each[0] + 25);
    values[40000] = INFINITY;
    assert_ok(ls_optimizer_sum_squares(optimizer, arrays, 3, NULL, &total));
    assert_true(isnan(total));
    ls_optimizer_free(optimizer);
}

static void set_element(ls_float_array array, size_t index, float value) {
    if (array.type == LS_FLOAT32)
        ((float *)array.data)[index] = value;
    else
        ((uint16_t *)array.data)[index] = narrowed(value, array.type);
}

static void all_finite_looks_at_every_element(void **state) {
    (void)state;
    ls_float_array array = f32(random_floats(211, 1, 1), 211);
    ls_optimizer *optimizer = create("sgd", &array, 1, NULL);
    for (size_t i = 0; i < array.count; i++)
        for (int wanted = 0; wanted < 2; wanted++) {
            bool finite;
            set_element(array, i, wanted ? -FLT_MAX : NAN);
            assert_ok(ls_optimizer_all_finite(optimizer, &array, 1, &finite));
            assert_int_equal(finite, wanted);
        }
    ls_optimizer_free(optimizer);
}

static void a_gradient_that_is_not_finite_changes_nothing(void **state) {
    (void)state;
    const size_t n = 20003, places[] = {0, 1023, 16384, n - 1};
    const float faults[] = {NAN, -NAN, INFINITY, -INFINITY};
    const char *const names[] = {"sgd", "adamw", "lamb"};
    for (size_t c = 0; c < 9; c++) {
        ls_float_array weights[] = {f32(random_floats(7, 1, 1), 7), f32(random_floats(n, 2, 1), n)};
        ls_float_array gradients[] = {f32(random_floats(7, 3, 1), 7),
                                      {guarded(4 * n), n, (ls_float_type)(c % 3)}};
        ls_optimizer_options options = usual_options();
        options.max_grad_value = 1; /* which would hide an infinity */
        ls_optimizer *optimizer = create(names[c / 3], weights, 2, &options);
        ls_optimizer_rates rates = rates_of(0.1, 0.1);
        const char *before = saved(optimizer);
        bool finite;
        for (size_t i = 0; i < LS_COUNT(places); i++) {
            set_element(gradients[1], places[i], faults[i]);
            assert_fails(ls_optimizer_step(optimizer, gradients, 2, &rates), LS_ERR_NUMERIC,
                         "gradients[1] is not finite");
            assert_ok(ls_optimizer_all_finite(optimizer, gradients, 2, &finite));
            assert_false(finite);
            set_element(gradients[1], places[i], 65504);
            assert_ok(ls_optimizer_all_finite(optimizer, gradients, 2, &finite));
            assert_true(finite);
        }
        rates.rescale = 1e15;
        assert_fails(ls_optimizer_step(optimizer, gradients, 2, &rates), LS_ERR_NUMERIC, "once rescaled");
        assert_same_bits(weights[0].data, random_floats(7, 1, 1), 7, "the first tensor\n");
        assert_same_bits(weights[1].data, random_floats(n, 2, 1), n, "the second tensor\n");
        assert_memory_equal(saved(optimizer), before, ls_optimizer_state_size(optimizer));
        ls_optimizer_free(optimizer);
    }
}

#define assert_option_refused(name, field, value, words)                                                     \
    do {                                                                                                     \
        ls_optimizer_options options = usual_options();                                                      \
        options.field = (value);                                                                             \
        assert_fails(ls_optimizer_create(&optimizer, name, good, 2, &options, NULL), LS_ERR_ARGUMENT,        \
                     words);                                                                                 \
        assert_null(optimizer);                                                                              \
    } while (0)

static void bad_settings_and_weights_are_refused(void **state) {
    (void)state;
    float values[8] = {0};
    ls_float_array good[] = {f32(values + 4, 4), f32(values, 4)};
    ls_optimizer *optimizer;
    assert_option_refused("sgd", momentum, 1, "the momentum is 1;");
    assert_option_refused("sgd", nesterov, true, "needs a momentum");
    assert_option_refused("sgd", beta1, 0.5, "sgd has no use");
    assert_option_refused("adamw", momentum, 0.9, "adamw has no use");
    assert_option_refused("adam", beta1, -0.1, "beta1 is -0.1;");
    assert_option_refused("lamb", beta2, NAN, "beta2 is nan;");
    assert_option_refused("adam", epsilon, 0, "epsilon is 0;");
    assert_option_refused("lars", trust_coefficient, 0, "the trust coefficient is 0;");
    assert_option_refused("lars", max_grad_value, -1, "the maximum gradient value is -1;");
    assert_option_refused("lars", size, 0, "ls_optimizer_options_init");
    assert_fails(ls_optimizer_create(&optimizer, "lion", good, 2, NULL, NULL), LS_ERR_UNSUPPORTED,
                 "lamb are");
    assert_fails(ls_optimizer_create(&optimizer, "sgd", good, 0, NULL, NULL), LS_ERR_ARGUMENT, "from 1 to");
    const struct {
        ls_float_array second;
        ls_status status;
        const char *words;
    } bad[] = {
        {f32(values, 5), LS_ERR_ARGUMENT, "weights[0] overlaps weights[1]"},
        {f32(NULL, 4), LS_ERR_ARGUMENT, "weights[1] has no data"},
        {f32(values, SIZE_MAX), LS_ERR_ARGUMENT, "at most 2^40"},
        {{(char *)values + 1, 2, LS_FLOAT16}, LS_ERR_ARGUMENT, "not aligned"},
        {{values, 1, LS_FLOAT64}, LS_ERR_UNSUPPORTED, "f32, bf16 or f16"},
    };
    for (size_t i = 0; i < LS_COUNT(bad); i++) {
        ls_float_array weights[] = {good[0], bad[i].second};
        assert_fails(ls_optimizer_create(&optimizer, "sgd", weights, 2, NULL, NULL), bad[i].status,
                     bad[i].words);
    }
}

static void a_refused_step_changes_nothing(void **state) {
    (void)state;
    float *values = random_floats(8, 1, 1), *slopes = random_floats(8, 2, 1);
    ls_float_array weights[] = {f32(values, 4), f32(values + 4, 4)};
    ls_float_array good[] = {f32(slopes, 4), f32(slopes, 4)}, longer[] = {good[0], f32(slopes, 5)},
                   absent[] = {good[0], f32(NULL, 4)}, inside[] = {good[0], f32(values, 4)};
    ls_optimizer *optimizer = create("adamw", weights, 2, NULL);
    const char *before = saved(optimizer);
    const ls_optimizer_rates usual = rates_of(0.1, 0.1);
    const struct {
        const ls_float_array *gradients;
        size_t count;
        ls_optimizer_rates rates;
        const char *words;
    } bad[] = {
        {good, 1, usual, "1 gradients for 2 tensors"},
        {longer, 2, usual, "gradients[1] has 5 elements, but weights[1] has 4"},
        {absent, 2, usual, "gradients[1] has no data"},
        {inside, 2, usual, "gradients[1] overlaps weights[0]"},
        {good, 2, rates_of(-1, 0), "the learning rate is -1;"},
        {good, 2, rates_of(1, INFINITY), "the weight decay is inf;"},
        {good,
         2,
         {sizeof usual, .learning_rates = (double[]){1, NAN}},
         "weights[1]: the learning rate is nan;"},
        {good, 2, {sizeof usual, .rescale = -1}, "the rescaling is -1;"},
        {good, 2, {0}, "ls_optimizer_rates_init"},
    };
    for (size_t i = 0; i < LS_COUNT(bad); i++)
        assert_fails(ls_optimizer_step(optimizer, bad[i].gradients, bad[i].count, &bad[i].rates),
                     LS_ERR_ARGUMENT, bad[i].words);
    assert_same_bits(values, random_floats(8, 1, 1), 8, "the weights\n");
    assert_memory_equal(saved(optimizer), before, ls_optimizer_state_size(optimizer));
    ls_optimizer_free(optimizer);
}

static void a_damaged_or_foreign_state_is_refused(void **state) {
    (void)state;
    float *values = random_floats(8, 1, 1);
    ls_float_array weights[] = {f32(values, 3), f32(values + 3, 5)}, swapped[] = {weights[1], weights[0]};
    ls_optimizer_options options = usual_options();
    options.momentum = 0.9;
    ls_optimizer *optimizer = create("sgd", weights, 2, &options);
    size_t size = ls_optimizer_state_size(optimizer);
    char *bytes = saved(optimizer);
    assert_fails(ls_optimizer_save(optimizer, bytes, size - 1), LS_ERR_ARGUMENT, "ls_optimizer_state_size");
    for (size_t i = 0; i < size; i++) {
        assert_fails(ls_optimizer_restore(optimizer, bytes, i), LS_ERR_FORMAT, "state");
        bytes[i] ^= 1;
        assert_fails(ls_optimizer_restore(optimizer, bytes, size), LS_ERR_FORMAT, "state");
        bytes[i] ^= 1;
    }
    assert_memory_equal(saved(optimizer), bytes, size);
    ls_optimizer_options mxnet = options;
    mxnet.mxnet_momentum = true;
    ls_optimizer *others[] = {create("sgd", swapped, 2, &options), create("sgd", weights, 2, &mxnet),
                              create("lars", weights, 2, &options)};
    for (size_t i = 0; i < LS_COUNT(others); i++) {
        assert_fails(ls_optimizer_restore(others[i], bytes, size), LS_ERR_FORMAT, "is not for this");
        ls_optimizer_free(others[i]);
    }
    ls_optimizer_free(optimizer);
}

static void the_callers_rounding_mode_is_ignored_and_kept(void **state) {
    (void)state;
    ls_float_array weights[] = {f32(random_floats(99, 1, 1), 99), f32(random_floats(99, 1, 1), 99)};
    ls_float_array gradient = f32(random_floats(99, 2, 1), 99);
    const int modes[] = {FE_UPWARD, FE_TONEAREST};
    ls_optimizer_rates rates = rates_of(0.1, 0.1);
    for (size_t i = 0; i < 2; i++) {
        fesetround(modes[i]);
        ls_optimizer *optimizer = create("lamb", &weights[i], 1, NULL);
        assert_ok(ls_optimizer_step(optimizer, &gradient, 1, &rates));
        assert_int_equal(fegetround(), modes[i]);
        ls_optimizer_free(optimizer);
    }
    assert_same_bits(weights[0].data, weights[1].data, 99, "rounding upward\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_optimizer_follows_a_float64_oracle),
        cmocka_unit_test(sgd_adam_and_adamw_follow_pytorch),
        cmocka_unit_test(sixteen_bits_change_only_the_storage),
        cmocka_unit_test(decaying_states_reach_zero_and_are_never_subnormal),
        cmocka_unit_test(sums_of_squares_agree_with_float64),
        cmocka_unit_test(all_finite_looks_at_every_element),
        cmocka_unit_test(a_gradient_that_is_not_finite_changes_nothing),
        cmocka_unit_test(bad_settings_and_weights_are_refused),
        cmocka_unit_test(a_refused_step_changes_nothing),
        cmocka_unit_test(a_damaged_or_foreign_state_is_refused),
        cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
