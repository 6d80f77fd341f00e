/* Fine-tuning embeddings: against sentence-transformers, across layouts, and the folder that comes of it. */
#include "formats/checksums.h"
#include "support/runs.h"

#include <math.h>

enum {
    SCORED,
    PAIRS,
    NEGATIVES,
    DENSE, /* with negatives, every pooling, and prompts that are not pooled */
    CASES
};

static json_t *recorded;

static const char *text_in(const json_t *list, size_t index) {
    return json_string_value(json_array_get(list, index));
}

static double number_in(const json_t *object, const char *key, size_t index) {
    return json_number_value(json_array_get(json_object_get(object, key), index));
}

static void add(ls_dataset *dataset, const char *const *strings, size_t count, double score) {
    ls_text texts[4];
    for (size_t i = 0; i < count; i++)
        texts[i] = text_of(strings[i]);
    uint64_t line = ls_dataset_size(dataset) + 2;
    assert_ok(isnan(score) ? ls_dataset_add_texts(dataset, texts, count, NULL, 0, line)
                           : ls_dataset_add_scored(dataset, texts, count, score, line));
}

#define ADD(dataset, score, ...)                                                                             \
    add(dataset, (const char *[]){__VA_ARGS__}, LS_COUNT(((const char *[]){__VA_ARGS__})), score)

static void empty(ls_dataset **dataset) {
    ls_dataset_free(*dataset);
    assert_ok(ls_dataset_create(dataset, "pairs.csv"));
}

static void use_model(const char *folder) {
    ls_model_free(plan.model);
    plan.model = load_model(folder);
}

/* Sets `plan` to the recorded case's model, data and recipe. */
static const json_t *use_case(size_t index) {
    const json_t *c = json_array_get(json_object_get(recorded, "cases"), index),
                 *rows = json_object_get(recorded, "rows");
    use_model(fixture_path(json_string_value(json_object_get(c, "model"))).text);
    empty(&plan.train);
    empty(&plan.eval);
    for (size_t i = 0; i < 2 * json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i / 2);
        add(i % 2 ? plan.train : plan.eval,
            (const char *[]){text_in(row, 0), text_in(row, 1), text_in(row, 2), text_in(row, 3)},
            (size_t)json_integer_value(json_object_get(c, "texts")),
            index == SCORED ? number_in(recorded, "scores", i / 2) : NAN);
    }
    ls_recipe *r = &plan.recipe;
    ls_recipe_init(r, sizeof *r);
    r->task = "embed";
    r->prompt = text_in(json_object_get(c, "prompts"), 0);
    r->pair_prompt = text_in(json_object_get(c, "prompts"), 1);
    r->max_steps = 20;
    r->batch_size = 8;
    r->group_size = 2;
    r->learning_rate = 1e-3;
    r->schedule = "constant";
    r->warmup_steps = r->weight_decay = 0;
    r->max_grad_norm = 1;
    ls_layout_init(&plan.layout, sizeof plan.layout);
    plan.layout.threads = 1;
    return c;
}

static ls_metrics *evaluate(const ls_model *model, const ls_inference_options *options) {
    ls_context *context;
    ls_metrics *metrics;
    assert_ok(ls_context_create(&context, model, &plan.layout));
    assert_ok(ls_evaluate(&metrics, context, plan.eval, options));
    ls_context_free(context);
    return metrics;
}

static void assert_metrics(const ls_metrics *metrics, const json_t *wanted) {
    size_t count = 0;
    for (const char *name; (name = ls_metrics_name(metrics, count)); count++)
        assert_close(ls_metrics_value(metrics, name), json_number_value(json_object_get(wanted, name)), 1e-4,
                     name);
    assert_int_equal(count, json_object_size(wanted));
}

static void training_and_metrics_agree_with_sentence_transformers(void **state) {
    (void)state;
    for (size_t index = 0; index < CASES; index++) {
        const json_t *c = use_case(index);
        plan.recipe.sampler = "sequential";
        plan.recipe.dropout = 0;
        ls_trainer *trainer = new_trainer();
        assert_ok(ls_trainer_validate(trainer));
        assert_metrics(ls_trainer_metrics(trainer), json_object_get(c, "before"));
        for (size_t step = 0; step < 20; step++) {
            assert_ok(ls_trainer_step(trainer));
            assert_close(ls_trainer_progress(trainer)->loss, number_in(c, "losses", step), 1e-4, "the loss");
            assert_close(ls_trainer_progress(trainer)->grad_norm, number_in(c, "norms", step), 1e-3,
                         "the norm");
        }
        assert_ok(ls_trainer_validate(trainer));
        assert_metrics(ls_trainer_metrics(trainer), json_object_get(c, "after"));

        /* The saved model needs no telling of its prompts. */
        hash_weights(trainer);
        ls_model *saved = load_model(scratch_path("hashed").text);
        ls_metrics *again = evaluate(saved, NULL);
        for (size_t i = 0; ls_metrics_name(again, i); i++)
            assert_true(ls_metrics_value(again, ls_metrics_name(again, i)) ==
                        ls_metrics_value(ls_trainer_metrics(trainer), ls_metrics_name(again, i)));
        ls_metrics_free(again);
        ls_model_free(saved);
        ls_trainer_free(trainer);
    }
}

static ls_trainer *opened(void) {
    ls_path folder = scratch_path("run");
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_open(trainer, folder.text,
                              &(ls_folder_options){sizeof(ls_folder_options), .resume = true}));
    return trainer;
}

static void pause_at(int64_t step) {
    ls_remove_tree(scratch_path("run").text);
    ls_trainer *trainer = opened();
    assert_ok(ls_trainer_fit(trainer, &(ls_fit_options){sizeof(ls_fit_options), .stop_after = step}));
    ls_trainer_free(trainer);
}

static void no_layout_and_no_pause_changes_the_bits(void **state) {
    (void)state;
    const struct {
        size_t index;
        const char *precision;
        int64_t steps;
    } runs[] = {{SCORED, "f32", 50},
                {NEGATIVES, "f32", 50},
                {DENSE, "bf16", 12},
                {PAIRS, "f16", 20},
                {SCORED, "f16", 12}};
    for (size_t i = 0; i < LS_COUNT(runs); i++) {
        use_case(runs[i].index);
        plan.recipe.precision = runs[i].precision;
        plan.recipe.max_steps = 1;
        plan.recipe.learning_rate = 0x1p-60;
        hash_text untrained = hash_after_fit(new_trainer());
        plan.recipe.max_steps = runs[i].steps;
        plan.recipe.learning_rate = 1e-3;
        plan.recipe.keep_best = true;
        hash_text wanted = hash_after_fit(new_trainer());
        assert_string_not_equal(wanted.text, untrained.text);
        plan.layout.micro_batch = 2;
        plan.layout.recompute = true;
        assert_string_equal(hash_after_fit(new_trainer()).text, wanted.text);
        plan.layout.micro_batch = 6;
        plan.layout.no_fuse = true;
        pause_at(7);
        plan.layout = (ls_layout){sizeof(ls_layout), .threads = 3};
        ls_trainer *resumed = opened();
        assert_int_equal(ls_trainer_progress(resumed)->step, 7);
        assert_string_equal(hash_after_fit(resumed).text, wanted.text);
    }
}

static void a_checkpoint_guards_the_files_of_its_modules(void **state) {
    (void)state;
    use_case(DENSE);
    ls_trainer *trainer = new_trainer();
    ls_path folder = scratch_path("guarded");
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    assert_ok(ls_checksums_write(folder.text, "config.json"));
    assert_ok(ls_checksums_verify(folder.text, "config.json"));
    scratch_file("guarded/2_Dense/model.safetensors", "x", 1);
    assert_fails(ls_checksums_verify(folder.text, "config.json"), LS_ERR_FORMAT,
                 "2_Dense/model.safetensors does not match");
    ls_trainer_free(trainer);
}

static void a_new_model_replaces_the_old_ones_modules(void **state) {
    (void)state;
    ls_path folder = scratch_path("replaced"), notes = scratch_file("replaced/notes/mine.txt", "x", 1);
    use_case(DENSE);
    ls_trainer *trainer = new_trainer();
    assert_ok(ls_trainer_save(trainer, folder.text, false));
    assert_true(ls_is_file(scratch_path("replaced/2_Dense/model.safetensors").text));
    ls_trainer_free(trainer);

    use_model(fixture_path("distilbert-classifier").text);
    plan.recipe.max_length = 17;
    plan.recipe.pair_prompt = plan.recipe.prompt;
    trainer = new_trainer();
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    ls_trainer_free(trainer);
    assert_false(ls_is_folder(scratch_path("replaced/2_Dense").text));
    assert_true(ls_is_file(notes.text) && ls_is_file(scratch_path("replaced/1_Pooling/config.json").text));
    use_model(folder.text);
    assert_string_equal(ls_model_task(plan.model), "embed");
    assert_int_equal(ls_model_max_length(plan.model), 17);
    json_t *settings = load_json(folder.text, "config_sentence_transformers.json");
    assert_string_equal(json_string_value(json_object_get(settings, "default_prompt_name")), "query");
    assert_string_equal(json_string_value(json_object_get(json_object_get(settings, "prompts"), "document")),
                        "Query: ");
    json_decref(settings);
}

static void a_tie_counts_against_the_model(void **state) {
    (void)state;
    use_case(PAIRS);
    empty(&plan.eval);
    ADD(plan.eval, NAN, "a b", "a b", "A B"); /* the tokenizer lowers the case */
    ls_metrics *metrics = evaluate(plan.model, NULL);
    assert_true(ls_metrics_value(metrics, "recall@1") == 0 && ls_metrics_value(metrics, "mrr") == 0.5);
    assert_close(ls_metrics_value(metrics, "loss"), log(2), 1e-6, "the loss");
    ls_metrics_free(metrics);
}

static void assert_refused(ls_status status, const char *words) {
    ls_trainer *trainer;
    assert_fails(try_trainer(&trainer), status, words);
}

static void start_data(double score) {
    use_case(isnan(score) ? PAIRS : SCORED);
    empty(&plan.train);
    ADD(plan.train, score, "a", "b");
}

static void bad_data_is_refused_with_its_file_line_and_cause(void **state) {
    (void)state;
    start_data(NAN);
    ADD(plan.train, NAN, "c", "d", "e");
    assert_refused(LS_ERR_FORMAT, "pairs.csv, line 3: the sample has 1 hard negatives and the first has 0");
    start_data(NAN);
    ADD(plan.train, NAN, "c");
    assert_refused(LS_ERR_FORMAT, "pairs.csv, line 3: the sample has one text");
    start_data(NAN);
    assert_ok(ls_dataset_add(plan.train, text_of("c"), text_of("yes"), 9));
    assert_refused(LS_ERR_FORMAT, "pairs.csv, line 9: the sample has a label");
    start_data(5);
    ADD(plan.train, NAN, "c", "d");
    assert_refused(LS_ERR_FORMAT, "pairs.csv, line 3: the sample has no score");
    start_data(5);
    ADD(plan.train, 1, "c", "d", "e");
    assert_refused(LS_ERR_FORMAT, "pairs.csv, line 3: a score is for a pair of texts");
    start_data(5);
    plan.recipe.max_score = 4;
    assert_refused(LS_ERR_FORMAT,
                   "pairs.csv, line 2: the score is 5, which is beyond the maximum score of 4");
}

static void settings_that_cannot_apply_are_refused(void **state) {
    (void)state;
    use_case(SCORED);
    plan.recipe.similarity_scale = 10;
    assert_refused(LS_ERR_ARGUMENT, "a similarity scale is for in-batch negatives");
    use_case(PAIRS);
    plan.recipe.batch_size = 1;
    assert_refused(LS_ERR_ARGUMENT, "has no negatives");
    use_case(NEGATIVES);
    plan.recipe.max_length = 4;
    assert_refused(LS_ERR_ARGUMENT, "leaves no room for a text");
    use_case(NEGATIVES);
    plan.recipe.prompt_name = "title";
    assert_refused(LS_ERR_ARGUMENT, "not both");
    plan.recipe.prompt = NULL;
    assert_refused(LS_ERR_NOT_FOUND, "no prompt called \"title\"");
}

static void a_scale_of_scores_that_was_inferred_is_told_and_recorded(void **state) {
    (void)state;
    start_data(4.2);
    ls_trainer *trainer = new_trainer();
    assert_non_null(strstr(ls_trainer_warning(trainer, 0), "a score of 5 is taken to mean a cosine of 1"));
    hash_weights(trainer);
    json_t *run = load_json(scratch_path("hashed").text, "run.json");
    assert_true(json_number_value(json_object_get(json_object_get(run, "recipe"), "max_score")) == 5);
    json_decref(run);
    ls_trainer_free(trainer);
}

int main(void) {
    recorded = json_load_file(LS_FIXTURES "/embedding.json", 0, NULL);
    const struct CMUnitTest tests[] = {
        PLANNED_TEST(training_and_metrics_agree_with_sentence_transformers),
        PLANNED_TEST(no_layout_and_no_pause_changes_the_bits),
        PLANNED_TEST(a_checkpoint_guards_the_files_of_its_modules),
        PLANNED_TEST(a_new_model_replaces_the_old_ones_modules),
        PLANNED_TEST(a_tie_counts_against_the_model),
        PLANNED_TEST(bad_data_is_refused_with_its_file_line_and_cause),
        PLANNED_TEST(settings_that_cannot_apply_are_refused),
        PLANNED_TEST(a_scale_of_scores_that_was_inferred_is_told_and_recorded),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(recorded);
    return failed;
}
