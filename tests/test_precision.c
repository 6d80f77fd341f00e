/* Reduced precision and recomputation in whole runs: the same bits under every layout. */
#include "support/models.h"
#include "train/trainer.h"

#include <xxhash.h>

/* If a change moves a hash, it has moved users' bits: raise ls_numerics_version() with it. */
typedef struct fixture {
    const char *name;
    uint64_t bf16_hash;
} fixture;

static const fixture bert = {"bert-classifier", 0x749afccaf2c684be},
                     distilbert = {"distilbert-classifier", 0x5b38687a46cf6d6b};

static const ls_layout layouts[] = {
    {.size = sizeof(ls_layout), .threads = 1},
    {.size = sizeof(ls_layout), .threads = 2, .recompute = true},
    {.size = sizeof(ls_layout), .threads = 3, .micro_batch = 4},
    {.size = sizeof(ls_layout), .threads = 1, .micro_batch = 8, .no_fuse = true, .recompute = true},
    {.size = sizeof(ls_layout), .threads = 1, .isa = "portable", .no_fuse = true},
};

/* Of every step's loss and norm, and the weights at the end. */
static uint64_t train(const ls_model *model, const ls_dataset *data, const char *precision,
                      const ls_layout *layout) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.precision = precision;
    recipe.max_steps = 50;
    recipe.batch_size = 10;
    recipe.learning_rate = 2e-3;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, layout));
    uint64_t hash = 0;
    for (const ls_progress *progress = ls_trainer_progress(trainer); progress->step < recipe.max_steps;) {
        assert_ok(ls_trainer_step(trainer));
        const float figures[] = {progress->loss, progress->grad_norm};
        hash = XXH3_64bits_withSeed(figures, sizeof figures, hash);
    }
    ls_device *device = trainer->frame.device;
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ls_weight *weight = &trainer->weights.list[i];
        size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
        void *values = guarded(bytes);
        assert_ok(device->download(device, values, weight->views[LS_VIEW_VALUE], bytes));
        hash = XXH3_64bits_withSeed(values, bytes, hash);
    }
    ls_trainer_free(trainer);
    return hash;
}

static void fifty_steps_with_dropout_give_one_result_for_each_precision(void **state) {
    const fixture *f = *state;
    const char *const precisions[] = {"f32", "bf16", "f16"};
    ls_path folder = fixture_path(f->name);
    ls_model *model = load_model(folder.text);
    json_t *recorded = load_json(folder.text, "training.json");
    ls_dataset *data = recorded_dataset(recorded);
    uint64_t hashes[LS_COUNT(precisions)];
    for (size_t p = 0; p < LS_COUNT(precisions); p++) {
        hashes[p] = train(model, data, precisions[p], &layouts[0]);
        for (size_t i = 1; i < LS_COUNT(layouts); i++)
            assert_int_equal(train(model, data, precisions[p], &layouts[i]), hashes[p]);
    }
    assert_true(hashes[0] != hashes[1] && hashes[0] != hashes[2] && hashes[1] != hashes[2]);
    assert_int_equal(hashes[1], f->bf16_hash);
    ls_dataset_free(data);
    json_decref(recorded);
    ls_model_free(model);
}

typedef struct inference {
    ls_model *model;
    const ls_text *texts;
    size_t count, width;
    ls_status (*call)(ls_context *context, const ls_text *texts, size_t count,
                      const ls_inference_options *options, float *results);
} inference;

static float *infer(const inference *job, ls_context *context, const char *precision, size_t at_a_time) {
    ls_inference_options options = {.size = sizeof options, .precision = precision};
    float *results = guarded(job->count * job->width * sizeof *results);
    for (size_t i = 0; i < job->count; i += at_a_time)
        assert_ok(job->call(context, job->texts + i, at_a_time, &options, results + i * job->width));
    return results;
}

/* One context takes each text alone and goes from precision to precision; the others share its model. */
static void check_inference(const inference *job) {
    const struct {
        const char *name;
        double spacing; /* at 1, which no result exceeds */
    } precisions[] = {{"bf16", 0x1p-7}, {"f16", 0x1p-10}};
    size_t size = job->count * job->width;
    ls_context *context, *other;
    assert_ok(ls_context_create(&context, job->model, &layouts[0]));
    const float *wide = infer(job, context, NULL, 1);
    for (size_t p = 0; p < LS_COUNT(precisions); p++) {
        const float *alone = infer(job, context, precisions[p].name, 1);
        assert_memory_not_equal(alone, wide, size * sizeof *wide);
        for (size_t i = 0; i < size; i++)
            assert_close(alone[i], wide[i], 4 * precisions[p].spacing, precisions[p].name);
        for (size_t i = 0; i < LS_COUNT(layouts); i++) {
            assert_ok(ls_context_create(&other, job->model, &layouts[i]));
            assert_same_bits(infer(job, other, precisions[p].name, job->count), alone, size, "layout %zu\n",
                             i);
            ls_context_free(other);
        }
    }
    assert_same_bits(infer(job, context, "f32", job->count), wide, size, "f32 again\n");
    ls_inference_options unknown = {.size = sizeof unknown, .precision = "f8"};
    assert_fails(job->call(context, NULL, 0, &unknown, NULL), LS_ERR_UNSUPPORTED, "\"f8\"");
    ls_context_free(context);
}

static void inference_is_near_f32_and_the_same_alone_or_in_any_batch(void **state) {
    (void)state;
    const char *const names[] = {"bert-classifier", "distilbert-classifier", "bert-embedder",
                                 "bert-embedder-current"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_path folder = fixture_path(names[i]);
        json_t *recorded = load_json(folder.text, "expected.json"),
               *list = json_object_get(recorded, "texts");
        ls_model *model = load_model(folder.text);
        ls_text *texts = texts_of(list);
        size_t labels = ls_model_label_count(model);
        check_inference(&(inference){model, texts, json_array_size(list),
                                     labels ? labels : ls_model_embedding_size(model),
                                     labels ? ls_predict : ls_embed});
        ls_free(texts);
        ls_model_free(model);
        json_decref(recorded);
    }
}

static void evaluation_takes_the_precision_too(void **state) {
    (void)state;
    ls_path folder = fixture_path(bert.name);
    ls_model *model = load_model(folder.text);
    json_t *recorded = load_json(folder.text, "training.json");
    ls_dataset *data = recorded_dataset(recorded);
    ls_context *context;
    assert_ok(ls_context_create(&context, model, &layouts[0]));
    double losses[2];
    for (size_t i = 0; i < LS_COUNT(losses); i++) {
        ls_metrics *metrics;
        ls_inference_options options = {.size = sizeof options, .precision = i ? "bf16" : "f32"};
        assert_ok(ls_evaluate(&metrics, context, data, &options));
        losses[i] = ls_metrics_value(metrics, "loss");
        ls_metrics_free(metrics);
    }
    assert_true(losses[0] != losses[1]);
    assert_close(losses[1], losses[0], 0x1p-7 * losses[0], "loss");
    ls_context_free(context);
    ls_dataset_free(data);
    json_decref(recorded);
    ls_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(fifty_steps_with_dropout_give_one_result_for_each_precision, (void *)&bert),
        cmocka_unit_test_prestate(fifty_steps_with_dropout_give_one_result_for_each_precision,
                                  (void *)&distilbert),
        cmocka_unit_test(inference_is_near_f32_and_the_same_alone_or_in_any_batch),
        cmocka_unit_test(evaluation_takes_the_precision_too),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
