/* Fused, preloaded and one tensor at a time: the same bits, in seeded random trials. LOCKSTEP_TRIALS sets how
 * many. */
#include "kernels/narrow.h"
#include "optim/optimizer.h"
#include "support/optimizers.h"

#include <stdlib.h>

enum {
    USUAL_TRIALS = 300,
    MAX_TENSORS = 12,
    MAX_LENGTH = 40000,
    NOISE = 2 * MAX_LENGTH,
    STEPS = 3
};

/* Neighbours often share their rates, and then make one group. */
typedef struct trial {
    size_t number;
    uint64_t draws;
    optimizer_case optimizer;
    size_t count;
    ls_float_array weights[MAX_TENSORS], gradients[STEPS][MAX_TENSORS];
    double learning_rates[STEPS][MAX_TENSORS], weight_decays[MAX_TENSORS], rescale;
    bool starts_group[MAX_TENSORS];
} trial;

typedef enum form {
    PRELOADED, /* one optimizer, with rates from buffers */
    FUSED,     /* one for each group, with its rates as plain numbers */
    SINGLE,    /* one for each tensor */
    RESTORED,  /* as the first, but made anew from its state before every step */
    FORMS
} form;

typedef struct outcome {
    ls_float_array weights[MAX_TENSORS];
    float *kept[MAX_TENSORS]; /* [LS_KEPT_ARRAYS, count] */
    double squares[MAX_TENSORS];
} outcome;

static float noise[NOISE];

static size_t below(trial *t, size_t limit) {
    return ls_random_bits(ls_random_key_for(t->number, LS_RANDOM_INITIALISE, 0), t->draws++, 0) % limit;
}

static size_t bytes_of(ls_float_array array) {
    return array.count * (array.type == LS_FLOAT32 ? sizeof(float) : sizeof(uint16_t));
}

/* Its magnitude runs from 128 down to f16's subnormals. */
static ls_float_array random_array(trial *t, size_t count) {
    ls_float_array array = {.count = count, .type = (ls_float_type)below(t, 3)};
    array.data = guarded(bytes_of(array));
    const float *from = noise + below(t, NOISE - count);
    float scale = below(t, 20) ? (float)ls_power_of_two(7 - (int)below(t, 26)) : 0;
    for (size_t i = 0; i < count; i++) {
        float value = from[i] * scale;
        if (array.type == LS_FLOAT32)
            ((float *)array.data)[i] = value;
        else
            ((uint16_t *)array.data)[i] = array.type == LS_BFLOAT16 ? ls_to_bf16(value) : ls_to_f16(value);
    }
    return array;
}

static size_t random_length(trial *t) {
    size_t kind = below(t, 30);
    return kind == 0   ? below(t, MAX_LENGTH)
           : kind < 6  ? 1024 * (1 + below(t, 3)) + below(t, 3) - 1
           : kind < 16 ? below(t, 1300)
                       : below(t, 50);
}

static void draw_trial(trial *t) {
    t->optimizer = optimizer_case_at(below(t, OPTIMIZER_CASES));
    ls_optimizer_options *options = &t->optimizer.options;
    options->momentum = options->momentum > 0 ? (double)(1 + below(t, 99)) / 100 : 0;
    options->no_master_weights = below(t, 2);
    t->rescale = below(t, 2) ? 1 : (double)(1 + below(t, 200)) / 100;
    t->count = 1 + below(t, MAX_TENSORS);
    double rate = 0, decay = 0;
    for (size_t i = 0; i < t->count; i++) {
        t->starts_group[i] = i == 0 || below(t, 4) == 0;
        if (t->starts_group[i]) {
            rate = (double)below(t, 100) * 1e-4;
            decay = below(t, 2) ? (double)below(t, 100) * 1e-3 : 0;
        }
        t->weights[i] = random_array(t, random_length(t));
        t->weight_decays[i] = decay;
        for (size_t step = 0; step < STEPS; step++) {
            t->gradients[step][i] = random_array(t, t->weights[i].count);
            t->learning_rates[step][i] = rate / (double)(step + 1);
        }
    }
}

static ls_optimizer *create_with_any_layout(trial *t, const ls_float_array *weights, size_t count) {
    ls_layout layout = {.size = sizeof layout};
    layout.isa = below(t, 2) ? "portable" : NULL;
    layout.threads = count == 1 && weights->count < 4096 ? 1 : 1 + (int32_t)below(t, 4);
    layout.no_fuse = below(t, 4) == 0;
    ls_optimizer *optimizer;
    assert_ok(
        ls_optimizer_create(&optimizer, t->optimizer.name, weights, count, &t->optimizer.options, &layout));
    return optimizer;
}

static ls_optimizer *make_anew(trial *t, ls_optimizer *old, const ls_float_array *weights) {
    size_t size = ls_optimizer_state_size(old);
    void *state = guarded(size);
    assert_ok(ls_optimizer_save(old, state, size));
    ls_optimizer_free(old);
    ls_optimizer *optimizer = create_with_any_layout(t, weights, t->count);
    assert_ok(ls_optimizer_restore(optimizer, state, size));
    return optimizer;
}

static void run_tensors(trial *t, form how, size_t first, size_t count, outcome *result) {
    ls_optimizer *optimizer = create_with_any_layout(t, result->weights + first, count);
    for (size_t step = 0; step < STEPS; step++) {
        ls_optimizer_rates rates = {sizeof rates, t->learning_rates[step][first], t->weight_decays[first],
                                    .rescale = t->rescale};
        if (how == PRELOADED || how == RESTORED) {
            rates.learning_rates = t->learning_rates[step];
            rates.weight_decays = t->weight_decays;
        }
        if (how == RESTORED)
            optimizer = make_anew(t, optimizer, result->weights);
        assert_ok(ls_optimizer_step(optimizer, t->gradients[step] + first, count, &rates));
    }
    assert_ok(
        ls_optimizer_sum_squares(optimizer, t->gradients[0] + first, count, result->squares + first, NULL));
    ls_device *device = optimizer->table.device;
    for (size_t i = 0; i < count; i++) {
        size_t n = t->weights[first + i].count;
        float *kept = result->kept[first + i] = guarded(LS_KEPT_ARRAYS * n * sizeof *kept);
        for (size_t which = 0; which < LS_KEPT_ARRAYS; which++)
            if (optimizer->kept[i][which].buffer)
                assert_ok(
                    device->download(device, kept + which * n, optimizer->kept[i][which], n * sizeof *kept));
    }
    ls_optimizer_free(optimizer);
}

static outcome run(trial *t, form how) {
    outcome result = {0};
    for (size_t i = 0; i < t->count; i++) {
        size_t bytes = bytes_of(t->weights[i]);
        result.weights[i] = t->weights[i];
        result.weights[i].data = memcpy(guarded(bytes), t->weights[i].data, bytes);
    }
    for (size_t first = 0, end = 1; first < t->count; end++)
        if (end == t->count || how == SINGLE || (how == FUSED && t->starts_group[end])) {
            run_tensors(t, how, first, end - first, &result);
            first = end;
        }
    return result;
}

static void assert_same_outcome(const trial *t, form how, const outcome *got, const outcome *wanted) {
    for (size_t i = 0; i < t->count; i++)
        if (!wanted->weights[i].data ||
            memcmp(got->weights[i].data, wanted->weights[i].data, bytes_of(t->weights[i])) != 0 ||
            !same_bits(got->kept[i], wanted->kept[i], LS_KEPT_ARRAYS * t->weights[i].count) ||
            got->squares[i] != wanted->squares[i])
            fail_msg("trial %zu, form %d, %s: tensor %zu differs", t->number, how, t->optimizer.name, i);
}

static void every_form_and_layout_gives_the_same_bits(void **state) {
    const char *asked = getenv("LOCKSTEP_TRIALS");
    size_t trials = asked ? strtoul(asked, NULL, 10) : USUAL_TRIALS;
    assert_true(trials > 0);
    memcpy(noise, random_floats(NOISE, 1, 1), sizeof noise);
    for (size_t number = 0; number < trials; number++) {
        trial t = {.number = number};
        draw_trial(&t);
        outcome wanted = run(&t, PRELOADED);
        for (form how = FUSED; how < FORMS; how++) {
            outcome got = run(&t, how);
            assert_same_outcome(&t, how, &got, &wanted);
        }
        release_guarded(state);
    }
    print_message("%zu trials\n", trials);
}

/* A layout can name only the fastest table of a name, and so cannot reach them all. */
static void every_kernel_table_gives_the_same_bits_at_every_tail(void **state) {
    const ls_update_step step = {.rescale = 0.7F,
                                 .limit = 0.9F,
                                 .weight_decay = 0.1F,
                                 .shrink = 0.99F,
                                 .step_size = 0.01F,
                                 .momentum = 0.9F,
                                 .nesterov = true,
                                 .beta2 = 0.999F,
                                 .one_minus_beta1 = 0.1F,
                                 .one_minus_beta2 = 0.001F,
                                 .epsilon = 1e-8F,
                                 .mean_scale = 2,
                                 .variance_scale = 3};
    for (size_t n = 0; n <= 9 * LS_LANES + 1; n++) {
        const float *wanted = NULL;
        const ls_kernels *k;
        for (size_t table = 0; (k = ls_kernels_available(table)); table++) {
            ls_update_span span = {random_floats(n, 1, 1),
                                   {random_floats(n, 2, 1), guarded(n * sizeof(float))},
                                   random_floats(n, 3, 1),
                                   n};
            k->update.sgd(&span, &step);
            k->update.adam(&span, &step);
            ls_trust_squares lars = k->update.lars_measure(&span, &step);
            ls_trust_squares lamb = k->update.lamb_measure(&span, &step);
            k->update.lamb_apply(&span, &step);
            const float figures[] = {lars.weights, lars.direction, lamb.weights, lamb.direction,
                                     ls_float_from_bits(k->update.largest(span.weights, n))};
            float *got = guarded(3 * n * sizeof *got + sizeof figures);
            memcpy(got, span.weights, n * sizeof *got);
            memcpy(got + n, span.states[0], n * sizeof *got);
            memcpy(got + 2 * n, span.states[1], n * sizeof *got);
            memcpy(got + 3 * n, figures, sizeof figures);
            wanted = wanted ? wanted : got;
            assert_same_bits(got, wanted, 3 * n + LS_COUNT(figures), "table %zu, n = %zu\n", table, n);
        }
    }
    release_guarded(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_and_layout_gives_the_same_bits),
        cmocka_unit_test(every_kernel_table_gives_the_same_bits_at_every_tail),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
