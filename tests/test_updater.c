/* The optimizers and the loss scale on a graph's parameters: a sparse table, a stacked matrix whose parts end
 * within a panel, its bias, and a head. */
#include "graph/ops.h"
#include "optim/updater.h"
#include "runtime/layout.h"
#include "support/optimizers.h"

#include <float.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    TABLE,
    STACK,
    BIAS,
    HEAD,
    PARAMETERS
};

enum {
    VOCABULARY = 600,
    MET_IDS = 200, /* the rest are in no batch */
    WIDTH = 20,
    CLASSES = 3,
    SAMPLES = 10,
    LENGTH = 3,
    MOST_FLOATS = VOCABULARY * WIDTH
};

typedef struct settings {
    optimizer_case optimizer;
    ls_float_type precision;
    double decay;
    bool freeze; /* the stack's second part, and all of the bias */
    float head_size;
    ls_layout layout;
    size_t chunk;
} settings;

typedef struct run {
    settings settings;
    ls_plan plan;
    ls_weights weights;
    ls_frame frame;
    ls_gradients gradients;
    ls_parameter_rates rates[PARAMETERS];
    ls_updater updater;
} run;

static const struct {
    ls_layout layout;
    size_t chunk;
} layouts[] = {
    {{sizeof(ls_layout), .threads = 1}, SAMPLES},
    {{sizeof(ls_layout), .threads = 3}, 4},
    {{sizeof(ls_layout), .threads = 2, .no_fuse = true}, 8},
    {{sizeof(ls_layout), .isa = "portable", .threads = 1}, SAMPLES},
};

static settings settings_of(size_t optimizer, size_t layout) {
    return (settings){optimizer_case_at(optimizer), .decay = 0.05, .head_size = 1,
                      .layout = layouts[layout].layout, .chunk = layouts[layout].chunk};
}

static ls_status first_weights(const void *user, size_t parameter, float *values) {
    const run *r = user;
    size_t size = ls_parameter_size(&r->plan.graph.parameters[parameter]);
    const float *drawn =
        random_floats(size, parameter, parameter == HEAD ? 0.3 * r->settings.head_size : 0.3);
    memcpy(values, drawn, size * sizeof *values);
    if (parameter == TABLE)
        values[size - 1] = -0.0F; /* whose sign a careless update of an unused row would change */
    return LS_OK;
}

static void compile(run *r) {
    bool freeze = r->settings.freeze;
    const ls_parameter parameters[] = {
        [TABLE] = {{"table"}, 1, VOCABULARY, WIDTH, .role = LS_ROLE_MATRIX},
        [STACK] = {{"q", "k", "v"}, 3, WIDTH, WIDTH, .role = LS_ROLE_MATRIX, .frozen = {false, freeze}},
        [BIAS] =
            {{"q.b", "k.b", "v.b"}, 3, 1, WIDTH, .role = LS_ROLE_BIAS, .frozen = {freeze, freeze, freeze}},
        [HEAD] = {{"head"}, 1, CLASSES, 3 * WIDTH, .role = LS_ROLE_MATRIX},
    };
    ls_graph graph = {.precision = r->settings.precision}, *g = &graph;
    ls_value p[PARAMETERS];
    for (size_t i = 0; i < PARAMETERS; i++)
        p[i] = ls_graph_parameter(g, &parameters[i]);
    ls_value x = ls_lookup(g, ls_batch_input(g, LS_INPUT_TOKEN_IDS), p[TABLE], -1);
    x = ls_dropout(g, ls_activate(g, ls_linear(g, x, p[STACK], p[BIAS]), LS_TANH), 0.1F);
    x = ls_linear(g, ls_pool_tokens(g, x, 0, (ls_poolings){1, {LS_POOL_MEAN}}), p[HEAD], 0);
    ls_value losses = ls_cross_entropy(g, x, ls_batch_input(g, LS_INPUT_LABELS));
    ls_plan_options options = {.outputs = {ls_sum_total(g, losses)},
                               .output_count = 1,
                               .losses = losses,
                               .fuse = !r->settings.layout.no_fuse};
    assert_ok(ls_compile(&r->plan, g, &options));
    ls_graph_release(g);
}

static run *start(settings s) {
    run *r = guarded(sizeof *r);
    r->settings = s;
    compile(r);
    r->frame.weights = &r->weights;
    assert_ok(ls_layout_open_device(&r->frame.device, &r->settings.layout, &s.layout));
    assert_ok(ls_weights_load(&r->weights, r->frame.device, &r->plan.graph,
                              (ls_weight_source){.read = first_weights, .user = r}));
    assert_true(r->weights.list[TABLE].sparse);
    r->gradients = (ls_gradients){&r->frame, &r->plan, {4, s.chunk, SIZE_MAX}, .max_norm = 0.3F};
    assert_ok(ls_gradients_prepare(&r->gradients));
    for (size_t i = 0; i < PARAMETERS; i++)
        for (size_t part = 0; part < LS_MAX_PARTS; part++) {
            r->rates[i].learning_rate[part] = 0.002 * (double)(1 + i + part);
            r->rates[i].weight_decay[part] = part == 2 ? 0 : s.decay * (double)(1 + part);
        }
    r->updater = (ls_updater){&r->gradients, .rates = r->rates, .fuse = !s.layout.no_fuse};
    assert_ok(ls_update_rule_choose(&r->updater.rule, s.optimizer.name, &s.optimizer.options));
    assert_ok(ls_updater_prepare(&r->updater));
    return r;
}

static void stop(run *r) {
    ls_updater_release(&r->updater);
    ls_gradients_release(&r->gradients);
    ls_device_free(r->frame.device);
    ls_frame_release(&r->frame);
    ls_weights_release(&r->weights);
    ls_plan_release(&r->plan);
}

static ls_status backward(run *r, size_t step) {
    int32_t ids[SAMPLES * LENGTH], labels[SAMPLES];
    size_t offsets[SAMPLES + 1] = {0};
    ls_random_key key = ls_random_key_for(1, LS_RANDOM_DROPOUT, step);
    for (size_t t = 0; t < LS_COUNT(ids); t++)
        ids[t] = (int32_t)(ls_random_bits(key, t, 9) % MET_IDS);
    for (size_t s = 0; s < SAMPLES; s++) {
        offsets[s + 1] = (s + 1) * LENGTH;
        labels[s] = ids[s * LENGTH] % CLASSES;
    }
    ls_samples batch = {.tokens = {.ids = ids, .count = LS_COUNT(ids)},
                        .offsets = offsets,
                        .labels = labels,
                        .count = SAMPLES};
    return ls_gradients_compute(&r->gradients, &batch, key);
}

static double schedule(size_t step) {
    return 20 / (double)(20 + step);
}

static void train(run *r, size_t from, size_t to) {
    for (size_t step = from; step < to; step++) {
        assert_ok(backward(r, step));
        assert_ok(ls_updater_step(&r->updater, schedule(step)));
    }
}

static size_t size_of(const run *r, size_t parameter) {
    return ls_parameter_size(r->weights.list[parameter].parameter);
}

static float *fetch(const run *r, ls_operand from, size_t floats, float *to) {
    memset(to, 0, floats * sizeof *to);
    if (from.buffer)
        assert_ok(r->frame.device->download(r->frame.device, to, from, floats * sizeof *to));
    return to;
}

static float *weights_of(const run *r, size_t parameter, float *to) {
    return fetch(r, r->weights.list[parameter].views[LS_VIEW_VALUE], size_of(r, parameter), to);
}

/* With every row in its place. */
static float *gradient_of(const run *r, size_t parameter, float *to) {
    ls_operand gradient = r->weights.list[parameter].views[LS_VIEW_GRADIENT];
    if (parameter != TABLE)
        return fetch(r, gradient, size_of(r, parameter), to);
    for (size_t row = 0; row < VOCABULARY; row++) {
        int32_t slot = r->gradients.slots[row];
        fetch(r, slot < 0 ? (ls_operand){0} : ls_operand_at(gradient, (size_t)slot * WIDTH * sizeof *to),
              WIDTH, to + row * WIDTH);
    }
    return to;
}

/* Of the weights and states. */
static uint64_t hash_of(const run *r) {
    float values[MOST_FLOATS];
    uint64_t hash = (uint64_t)r->updater.updates;
    for (size_t i = 0; i < PARAMETERS; i++) {
        size_t n = size_of(r, i);
        hash = XXH3_64bits_withSeed(weights_of(r, i, values), n * sizeof *values, hash);
        for (size_t s = 0; s < LS_MAX_STATES; s++)
            hash =
                XXH3_64bits_withSeed(fetch(r, r->updater.states[i][s], n, values), n * sizeof *values, hash);
    }
    return hash;
}

static uint64_t finish(run *r, size_t from, size_t to) {
    train(r, from, to);
    uint64_t hash = hash_of(r);
    stop(r);
    return hash;
}

/* The oracle is given the run's gradients, and finds their norm and clipping itself. */
static void step_oracles(const run *r, oracle_tensor oracles[][LS_MAX_PARTS], size_t step) {
    static float gradients[PARAMETERS][MOST_FLOATS];
    double squares = 0;
    for (size_t i = 0; i < PARAMETERS; i++) {
        gradient_of(r, i, gradients[i]);
        for (size_t at = 0; at < size_of(r, i); at++)
            if (!r->weights.list[i].parameter->frozen[at / oracles[i][0].count])
                squares += (double)gradients[i][at] * gradients[i][at];
    }
    assert_close(r->gradients.norm, sqrt(squares), 2 * FLT_EPSILON * sqrt(squares), "the norm");
    double clip = fmin(1, r->gradients.max_norm / (sqrt(squares) + 1e-6));
    for (size_t i = 0; i < PARAMETERS; i++)
        for (size_t part = 0; part < r->weights.list[i].parameter->parts; part++)
            if (!r->weights.list[i].parameter->frozen[part])
                oracle_step(&oracles[i][part], &r->settings.optimizer,
                            gradients[i] + part * oracles[i][0].count, clip,
                            r->rates[i].learning_rate[part] * schedule(step), r->rates[i].weight_decay[part]);
}

/* A frozen part's oracle takes no step, and so allows no difference. */
static void each_saved_tensor_follows_the_oracle_or_stays_frozen(void **state) {
    float values[MOST_FLOATS];
    for (size_t c = 0; c < 2 * OPTIMIZER_CASES; c++) {
        settings s = settings_of(c / 2, 0);
        s.freeze = c % 2;
        s.decay = c % 2 ? 0 : s.decay;
        run *r = start(s);
        oracle_tensor oracles[PARAMETERS][LS_MAX_PARTS] = {0};
        for (size_t i = 0; i < PARAMETERS; i++)
            for (size_t parts = r->weights.list[i].parameter->parts, n = size_of(r, i) / parts; parts-- > 0;)
                oracles[i][parts] = oracle_tensor_of(weights_of(r, i, values) + parts * n, n);
        for (size_t step = 0; step < 100; step++) {
            assert_ok(backward(r, step));
            step_oracles(r, oracles, step);
            assert_ok(ls_updater_step(&r->updater, schedule(step)));
        }
        for (size_t i = 0; i < PARAMETERS; i++)
            for (size_t part = 0; part < r->weights.list[i].parameter->parts; part++)
                assert_follows_oracle(weights_of(r, i, values) + part * oracles[i][0].count,
                                      &oracles[i][part], s.optimizer.name);
        assert_int_equal(r->updater.states[BIAS][0].buffer != NULL, !s.freeze && r->updater.state_names[0]);
        stop(r);
        release_guarded(state);
    }
}

static void each_optimizer_gives_the_same_bits_under_every_layout(void **state) {
    for (size_t c = 0; c < OPTIMIZER_CASES; c++) {
        uint64_t hashes[LS_COUNT(layouts)];
        for (size_t i = 0; i < LS_COUNT(layouts); i++) {
            settings s = settings_of(c, i);
            s.precision = (ls_float_type)(c % 3);
            s.freeze = c % 2;
            hashes[i] = finish(start(s), 0, 50);
            assert_int_equal(hashes[i], hashes[0]);
        }
        release_guarded(state);
    }
}

/* As a checkpoint does it: of the states, only rows with a set bit. */
static void restore(run *to, const run *from) {
    ls_device *device = to->frame.device;
    float values[MOST_FLOATS];
    for (size_t i = 0; i < PARAMETERS; i++) {
        const ls_weight *weight = &to->weights.list[i];
        size_t n = size_of(to, i), row_bytes = WIDTH * sizeof *values;
        assert_ok(device->upload(device, weight->views[LS_VIEW_VALUE], weights_of(from, i, values),
                                 n * sizeof *values));
        assert_ok(ls_weight_pack(device, weight, weight->views[LS_VIEW_VALUE]));
        for (size_t s = 0; s < LS_MAX_STATES; s++) {
            const char *bytes = (const char *)fetch(from, from->updater.states[i][s], n, values);
            for (size_t row = 0; row < n / WIDTH; row++, bytes += row_bytes) {
                if (memcmp(bytes, (char[WIDTH * sizeof *values]){0}, row_bytes) == 0)
                    continue;
                assert_ok(device->upload(device, ls_operand_at(to->updater.states[i][s], row * row_bytes),
                                         bytes, row_bytes));
                if (i == TABLE)
                    to->gradients.slots[row] = LS_SLOT_IDLE;
            }
        }
    }
    to->updater.updates = from->updater.updates;
}

/* The decay ends half way, which leaves states in rows that no batch has met. */
static void unused_rows_have_the_bits_of_idle_ones_and_survive_a_resume(void **state) {
    for (size_t c = 0; c < 2 * OPTIMIZER_CASES; c++) {
        settings s = settings_of(c / 2, 0);
        s.decay = c % 2 ? 0 : s.decay;
        run *unbroken = start(s), *all_idle = start(s), *resumed = start(s);
        for (size_t id = 0; id < VOCABULARY; id++)
            all_idle->gradients.slots[id] = LS_SLOT_IDLE;
        train(unbroken, 0, 4);
        train(all_idle, 0, 4);
        restore(resumed, unbroken);
        run *runs[] = {unbroken, all_idle, resumed};
        uint64_t hashes[LS_COUNT(runs)];
        for (size_t i = 0; i < LS_COUNT(runs); i++) {
            train(runs[i], 4, 6);
            runs[i]->rates[TABLE].weight_decay[0] = 0;
            hashes[i] = finish(runs[i], 6, 12);
            assert_int_equal(hashes[i], hashes[0]);
        }
        release_guarded(state);
    }
}

static bool last_page_is_mapped(const run *r, size_t which) {
    ls_table_entry entry;
    assert_ok(r->frame.device->download(r->frame.device, &entry, r->gradients.table.entries, sizeof entry));
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char resident;
    assert_int_equal(
        mincore((char *)entry.states[which] + (sizeof(float) * MOST_FLOATS - 1) / page * page, 1, &resident),
        0);
    return resident & 1;
}

static void the_states_of_unused_rows_stay_untouched_unless_decay_reaches_them(void **state) {
    if ((size_t)sysconf(_SC_PAGESIZE) > sizeof(float) * MOST_FLOATS / 2) {
        print_message("the table's unused rows do not fill a page of this size\n");
        skip();
    }
    for (size_t c = 0; c < 2 * OPTIMIZER_CASES; c++) {
        settings s = settings_of(c / 2, 0);
        s.decay = c % 2 ? 0 : s.decay;
        bool decoupled = strcmp(s.optimizer.name, "adamw") == 0 || strcmp(s.optimizer.name, "lamb") == 0;
        run *r = start(s);
        train(r, 0, 2);
        for (size_t i = 0; i < LS_MAX_STATES && r->updater.state_names[i]; i++)
            assert_int_equal(last_page_is_mapped(r, i), s.decay > 0 && !decoupled);
        stop(r);
    }
    release_guarded(state);
}

static size_t state_launches;
static ls_status (*real_launch)(ls_device *device, const ls_launch *launch);

static ls_status count_launch(ls_device *device, const ls_launch *launch) {
    state_launches += launch->stages[0].node->op->kind == LS_OP_STATE;
    return real_launch(device, launch);
}

static void a_fused_step_has_four_launches_and_two_more_for_trust_ratios(void **state) {
    for (size_t c = 0; c < OPTIMIZER_CASES; c++) {
        run *r = start(settings_of(c, 0));
        real_launch = r->frame.device->launch;
        r->frame.device->launch = count_launch;
        state_launches = 0;
        assert_ok(backward(r, 0));
        r->frame.device->download = NULL; /* an update brings nothing back to the host */
        assert_ok(ls_updater_step(&r->updater, 1));
        assert_int_equal(state_launches, r->settings.optimizer.name[0] == 'l' ? 6 : 4);
        stop(r);
    }
    release_guarded(state);
}

static run *start_f16(size_t layout, float head_size) {
    settings s = settings_of(6, layout);
    s.precision = LS_FLOAT16;
    s.head_size = head_size;
    return start(s);
}

static void scaled_gradients_come_out_at_their_true_size(void **state) {
    float wanted[MOST_FLOATS], got[MOST_FLOATS];
    run *wide = start(settings_of(6, 0));
    assert_ok(backward(wide, 0));
    assert_int_equal(wide->gradients.scale.exponent, 0);
    for (size_t layout = 0; layout < LS_COUNT(layouts); layout++) {
        run *r = start_f16(layout, 1);
        assert_ok(backward(r, 0));
        assert_int_equal(r->gradients.scale.exponent, 16);
        assert_int_equal(r->gradients.grid_exponent, LS_FINEST_GRID);
        assert_false(r->gradients.overflowed);
        assert_close(r->gradients.loss, wide->gradients.loss, 0x1p-10, "the loss");
        for (size_t i = 0; i < PARAMETERS; i++) {
            gradient_of(wide, i, wanted);
            gradient_of(r, i, got);
            for (size_t at = 0; at < size_of(r, i); at++)
                assert_close(got[at], wanted[at], 0x1p-10 * wide->gradients.norm, "a gradient");
        }
        stop(r);
    }
    stop(wide);
    release_guarded(state);
}

static void an_overflow_skips_the_step_and_halves_the_scale(void **state) {
    uint64_t hashes[LS_COUNT(layouts)];
    for (size_t layout = 0; layout < LS_COUNT(layouts); layout++) {
        run *r = start_f16(layout, 200);
        uint64_t untouched = hash_of(r);
        int64_t exponent = 16;
        for (;; exponent--) {
            r->gradients.scale.good_steps = 5;
            assert_ok(backward(r, 0));
            assert_int_equal(r->gradients.scale.exponent, exponent);
            if (!r->gradients.overflowed)
                break;
            assert_ok(ls_updater_step(&r->updater, 1));
            assert_int_equal(r->gradients.scale.good_steps, 0);
            assert_int_equal(hash_of(r), untouched);
        }
        assert_true(exponent < 15);
        run *direct = start_f16(0, 200); /* which never meets the skipped steps */
        direct->gradients.scale.exponent = exponent;
        hashes[layout] = finish(r, 0, 10);
        assert_int_equal(hashes[layout], finish(direct, 0, 10));
        assert_int_not_equal(hashes[layout], untouched);
    }
    release_guarded(state);
}

static void the_scale_doubles_after_two_thousand_good_steps(void **state) {
    run *r = start_f16(0, 1);
    r->gradients.scale = (ls_loss_scale){10, 1998};
    train(r, 0, 1);
    assert_true(r->gradients.scale.exponent == 10 && r->gradients.scale.good_steps == 1999);
    train(r, 1, 2);
    assert_true(r->gradients.scale.exponent == 11 && r->gradients.scale.good_steps == 0);
    ls_loss_scale highest = {LS_MAX_SCALE_EXPONENT, 1999};
    ls_loss_scale_update(&highest, false);
    assert_int_equal(highest.exponent, LS_MAX_SCALE_EXPONENT);
    stop(r);
    release_guarded(state);
}

static void what_no_scale_can_mend_is_an_error(void **state) {
    run *r = start_f16(0, 1e6F);
    assert_fails(backward(r, 0), LS_ERR_NUMERIC, "the loss is not finite");
    assert_false(r->gradients.overflowed);
    stop(r);

    /* Tiny inputs to a steep layer: the forward pass stays in range, and the backward pass does not. */
    r = start_f16(0, 1e4F);
    float values[MOST_FLOATS];
    for (size_t i = TABLE; i <= BIAS; i++) {
        const ls_weight *weight = &r->weights.list[i];
        weights_of(r, i, values);
        for (size_t at = 0; at < size_of(r, i); at++)
            values[at] *= i == STACK ? 1e4F : 1e-5F;
        assert_ok(r->frame.device->upload(r->frame.device, weight->views[LS_VIEW_VALUE], values,
                                          size_of(r, i) * sizeof *values));
        assert_ok(ls_weight_pack(r->frame.device, weight, weight->views[LS_VIEW_VALUE]));
    }
    train(r, 0, 16);
    assert_fails(backward(r, 16), LS_ERR_NUMERIC,
                 "the gradient of table is not finite in f16, even at a loss scale of 1");
    assert_int_equal(r->updater.updates, 0);
    stop(r);
    release_guarded(state);
}

static void a_bad_rate_is_refused_before_anything_changes(void **state) {
    run *r = start(settings_of(9, 0));
    uint64_t untouched = hash_of(r);
    r->rates[STACK].learning_rate[1] = NAN;
    assert_ok(backward(r, 0));
    assert_fails(ls_updater_step(&r->updater, 1), LS_ERR_ARGUMENT, "k: the learning rate is nan");
    assert_int_equal(finish(r, 0, 0), untouched);
    release_guarded(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_saved_tensor_follows_the_oracle_or_stays_frozen),
        cmocka_unit_test(each_optimizer_gives_the_same_bits_under_every_layout),
        cmocka_unit_test(unused_rows_have_the_bits_of_idle_ones_and_survive_a_resume),
        cmocka_unit_test(the_states_of_unused_rows_stay_untouched_unless_decay_reaches_them),
        cmocka_unit_test(a_fused_step_has_four_launches_and_two_more_for_trust_ratios),
        cmocka_unit_test(a_bad_rate_is_refused_before_anything_changes),
        cmocka_unit_test(scaled_gradients_come_out_at_their_true_size),
        cmocka_unit_test(an_overflow_skips_the_step_and_halves_the_scale),
        cmocka_unit_test(the_scale_doubles_after_two_thousand_good_steps),
        cmocka_unit_test(what_no_scale_can_mend_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
