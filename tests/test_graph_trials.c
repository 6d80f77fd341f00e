/* Seeded random graphs give the same bits, forward and backward, with each pass on or off, under every tuning
 * choice and on every instruction set. LOCKSTEP_TRIALS sets how many graphs there are. */
#include "device/cpu/instruments.h"
#include "graph/precision.h"
#include "runtime/frame.h"
#include "support/blockings.h"
#include "support/random_graph.h"
#include "support/test.h"

#include <math.h>
#include <stdlib.h>

enum {
    USUAL_TRIALS = 60,
    MAX_SAMPLES = 7,
    LONGEST = 150,
    BLOCKINGS_EACH = 3,    /* for a graph */
    BLOCKING_STRIDE = 1009 /* a prime, so that enough trials go through all combinations */
};

typedef struct trial {
    dice dice;
    random_graph model;
    bool training;
    size_t samples, group_size;
    size_t offsets[MAX_SAMPLES + 1];
    int32_t ids[MAX_SAMPLES * LONGEST], tags[MAX_SAMPLES * LONGEST], labels[MAX_SAMPLES];
    float features[MAX_SAMPLES * RANDOM_FEATURES];
} trial;

typedef struct variant {
    unsigned without;
    bool recompute, lean;
    size_t isa, more_threads, blocking;
} variant;

/* Both outputs, then each trained parameter's sums and largest contribution. */
typedef struct outcome {
    char *bytes;
    size_t size, capacity;
    uint64_t shape; /* a hash of the plan */
} outcome;

static void draw_batch(trial *t) {
    dice *d = &t->dice;
    t->group_size = 1 + roll(d, 3);
    t->samples = 2 + roll(d, MAX_SAMPLES - 1);
    size_t longest = roll(d, 8) ? 20 : LONGEST;
    for (size_t s = 0; s < t->samples; s++) {
        t->offsets[s + 1] = t->offsets[s] + 1 + roll(d, longest);
        t->labels[s] = (int32_t)roll(d, RANDOM_IDS);
    }
    for (size_t i = 0; i < t->offsets[t->samples]; i++) {
        t->ids[i] = (int32_t)roll(d, RANDOM_IDS);
        t->tags[i] = (int32_t)roll(d, RANDOM_IDS);
    }
    for (size_t i = 0; i < t->samples * RANDOM_FEATURES; i++)
        t->features[i] = (float)roll(d, 2001) / 1000 - 1;
}

/* Odd seeds train. */
static void begin_trial(trial *t, uint64_t seed) {
    static const ls_float_type precisions[] = {LS_FLOAT32, LS_FLOAT32, LS_BFLOAT16, LS_FLOAT16, LS_INT8};
    *t = (trial){.dice.seed = seed, .training = seed % 2};
    t->model = random_graph_build(&t->dice);
    assert_ok(t->model.graph.status);
    t->model.graph.precision = precisions[roll(&t->dice, LS_COUNT(precisions) - t->training)];
    draw_batch(t);
}

static ls_status draw_weight(const void *user, size_t index, float *values) {
    const trial *t = user;
    const ls_parameter *p = &t->model.graph.parameters[index];
    float centre = ls_role_fresh_value(p->role);
    float step = (p->role == LS_ROLE_MATRIX ? 1.5F / sqrtf((float)p->width) : 0.3F) * 0x1p-31F;
    uint32_t state = (uint32_t)(t->dice.seed * 1000 + index) * 2654435761U;
    for (size_t i = 0; i < ls_parameter_size(p); i++) {
        state = state * 1664525 + 1013904223;
        values[i] = centre + step * (float)(int32_t)state;
    }
    return LS_OK;
}

static void *append(outcome *o, size_t bytes) {
    assert_ok(LS_RESERVE(o->bytes, o->capacity, o->size + bytes));
    o->size += bytes;
    return o->bytes + o->size - bytes;
}

static void collect(outcome *o, const trial *t, const ls_frame *frame) {
    for (size_t i = 0; i < frame->plan->output_count; i++) {
        ls_type type = frame->plan->graph.nodes[frame->plan->outputs[i]].type;
        size_t count = ls_row_count(&frame->pass, type) * type.width;
        float *values = append(o, count * sizeof *values);
        assert_ok(ls_frame_output(frame, i, values));
        for (size_t at = 0; at < count; at++)
            if (!isfinite(values[at]))
                fail_msg("seed %llu: output %zu is not finite", (unsigned long long)t->dice.seed, i);
    }
    ls_device *device = frame->device;
    for (const ls_weight *w = frame->weights->list; w < frame->weights->list + frame->weights->count; w++) {
        if (!w->contributors || w->parameter->frozen[0])
            continue;
        size_t bytes = ls_parameter_size(w->parameter) * sizeof(int64_t);
        assert_ok(device->download(device, append(o, bytes), w->views[LS_VIEW_SUMS], bytes));
        assert_ok(device->download(device, append(o, 4), w->views[LS_VIEW_LARGEST], 4));
    }
}

static uint64_t shape_of(const ls_plan *plan) {
    uint64_t hash = plan->launch_count;
    for (size_t v = 1; v < plan->graph.node_count; v++)
        hash = (hash * 31 + plan->placements[v].offset) * 31 + (uintptr_t)plan->graph.nodes[v].op;
    return hash;
}

/* Each row of a sparse table keeps its own place in the sums. */
static void assign_slots(ls_device *device, const ls_weights *weights) {
    int32_t slots[RANDOM_IDS];
    for (size_t i = 0; i < RANDOM_IDS; i++)
        slots[i] = (int32_t)i;
    for (size_t i = 0; i < weights->count; i++)
        if (weights->list[i].sparse)
            assert_ok(device->upload(device, weights->list[i].views[LS_VIEW_SLOTS], slots, sizeof slots));
}

static outcome run(const trial *t, variant how) {
    ls_plan plan;
    assert_ok(ls_compile(&plan, &t->model.graph,
                         &(ls_plan_options){.outputs = {t->model.losses, t->model.inner},
                                            .output_count = 2,
                                            .losses = t->training ? t->model.losses : 0,
                                            .fuse = true,
                                            .recompute = how.recompute,
                                            .lean = how.lean,
                                            .without = how.without}));
    ls_weights weights;
    ls_frame frame = {.weights = &weights};
    assert_ok(ls_cpu_device_create(&frame.device, ls_kernels_available(how.isa), 1 + how.more_threads));
    ls_cpu_force_blocking(frame.device, blocking_at(how.blocking));
    assert_ok(ls_weights_load(&weights, frame.device, &plan.graph,
                              (ls_weight_source){.read = draw_weight, .user = t}));
    assign_slots(frame.device, &weights);

    ls_batch batch = {t->samples, t->offsets, t->ids, t->labels, .features = t->features, .tags = t->tags};
    ls_pass pass = {.group_size = t->group_size,
                    .dropout_key = {{5, (uint32_t)t->dice.seed}},
                    .loss_scale = 1 / (float)t->offsets[t->samples],
                    .grid = ls_grid_of(LS_FINEST_GRID)};
    assert_ok(ls_frame_forward(&frame, &plan, &batch, pass));
    assert_ok(ls_frame_backward(&frame, false));
    outcome o = {.shape = shape_of(&plan)};
    collect(&o, t, &frame);
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    ls_weights_release(&weights);
    ls_plan_release(&plan);
    return o;
}

/* Returns the plan's shape. */
static uint64_t assert_agrees(const trial *t, const outcome *wanted, variant how) {
    outcome got = run(t, how);
    if (!got.bytes || !wanted->bytes || got.size != wanted->size ||
        memcmp(got.bytes, wanted->bytes, got.size) != 0)
        fail_msg(
            "seed %llu differs: without passes %#x, recompute %d, lean %d, %s, %zu threads, blocking %zu",
            (unsigned long long)t->dice.seed, how.without, how.recompute, how.lean,
            ls_kernels_available(how.isa)->name, 1 + how.more_threads, how.blocking);
    ls_free(got.bytes);
    return got.shape;
}

static variant any_variant(trial *t) {
    variant how = {.without = (unsigned)roll(&t->dice, LS_OPTIMISE_ALL + 1)};
    how.recompute = t->training && roll(&t->dice, 2);
    how.lean = t->training && roll(&t->dice, 2);
    how.more_threads = roll(&t->dice, 3);
    return how;
}

/* Returns the passes that made a difference to the plan. */
static unsigned run_trial(uint64_t seed) {
    trial t;
    begin_trial(&t, seed);
    outcome wanted = run(&t, (variant){.without = LS_OPTIMISE_ALL});
    uint64_t shape = assert_agrees(&t, &wanted, (variant){0});
    unsigned mattered = 0;
    for (unsigned pass = 1; pass < LS_OPTIMISE_ALL; pass *= 2)
        if (assert_agrees(&t, &wanted, (variant){.without = pass}) != shape)
            mattered |= pass;
    for (size_t isa = 0; ls_kernels_available(isa); isa++) {
        variant how = any_variant(&t);
        how.isa = isa;
        assert_agrees(&t, &wanted, how);
    }
    for (size_t i = 0; i < BLOCKINGS_EACH; i++) {
        variant how = any_variant(&t);
        how.without = 0;
        how.blocking = (size_t)((seed * BLOCKINGS_EACH + i) * BLOCKING_STRIDE % blocking_count());
        assert_agrees(&t, &wanted, how);
    }
    ls_free(wanted.bytes);
    ls_graph_release(&t.model.graph);
    return mattered;
}

static void no_pass_tuning_choice_or_instruction_set_moves_a_bit(void **state) {
    (void)state;
    const char *asked = getenv("LOCKSTEP_TRIALS");
    uint64_t trials = asked ? strtoull(asked, NULL, 10) : USUAL_TRIALS;
    unsigned mattered = 0;
    for (uint64_t seed = 0; seed < trials; seed++)
        mattered |= run_trial(seed);
    if (trials >= USUAL_TRIALS)
        assert_int_equal(mattered, LS_OPTIMISE_ALL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_pass_tuning_choice_or_instruction_set_moves_a_bit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
