/* The task lm: its blocks, its losses beside PyTorch's, its layouts and the folder that it saves. */
#include "support/models.h"
#include "train/trainer.h"

#include <math.h>

typedef struct lm_plan {
    json_t *recorded;
    const json_t *wanted; /* the model's part of that */
    ls_model *model;
    ls_dataset *data;
    ls_recipe recipe;
    ls_layout layout;
} lm_plan;

static lm_plan lm;

static double number_at(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static double item_at(const char *key, size_t index) {
    const json_t *item = json_array_get(json_object_get(lm.wanted, key), index);
    assert_non_null(item);
    return json_number_value(item);
}

static void use_documents(const ls_text *texts, size_t count) {
    ls_dataset_free(lm.data);
    assert_ok(ls_dataset_create(&lm.data, "corpus"));
    for (size_t i = 0; i < count; i++)
        assert_ok(ls_dataset_add_texts(lm.data, &texts[i], 1, NULL, 0, i + 1));
}

static void use_model(const char *folder) {
    ls_model_free(lm.model);
    lm.model = load_model(folder);
}

static int set_up(void **state) {
    const char *name = *state ? *state : "gpt2";
    ls_path folder;
    assert_ok(ls_path_format(&folder, "%s/architectures/%s", LS_FIXTURES, name));
    lm = (lm_plan){.recorded = load_json(LS_FIXTURES, "language.json")};
    lm.wanted = json_object_get(lm.recorded, name);
    use_model(folder.text);
    const json_t *documents = json_object_get(lm.recorded, "documents");
    ls_text *texts = texts_of(documents);
    use_documents(texts, json_array_size(documents));
    ls_free(texts);
    ls_layout_init(&lm.layout, sizeof lm.layout);
    ls_recipe_init(&lm.recipe, sizeof lm.recipe);
    lm.recipe.task = "lm";
    lm.recipe.max_length = (int32_t)number_at(lm.recorded, "max_length");
    lm.recipe.batch_size = (int32_t)number_at(lm.recorded, "batch_size");
    lm.recipe.learning_rate = number_at(lm.recorded, "learning_rate");
    lm.recipe.weight_decay = number_at(lm.recorded, "weight_decay");
    lm.recipe.max_steps = (int64_t)json_array_size(json_object_get(lm.wanted, "losses"));
    lm.layout.threads = 1;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    json_decref(lm.recorded);
    ls_dataset_free(lm.data);
    ls_model_free(lm.model);
    return 0;
}

static ls_status try_trainer(ls_trainer **out) {
    return ls_trainer_create(out, lm.model, lm.data, NULL, &lm.recipe, &lm.layout);
}

static ls_trainer *new_trainer(void) {
    ls_trainer *trainer;
    assert_ok(try_trainer(&trainer));
    return trainer;
}

static double evaluate(const char *metric) {
    ls_context *context;
    ls_metrics *metrics;
    ls_inference_options options;
    ls_inference_options_init(&options, sizeof options);
    options.max_length = lm.recipe.max_length;
    assert_ok(ls_context_create(&context, lm.model, &lm.layout));
    assert_ok(ls_evaluate(&metrics, context, lm.data, &options));
    double value = ls_metrics_value(metrics, metric);
    ls_metrics_free(metrics);
    ls_context_free(context);
    return value;
}

static void training_follows_pytorch(void **state) {
    double before = number_at(lm.wanted, "loss_before");
    assert_close(evaluate("loss"), before, 1e-5, "loss");
    assert_close(evaluate("perplexity") / exp(before), 1, 1e-5, "perplexity");
    assert_true(evaluate("samples") == number_at(lm.wanted, "blocks"));

    lm.recipe.sampler = "sequential";
    lm.recipe.schedule = "constant";
    lm.recipe.warmup_steps = lm.recipe.dropout = 0;
    ls_trainer *trainer = new_trainer();
    for (size_t step = 0; step < (size_t)lm.recipe.max_steps; step++) {
        assert_ok(ls_trainer_step(trainer));
        assert_close(trainer->progress.loss, item_at("losses", step), 1e-5, "a step's loss");
        assert_close(trainer->progress.grad_norm / item_at("grad_norms", step), 1, 1e-5, "a step's norm");
    }
    ls_metrics *metrics;
    assert_ok(ls_trainer_evaluate(&metrics, trainer, lm.data));
    assert_ok(ls_trainer_save(trainer, scratch_path(*state).text, false));
    ls_trainer_free(trainer);
    double after = ls_metrics_value(metrics, "loss");
    ls_metrics_free(metrics);
    assert_close(after, number_at(lm.wanted, "loss_after"), 1e-5, "the trained loss");

    use_model(scratch_path(*state).text);
    lm.layout.threads = 2;
    lm.layout.micro_batch = 3;
    assert_true(evaluate("loss") == after);
}

static void texts_are_scored_as_pytorch_scores_them_and_alone_alike(void **state) {
    (void)state;
    enum {
        TEXTS = 12
    };
    ls_text *texts = texts_of(json_object_get(lm.recorded, "documents"));
    texts[5] = text_of("");
    ls_context *context;
    ls_inference_options options;
    ls_inference_options_init(&options, sizeof options);
    options.max_length = lm.recipe.max_length;
    assert_ok(ls_context_create(&context, lm.model, NULL));
    float losses[TEXTS], alone;
    size_t counts[TEXTS], count;
    assert_ok(ls_score_texts(context, NULL, 0, NULL, NULL, NULL));
    assert_ok(ls_score_texts(context, texts, TEXTS, &options, losses, counts));
    for (size_t i = 0; i < TEXTS; i++) {
        assert_close(losses[i], texts[i].size ? item_at("text_losses", i) : 0, 1e-5, "a text's loss");
        assert_int_equal(counts[i], texts[i].size ? (size_t)item_at("text_tokens", i) : 0);
        assert_ok(ls_score_texts(context, &texts[i], 1, &options, &alone, &count));
        assert_same_bits(&alone, &losses[i], 1, "text %zu\n", i);
    }
    uint64_t truncated = ls_context_truncated_count(context);
    options.max_length = 3;
    assert_ok(ls_score_texts(context, texts, 1, &options, &alone, &count));
    assert_int_equal(count, 3);
    assert_int_equal(ls_context_truncated_count(context), truncated + 1);
    ls_context_free(context);
    ls_free(texts);
}

static void every_token_is_a_target_once_and_documents_end_with_end_of_text(void **state) {
    (void)state;
    use_documents((ls_text[]){text_of("1234"), text_of(""), text_of("56<|endoftext|>"), text_of("7")}, 4);
    lm.recipe.max_length = 4;
    int32_t d[7], end = lm.model->generation.eos[0];
    size_t count;
    assert_ok(ls_tokenizer_encode(lm.model->tokenizer, text_of("1234567"), d, LS_COUNT(d), &count));
    assert_int_equal(count, LS_COUNT(d));
    const int32_t stream[] = {end, d[0], d[1], d[2], d[3], end, d[4], d[5], end, d[6], end};
    const size_t offsets[] = {0, 4, 8, 10};

    ls_trainer *trainer = new_trainer();
    const ls_samples *samples = &trainer->subject.samples;
    assert_int_equal(samples->count, 3);
    assert_memory_equal(samples->offsets, offsets, sizeof offsets);
    assert_memory_equal(samples->tokens.ids, stream, 10 * sizeof *stream);
    assert_memory_equal(samples->tags.ids, stream + 1, 10 * sizeof *stream);
    assert_int_equal(ls_trainer_recipe(trainer)->group_size, 1);
    ls_trainer_free(trainer);
}

/* Trains in the scratch folder `name`, pausing after `stop_after` steps unless that is 0. */
static void fit_in(const char *name, int64_t stop_after, char hash[LS_HASH_TEXT_SIZE]) {
    ls_trainer *trainer = new_trainer();
    ls_fit_options options;
    ls_fit_options_init(&options, sizeof options);
    if (stop_after)
        options.stop_after = stop_after;
    ls_folder_options folder;
    ls_folder_options_init(&folder, sizeof folder);
    folder.resume = true;
    assert_ok(ls_trainer_open(trainer, scratch_path(name).text, &folder));
    assert_ok(ls_trainer_fit(trainer, &options));
    memcpy(hash, ls_trainer_weights_hash(trainer), LS_HASH_TEXT_SIZE);
    ls_trainer_free(trainer);
}

/* Widths of 16, so that a lean plan packs every weight on use. */
static void use_bare_model(void) {
    const char *config =
        "{\"model_type\": \"gpt2\", \"vocab_size\": 257, \"eos_token_id\": 256, \"n_embd\": 16, "
        "\"n_head\": 2, \"n_layer\": 2, \"n_positions\": 64}";
    ls_model_free(lm.model);
    assert_ok(
        ls_model_load_config(&lm.model, scratch_file("bare/config.json", config, strlen(config)).text, NULL));
}

static void every_layout_trains_to_the_same_bytes(void **state) {
    (void)state;
    use_bare_model();
    lm.recipe.max_steps = 50;
    lm.recipe.batch_size = 12;
    char wanted[LS_HASH_TEXT_SIZE], got[LS_HASH_TEXT_SIZE];
    ls_trainer *trainer = new_trainer();
    assert_true(trainer->tuning.task.lean);
    ls_trainer_free(trainer);
    fit_in("plain", 0, wanted);

    lm.layout.threads = 2;
    lm.layout.micro_batch = 5;
    lm.layout.recompute = true;
    fit_in("paused", 23, got);
    lm.layout.threads = 1;
    lm.layout.micro_batch = 1;
    lm.layout.recompute = false;
    lm.layout.no_fuse = true;
    fit_in("paused", 0, got);
    assert_string_equal(got, wanted);

    use_model(scratch_path("plain").text);
    assert_true(evaluate("perplexity") < 50); /* of 257 at the start */
}

static void a_saved_folder_keeps_its_context_and_its_generation_settings(void **state) {
    (void)state;
    ls_path source = copy_fixture("architectures/gpt2", "source"), saved = scratch_path("saved");
    change_json(source.text, "generation_config.json", "{\"temperature\": 0.5, \"eos_token_id\": 268}");
    use_model(source.text);
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_save(trainer, saved.text, false));
    ls_trainer_free(trainer);
    use_model(saved.text);
    assert_string_equal(ls_model_task(lm.model), "lm");
    assert_int_equal(ls_model_max_length(lm.model), 128);
    assert_true(json_real_value(json_object_get(lm.model->generation.settings, "temperature")) == 0.5);
}

static void blocks_can_be_held_out(void **state) {
    (void)state;
    lm.recipe.eval_fraction = 0.25;
    lm.recipe.monitor = "perplexity";
    lm.recipe.keep_best = true;
    lm.recipe.eval_every = 1;
    lm.recipe.max_steps = 4;
    ls_trainer *trainer = new_trainer();
    const ls_progress *progress = ls_trainer_progress(trainer);
    assert_true(progress->eval_size > 0);
    assert_int_equal(progress->train_size + progress->eval_size, number_at(lm.wanted, "blocks"));
    assert_ok(ls_trainer_fit(trainer, NULL));
    assert_true(progress->best_step > 1); /* the first step's rate is 0 */
    ls_trainer_free(trainer);
}

static void what_has_no_meaning_for_blocks_is_refused_by_name(void **state) {
    (void)state;
    ls_trainer *trainer;
    lm.recipe.sampler = "balanced";
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "not \"balanced\"");
    lm.recipe.sampler = NULL;
    lm.recipe.subset = (const size_t[]){0};
    lm.recipe.subset_count = 1;
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "cannot take a subset");
    lm.recipe.subset = NULL;
    lm.recipe.subset_count = 0;
    assert_ok(ls_dataset_add_texts(lm.data, (ls_text[]){text_of("a"), text_of("b")}, 2, NULL, 0, 77));
    assert_fails(try_trainer(&trainer), LS_ERR_FORMAT, "corpus, line 77: the sample has 2 texts");
    assert_ok(ls_dataset_set_weight(lm.data, 0, 2));
    assert_fails(try_trainer(&trainer), LS_ERR_ARGUMENT, "the weights of corpus");
    use_documents((ls_text[]){text_of("")}, 1);
    assert_fails(try_trainer(&trainer), LS_ERR_FORMAT, "corpus has no text");

    ls_path endless = copy_fixture("architectures/gpt2", "endless");
    change_json(endless.text, "config.json", "{\"eos_token_id\": null}");
    use_model(endless.text);
    assert_fails(try_trainer(&trainer), LS_ERR_FORMAT, "eos_token_id");
    use_model(fixture_path("bert-classifier").text);
    lm.recipe.max_length = 0;
    assert_fails(try_trainer(&trainer), LS_ERR_UNSUPPORTED, "needs a causal model");
}

#define LM_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define FOR_MODEL(test, fixture)                                                                             \
    { #test ": " fixture, test, set_up, tear_down, fixture }

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_MODEL(training_follows_pytorch, "gpt2"),
        FOR_MODEL(training_follows_pytorch, "llama"),
        FOR_MODEL(training_follows_pytorch, "qwen3"),
        FOR_MODEL(texts_are_scored_as_pytorch_scores_them_and_alone_alike, "gpt2"),
        FOR_MODEL(texts_are_scored_as_pytorch_scores_them_and_alone_alike, "llama"),
        LM_TEST(every_token_is_a_target_once_and_documents_end_with_end_of_text),
        LM_TEST(every_layout_trains_to_the_same_bytes),
        LM_TEST(a_saved_folder_keeps_its_context_and_its_generation_settings),
        LM_TEST(blocks_can_be_held_out),
        LM_TEST(what_has_no_meaning_for_blocks_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
