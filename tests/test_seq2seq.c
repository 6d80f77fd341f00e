/* BART, T5 and their task, on tiny models, against what tools/record_seq2seq.py recorded from transformers.
 */
#include "support/models.h"
#include "support/whole_pass.h"

#include <math.h>

enum {
    NEW_TOKENS = 40,
    PROMPTS = 4
};

static ls_scope name_of(const char *fixture) {
    return ls_scope_format("seq2seq/%s", fixture);
}

static json_t *load_notes(const char *fixture) {
    return load_json(fixture_path(name_of(fixture).text).text, "recorded.json");
}

static double number(const json_t *notes, const char *key) {
    return json_number_value(json_object_get(notes, key));
}

static const char *prompt_of(const json_t *notes) {
    return json_string_value(json_object_get(notes, "prompt"));
}

static const char *pair_text(const json_t *notes, size_t pair, size_t which) {
    return json_string_value(json_array_get(json_array_get(json_object_get(notes, "pairs"), pair), which));
}

static ls_dataset *pairs_of(const json_t *notes) {
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "pairs"));
    for (size_t i = 0; pair_text(notes, i, 0); i++) {
        const ls_text texts[] = {text_of(pair_text(notes, i, 0)), text_of(pair_text(notes, i, 1))};
        assert_ok(ls_dataset_add_texts(data, texts, 2, NULL, 0, i + 1));
    }
    return data;
}

static void assert_recorded(const ls_safetensors *recorded, const char *name, const float *got, size_t size) {
    const ls_stored_tensor *tensor = ls_safetensors_find(recorded, name);
    if (!tensor || !got || tensor->elements != size) {
        fail_msg("%s is missing on one side, or has another size", name);
        return;
    }
    const float *wanted = ls_safetensors_view(tensor);
    for (size_t i = 0; i < size; i++)
        assert_close(got[i], wanted[i], 1e-5 + 1e-4 * fabsf(wanted[i]), name);
}

static void check_pass(const char *folder, const char *fixture) {
    static const ls_layout layouts[] = {{.threads = 1}, {.threads = 3, .micro_batch = 1, .no_fuse = true}};
    ls_model *model = load_model(folder);
    json_t *notes = load_notes(fixture);
    ls_safetensors *recorded;
    assert_ok(
        ls_safetensors_open(&recorded, fixture_path(ls_scope_format("seq2seq/%s/pass", fixture).text).text));
    id_batch batch = id_batch_of(notes);
    whole_job job = whole_job_of(model, &batch);
    float *logits = infer_logits(&job, layouts, LS_COUNT(layouts));
    assert_recorded(recorded, "logits", logits, whole_logit_count(&job));
    whole_gradients gradients = whole_gradients_compute(&job, layouts[0]);
    assert_recorded(recorded, "loss", &gradients.loss, 1);
    for (size_t i = 0; i < gradients.count; i++) {
        const ls_parameter *p = &model->graph.parameters[i];
        for (size_t part = 0; part < p->parts && strcmp(p->names[0], "final_logits_bias") != 0; part++)
            assert_recorded(recorded, p->names[part], gradients.of[i] + ls_part_start(p, part) * p->width,
                            ls_part_size(p, part));
    }
    whole_gradients_release(&gradients);
    ls_free(logits);
    ls_safetensors_close(recorded);
    json_decref(notes);
    ls_model_free(model);
}

static void outputs_and_gradients_match_transformers(void **state) {
    check_pass(fixture_path(name_of(*state).text).text, *state);
}

static ls_path changed(const char *fixture, const char *changes) {
    ls_path folder = copy_fixture(name_of(fixture).text, fixture);
    change_json(folder.text, "config.json", changes);
    return folder;
}

static void the_published_forms_of_the_configurations_mean_the_same(void **state) {
    (void)state;
    const char *flan =
        "{\"tie_word_embeddings\": false, \"scale_decoder_outputs\": null, \"dense_act_fn\": null, "
        "\"is_gated_act\": null}";
    const char *t5 =
        "{\"tie_word_embeddings\": null, \"scale_decoder_outputs\": null, \"dense_act_fn\": null, "
        "\"is_gated_act\": null, \"feed_forward_proj\": null, \"num_decoder_layers\": null}";
    check_pass(changed("flan-t5", flan).text, "flan-t5");
    check_pass(changed("t5", t5).text, "t5");
    check_pass(changed("bart", "{\"architectures\": [\"BartModel\"]}").text, "bart");
}

static void dropouts_have_transformers_order_rates_and_widths(void **state) {
    ls_model *model = load_fixture(name_of(*state).text);
    json_t *notes = load_notes(*state);
    const json_t *wanted = json_object_get(notes, "dropouts");
    ls_graph graph = {0};
    model->architecture->encode(&(ls_builder){.graph = &graph, .config = model->config, .dropout = LS_AUTO});
    size_t seen = 0;
    for (const ls_node *node = graph.nodes + 1; node < graph.nodes + graph.node_count; node++) {
        if (node->attr.dropout_rate == 0)
            continue;
        const json_t *site = json_array_get(wanted, seen++);
        assert_close(node->attr.dropout_rate, json_number_value(json_array_get(site, 0)), 1e-7, "a rate");
        assert_int_equal(node->op == &ls_op_dropout ? node->type.width : 0,
                         json_integer_value(json_array_get(site, 1)));
    }
    assert_int_equal(seen, json_array_size(wanted));
    ls_graph_release(&graph);
    json_decref(notes);
    ls_model_free(model);
}

static ls_context *context_of(const ls_model *model) {
    ls_context *context;
    assert_ok(ls_context_create(&context, model, &(ls_layout){sizeof(ls_layout), .threads = 2}));
    return context;
}

static ls_status keep_ids(void *user, const ls_continuation *continuation) {
    int32_t(*ids)[NEW_TOKENS] = user;
    memcpy(ids[continuation->index], continuation->ids, continuation->id_count * sizeof(int32_t));
    return LS_OK;
}

static void greedy_tokens_are_transformers(void **state) {
    ls_model *model = load_fixture(name_of(*state).text);
    ls_context *context = context_of(model);
    json_t *notes = load_notes(*state);
    ls_scope sources[PROMPTS];
    ls_text prompts[PROMPTS];
    for (size_t i = 0; i < PROMPTS; i++) {
        sources[i] = ls_scope_format("%s%s", prompt_of(notes), pair_text(notes, i, 0));
        prompts[i] = text_of(sources[i].text);
    }
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = NEW_TOKENS;
    options.ignore_end_of_text = true;
    for (int no_cache = 0; no_cache < 2; no_cache++) {
        int32_t ids[PROMPTS][NEW_TOKENS] = {{0}};
        options.no_cache = no_cache;
        assert_ok(ls_generate(context, prompts, PROMPTS, &options, keep_ids, ids));
        for (size_t i = 0; i < PROMPTS; i++)
            for (size_t t = 0; t < NEW_TOKENS; t++)
                assert_int_equal(ids[i][t], json_integer_value(json_array_get(
                                                json_array_get(json_object_get(notes, "greedy"), i), t)));
    }
    json_decref(notes);
    ls_context_free(context);
    ls_model_free(model);
}

static ls_metrics *evaluate(const char *folder, const json_t *notes) {
    ls_model *model = load_model(folder);
    ls_context *context = context_of(model);
    ls_dataset *data = pairs_of(notes);
    ls_inference_options options;
    ls_inference_options_init(&options, sizeof options);
    options.prompt = prompt_of(notes);
    ls_metrics *metrics;
    assert_ok(ls_evaluate(&metrics, context, data, &options));
    ls_dataset_free(data);
    ls_context_free(context);
    ls_model_free(model);
    return metrics;
}

/* The recorded exact match is of transformers' generate(). */
static void the_metrics_are_transformers(void **state) {
    json_t *notes = load_notes(*state);
    ls_metrics *metrics = evaluate(fixture_path(name_of(*state).text).text, notes);
    assert_close(ls_metrics_value(metrics, "loss"), number(notes, "loss"), 1e-5, "loss");
    assert_close(ls_metrics_value(metrics, "perplexity"), exp(number(notes, "loss")), 1e-4, "perplexity");
    assert_close(ls_metrics_value(metrics, "token_accuracy"), number(notes, "accuracy"), 1e-12, "accuracy");
    assert_close(ls_metrics_value(metrics, "exact_match"), number(notes, "exact_match"), 1e-12,
                 "exact match");
    ls_metrics_free(metrics);
    json_decref(notes);
}

static ls_recipe recipe_of(const json_t *notes) {
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = "seq2seq";
    recipe.prompt = prompt_of(notes);
    recipe.batch_size = 6;
    recipe.group_size = 2;
    recipe.max_steps = 50;
    recipe.learning_rate = 3e-3;
    return recipe;
}

static void the_smoothed_loss_is_pytorchs(void **state) {
    ls_model *model = load_fixture(name_of(*state).text);
    json_t *notes = load_notes(*state);
    ls_dataset *data = pairs_of(notes);
    ls_recipe recipe = recipe_of(notes);
    recipe.dropout = 0;
    recipe.label_smoothing = number(notes, "smoothing");
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL));
    assert_ok(ls_trainer_step(trainer));
    assert_close(ls_trainer_progress(trainer)->loss, number(notes, "smoothed_loss"), 1e-5, "loss");
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    json_decref(notes);
    ls_model_free(model);
}

/* Saves the result in the scratch folder "tuned", and returns the weights' bytes. */
static char *fine_tune(const char *fixture, const json_t *notes, const ls_recipe *recipe, ls_layout layout,
                       size_t *size) {
    ls_model *model = load_fixture(name_of(fixture).text);
    ls_dataset *data = pairs_of(notes);
    layout.size = sizeof layout;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, data, recipe, &layout));
    train_to_the_end(trainer);
    assert_ok(ls_trainer_save(trainer, scratch_path("tuned").text, true));
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    ls_model_free(model);
    char *bytes;
    assert_ok(ls_read_file(scratch_path("tuned/model.safetensors").text, SIZE_MAX, &bytes, size));
    return bytes;
}

static void training_saves_the_same_bytes_under_every_layout(void **state) {
    static const ls_layout others[] = {
        {.threads = 2, .micro_batch = 2, .no_fuse = true},
        {.threads = 1, .micro_batch = 4, .recompute = true},
    };
    json_t *notes = load_notes(*state);
    ls_recipe recipe = recipe_of(notes);
    for (int narrow = 0; narrow < 2; narrow++) {
        recipe.precision = narrow ? "bf16" : "f32";
        size_t size, other_size;
        char *wanted = fine_tune(*state, notes, &recipe, (ls_layout){.threads = 1}, &size);
        for (size_t i = 0; i < LS_COUNT(others); i++) {
            char *got = fine_tune(*state, notes, &recipe, others[i], &other_size);
            assert_true(other_size == size && memcmp(got, wanted, size) == 0);
            ls_free(got);
        }
        ls_free(wanted);
    }
    json_decref(notes);
}

static void the_saved_model_has_learnt_and_keeps_its_generation_settings(void **state) {
    json_t *notes = load_notes(*state);
    ls_recipe recipe = recipe_of(notes);
    recipe.dropout = 0;
    size_t size;
    ls_free(fine_tune(*state, notes, &recipe, (ls_layout){.threads = 1}, &size));
    ls_metrics *metrics = evaluate(scratch_path("tuned").text, notes);
    assert_true(ls_metrics_value(metrics, "loss") < 0.8 * number(notes, "loss"));
    json_t *before = load_json(fixture_path(name_of(*state).text).text, "generation_config.json");
    json_t *after = load_json(scratch_path("tuned").text, "generation_config.json");
    assert_true(json_equal(before, after));
    json_decref(before);
    json_decref(after);
    ls_metrics_free(metrics);
    json_decref(notes);
}

static void a_setting_that_is_unsupported_or_does_not_fit_is_named(void **state) {
    (void)state;
    const struct {
        const char *fixture, *changes;
        ls_status status;
        const char *words;
    } cases[] = {
        {"bart", "{\"decoder_layers\": 1}", LS_ERR_FORMAT, "has more layers than config.json says"},
        {"bart", "{\"tie_word_embeddings\": false}", LS_ERR_UNSUPPORTED, "tie_word_embeddings is false"},
        {"bart", "{\"decoder_attention_heads\": 5}", LS_ERR_FORMAT, "5 attention heads"},
        {"t5", "{\"num_layers\": 1}", LS_ERR_FORMAT, "it holds encoder.block.1."},
        {"t5", "{\"relative_attention_max_distance\": 4}", LS_ERR_FORMAT,
         "relative_attention_num_buckets must"},
        {"t5", "{\"dense_act_fn\": \"mish\"}", LS_ERR_UNSUPPORTED, "\"mish\""},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_model *model;
        ls_path folder = changed(cases[i].fixture, cases[i].changes);
        assert_fails(ls_model_load(&model, folder.text), cases[i].status, cases[i].words);
    }
}

static ls_status try_training(const char *folder, const ls_dataset *data, const ls_recipe *recipe) {
    ls_model *model = load_model(folder);
    ls_trainer *trainer;
    ls_status status = ls_trainer_create(&trainer, model, data, NULL, recipe, NULL);
    ls_trainer_free(trainer);
    ls_model_free(model);
    return status;
}

static void what_cannot_be_trained_is_refused_with_its_cause(void **state) {
    (void)state;
    json_t *notes = load_notes("bart");
    ls_dataset *pairs = pairs_of(notes), *labelled = DATASET("labelled", "a text", "a label");
    ls_recipe recipe = recipe_of(notes);
    ls_path bart = fixture_path("seq2seq/bart");
    assert_fails(try_training(bart.text, labelled, &recipe), LS_ERR_FORMAT,
                 "labelled, line 2: the task seq2seq takes two texts");
    assert_fails(try_training(fixture_path("bert-classifier").text, pairs, &recipe), LS_ERR_UNSUPPORTED,
                 "needs an encoder-decoder");
    assert_fails(try_training(changed("bart", "{\"decoder_layerdrop\": 0.1}").text, pairs, &recipe),
                 LS_ERR_UNSUPPORTED, "decoder_layerdrop is not supported in training");
    recipe.max_target_length = 49;
    assert_fails(try_training(bart.text, pairs, &recipe), LS_ERR_ARGUMENT,
                 "for targets, the maximum length is 49");
    ls_dataset_free(pairs);
    ls_dataset_free(labelled);
    json_decref(notes);
}

static void cut_targets_are_counted(void **state) {
    (void)state;
    ls_model *model = load_fixture("seq2seq/t5");
    json_t *notes = load_notes("t5");
    ls_dataset *data = pairs_of(notes);
    ls_recipe recipe = recipe_of(notes);
    recipe.max_target_length = 12;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, NULL));
    assert_string_equal(ls_trainer_warning(trainer, 0),
                        "pairs: 2 of 6 targets were cut at the maximum target length of 12 tokens");
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    json_decref(notes);
    ls_model_free(model);
}

#define ON(test, fixture)                                                                                    \
    { #test ": " fixture, test, NULL, NULL, fixture }
#define ON_EACH(test) ON(test, "bart"), ON(test, "t5"), ON(test, "flan-t5")

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EACH(outputs_and_gradients_match_transformers),
        ON_EACH(dropouts_have_transformers_order_rates_and_widths),
        ON_EACH(greedy_tokens_are_transformers),
        ON_EACH(the_metrics_are_transformers),
        ON(training_saves_the_same_bytes_under_every_layout, "bart"),
        ON(training_saves_the_same_bytes_under_every_layout, "flan-t5"),
        ON_EACH(the_saved_model_has_learnt_and_keeps_its_generation_settings),
        ON(the_smoothed_loss_is_pytorchs, "bart"),
        cmocka_unit_test(the_published_forms_of_the_configurations_mean_the_same),
        cmocka_unit_test(a_setting_that_is_unsupported_or_does_not_fit_is_named),
        cmocka_unit_test(what_cannot_be_trained_is_refused_with_its_cause),
        cmocka_unit_test(cut_targets_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
