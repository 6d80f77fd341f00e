/* Whole models against values recorded from transformers and sentence-transformers. */
#include "formats/safetensors.h"
#include "support/models.h"

#include <math.h>

static void check_embeddings(ls_context *context, const ls_model *model, const json_t *recorded,
                             const char *prompt_name, const json_t *wanted) {
    size_t count = json_array_size(wanted), width = ls_model_embedding_size(model);
    ls_text *texts = texts_of(json_object_get(recorded, "texts"));
    float *got = ls_alloc(count * width, sizeof *got);
    ls_inference_options options;
    ls_inference_options_init(&options, sizeof options);
    options.prompt_name = prompt_name;
    assert_ok(ls_embed(context, texts, count, &options, got));
    assert_rows_close(got, wanted, width, 1e-5);
    ls_free(got);
    ls_free(texts);
}

static void check_probabilities(const ls_model *model, const json_t *recorded) {
    const json_t *wanted = json_object_get(recorded, "probabilities");
    size_t count = json_array_size(wanted), width = ls_model_label_count(model);
    ls_text *texts = texts_of(json_object_get(recorded, "texts"));
    float *got = ls_alloc(count * width, sizeof *got);
    ls_context *context;
    assert_ok(ls_context_create(&context, model, NULL));
    assert_ok(ls_predict(context, texts, count, NULL, got));
    assert_rows_close(got, wanted, width, 1e-5);
    ls_context_free(context);
    ls_free(got);
    ls_free(texts);
}

static void outputs_match_the_recording(void **state) {
    ls_path folder = fixture_path(*state);
    ls_model *model = load_model(folder.text);
    json_t *recorded = load_json(folder.text, "expected.json"),
           *prompted = json_object_get(recorded, "prompted");
    ls_context *context;
    assert_ok(ls_context_create(&context, model, NULL));
    check_embeddings(context, model, recorded, NULL, json_object_get(recorded, "embeddings"));
    assert_int_equal(ls_context_truncated_count(context), 1);
    for (void *at = json_object_iter(prompted); at; at = json_object_iter_next(prompted, at))
        check_embeddings(context, model, recorded, json_object_iter_key(at), json_object_iter_value(at));
    if (json_object_get(recorded, "probabilities"))
        check_probabilities(model, recorded);
    ls_context_free(context);
    json_decref(recorded);
    ls_model_free(model);
}

static double number_at(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static void check_metrics(ls_metrics *metrics, const json_t *wanted) {
    assert_close(ls_metrics_value(metrics, "loss"), number_at(wanted, "loss"), 1e-5, "loss");
    assert_close(ls_metrics_value(metrics, "accuracy"), number_at(wanted, "accuracy"), 1e-7, "accuracy");
    assert_close(ls_metrics_value(metrics, "f1"), number_at(wanted, "f1"), 1e-7, "f1");
    ls_metrics_free(metrics);
}

/* The file's header is the list of its tensors. */
static json_t *tensor_names(const char *path) {
    char *bytes;
    size_t size;
    uint64_t header_size;
    assert_ok(ls_read_file(path, SIZE_MAX, &bytes, &size));
    memcpy(&header_size, bytes, sizeof header_size);
    json_t *header = json_loadb(bytes + sizeof header_size, header_size, 0, NULL);
    json_object_del(header, "__metadata__");
    ls_free(bytes);
    return header;
}

static void check_tensor(const ls_stored_tensor *got, const ls_stored_tensor *wanted) {
    assert_int_equal(got->rank, wanted->rank);
    assert_memory_equal(got->shape, wanted->shape, wanted->rank * sizeof *wanted->shape);
    /* A key's bias has no true gradient, so Adam amplifies each side's own rounding noise. */
    if (strstr(wanted->name, "key.bias") || strstr(wanted->name, "k_lin.bias"))
        return;
    for (size_t i = 0; i < wanted->elements; i++)
        assert_close(ls_safetensors_view(got)[i], ls_safetensors_view(wanted)[i], 1e-5, wanted->name);
}

static void check_saved_weights(const char *saved, const char *fixture) {
    ls_path recorded = copy_fixture(fixture, "recorded"), from = scratch_path("recorded/trained.safetensors");
    ls_path to = scratch_path("recorded/model.safetensors");
    assert_int_equal(rename(from.text, to.text), 0);
    ls_safetensors *got, *wanted;
    assert_ok(ls_safetensors_open(&got, saved));
    assert_ok(ls_safetensors_open(&wanted, recorded.text));
    json_t *names = tensor_names(to.text);
    assert_true(json_object_size(names) > 30);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        assert_non_null(ls_safetensors_find(got, json_object_iter_key(at)));
        check_tensor(ls_safetensors_find(got, json_object_iter_key(at)),
                     ls_safetensors_find(wanted, json_object_iter_key(at)));
    }
    json_decref(names);
    ls_safetensors_close(got);
    ls_safetensors_close(wanted);
}

static void training_follows_pytorch(void **state) {
    ls_path folder = fixture_path(*state), saved = scratch_path(*state);
    ls_model *model = load_model(folder.text);
    json_t *recorded = load_json(folder.text, "training.json");
    ls_dataset *data = recorded_dataset(recorded);
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.sampler = "sequential";
    recipe.dropout = 0;
    recipe.batch_size = (int32_t)number_at(recorded, "batch_size");
    recipe.max_steps = (int64_t)number_at(recorded, "steps");
    recipe.learning_rate = number_at(recorded, "learning_rate");
    recipe.warmup_steps = number_at(recorded, "warmup_steps");
    recipe.weight_decay = number_at(recorded, "weight_decay");
    recipe.max_grad_norm = number_at(recorded, "max_grad_norm");
    ls_trainer *trainer;
    ls_context *context;
    ls_metrics *metrics;
    assert_ok(ls_trainer_create(&trainer, model, data, data, &recipe, NULL));
    assert_ok(ls_trainer_evaluate(&metrics, trainer, data));
    check_metrics(metrics, json_object_get(recorded, "eval"));
    assert_ok(ls_context_create(&context, model, NULL));
    assert_ok(ls_evaluate(&metrics, context, data, NULL));
    check_metrics(metrics, json_object_get(recorded, "eval"));
    ls_context_free(context);

    const ls_progress *progress = ls_trainer_progress(trainer);
    for (size_t step = 0; step < (size_t)recipe.max_steps; step++) {
        assert_ok(ls_trainer_step(trainer));
        double norm = json_number_value(json_array_get(json_object_get(recorded, "grad_norms"), step));
        assert_close(progress->loss,
                     json_number_value(json_array_get(json_object_get(recorded, "losses"), step)), 1e-5,
                     "loss");
        assert_close(progress->grad_norm, norm, 1e-5 + 1e-5 * norm, "gradient norm");
    }
    assert_ok(ls_trainer_save(trainer, saved.text, false));
    check_saved_weights(saved.text, *state);
    ls_model *trained = load_model(saved.text);
    check_probabilities(trained, recorded);

    ls_model_free(trained);
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    json_decref(recorded);
    ls_model_free(model);
}

#define FOR_MODEL(test, fixture)                                                                             \
    { #test ": " fixture, test, NULL, NULL, fixture }

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_MODEL(outputs_match_the_recording, "bert-embedder"),
        FOR_MODEL(outputs_match_the_recording, "bert-embedder-current"),
        FOR_MODEL(outputs_match_the_recording, "bert-pooling"),
        FOR_MODEL(outputs_match_the_recording, "bert-legacy"),
        FOR_MODEL(outputs_match_the_recording, "bert-classifier"),
        FOR_MODEL(outputs_match_the_recording, "distilbert-classifier"),
        FOR_MODEL(training_follows_pytorch, "bert-classifier"),
        FOR_MODEL(training_follows_pytorch, "distilbert-classifier"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
