/* The public graph API: what it refuses, and how its models meet the trainer's folders and the other calls.
 */
#include "support/models.h"

#include <lockstep/lockstep.h>
#include <math.h>
#include <stdio.h>

enum {
    IDS = 5,
    LONGEST = 4,
    WIDTH = 6
};

/* A graph with one tensor of each kind. */
typedef struct parts {
    ls_graph *g;
    ls_tensor table, vector, tokens, pooled;
} parts;

static parts begin(void) {
    parts p;
    assert_ok(ls_graph_create(&p.g));
    p.table = ls_graph_matrix(p.g, "table", IDS, WIDTH, 1);
    p.vector = ls_graph_vector(p.g, "vector", WIDTH, 1);
    p.tokens = ls_graph_embed_ids(p.g, p.table);
    p.pooled = ls_graph_pool(p.g, p.tokens, "mean");
    return p;
}

static void assert_graph_refused(parts p, ls_tensor made, const char *words) {
    assert_int_equal(made, 0);
    assert_int_equal(ls_graph_softmax(p.g, p.tokens), 0);
    ls_model *model;
    assert_fails(ls_model_load(&model, "no such folder"), LS_ERR_NOT_FOUND, ""); /* replaces the message */
    assert_fails(ls_model_create(&model, p.g, p.pooled, 0, NULL), LS_ERR_ARGUMENT, words);
    assert_null(model);
    ls_graph_free(p.g);
}

#define REFUSED(call, words) (p = begin(), assert_graph_refused(p, call, words))

static void a_bad_call_fails_the_graph_and_is_named(void **state) {
    (void)state;
    parts p, other = begin();
    REFUSED(ls_graph_add(p.g, p.tokens, other.tokens),
            "ls_graph_add(), for the graph's tensor 5: b is not a tensor of this graph");
    REFUSED(ls_graph_softmax(p.g, 0), "x is not a tensor of this graph");
    REFUSED(ls_graph_softmax(p.g, p.pooled + 1), "x is not a tensor of this graph");
    REFUSED(ls_graph_softmax(p.g, p.table),
            "x must be a value with a row for each token or sample, but is a matrix");
    REFUSED(ls_graph_softmax(p.g, ls_graph_cross_entropy(p.g, p.pooled)), "but is a loss");
    REFUSED(ls_graph_add(p.g, p.tokens, p.pooled), "b must be a value with a row for each token");
    REFUSED(ls_graph_join(p.g, p.pooled, p.tokens), "b must be a value with a row for each sample");
    REFUSED(ls_graph_add(p.g, p.tokens, ls_graph_gate(p.g, p.tokens, "relu")), "a is 6 wide, and b 3");
    REFUSED(ls_graph_linear(p.g, p.tokens, ls_graph_matrix(p.g, "w", 6, 2, 1), 0), "must be [outputs, 6]");
    REFUSED(ls_graph_linear(p.g, p.tokens, p.table, p.vector), "the bias has 6 elements, but needs 5");
    REFUSED(ls_graph_linear(p.g, p.tokens, p.tokens, 0), "the weight must be a matrix");
    REFUSED(ls_graph_layer_norm(p.g, p.tokens, p.table, 0, 1e-5F), "the weight must be a vector");
    REFUSED(ls_graph_rms_norm(p.g, p.tokens, p.vector, 0), "epsilon is 0");
    REFUSED(ls_graph_gate(p.g, ls_graph_linear(p.g, p.tokens, p.table, 0), "relu"), "no halves");
    REFUSED(ls_graph_activate(p.g, p.tokens, "swish"), "no activation \"swish\"; there are: gelu, ");
    REFUSED(ls_graph_pool(p.g, p.tokens, NULL), "no mode \"\"; there are: first, max, mean, last");
    REFUSED(ls_graph_pool(p.g, p.pooled, "max"), "a row for each token, but");
    REFUSED(ls_graph_dropout(p.g, p.tokens, 1), "the rate is 1");
    REFUSED(ls_graph_scale(p.g, p.tokens, NAN), "the factor is nan");
    REFUSED(ls_graph_attention(p.g, p.tokens, 0, false, 0), "the number of heads is 0");
    REFUSED(ls_graph_attention(p.g, p.tokens, 4, false, 0), "for 4 heads it must be a multiple of 12");
    REFUSED(ls_graph_attention(p.g, p.pooled, 2, false, 0), "qkv must be a value with a row for each token");
    REFUSED(ls_graph_rotary(p.g, p.tokens, 2, 100), "multiple of 12");
    REFUSED(ls_graph_matrix(p.g, "table", 1, 1, 1), "called table already");
    REFUSED(ls_graph_matrix(p.g, "../w", 1, 1, 1), "the name \"../w\" must be");
    REFUSED(ls_graph_vector(p.g, "__metadata__", 1, 1), "must be");
    REFUSED(ls_graph_vector(p.g, NULL, 1, 1), "the name \"\"");
    REFUSED(ls_graph_matrix(p.g, "w", SIZE_MAX, 1, 1), "the height is");
    REFUSED(ls_graph_matrix(p.g, "w", 1 << 20, 1 << 20, 1), "w has more than 1073741824 elements");
    REFUSED(ls_graph_features(p.g, 3, false), "reads ids, so it cannot read features");
    REFUSED(ls_graph_embed_ids(p.g, ls_graph_matrix(p.g, "w", 2, 2, 1)), "an earlier one for ids has 5");
    p = begin();
    ls_tensor x = p.tokens;
    for (size_t i = 0; i < 1 << 14; i++)
        x = ls_graph_softmax(p.g, x);
    assert_graph_refused(p, x, "at most 16384 tensors");
    assert_int_equal(ls_graph_linear(NULL, other.tokens, other.table, other.vector), 0);
    assert_int_equal(ls_graph_matrix(NULL, "w", 1, 1, 1), 0);
    ls_graph_free(other.g);
}

/* The allocator is likely to give the second graph the first's address. */
static void a_tensor_of_a_freed_graph_is_refused(void **state) {
    (void)state;
    for (size_t i = 0; i < 20; i++) {
        parts freed = begin();
        ls_tensor stale = ls_graph_softmax(freed.g, freed.tokens);
        ls_graph_free(freed.g);
        parts p = begin();
        assert_int_not_equal(ls_graph_unit_length(p.g, p.tokens), 0);
        assert_graph_refused(p, ls_graph_scale(p.g, stale, 2), "x is not a tensor of this graph");
    }
}

static void a_model_needs_an_input_and_ends_that_learn(void **state) {
    (void)state;
    parts p = begin();
    ls_model *model;
    assert_fails(ls_model_create(&model, p.g, p.table, 0, NULL), LS_ERR_ARGUMENT, "the output must be");
    assert_fails(ls_model_create(&model, p.g, p.pooled, p.pooled, NULL), LS_ERR_ARGUMENT,
                 "the loss must be a loss");
    assert_fails(ls_model_create(&model, p.g, p.pooled, 0, "absent"), LS_ERR_NOT_FOUND,
                 "absent is not a folder");
    ls_graph_free(p.g);

    ls_graph *g;
    assert_ok(ls_graph_create(&g));
    ls_tensor places = ls_graph_embed_positions(g, ls_graph_matrix(g, "places", 2, 2, 1));
    assert_fails(ls_model_create(&model, g, places, 0, NULL), LS_ERR_ARGUMENT, "neither ids nor features");
    ls_tensor loss = ls_graph_squared_error(g, ls_graph_features(g, 2, true));
    assert_fails(ls_model_create(&model, g, places, loss, NULL), LS_ERR_ARGUMENT,
                 "the loss depends on no parameter");
    ls_graph_free(g);
}

/* It gives each token a class. */
static ls_status make_tagger(ls_model **out, const char *folder, size_t longest, float dropout) {
    parts p = begin();
    ls_tensor x = ls_graph_embed_positions(p.g, ls_graph_matrix(p.g, "places", longest, WIDTH, 1));
    x = ls_graph_dropout(p.g, ls_graph_add(p.g, x, p.tokens), dropout);
    ls_tensor logits = ls_graph_linear(p.g, x, p.table, 0);
    ls_status status = ls_model_create(out, p.g, logits, ls_graph_cross_entropy(p.g, logits), folder);
    ls_graph_free(p.g);
    return status;
}

/* It gives a pair of numbers a probability. */
static ls_model *make_detector(const char *folder) {
    ls_graph *g;
    assert_ok(ls_graph_create(&g));
    ls_tensor x = ls_graph_features(g, 2, false);
    x = ls_graph_linear(g, x, ls_graph_matrix(g, "w", 1, 2, 1), 0);
    ls_tensor loss = ls_graph_binary_cross_entropy(g, x);
    ls_model *model;
    assert_ok(ls_model_create(&model, g, ls_graph_activate(g, x, "sigmoid"), loss, folder));
    ls_graph_free(g);
    return model;
}

static const int32_t counting[] = {0, 1, 2, 3, 4};
static const ls_sample good = {counting, LONGEST, .labels = (const int32_t[]){1, 2, -1, 4},
                               .label_count = LONGEST};

static ls_dataset *data_of(ls_sample sample) {
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "numbers"));
    assert_ok(ls_dataset_add_sample(data, &sample, 7));
    return data;
}

static void assert_sample_refused(const ls_model *model, ls_sample sample, const char *words) {
    ls_dataset *data = data_of(sample);
    ls_trainer *trainer;
    assert_fails(ls_trainer_create(&trainer, model, data, NULL, NULL, NULL), LS_ERR_FORMAT, words);
    ls_dataset_free(data);
}

static void a_bad_sample_is_named_with_its_cause(void **state) {
    (void)state;
    ls_model *model;
    assert_ok(make_tagger(&model, NULL, LONGEST, 0));
    assert_sample_refused(model, (ls_sample){(int32_t[]){1, 5}, 2, .labels = counting, .label_count = 2},
                          "numbers, line 7: ids[1] is 5; it must be from 0 to 4");
    assert_sample_refused(model, (ls_sample){(int32_t[]){-1}, 1, .labels = counting, .label_count = 1},
                          "ids[0] is -1");
    assert_sample_refused(model, (ls_sample){counting, 1, .labels = (int32_t[]){5}, .label_count = 1},
                          "labels[0] is 5; it must be from -1 to 4");
    assert_sample_refused(model, (ls_sample){counting, 2, .labels = counting, .label_count = 1},
                          "has 1 labels, but the graph reads 2");
    assert_sample_refused(model, (ls_sample){counting, 5, .labels = counting, .label_count = 5},
                          "has 5 tokens; the graph takes from 1 to 4");
    assert_sample_refused(model, (ls_sample){0}, "has 0 tokens");
    ls_model_free(model);

    model = make_detector(NULL);
    const float pair[] = {0.5F, 2};
    assert_sample_refused(model, good, "has 4 ids, but the graph reads 0");
    assert_sample_refused(model, (ls_sample){.features = pair, .feature_count = 1}, "has 1 features");
    assert_sample_refused(model, (ls_sample){.features = (float[]){0, INFINITY}, .feature_count = 2},
                          "features[1] is inf");
    assert_sample_refused(model, (ls_sample){.features = pair, .feature_count = 2}, "has 0 targets");
    assert_sample_refused(
        model, (ls_sample){.features = pair, .feature_count = 2, .targets = pair + 1, .target_count = 1},
        "targets[0] is 2; it must be from 0 to 1");
    ls_model_free(model);

    ls_dataset *data = data_of(good);
    assert_fails(ls_dataset_add_sample(data, &(ls_sample){.id_count = 1}, 1), LS_ERR_ARGUMENT,
                 "they are NULL");
    assert_fails(ls_dataset_add_sample(data, &(ls_sample){counting, .id_count = SIZE_MAX}, 1),
                 LS_ERR_ARGUMENT, "at most");
    assert_fails(ls_dataset_add(data, text_of("a"), text_of("b"), 1), LS_ERR_ARGUMENT,
                 "both texts and numbers");
    ls_dataset_free(data);
}

/* Trains in the scratch folder `name`, or continues there. `hash` may be NULL. */
static ls_status fit_tagger(const char *name, float dropout, int64_t stop_after, char *hash) {
    ls_model *model;
    assert_ok(make_tagger(&model, NULL, LONGEST, dropout));
    ls_dataset *data = data_of(good);
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.max_steps = 60;
    recipe.learning_rate = 0.1;
    ls_folder_options folder;
    ls_folder_options_init(&folder, sizeof folder);
    folder.resume = true;
    ls_fit_options options;
    ls_fit_options_init(&options, sizeof options);
    options.stop_after = stop_after;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL));
    ls_status status = ls_trainer_open(trainer, scratch_path(name).text, &folder);
    if (status == LS_OK)
        status = ls_trainer_fit(trainer, &options);
    if (hash)
        snprintf(hash, LS_FINGERPRINT_SIZE, "%s", ls_trainer_weights_hash(trainer));
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    ls_model_free(model);
    return status;
}

static void a_run_resumes_to_the_same_bytes_and_only_with_its_own_graph(void **state) {
    (void)state;
    char unbroken[LS_FINGERPRINT_SIZE], resumed[LS_FINGERPRINT_SIZE];
    assert_ok(fit_tagger("unbroken", 0.1F, 0, unbroken));
    assert_ok(fit_tagger("resumed", 0.1F, 25, resumed));
    assert_string_equal(resumed, "");
    assert_fails(fit_tagger("resumed", 0.2F, 0, NULL), LS_ERR_ARGUMENT, "the model was");
    assert_ok(fit_tagger("resumed", 0.1F, 0, resumed));
    assert_string_equal(resumed, unbroken);
}

/* An earlier lockstep paused it after 25 steps. */
static void a_stored_checkpoint_resumes_to_the_same_bytes(void **state) {
    (void)state;
    char unbroken[LS_FINGERPRINT_SIZE], resumed[LS_FINGERPRINT_SIZE];
    copy_whole_fixture("stored/graph-paused", "stored");
    assert_fails(fit_tagger("stored", 0.2F, 0, NULL), LS_ERR_ARGUMENT, "the model was");
    assert_ok(fit_tagger("stored", 0.1F, 0, resumed));
    assert_ok(fit_tagger("fresh", 0.1F, 0, unbroken));
    assert_string_equal(resumed, unbroken);
}

/* Checkpoints store it, so later releases must find the same. */
static void a_graph_keeps_its_fingerprint(void **state) {
    (void)state;
    ls_model *model;
    char fingerprint[LS_FINGERPRINT_SIZE];
    assert_ok(make_tagger(&model, NULL, LONGEST, 0.1F));
    assert_ok(ls_model_fingerprint(model, fingerprint));
    assert_string_equal(fingerprint, "139daad796ab3879cfe40e3749fc1dc4");
    ls_model_free(model);
}

static void saved_weights_load_into_a_graph_that_fits_them(void **state) {
    (void)state;
    ls_path folder = scratch_path("tagger");
    assert_ok(fit_tagger("tagger", 0, 0, NULL));
    ls_model *model;
    assert_fails(ls_model_load(&model, folder.text), LS_ERR_UNSUPPORTED, "ls_model_create()");
    assert_fails(make_tagger(&model, folder.text, 3, 0), LS_ERR_FORMAT,
                 "places has shape [4, 6], but the graph implies [3, 6]");
    parts p = begin();
    assert_ok(ls_model_create(&model, p.g, p.pooled, 0, folder.text));
    ls_dataset *data = data_of(good);
    ls_trainer *trainer;
    assert_fails(ls_trainer_create(&trainer, model, data, NULL, NULL, NULL), LS_ERR_ARGUMENT,
                 "without a loss");
    ls_model_free(model);
    ls_graph_vector(p.g, "more", 1, 0);
    assert_fails(ls_model_create(&model, p.g, p.pooled, 0, folder.text), LS_ERR_FORMAT,
                 "lack more, which the graph calls for");
    ls_graph_free(p.g);

    assert_ok(make_tagger(&model, folder.text, LONGEST, 0));
    assert_ok(ls_trainer_create(&trainer, model, data, data, NULL, NULL));
    assert_string_equal(ls_trainer_recipe(trainer)->task, "graph");
    const ls_metrics *none = ls_trainer_metrics(trainer);
    assert_true(!none && isnan(ls_metrics_value(none, "samples")));
    assert_true(!ls_metrics_name(none, 0) && !ls_metrics_class(none, 0));
    assert_ok(ls_trainer_validate(trainer));
    assert_true(ls_metrics_value(ls_trainer_metrics(trainer), "accuracy") == 1);
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    ls_model_free(model);
}

/* The first of an embedding's normalised elements, by the weight of that name in an early BERT's file. */
static ls_status normalise_by(const char *name, float *first) {
    ls_graph *g;
    assert_ok(ls_graph_create(&g));
    ls_tensor x =
        ls_graph_embed_ids(g, ls_graph_matrix(g, "bert.embeddings.word_embeddings.weight", 170, 40, 1));
    x = ls_graph_layer_norm(g, x, ls_graph_vector(g, name, 40, 1), 0, 1e-5F);
    ls_model *model;
    ls_status status = ls_model_create(&model, g, x, 0, LS_FIXTURES "/bert-legacy");
    ls_graph_free(g);
    if (status != LS_OK)
        return status;
    ls_context *context;
    float row[40];
    assert_ok(ls_context_create(&context, model, NULL));
    assert_ok(ls_predict_samples(context, &(ls_sample){counting + 1, .id_count = 1}, 1, NULL, row, 40));
    *first = row[0];
    ls_context_free(context);
    ls_model_free(model);
    return LS_OK;
}

static void an_old_name_stands_only_for_its_own_tensor(void **state) {
    (void)state;
    float weight = 0, gamma = 0, bias = 0, beta = 0;
    assert_ok(normalise_by("bert.embeddings.LayerNorm.weight", &weight));
    assert_ok(normalise_by("bert.embeddings.LayerNorm.gamma", &gamma));
    assert_ok(normalise_by("bert.embeddings.LayerNorm.bias", &bias));
    assert_ok(normalise_by("bert.embeddings.LayerNorm.beta", &beta));
    assert_true(weight == gamma && bias == beta && gamma != beta);
    assert_fails(normalise_by("bert.embeddings.LayerNorm.scale", &weight), LS_ERR_FORMAT, "lack");
}

static void features_can_be_held_out_and_learnt(void **state) {
    (void)state;
    ls_model *model = make_detector(NULL);
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "pairs"));
    for (int i = 0; i < 100; i++) {
        int first = i / 10, second = i % 10;
        float pair[] = {(float)first, (float)second + 0.5F}, greater = (float)(first > second);
        ls_sample sample = {.features = pair, .feature_count = 2, .targets = &greater, .target_count = 1};
        assert_ok(ls_dataset_add_sample(data, &sample, (uint64_t)i + 1));
    }
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.eval_fraction = 0.2;
    recipe.learning_rate = 0.2;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL));
    assert_int_equal(ls_trainer_progress(trainer)->eval_size, 20);
    assert_ok(ls_trainer_fit(trainer, NULL));
    assert_true(ls_metrics_value(ls_trainer_metrics(trainer), "loss") < 0.2);
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    ls_model_free(model);
}

enum {
    MANY = 2048
};

/* One step of a perceptron, on a batch of MANY rows of features. */
static ls_status step_within(uint64_t limit, size_t inputs, size_t hidden, ls_progress *progress) {
    ls_graph *g;
    assert_ok(ls_graph_create(&g));
    ls_tensor x = ls_graph_features(g, inputs, false);
    x = ls_graph_activate(g, ls_graph_linear(g, x, ls_graph_matrix(g, "up", hidden, inputs, 1), 0), "tanh");
    x = ls_graph_linear(g, x, ls_graph_matrix(g, "down", 1, hidden, 0.01F), 0);
    ls_model *model;
    assert_ok(ls_model_create(&model, g, x, ls_graph_squared_error(g, x), NULL));
    ls_graph_free(g);
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "rows"));
    float row[MANY] = {0};
    for (size_t i = 0; i < MANY; i++) {
        row[0] = (float)i / MANY;
        ls_sample sample = {.features = row, .feature_count = inputs, .targets = row, .target_count = 1};
        assert_ok(ls_dataset_add_sample(data, &sample, i + 1));
    }
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.batch_size = MANY;
    ls_layout layout = {sizeof layout, .threads = 1, .max_memory = limit};
    ls_trainer *trainer;
    ls_status status = ls_trainer_create(&trainer, model, data, NULL, &recipe, &layout);
    if (status == LS_OK) {
        assert_ok(ls_trainer_step(trainer));
        *progress = *ls_trainer_progress(trainer);
    }
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    ls_model_free(model);
    return status;
}

static void rows_of_features_are_cut_into_chunks_to_fit_a_memory_limit(void **state) {
    (void)state;
    ls_progress whole = {0}, cut = {0};
    assert_ok(step_within(0, 1, MANY, &whole));
    assert_ok(step_within(44 << 20, 1, MANY, &cut));
    assert_true(whole.activation_bytes > 16 << 20 && cut.activation_bytes < 8 << 20);
    assert_true(cut.loss == whole.loss && cut.grad_norm == whole.grad_norm);
}

/* They take 16 MiB, and the batch's copy as much again. */
static void features_count_against_a_memory_limit(void **state) {
    (void)state;
    ls_progress progress;
    assert_fails(step_within(64 << 20, MANY, 1, &progress), LS_ERR_ARGUMENT, "the memory limit is 64 MiB");
    assert_ok(step_within(96 << 20, MANY, 1, &progress));
}

static void count_line(void *lines, const char *line) {
    *(size_t *)lines += strstr(line, "Training") || strstr(line, "Inference");
}

static ls_status count_value(void *values, const ls_seen_value *value) {
    *(size_t *)values += value->rows == LONGEST;
    return LS_OK;
}

static void calls_for_other_models_refuse_a_graph(void **state) {
    (void)state;
    assert_ok(fit_tagger("other", 0, 0, NULL));
    ls_model *model;
    ls_context *context;
    assert_ok(make_tagger(&model, scratch_path("other").text, LONGEST, 0));
    assert_ok(ls_context_create(&context, model, NULL));
    assert_string_equal(ls_model_task(model), "graph");
    assert_int_equal(ls_model_parameter_count(model), (IDS + 1 + LONGEST) * WIDTH);
    assert_int_equal(ls_model_embedding_size(model) + ls_model_label_count(model), 0);
    ls_text text = text_of("words");
    float out[LONGEST * IDS];
    ls_entities *entities;
    assert_fails(ls_embed(context, &text, 1, NULL, out), LS_ERR_UNSUPPORTED, "see ls_predict_samples()");
    assert_fails(ls_predict(context, &text, 1, NULL, out), LS_ERR_UNSUPPORTED, "reads numbers, not texts");
    assert_fails(ls_embed_images(context, NULL, 0, NULL, out), LS_ERR_UNSUPPORTED,
                 "reads numbers, not images");
    assert_fails(ls_rerank(context, text, &text, 1, NULL, out), LS_ERR_UNSUPPORTED, "the task graph");
    assert_fails(ls_score_texts(context, &text, 1, NULL, out, &(size_t){0}), LS_ERR_UNSUPPORTED, "graph");
    assert_fails(ls_tag_texts(&entities, context, &text, 1, NULL), LS_ERR_UNSUPPORTED, "graph");
    assert_fails(ls_check_prompt(context, text, NULL), LS_ERR_UNSUPPORTED, "graph");
    assert_fails(ls_predict_samples(context, &good, 1, NULL, out, 19), LS_ERR_ARGUMENT,
                 "are 20 floats, and there is room for 19");
    assert_fails(
        ls_predict_samples(context, (ls_sample[]){good, {(int32_t[]){9}, .id_count = 1}}, 2, NULL, out, 20),
        LS_ERR_FORMAT, "samples[1]: ids[0] is 9");
    assert_ok(ls_predict_samples(context, NULL, 0, NULL, NULL, 0));

    size_t titles = 0, values = 0;
    assert_ok(ls_model_list_plans(model, NULL, NULL, count_line, &titles));
    assert_int_equal(titles, 2);
    assert_ok(ls_context_watch(context, count_value, &values));
    assert_ok(ls_predict_samples(context, &good, 1, NULL, out, LS_COUNT(out)));
    assert_true(values > 0);
    ls_context_free(context);
    ls_model_free(model);

    assert_ok(make_tagger(&model, NULL, LONGEST, 0));
    assert_ok(ls_context_create(&context, model, NULL));
    assert_fails(ls_predict_samples(context, &good, 1, NULL, out, 20), LS_ERR_UNSUPPORTED,
                 "can only be trained");
    ls_context_free(context);
    ls_model_free(model);
}

static void texts_and_numbers_do_not_mix(void **state) {
    (void)state;
    ls_model *tagger, *bert;
    assert_ok(make_tagger(&tagger, NULL, LONGEST, 0));
    assert_ok(ls_model_load(&bert, LS_FIXTURES "/bert-embedder"));
    ls_dataset *numbers = data_of(good), *texts;
    assert_ok(ls_dataset_create(&texts, "words"));
    assert_ok(ls_dataset_add(texts, text_of("a"), text_of("b"), 1));
    ls_trainer *trainer;
    assert_fails(ls_trainer_create(&trainer, bert, numbers, NULL, NULL, NULL), LS_ERR_ARGUMENT,
                 "numbers has numbers, and the task classify needs texts");
    assert_fails(ls_trainer_create(&trainer, tagger, numbers, texts, NULL, NULL), LS_ERR_ARGUMENT,
                 "words has texts, and the task graph needs numbers");
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = "graph";
    assert_fails(ls_trainer_create(&trainer, bert, numbers, NULL, &recipe, NULL), LS_ERR_ARGUMENT,
                 "ls_model_create()");
    recipe.lora_rank = 2;
    assert_fails(ls_trainer_create(&trainer, tagger, numbers, NULL, &recipe, NULL), LS_ERR_UNSUPPORTED,
                 "LoRA");
    assert_ok(ls_trainer_create(&trainer, tagger, numbers, NULL, NULL, NULL));
    assert_fails(ls_trainer_predict(trainer, &(ls_text){"a", 1}, NULL, 1, &(float){0}), LS_ERR_UNSUPPORTED,
                 "the task graph");
    ls_trainer_free(trainer);
    ls_context *context;
    assert_ok(ls_context_create(&context, bert, NULL));
    assert_fails(ls_predict_samples(context, NULL, 0, NULL, NULL, 0), LS_ERR_UNSUPPORTED,
                 "reads texts, not numbers");
    ls_context_free(context);
    ls_dataset_free(numbers);
    ls_dataset_free(texts);
    ls_model_free(tagger);
    ls_model_free(bert);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_call_fails_the_graph_and_is_named),
        cmocka_unit_test(a_tensor_of_a_freed_graph_is_refused),
        cmocka_unit_test(a_model_needs_an_input_and_ends_that_learn),
        cmocka_unit_test(a_bad_sample_is_named_with_its_cause),
        cmocka_unit_test(a_run_resumes_to_the_same_bytes_and_only_with_its_own_graph),
        cmocka_unit_test(a_stored_checkpoint_resumes_to_the_same_bytes),
        cmocka_unit_test(a_graph_keeps_its_fingerprint),
        cmocka_unit_test(saved_weights_load_into_a_graph_that_fits_them),
        cmocka_unit_test(an_old_name_stands_only_for_its_own_tensor),
        cmocka_unit_test(features_can_be_held_out_and_learnt),
        cmocka_unit_test(rows_of_features_are_cut_into_chunks_to_fit_a_memory_limit),
        cmocka_unit_test(features_count_against_a_memory_limit),
        cmocka_unit_test(calls_for_other_models_refuse_a_graph),
        cmocka_unit_test(texts_and_numbers_do_not_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
