/* Every architecture gives the same bits fused and unfused, on weights, ids and lengths that come from a
 * seed. LOCKSTEP_TRIALS=N adds the published configurations: ALBERT's on N seeds, and each other one on a
 * few. */
#include "support/models.h"
#include "support/whole_pass.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FEW_SEEDS = 4,
    LABELS = 5
};

typedef struct trial {
    ls_graph graph;
    uint64_t seed;
} trial;

static uint64_t draw(uint64_t seed, uint64_t stream, uint64_t index) {
    return ls_random_bits(ls_random_key_for(seed, LS_RANDOM_INITIALISE, stream), index, 0);
}

/* Uniform values. Philox would take longer than the model does, so it only starts a xorshift for each lane.
 */
static ls_status draw_weight(const void *user, size_t index, float *values) {
    const trial *t = user;
    const ls_parameter *p = &t->graph.parameters[index];
    float centre = p->role == LS_ROLE_SCALE ? 1 : 0;
    float step = (p->role == LS_ROLE_MATRIX ? 1 / sqrtf((float)p->width) : 0.1F) * 0x1p-31F;
    uint32_t lanes[64];
    float drawn[LS_COUNT(lanes)];
    for (size_t i = 0; i < LS_COUNT(lanes); i++)
        lanes[i] = (uint32_t)draw(t->seed, 1 + index, i) | 1;
    for (size_t at = 0, size = ls_parameter_size(p); at < size; at += LS_COUNT(lanes)) {
        for (size_t i = 0; i < LS_COUNT(lanes); i++) {
            lanes[i] ^= lanes[i] << 13;
            lanes[i] ^= lanes[i] >> 17;
            lanes[i] ^= lanes[i] << 5;
            drawn[i] = centre + step * (float)(int32_t)lanes[i];
        }
        memcpy(values + at, drawn, LS_MIN(size - at, LS_COUNT(lanes)) * sizeof *values);
    }
    return LS_OK;
}

static id_batch draw_batch(uint64_t seed, const ls_encoder *encoder, size_t samples, size_t longest) {
    id_batch batch = {.samples = samples};
    uint64_t next = 0;
    for (size_t s = 0; s < samples; s++) {
        batch.offsets[s + 1] =
            batch.offsets[s] + 1 + draw(seed, 0, next++) % LS_MIN(longest, encoder->positions);
        batch.labels[s] = (int32_t)(draw(seed, 0, next++) % LABELS);
    }
    for (size_t t = 0; t < batch.offsets[samples]; t++) {
        batch.ids[t] = (int32_t)(draw(seed, 0, next++) % encoder->vocabulary);
        batch.segments[t] = (int32_t)(draw(seed, 0, next++) % LS_MAX(encoder->segments, (size_t)1));
        batch.tags[t] = (int32_t)(draw(seed, 0, next++) % LABELS);
    }
    return batch;
}

static void compare_gradients(const whole_job *job, const ls_layout *layouts, size_t count) {
    whole_gradients wanted = whole_gradients_compute(job, layouts[0]);
    for (size_t layout = 1; layout < count; layout++) {
        whole_gradients got = whole_gradients_compute(job, layouts[layout]);
        assert_same_bits(&got.loss, &wanted.loss, 1, "%s: the loss under layout %zu\n", job->name, layout);
        for (size_t i = 0; i < wanted.count; i++) {
            const ls_parameter *p = &job->graph->parameters[i];
            assert_non_null(wanted.of[i]);
            assert_same_bits(got.of[i], wanted.of[i], ls_parameter_size(p), "%s: %s under layout %zu\n",
                             job->name, p->names[0], layout);
        }
        whole_gradients_release(&got);
    }
    whole_gradients_release(&wanted);
}

static const ls_architecture *architecture_of(const json_t *config) {
    const char *type = json_string_value(json_object_get(config, "model_type"));
    size_t i = 0;
    while (ls_architectures[i] && strcmp(ls_architectures[i]->model_type, type) != 0)
        i++;
    assert_non_null(ls_architectures[i]);
    return ls_architectures[i];
}

typedef struct trial_size {
    size_t samples, longest;
    size_t layouts; /* how many, of which the first two are fused and unfused */
    bool gradients;
} trial_size;

/* Odd seeds have a head for each token, whose logits show every row, and even ones a classifier, which is
 * pruned. */
static void run_trial(const char *name, const json_t *config, uint64_t seed, trial_size size) {
    static const ls_layout layouts[] = {
        {.threads = 1},
        {.threads = 1, .no_fuse = true},
        {.threads = 3, .micro_batch = WHOLE_GROUP_SIZE},
        {.threads = 2, .recompute = true},
        {.threads = 2, .micro_batch = 2 * WHOLE_GROUP_SIZE, .no_fuse = true, .recompute = true},
    };
    trial t = {.seed = seed};
    ls_builder b = {.graph = &t.graph, .config = config, .folder = name, .dropout = 0.1};
    const ls_architecture *architecture = architecture_of(config);
    ls_encoder encoder = architecture->encode(&b);
    ls_head_kind by_token = architecture->tag ? LS_HEAD_TOKEN : LS_HEAD_LANGUAGE;
    ls_head head =
        ls_head_build(&b, architecture, &encoder, seed % 2 ? by_token : LS_HEAD_SINGLE_LABEL, LABELS);
    assert_ok(t.graph.status);

    id_batch batch = draw_batch(seed, &encoder, size.samples, size.longest);
    ls_scope title = ls_scope_format("%s, seed %llu", name, (unsigned long long)seed);
    whole_job job = {title.text, &t.graph, head, {.read = draw_weight, .user = &t}, &batch};
    size_t count = LS_MIN(size.layouts, LS_COUNT(layouts));
    float *logits = infer_logits(&job, layouts, count);
    for (size_t i = 0; i < whole_logit_count(&job); i++)
        assert_true(isfinite(logits[i]) && logits[i] != logits[i ? 0 : 1]);
    ls_free(logits);
    if (size.gradients)
        compare_gradients(&job, layouts, count);
    ls_graph_release(&t.graph);
}

static void tiny_models_give_the_same_bits_under_every_layout(void **state) {
    (void)state;
    for (size_t i = 0; ls_architectures[i]; i++) {
        const char *type = ls_architectures[i]->model_type;
        if (ls_architectures[i]->family != LS_ENCODER && ls_architectures[i]->family != LS_DECODER)
            continue;
        json_t *config =
            load_json(fixture_path(ls_scope_format("architectures/%s", type).text).text, "config.json");
        for (uint64_t seed = 0; seed < FEW_SEEDS; seed++)
            run_trial(type, config, seed,
                      (trial_size){.samples = 7, .longest = 40, .layouts = SIZE_MAX, .gradients = true});
        json_decref(config);
    }
}

static void published_configurations_give_the_same_bits_fused_and_unfused(void **state) {
    (void)state;
    const char *asked = getenv("LOCKSTEP_TRIALS");
    uint64_t trials = asked ? strtoull(asked, NULL, 10) : 0;
    if (trials == 0) {
        print_message("set LOCKSTEP_TRIALS to run them\n");
        skip();
    }
    json_t *published = load_json(fixture_path("architectures").text, "published.json"), *config;
    const char *name;
    json_object_foreach(published, name, config) {
        bool albert = architecture_of(config) == &ls_albert;
        uint64_t seeds = albert ? trials : LS_MIN(trials, (uint64_t)FEW_SEEDS);
        for (uint64_t seed = 0; seed < seeds; seed++)
            run_trial(
                name, config, seed,
                (trial_size){
                    .samples = 2, .longest = 8, .layouts = 2, .gradients = seed < (albert ? FEW_SEEDS : 1)});
        print_message("%s: %llu seeds\n", name, (unsigned long long)seeds);
    }
    json_decref(published);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiny_models_give_the_same_bits_under_every_layout),
        cmocka_unit_test(published_configurations_give_the_same_bits_fused_and_unfused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
