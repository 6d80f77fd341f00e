#include "support/toy_run.h"

#include "graph/ops.h"
#include "runtime/layout.h"

#include <xxhash.h>

static const struct {
    ls_layout layout;
    size_t chunk;
} layouts[TOY_LAYOUTS] = {
    {{sizeof(ls_layout), .threads = 1}, SAMPLES},
    {{sizeof(ls_layout), .threads = 3}, 4},
    {{sizeof(ls_layout), .threads = 2, .no_fuse = true}, 8},
    {{sizeof(ls_layout), .isa = "portable", .threads = 1}, SAMPLES},
};

toy_settings toy_settings_of(size_t optimizer, size_t layout) {
    return (toy_settings){optimizer_case_at(optimizer), .decay = 0.05, .head_size = 1,
                          .layout = layouts[layout].layout, .chunk = layouts[layout].chunk};
}

static ls_status first_weights(const void *user, size_t parameter, float *values) {
    const toy_run *r = user;
    size_t size = ls_parameter_size(&r->plan.graph.parameters[parameter]);
    const float *drawn =
        random_floats(size, parameter, parameter == HEAD ? 0.3 * r->settings.head_size : 0.3);
    memcpy(values, drawn, size * sizeof *values);
    if (parameter == TABLE)
        values[size - 1] = -0.0F; /* whose sign a careless update of an unused row would change */
    return LS_OK;
}

static void compile(toy_run *r) {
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
        p[i] = ls_graph_declare(g, &parameters[i]);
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

toy_run *toy_start(toy_settings s) {
    toy_run *r = guarded(sizeof *r);
    r->settings = s;
    compile(r);
    r->frame.weights = &r->weights;
    assert_ok(ls_layout_open_device(&r->frame.device, &r->settings.layout, &s.layout));
    assert_ok(ls_weights_load(&r->weights, r->frame.device, &r->plan.graph,
                              (ls_weight_source){.read = first_weights, .user = r}));
    assert_true(r->weights.list[TABLE].sparse);
    r->gradients = (ls_gradients){
        &r->frame, &r->plan, {.unit = 4, .samples = s.chunk, .tokens = SIZE_MAX}, .max_norm = 0.3F};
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

void toy_stop(toy_run *r) {
    ls_updater_release(&r->updater);
    ls_gradients_release(&r->gradients);
    ls_device_free(r->frame.device);
    ls_frame_release(&r->frame);
    ls_weights_release(&r->weights);
    ls_plan_release(&r->plan);
}

ls_status toy_backward(toy_run *r, size_t step) {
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

double toy_schedule(size_t step) {
    return 20 / (double)(20 + step);
}

void toy_train(toy_run *r, size_t from, size_t to) {
    for (size_t step = from; step < to; step++) {
        assert_ok(toy_backward(r, step));
        assert_ok(ls_updater_step(&r->updater, toy_schedule(step)));
    }
}

size_t toy_size(const toy_run *r, size_t parameter) {
    return ls_parameter_size(r->weights.list[parameter].parameter);
}

float *toy_fetch(const toy_run *r, ls_operand from, size_t floats, float *to) {
    memset(to, 0, floats * sizeof *to);
    if (from.buffer)
        assert_ok(r->frame.device->download(r->frame.device, to, from, floats * sizeof *to));
    return to;
}

float *toy_weights(const toy_run *r, size_t parameter, float *to) {
    return toy_fetch(r, r->weights.list[parameter].views[LS_VIEW_VALUE], toy_size(r, parameter), to);
}

float *toy_gradient(const toy_run *r, size_t parameter, float *to) {
    ls_operand gradient = r->weights.list[parameter].views[LS_VIEW_GRADIENT];
    if (parameter != TABLE)
        return toy_fetch(r, gradient, toy_size(r, parameter), to);
    for (size_t row = 0; row < VOCABULARY; row++) {
        int32_t slot = r->gradients.slots[row];
        toy_fetch(r, slot < 0 ? (ls_operand){0} : ls_operand_at(gradient, (size_t)slot * WIDTH * sizeof *to),
                  WIDTH, to + row * WIDTH);
    }
    return to;
}

uint64_t toy_hash(const toy_run *r) {
    float values[MOST_FLOATS];
    uint64_t hash = (uint64_t)r->updater.updates;
    for (size_t i = 0; i < PARAMETERS; i++) {
        size_t n = toy_size(r, i);
        hash = XXH3_64bits_withSeed(toy_weights(r, i, values), n * sizeof *values, hash);
        for (size_t s = 0; s < LS_MAX_STATES; s++)
            hash = XXH3_64bits_withSeed(toy_fetch(r, r->updater.states[i][s], n, values), n * sizeof *values,
                                        hash);
    }
    return hash;
}

uint64_t toy_finish(toy_run *r, size_t from, size_t to) {
    toy_train(r, from, to);
    uint64_t hash = toy_hash(r);
    toy_stop(r);
    return hash;
}
