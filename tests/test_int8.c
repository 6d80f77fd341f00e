/* Whole models in int8 and with 16-bit weights: near f32, and the same bits however they are run. */
#include "core/hash.h"
#include "models/model.h"
#include "support/runs.h"

#include <math.h>
#include <pthread.h>

#define LAYOUT(...)                                                                                          \
    { .size = sizeof(ls_layout), __VA_ARGS__ }

static const ls_layout layouts[] = {
    LAYOUT(.threads = 1),
    LAYOUT(.threads = 3, .micro_batch = 2),
    LAYOUT(.threads = 2, .no_fuse = true),
    LAYOUT(.threads = 1, .isa = "portable"),
    LAYOUT(.threads = 2, .stages = 2),
};

static const ls_text texts[] = {
    {"the film was not very good", 26}, {"a", 1}, {"a good film, and a bad one", 26}};

enum {
    TEXTS = LS_COUNT(texts),
    NEW_TOKENS = 12,
    SMALL_STACK = 128 << 10 /* what musl gives a thread */
};

static ls_context *context_for(const ls_model *model, const ls_layout *layout) {
    ls_context *context;
    assert_ok(ls_context_create(&context, model, layout));
    return context;
}

static size_t result_width(const ls_model *model) {
    return ls_model_label_count(model) ? ls_model_label_count(model) : ls_model_embedding_size(model);
}

static float *infer(const ls_model *model, const ls_layout *layout, const char *precision, size_t at_a_time) {
    ls_context *context = context_for(model, layout);
    ls_inference_options options = {.size = sizeof options, .precision = precision};
    float *results = guarded(TEXTS * result_width(model) * sizeof *results);
    for (size_t i = 0; i < TEXTS; i += at_a_time)
        assert_ok((ls_model_label_count(model) ? ls_predict : ls_embed)(
            context, texts + i, at_a_time, &options, results + i * result_width(model)));
    ls_context_free(context);
    return results;
}

static double relative_distance(const float *got, const float *wanted, size_t count) {
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(got[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    return sqrt(error / size);
}

/* A value is off by up to 1/254 of its row's peak, and a dozen products each add their share. */
static void assert_near_but_not_equal(const float *got, const float *wanted, size_t count) {
    double distance = relative_distance(got, wanted, count);
    if (!(distance > 0 && distance < 0.05))
        fail_msg("int8 is %g from f32", distance);
}

static void int8_is_near_f32_and_the_same_alone_or_in_any_batch(void **state) {
    (void)state;
    const char *const names[] = {
        "bert-classifier",          "distilbert-classifier", "bert-embedder",
        "architectures/albert",     "architectures/electra", "architectures/mobilebert",
        "architectures/modernbert", "architectures/mpnet"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_model *model = load_fixture(names[i]);
        size_t size = TEXTS * result_width(model);
        const float *alone = infer(model, &layouts[0], "int8", 1);
        assert_near_but_not_equal(alone, infer(model, &layouts[0], "f32", 1), size);
        for (size_t l = 0; l < LS_COUNT(layouts); l++)
            assert_same_bits(infer(model, &layouts[l], "int8", TEXTS), alone, size, "%s, layout %zu\n",
                             names[i], l);
        ls_model_free(model);
    }
}

/* Writes result_width() numbers for each of TEXTS samples. */
typedef void task(ls_context *context, const ls_inference_options *options, float *results);

static const float *run_task(task *run, const ls_model *model, const ls_layout *layout,
                             const char *precision) {
    ls_context *context = context_for(model, layout);
    float *results = guarded(TEXTS * result_width(model) * sizeof *results);
    memset(results, 0, TEXTS * result_width(model) * sizeof *results);
    run(context, &(ls_inference_options){.size = sizeof(ls_inference_options), .precision = precision},
        results);
    ls_context_free(context);
    return results;
}

/* Frees the model. */
static void check_task(task *run, ls_model *model) {
    size_t size = TEXTS * result_width(model);
    const float *first = run_task(run, model, &layouts[0], "int8");
    assert_near_but_not_equal(first, run_task(run, model, &layouts[0], "f32"), size);
    for (size_t l = 1; l < LS_COUNT(layouts); l++)
        assert_same_bits(run_task(run, model, &layouts[l], "int8"), first, size, "%s, layout %zu\n",
                         model->folder, l);
    ls_model_free(model);
}

static void rerank(ls_context *context, const ls_inference_options *options, float *results) {
    assert_ok(ls_rerank(context, texts[0], texts, TEXTS, options, results));
}

static void classify_images(ls_context *context, const ls_inference_options *options, float *results) {
    const char *const names[TEXTS] = {"images/kinds/rgb.jpg", "images/kinds/grey.jpg",
                                      "images/kinds/xmp.png"};
    ls_bytes images[TEXTS];
    char *files[TEXTS];
    for (size_t i = 0; i < TEXTS; i++) {
        assert_ok(ls_read_file(fixture_path(names[i]).text, LS_MAX_IMAGE_BYTES, &files[i], &images[i].size));
        images[i].data = files[i];
    }
    assert_ok(ls_predict_images(context, images, TEXTS, options, results));
    for (size_t i = 0; i < TEXTS; i++)
        ls_free(files[i]);
}

/* The score of each text's first entity. */
static void tag(ls_context *context, const ls_inference_options *options, float *results) {
    ls_entities *found;
    assert_ok(ls_tag_texts(&found, context, texts, TEXTS, options));
    for (size_t i = 0; i < TEXTS; i++)
        if (ls_entities_get(found, i, 0))
            results[i] = (float)ls_entities_get(found, i, 0)->score;
    ls_entities_free(found);
}

static ls_model *load_tagger(void) {
    ls_path copy = copy_fixture("bert-classifier", "tagger");
    change_json(copy.text, "config.json", "{\"architectures\": [\"BertForTokenClassification\"]}");
    return load_model(copy.text);
}

static void reranking_tagging_and_images_work_in_int8(void **state) {
    (void)state;
    check_task(rerank, load_fixture("tasks/regressor"));
    check_task(tag, load_tagger());
    if (LS_IMAGES) {
        check_task(classify_images, load_fixture("vision/vit"));
        check_task(classify_images, load_fixture("vision/resnet-basic"));
    }
}

static const char *const all_precisions[] = {"int8", "f32", "f16", "bf16"};

/* Embeds in each precision, from `first` on and round again. */
typedef struct caller {
    ls_context *context;
    size_t first;
    float *results[LS_COUNT(all_precisions)];
    ls_status status;
    pthread_t thread;
} caller;

static void *call_in_every_precision(void *argument) {
    caller *own = argument;
    for (size_t i = 0; i < 2 * LS_COUNT(all_precisions) && own->status == LS_OK; i++) {
        size_t p = (own->first + i) % LS_COUNT(all_precisions);
        ls_inference_options options = {.size = sizeof options, .precision = all_precisions[p]};
        own->status = ls_embed(own->context, texts, TEXTS, &options, own->results[p]);
    }
    return NULL;
}

static void threads_with_small_stacks_share_a_model_in_every_precision(void **state) {
    (void)state;
    ls_model *shared = load_fixture("bert-pooling"), *alone = load_fixture("bert-pooling");
    size_t size = TEXTS * result_width(shared);
    pthread_attr_t small;
    pthread_attr_init(&small);
    assert_int_equal(pthread_attr_setstacksize(&small, SMALL_STACK), 0);
    caller callers[LS_COUNT(layouts)];
    for (size_t l = 0; l < LS_COUNT(layouts); l++) {
        callers[l] = (caller){.context = context_for(shared, &layouts[l]), .first = l};
        for (size_t p = 0; p < LS_COUNT(all_precisions); p++)
            callers[l].results[p] = guarded(size * sizeof(float));
        assert_int_equal(pthread_create(&callers[l].thread, &small, call_in_every_precision, &callers[l]), 0);
    }
    for (size_t l = 0; l < LS_COUNT(layouts); l++)
        pthread_join(callers[l].thread, NULL);
    for (size_t l = 0; l < LS_COUNT(layouts); l++) {
        assert_int_equal(callers[l].status, LS_OK);
        for (size_t p = 0; p < LS_COUNT(all_precisions); p++)
            assert_same_bits(callers[l].results[p], infer(alone, &layouts[0], all_precisions[p], TEXTS), size,
                             "%s, layout %zu\n", all_precisions[p], l);
        ls_context_free(callers[l].context);
    }
    pthread_attr_destroy(&small);
    ls_model_free(shared);
    ls_model_free(alone);
}

typedef struct heard {
    uint64_t hashes[TEXTS]; /* of every step's logits */
    float *first_logits;
    size_t logit_count;
} heard;

static ls_status note(void *user, const ls_continuation *step) {
    heard *all = user;
    size_t bytes = step->logit_count * sizeof *step->logits;
    all->hashes[step->index] = XXH3_64bits_withSeed(step->logits, bytes, all->hashes[step->index]);
    if (step->index == 0 && step->id_count == 1)
        all->first_logits = memcpy(guarded(bytes), step->logits, bytes);
    all->logit_count = step->logit_count;
    return LS_OK;
}

static heard generate(const ls_model *model, const ls_layout *layout, const char *precision, bool no_cache) {
    ls_context *context = context_for(model, layout);
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.precision = precision;
    options.no_cache = no_cache;
    options.max_new_tokens = NEW_TOKENS;
    options.ignore_end_of_text = true;
    heard all = {0};
    assert_ok(ls_generate(context, texts, TEXTS, &options, note, &all));
    ls_context_free(context);
    return all;
}

static double language_loss(const ls_model *model, const ls_layout *layout, const char *precision) {
    ls_context *context = context_for(model, layout);
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "corpus"));
    for (size_t i = 0; i < TEXTS; i++)
        assert_ok(ls_dataset_add_texts(data, &texts[i], 1, NULL, 0, i + 1));
    ls_metrics *metrics;
    assert_ok(
        ls_evaluate(&metrics, context, data,
                    &(ls_inference_options){.size = sizeof(ls_inference_options), .precision = precision}));
    double loss = ls_metrics_value(metrics, "loss");
    ls_metrics_free(metrics);
    ls_dataset_free(data);
    ls_context_free(context);
    return loss;
}

static void check_generation(const ls_model *model) {
    heard uncached = generate(model, &layouts[0], "int8", true);
    assert_near_but_not_equal(uncached.first_logits, generate(model, &layouts[0], "f32", false).first_logits,
                              uncached.logit_count);
    for (size_t l = 0; l < LS_COUNT(layouts); l++) {
        heard cached = generate(model, &layouts[l], "int8", false);
        assert_memory_equal(cached.hashes, uncached.hashes, sizeof cached.hashes);
    }
}

static void decoders_in_int8_are_near_f32_and_the_same_under_every_layout(void **state) {
    (void)state;
    const char *const names[] = {"architectures/gpt2", "architectures/llama", "architectures/qwen3"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_model *model = load_fixture(names[i]);
        check_generation(model);
        double loss = language_loss(model, &layouts[0], "int8");
        assert_close(loss, language_loss(model, &layouts[0], "f32"), 0.05, "loss");
        for (size_t l = 1; l < LS_COUNT(layouts); l++)
            assert_true(language_loss(model, &layouts[l], "int8") == loss);
        ls_model_free(model);
    }
}

static void encoder_decoders_in_int8_are_near_f32_and_the_same_with_a_cache(void **state) {
    (void)state;
    const char *const names[] = {"seq2seq/t5", "seq2seq/flan-t5", "seq2seq/bart"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_model *model = load_fixture(names[i]);
        check_generation(model);
        ls_model_free(model);
    }
}

/* Without its marks, a model keeps every weight in 32 bits. */
static ls_model *load_wide(const char *name) {
    ls_model *model = load_fixture(name);
    memcpy(model->read_only, model->graph.parameters,
           model->graph.parameter_count * sizeof *model->read_only);
    return model;
}

static size_t count_narrow_views(const ls_model *model, ls_float_type precision) {
    ls_graph graph = ls_model_graph(model, precision);
    size_t count = 0;
    for (size_t i = 0; i < graph.parameter_count; i++)
        count += ls_view_type(&graph, &graph.parameters[i], LS_VIEW_PACKED_TRANSPOSED) != LS_FLOAT32;
    return count;
}

/* These checkpoints are stored in 16 bits, so that f32 keeps them narrow too. */
static void narrow_weights_change_no_bit(void **state) {
    (void)state;
    const char *const names[] = {"bert-pooling", "bert-legacy"}, *const precisions[] = {"f32", "bf16", "f16"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_model *narrow = load_fixture(names[i]), *wide = load_wide(names[i]);
        for (ls_float_type p = 0; p < LS_COUNT(precisions); p++) {
            assert_true(count_narrow_views(narrow, p) > 0 && count_narrow_views(wide, p) == 0);
            assert_same_bits(infer(narrow, &layouts[1], precisions[p], 1),
                             infer(wide, &layouts[0], precisions[p], TEXTS), TEXTS * result_width(wide),
                             "%s in %s\n", names[i], precisions[p]);
        }
        ls_model_free(narrow);
        ls_model_free(wide);
    }
    ls_model *narrow = load_fixture("architectures/gpt2"), *wide = load_wide("architectures/gpt2");
    heard got = generate(narrow, &layouts[1], "f16", false),
          wanted = generate(wide, &layouts[0], "f16", false);
    assert_memory_equal(got.hashes, wanted.hashes, sizeof got.hashes);
    assert_true(language_loss(narrow, &layouts[1], "bf16") == language_loss(wide, &layouts[0], "bf16"));
    ls_model_free(narrow);
    ls_model_free(wide);
}

static void a_trainer_is_not_affected_by_its_models_narrow_weights(void **state) {
    (void)state;
    plan.recipe.max_steps = 3;
    plan.recipe.new_head = true;
    ls_model_free(plan.model);
    plan.model = load_wide("bert-legacy");
    hash_text wanted = hash_after_fit(new_trainer());
    ls_model_free(plan.model);
    plan.model = load_fixture("bert-legacy");
    infer(plan.model, &layouts[0], "f32", TEXTS);
    infer(plan.model, &layouts[0], "int8", TEXTS);
    hash_text got = hash_after_fit(new_trainer());
    assert_string_equal(got.text, wanted.text);
    release_guarded(state);
}

static void a_product_too_deep_for_int32_stays_f32(void **state) {
    (void)state;
    ls_graph graph = {.precision = LS_INT8};
    ls_parameter weight = {.parts = 1, .part_height = LS_INT8_DEEPEST + 1, .width = LS_INT8_DEEPEST};
    assert_int_equal(ls_view_type(&graph, &weight, LS_VIEW_PACKED_TRANSPOSED), LS_INT8);
    assert_int_equal(ls_view_type(&graph, &weight, LS_VIEW_PACKED), LS_FLOAT32);
}

static void training_refuses_int8(void **state) {
    (void)state;
    ls_model *model = load_fixture("bert-classifier");
    ls_dataset *data = DATASET("train", "good", "yes", "bad", "no");
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.precision = "int8";
    ls_trainer *trainer;
    assert_fails(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL), LS_ERR_UNSUPPORTED,
                 "inference only");
    ls_dataset_free(data);
    ls_model_free(model);
}

#define TEST(name) cmocka_unit_test_teardown(name, release_guarded)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(int8_is_near_f32_and_the_same_alone_or_in_any_batch),
        TEST(decoders_in_int8_are_near_f32_and_the_same_under_every_layout),
        TEST(encoder_decoders_in_int8_are_near_f32_and_the_same_with_a_cache),
        TEST(reranking_tagging_and_images_work_in_int8),
        TEST(threads_with_small_stacks_share_a_model_in_every_precision),
        TEST(narrow_weights_change_no_bit),
        PLANNED_TEST(a_trainer_is_not_affected_by_its_models_narrow_weights),
        TEST(a_product_too_deep_for_int32_stays_f32),
        TEST(training_refuses_int8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
