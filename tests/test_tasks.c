/* Pairs, multi-label, regression and reranking, against what tools/record_tasks.py took from transformers. */
#include "support/models.h"

#include <math.h>
#include <stdio.h>

#define REGRESSOR "tasks/regressor"

enum {
    MOST_SAMPLES = 24,
    MOST_LABELS = 3
};

/* A recording, with the model that it started from. */
typedef struct lesson {
    json_t *recorded;
    ls_model *model;
    ls_dataset *data;
    ls_text *texts, *seconds; /* no seconds unless it has pairs */
    size_t count;
    ls_recipe recipe;
} lesson;

static double number_at(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static double element(const json_t *array, size_t index) {
    assert_true(json_is_number(json_array_get(array, index)));
    return json_number_value(json_array_get(array, index));
}

static ls_model *model_for(const char *task) {
    if (strcmp(task, "multi-label") != 0)
        return load_fixture(strcmp(task, "regress") == 0 ? REGRESSOR : "bert-classifier");
    ls_path folder = copy_fixture("bert-classifier", "multi-label-model");
    change_json(folder.text, "config.json", "{\"problem_type\": \"multi_label_classification\"}");
    return load_model(folder.text);
}

static ls_recipe recipe_for(const char *task) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = task;
    return recipe;
}

static void add_recorded_sample(const lesson *l, size_t i) {
    const json_t *scores = json_object_get(l->recorded, "scores"),
                 *names = json_array_get(json_object_get(l->recorded, "labels"), i);
    ls_text texts[2] = {l->texts[i], l->seconds ? l->seconds[i] : text_of("")}, *labels = texts_of(names);
    size_t text_count = l->seconds ? 2 : 1;
    assert_ok(scores
                  ? ls_dataset_add_scored(l->data, texts, text_count, element(scores, i), i + 2)
                  : ls_dataset_add_texts(l->data, texts, text_count, labels, json_array_size(names), i + 2));
    ls_free(labels);
}

static lesson open_lesson(const char *file) {
    ls_path folder = fixture_path("tasks");
    json_t *recorded = load_json(folder.text, file), *seconds = json_object_get(recorded, "seconds");
    const char *task = json_string_value(json_object_get(recorded, "task"));
    lesson l = {.recorded = recorded,
                .model = model_for(task),
                .texts = texts_of(json_object_get(recorded, "texts")),
                .seconds = seconds ? texts_of(seconds) : NULL,
                .count = json_array_size(json_object_get(recorded, "texts")),
                .recipe = recipe_for(task)};
    assert_in_range(l.count, 1, MOST_SAMPLES);
    assert_ok(ls_dataset_create(&l.data, file));
    for (size_t i = 0; i < l.count; i++)
        add_recorded_sample(&l, i);
    l.recipe.sampler = "sequential";
    l.recipe.dropout = 0;
    l.recipe.batch_size = (int32_t)number_at(recorded, "batch_size");
    l.recipe.max_steps = (int64_t)number_at(recorded, "steps");
    l.recipe.learning_rate = number_at(recorded, "learning_rate");
    l.recipe.warmup_steps = number_at(recorded, "warmup_steps");
    l.recipe.weight_decay = number_at(recorded, "weight_decay");
    l.recipe.max_grad_norm = number_at(recorded, "max_grad_norm");
    return l;
}

static void close_lesson(lesson *l) {
    ls_free(l->texts);
    ls_free(l->seconds);
    ls_dataset_free(l->data);
    ls_model_free(l->model);
    json_decref(l->recorded);
}

static ls_layout layout_of(int32_t threads, int32_t micro_batch) {
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = threads;
    layout.micro_batch = micro_batch;
    return layout;
}

static ls_context *context_for(const ls_model *model, int32_t threads, int32_t micro_batch) {
    ls_layout layout = layout_of(threads, micro_batch);
    ls_context *context;
    assert_ok(ls_context_create(&context, model, &layout));
    return context;
}

static ls_trainer *trainer_for(const lesson *l, ls_layout layout) {
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, l->model, l->data, NULL, &l->recipe, &layout));
    return trainer;
}

static ls_model *save_and_load(ls_trainer *trainer) {
    ls_path folder = scratch_path("trained");
    assert_ok(ls_trainer_save(trainer, folder.text, true));
    return load_model(folder.text);
}

static void training_follows_transformers(void **state) {
    lesson l = open_lesson(*state);
    ls_trainer *trainer = trainer_for(&l, layout_of(1, 0));
    const ls_progress *progress = ls_trainer_progress(trainer);
    for (size_t step = 0; step < (size_t)l.recipe.max_steps; step++) {
        assert_ok(ls_trainer_step(trainer));
        double norm = element(json_object_get(l.recorded, "grad_norms"), step);
        assert_close(progress->loss, element(json_object_get(l.recorded, "losses"), step), 1e-5, "loss");
        assert_close(progress->grad_norm, norm, 1e-5 + 1e-5 * norm, "gradient norm");
    }

    float live[MOST_SAMPLES * MOST_LABELS], saved[MOST_SAMPLES * MOST_LABELS];
    ls_model *trained = save_and_load(trainer);
    ls_context *context = context_for(trained, 1, 0);
    size_t width = ls_model_label_count(trained);
    assert_in_range(width, 1, MOST_LABELS);
    assert_string_equal(ls_model_task(trained), l.recipe.task);
    assert_ok(l.seconds ? ls_predict_pairs(context, l.texts, l.seconds, l.count, NULL, saved)
                        : ls_predict(context, l.texts, l.count, NULL, saved));
    assert_rows_close(saved, json_object_get(l.recorded, "outputs"), width, 1e-5);
    assert_ok(ls_trainer_predict(trainer, l.texts, l.seconds, l.count, live));
    assert_same_bits(live, saved, l.count * width, "the trainer and its saved model");
    ls_context_free(context);
    ls_model_free(trained);
    ls_trainer_free(trainer);
    close_lesson(&l);
}

static void check_metrics(ls_metrics *metrics, const lesson *l) {
    const json_t *wanted = json_object_get(l->recorded, "metrics"),
                 *classes = json_object_get(l->recorded, "classes");
    size_t count = 0;
    for (const char *name; (name = ls_metrics_name(metrics, count)); count++) {
        bool counted = strcmp(name, "loss") != 0 && strcmp(name, "pearson") != 0;
        assert_close(ls_metrics_value(metrics, name), number_at(wanted, name), counted ? 1e-12 : 1e-5, name);
    }
    assert_int_equal(count, json_object_size(wanted));
    assert_close(ls_metrics_value(metrics, "samples"), (double)l->count, 0, "samples");
    for (size_t id = 0; id < json_array_size(classes); id++) {
        const ls_class_metrics *got = ls_metrics_class(metrics, id);
        const double figures[] = {got->precision, got->recall, got->f1, (double)got->support};
        for (size_t i = 0; i < LS_COUNT(figures); i++)
            assert_close(figures[i], element(json_array_get(classes, id), i), 1e-12, got->label);
    }
    assert_null(ls_metrics_class(metrics, json_array_size(classes)));
    ls_metrics_free(metrics);
}

/* The regression has ties among its scores and among its outputs. */
static void metrics_equal_scikit_learn_and_scipy(void **state) {
    lesson l = open_lesson(*state);
    ls_trainer *trainer = trainer_for(&l, layout_of(1, 0));
    ls_metrics *metrics;
    train_to_the_end(trainer);
    assert_ok(ls_trainer_evaluate(&metrics, trainer, l.data));
    check_metrics(metrics, &l);
    ls_model *trained = save_and_load(trainer);
    ls_context *context = context_for(trained, 2, 5);
    assert_ok(ls_evaluate(&metrics, context, l.data, NULL));
    check_metrics(metrics, &l);
    ls_context_free(context);
    ls_model_free(trained);
    ls_trainer_free(trainer);
    close_lesson(&l);
}

/* With dropout, shuffling and a new head. */
static void every_layout_trains_to_the_same_bits(void **state) {
    lesson l = open_lesson(*state);
    l.recipe.dropout = LS_AUTO;
    l.recipe.sampler = NULL;
    l.recipe.new_head = true;
    l.recipe.group_size = 2;
    l.recipe.max_steps = 6;
    ls_layout layouts[] = {layout_of(1, 8), layout_of(3, 2), layout_of(2, 6), layout_of(1, 4)};
    layouts[2].recompute = layouts[3].no_fuse = true;
    ls_path folder = scratch_path("layouts");
    char first[64] = "";
    for (size_t i = 0; i < LS_COUNT(layouts); i++) {
        ls_trainer *trainer = trainer_for(&l, layouts[i]);
        train_to_the_end(trainer);
        assert_ok(ls_trainer_save(trainer, folder.text, true));
        if (i == 0)
            assert_int_equal(snprintf(first, sizeof first, "%s", ls_trainer_weights_hash(trainer)), 32);
        assert_string_equal(ls_trainer_weights_hash(trainer), first);
        ls_trainer_free(trainer);
    }
    close_lesson(&l);
}

static void reranking_is_predicting_pairs_in_any_batch(void **state) {
    (void)state;
    lesson l = open_lesson("regress.json");
    ls_text query = text_of("Where is the bank?"), queries[MOST_SAMPLES];
    float wanted[MOST_SAMPLES], got[MOST_SAMPLES];
    for (size_t i = 0; i < l.count; i++)
        queries[i] = query;
    ls_context *whole = context_for(l.model, 1, 0), *pieces = context_for(l.model, 3, 5);
    assert_ok(ls_predict_pairs(whole, queries, l.seconds, l.count, NULL, wanted));
    assert_true(wanted[0] != wanted[1]);
    assert_ok(ls_rerank(whole, query, l.seconds, l.count, NULL, got));
    assert_same_bits(got, wanted, l.count, "in one pass");
    memset(got, 0, sizeof got);
    assert_ok(ls_rerank(pieces, query, l.seconds, l.count, NULL, got));
    assert_same_bits(got, wanted, l.count, "five at a time");
    for (size_t i = 0; i < l.count; i++) {
        assert_ok(ls_rerank(whole, query, &l.seconds[i], 1, NULL, got));
        assert_same_bits(got, &wanted[i], 1, "passage %zu alone", i);
    }
    assert_ok(ls_rerank(whole, query, NULL, 0, NULL, NULL));
    ls_context_free(whole);
    ls_context_free(pieces);
    close_lesson(&l);
}

static void a_correlation_with_equal_scores_is_nan(void **state) {
    (void)state;
    lesson l = open_lesson("regress.json");
    ls_context *context = context_for(l.model, 1, 0);
    ls_dataset *data;
    ls_metrics *metrics;
    assert_ok(ls_dataset_create(&data, "equal.csv"));
    for (size_t i = 0; i < l.count; i++)
        assert_ok(ls_dataset_add_scored(data, &l.texts[i], 1, 0.1, i + 2));
    assert_ok(ls_evaluate(&metrics, context, data, NULL));
    assert_true(isnan(ls_metrics_value(metrics, "spearman")) && isnan(ls_metrics_value(metrics, "pearson")));
    assert_true(isfinite(ls_metrics_value(metrics, "loss")));
    ls_metrics_free(metrics);
    ls_dataset_free(data);
    ls_context_free(context);
    close_lesson(&l);
}

/* Both training a model of `task` and evaluating it refuse the data. */
static void assert_refused(const char *task, const ls_dataset *data, const char *words) {
    ls_model *model = model_for(task);
    ls_context *context = context_for(model, 1, 0);
    ls_recipe recipe = recipe_for(task);
    ls_trainer *trainer;
    ls_metrics *metrics;
    assert_fails(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL), LS_ERR_FORMAT, words);
    assert_fails(ls_evaluate(&metrics, context, data, NULL), LS_ERR_FORMAT, words);
    assert_true(!trainer && !metrics);
    ls_context_free(context);
    ls_model_free(model);
}

static void data_of_another_task_is_refused_by_line(void **state) {
    (void)state;
    lesson labelled = open_lesson("multi-label.json"), scored = open_lesson("regress.json");
    assert_refused("classify", labelled.data, "multi-label.json, line 2: the sample has 0 labels");
    assert_refused("regress", labelled.data, "multi-label.json, line 2: the sample has no score");
    assert_refused("classify", scored.data, "regress.json, line 2: the sample has 0 labels");
    assert_refused("multi-label", scored.data, "regress.json, line 2: the sample has a score");
    close_lesson(&labelled);
    close_lesson(&scored);
}

static void texts_and_pairs_do_not_mix(void **state) {
    (void)state;
    lesson l = open_lesson("pairs.json");
    ls_dataset *singles = DATASET("singles.csv", "good", "praise", "bad", "complaint");
    ls_trainer *trainer;
    assert_fails(ls_trainer_create(&trainer, l.model, l.data, singles, NULL, NULL), LS_ERR_FORMAT,
                 "one of pairs.json and singles.csv has pairs of texts");
    l.recipe.max_length = 4;
    assert_fails(ls_trainer_create(&trainer, l.model, l.data, NULL, &l.recipe, NULL), LS_ERR_ARGUMENT,
                 "a pair of texts needs at least 5 tokens");
    assert_ok(ls_dataset_add(l.data, text_of("good"), text_of("praise"), 40));
    assert_refused("classify", l.data, "pairs.json, line 40: the sample has 1 text");
    assert_refused("multi-label", l.data, "pairs.json, line 40: the sample has 1 text");
    ls_dataset_free(singles);
    close_lesson(&l);
}

static void a_score_that_is_no_number_adds_nothing(void **state) {
    (void)state;
    const double scores[] = {NAN, INFINITY, -2e15};
    ls_text text = text_of("good");
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "scores.csv"));
    for (size_t i = 0; i < LS_COUNT(scores); i++)
        assert_fails(ls_dataset_add_scored(data, &text, 1, scores[i], 7), LS_ERR_BAD_ROW,
                     "scores.csv, line 7: the score is");
    assert_int_equal(ls_dataset_size(data), 0);
    ls_dataset_free(data);
}

static void an_unknown_label_among_several_is_refused_by_line(void **state) {
    (void)state;
    lesson l = open_lesson("multi-label.json");
    const ls_text labels[] = {text_of("praise"), text_of("spam")};
    ls_context *context = context_for(l.model, 1, 0);
    ls_metrics *metrics;
    assert_ok(ls_dataset_add_texts(l.data, l.texts, 1, labels, 2, 40));
    assert_fails(ls_evaluate(&metrics, context, l.data, NULL), LS_ERR_FORMAT,
                 "multi-label.json, line 40: the label \"spam\" is not in the model");
    ls_context_free(context);
    close_lesson(&l);
}

static void multi_label_training_needs_two_labels(void **state) {
    (void)state;
    ls_model *model = load_fixture("bert-embedder");
    ls_recipe recipe = recipe_for("multi-label");
    ls_text text = text_of("good");
    ls_dataset *data;
    ls_trainer *trainer;
    assert_ok(ls_dataset_create(&data, "few.csv"));
    assert_ok(ls_dataset_add_texts(data, &text, 1, NULL, 0, 2));
    assert_fails(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL), LS_ERR_FORMAT,
                 "no sample of few.csv has a label");
    assert_ok(ls_dataset_add(data, text, text_of("spam"), 3));
    assert_fails(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL), LS_ERR_FORMAT,
                 "the only label in few.csv is \"spam\"");
    ls_dataset_free(data);
    ls_model_free(model);
}

static void a_model_without_the_head_is_refused(void **state) {
    (void)state;
    ls_model *embedder = load_fixture("bert-embedder"), *classifier = load_fixture("bert-classifier");
    ls_context *embedding = context_for(embedder, 1, 0), *classifying = context_for(classifier, 1, 0);
    ls_text text = text_of("good");
    float output;
    assert_fails(ls_predict_pairs(embedding, &text, &text, 1, NULL, &output), LS_ERR_UNSUPPORTED,
                 "bert-embedder has no head");
    assert_fails(ls_rerank(embedding, text, &text, 1, NULL, &output), LS_ERR_UNSUPPORTED,
                 "bert-embedder is for the task embed");
    assert_fails(ls_rerank(classifying, text, &text, 1, NULL, &output), LS_ERR_UNSUPPORTED,
                 "is for the task classify; reranking needs a cross-encoder");
    ls_context_free(embedding);
    ls_context_free(classifying);
    ls_model_free(embedder);
    ls_model_free(classifier);
}

static void regression_replaces_a_wider_head_only_when_told_or_with_a_warning(void **state) {
    (void)state;
    lesson l = open_lesson("regress.json");
    ls_path folder = copy_fixture("bert-classifier", "three-values");
    change_json(folder.text, "config.json", "{\"problem_type\": \"regression\"}");
    ls_model *wide = load_model(folder.text), *classifier = load_fixture("bert-classifier");
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, classifier, l.data, NULL, &l.recipe, NULL));
    assert_non_null(strstr(ls_trainer_warning(trainer, 0), "its last layer is dropped"));
    assert_null(ls_trainer_label(trainer, 1));
    ls_trainer_free(trainer);
    assert_fails(ls_trainer_create(&trainer, wide, l.data, NULL, &l.recipe, NULL), LS_ERR_UNSUPPORTED,
                 "regresses 3 values, and a sample has one score; --new-head");
    l.recipe.new_head = true;
    assert_ok(ls_trainer_create(&trainer, wide, l.data, NULL, &l.recipe, NULL));
    assert_null(ls_trainer_label(trainer, 1));
    ls_trainer_free(trainer);
    ls_model_free(wide);
    ls_model_free(classifier);
    close_lesson(&l);
}

#define FOR_TASK(test, task)                                                                                 \
    { #test ": " task, test, NULL, NULL, task ".json" }
#define FOR_EACH_TASK(test) FOR_TASK(test, "pairs"), FOR_TASK(test, "multi-label"), FOR_TASK(test, "regress")

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_EACH_TASK(training_follows_transformers),
        FOR_EACH_TASK(metrics_equal_scikit_learn_and_scipy),
        FOR_EACH_TASK(every_layout_trains_to_the_same_bits),
        cmocka_unit_test(reranking_is_predicting_pairs_in_any_batch),
        cmocka_unit_test(a_correlation_with_equal_scores_is_nan),
        cmocka_unit_test(data_of_another_task_is_refused_by_line),
        cmocka_unit_test(texts_and_pairs_do_not_mix),
        cmocka_unit_test(a_score_that_is_no_number_adds_nothing),
        cmocka_unit_test(an_unknown_label_among_several_is_refused_by_line),
        cmocka_unit_test(multi_label_training_needs_two_labels),
        cmocka_unit_test(a_model_without_the_head_is_refused),
        cmocka_unit_test(regression_replaces_a_wider_head_only_when_told_or_with_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
