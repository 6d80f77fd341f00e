/* Every architecture, on a tiny model, against what tools/record_architectures.py recorded from transformers.
 */
#include "support/models.h"
#include "support/whole_pass.h"

#include <math.h>

static ls_scope class_of(const ls_model *model, const char *suffix) {
    return strcmp(suffix, "ForCausalLM") == 0
               ? ls_scope_format("%s", model->architecture->language_class)
               : ls_scope_format("%s%s", model->architecture->class_stem, suffix);
}

/* A copy of a fixture, as a model with the head that `suffix` names. */
static ls_path copy_as(const char *fixture, const char *suffix) {
    ls_path folder = copy_fixture(ls_scope_format("architectures/%s", fixture).text, fixture);
    ls_model *model = load_model(folder.text);
    change_json(folder.text, "config.json",
                ls_scope_format("{\"architectures\": [\"%s\"]}", class_of(model, suffix).text).text);
    ls_model_free(model);
    return folder;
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

/* Returns the number of tensors. */
static size_t check_pass(const ls_model *model, const id_batch *batch, const ls_safetensors *recorded) {
    whole_job job = whole_job_of(model, batch);
    ls_layout layout = {.threads = 1};
    float *logits = infer_logits(&job, &layout, 1);
    assert_recorded(recorded, "logits", logits, whole_logit_count(&job));
    ls_free(logits);

    whole_gradients gradients = whole_gradients_compute(&job, layout);
    assert_recorded(recorded, "loss", &gradients.loss, 1);
    size_t tensors = 0;
    for (size_t i = 0; i < gradients.count; i++) {
        const ls_parameter *p = &model->graph.parameters[i];
        for (size_t part = 0; part < p->parts; part++, tensors++)
            assert_recorded(recorded, p->names[part], gradients.of[i] + ls_part_start(p, part) * p->width,
                            ls_part_size(p, part));
    }
    whole_gradients_release(&gradients);
    return tensors;
}

/* Each rate in a fixture's configuration is different, so the sequence shows which is used where. */
static void check_dropouts(const ls_model *model, const json_t *rates) {
    ls_graph graph = {0};
    ls_builder b = {.graph = &graph, .config = model->config, .folder = model->folder, .dropout = LS_AUTO};
    ls_encoder encoder = model->architecture->encode(&b);
    ls_head_build(&b, model->architecture, &encoder, model->head.kind, model->label_count);
    size_t seen = 0;
    for (size_t v = 1; v < graph.node_count; v++)
        if (graph.nodes[v].attr.dropout_rate > 0)
            assert_close(graph.nodes[v].attr.dropout_rate, json_number_value(json_array_get(rates, seen++)),
                         1e-7, "a dropout rate");
    assert_int_equal(seen, json_array_size(rates));
    ls_graph_release(&graph);
}

static void check_head(const char *fixture, const char *suffix) {
    ls_path folder = copy_as(fixture, suffix);
    ls_model *model = load_model(folder.text);
    json_t *notes = load_json(folder.text, "recorded.json");
    const json_t *own = json_object_get(notes, suffix);
    ls_safetensors *recorded;
    assert_ok(ls_safetensors_open(
        &recorded, fixture_path(ls_scope_format("architectures/%s/%s", fixture, suffix).text).text));
    assert_string_equal(class_of(model, suffix).text, json_string_value(json_object_get(own, "class")));
    id_batch batch = id_batch_of(notes);
    assert_int_equal(check_pass(model, &batch, recorded),
                     json_integer_value(json_object_get(own, "tensors")));
    check_dropouts(model, json_object_get(own, "dropouts"));
    ls_safetensors_close(recorded);
    json_decref(notes);
    ls_model_free(model);
}

static void both_heads_match_transformers(void **state) {
    check_head(*state, "ForSequenceClassification");
    check_head(*state, "ForTokenClassification");
}

static void both_decoder_heads_match_transformers(void **state) {
    check_head(*state, "ForSequenceClassification");
    check_head(*state, "ForCausalLM");
}

/* Saves the result in the scratch folder `out`, and returns the weights' bytes. */
static char *fine_tune(const ls_model *model, ls_layout layout, const char *out, size_t *size) {
    ls_dataset *data = DATASET("data", "the cat sat", "x", "a dog", "y", "on the old road to the river", "x",
                               "no", "z", "it is raining again", "y", "hello there", "z", "and so on", "x");
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.batch_size = 6;
    recipe.group_size = 2;
    recipe.max_steps = 50;
    recipe.learning_rate = 1e-3;
    recipe.new_head = true;
    layout.size = sizeof layout;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, &layout));
    train_to_the_end(trainer);
    assert_ok(ls_trainer_save(trainer, scratch_path(out).text, true));
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    char *bytes;
    assert_ok(ls_read_file(scratch_path(ls_scope_format("%s/model.safetensors", out).text).text, SIZE_MAX,
                           &bytes, size));
    return bytes;
}

static void fine_tuning_saves_the_same_bytes_under_every_layout(void **state) {
    static const ls_layout others[] = {
        {.threads = 2, .micro_batch = 2, .no_fuse = true},
        {.threads = 1, .micro_batch = 4, .recompute = true},
    };
    ls_model *model = load_model(copy_as(*state, "ForMaskedLM").text);
    size_t size, other_size;
    char *wanted = fine_tune(model, (ls_layout){.threads = 1}, "tuned", &size);
    for (size_t i = 0; i < LS_COUNT(others); i++) {
        char *got = fine_tune(model, others[i], "tuned", &other_size);
        assert_true(other_size == size && memcmp(got, wanted, size) == 0);
        ls_free(got);
    }
    ls_model *tuned = load_model(scratch_path("tuned").text);
    assert_string_equal(ls_model_task(tuned), "classify");
    ls_model_free(tuned);
    ls_free(wanted);
    ls_model_free(model);
}

static ls_path changed(const char *fixture, const char *changes) {
    ls_path folder = copy_as(fixture, "ForSequenceClassification");
    change_json(folder.text, "config.json", changes);
    return folder;
}

static void check_same_meaning(const char *fixture, const char *changes) {
    ls_path folder = changed(fixture, changes);
    ls_model *model = load_model(folder.text);
    json_t *notes = load_json(folder.text, "recorded.json");
    ls_safetensors *recorded;
    assert_ok(ls_safetensors_open(
        &recorded,
        fixture_path(ls_scope_format("architectures/%s/ForSequenceClassification", fixture).text).text));
    id_batch batch = id_batch_of(notes);
    check_pass(model, &batch, recorded);
    ls_safetensors_close(recorded);
    json_decref(notes);
    ls_model_free(model);
}

static void the_older_forms_of_configurations_mean_the_same(void **state) {
    (void)state;
    check_same_meaning(
        "modernbert", "{\"rope_parameters\": null, \"layer_types\": null, \"global_attn_every_n_layers\": 2, "
                      "\"global_rope_theta\": 900, \"local_rope_theta\": 30}");
    check_same_meaning(
        "llama", "{\"rope_parameters\": null, \"rope_theta\": 500, \"rope_scaling\": {\"type\": \"llama3\", "
                 "\"factor\": 8, \"low_freq_factor\": 1, \"high_freq_factor\": 4, "
                 "\"original_max_position_embeddings\": 64}}");
    check_same_meaning("llama-biased",
                       "{\"head_dim\": null, \"num_key_value_heads\": null, \"rope_parameters\": null}");
}

static void the_maximum_length_leaves_room_for_the_position_offset(void **state) {
    (void)state;
    ls_model *model = load_fixture("architectures/roberta");
    size_t length;
    assert_int_equal(ls_model_max_length(model), 42 - 2);
    assert_fails(ls_model_choose_length(model, 41, &length), LS_ERR_ARGUMENT, "to 40 tokens");
    ls_model_free(model);
}

static void a_setting_that_is_unsupported_or_does_not_fit_is_named(void **state) {
    (void)state;
    const struct {
        const char *fixture, *changes;
        ls_status status;
        const char *words;
    } cases[] = {
        {"albert", "{\"num_hidden_groups\": 1}", LS_ERR_FORMAT, "has more layers than config.json says"},
        {"albert", "{\"num_hidden_groups\": 4}", LS_ERR_FORMAT,
         "num_hidden_groups must be a number from 1 to 3"},
        {"albert", "{\"inner_group_num\": 200}", LS_ERR_FORMAT, "inner_group_num must be a number from 1"},
        {"electra", "{\"add_cross_attention\": true}", LS_ERR_UNSUPPORTED, "add_cross_attention is true"},
        {"electra", "{\"pruned_heads\": {\"0\": [1]}}", LS_ERR_UNSUPPORTED, "pruned_heads"},
        {"gpt2", "{\"scale_attn_by_inverse_layer_idx\": true}", LS_ERR_UNSUPPORTED, "scale_attn_by_inverse"},
        {"gpt2", "{\"n_layer\": 1}", LS_ERR_FORMAT, "has more layers than config.json says"},
        {"gpt2", "{\"architectures\": [\"GPT2ForTokenClassification\"]}", LS_ERR_UNSUPPORTED,
         "no head for tagging"},
        {"gpt2", "{\"eos_token_id\": \"end\"}", LS_ERR_FORMAT, "eos_token_id must be a token's id"},
        {"llama", "{\"rope_scaling\": {\"type\": \"yarn\"}}", LS_ERR_UNSUPPORTED, "rope_type \"yarn\""},
        {"llama", "{\"rope_scaling\": {\"rope_type\": \"llama3\"}}", LS_ERR_FORMAT, "needs a factor"},
        {"llama", "{\"partial_rotary_factor\": 0.5}", LS_ERR_UNSUPPORTED, "partial_rotary_factor"},
        {"llama", "{\"num_key_value_heads\": 3}", LS_ERR_FORMAT, "does not divide the 4 heads"},
        {"llama", "{\"attention_bias\": true}", LS_ERR_UNSUPPORTED, "attention_bias"},
        {"llama", "{\"head_dim\": 5}", LS_ERR_FORMAT, "heads of an even size"},
        {"qwen3", "{\"use_sliding_window\": true}", LS_ERR_UNSUPPORTED, "use_sliding_window is true"},
        {"qwen3", "{\"tie_word_embeddings\": false, \"architectures\": [\"Qwen3ForCausalLM\"]}",
         LS_ERR_FORMAT, "lack lm_head.weight"},
        {"mobilebert", "{\"use_bottleneck\": false}", LS_ERR_UNSUPPORTED, "use_bottleneck is false"},
        {"mobilebert", "{\"trigram_input\": \"yes\"}", LS_ERR_FORMAT, "trigram_input must be true or false"},
        {"mobilebert", "{\"normalization_type\": \"layer_norm\"}", LS_ERR_UNSUPPORTED,
         "normalization_type \"layer_norm\""},
        {"mobilebert", "{\"num_hidden_layers\": 1}", LS_ERR_FORMAT, "has more layers than config.json says"},
        {"modernbert", "{\"num_hidden_layers\": 2}", LS_ERR_FORMAT, "has more layers than config.json says"},
        {"modernbert", "{\"layer_types\": [\"full_attention\"]}", LS_ERR_UNSUPPORTED, "for layer 1"},
        {"modernbert", "{\"rope_parameters\": {\"full_attention\": {\"rope_type\": \"yarn\"}}}",
         LS_ERR_UNSUPPORTED, "rope_type \"yarn\""},
        {"modernbert", "{\"rope_scaling\": {\"factor\": 2}}", LS_ERR_UNSUPPORTED, "rope_scaling"},
        {"modernbert", "{\"classifier_pooling\": \"max\"}", LS_ERR_UNSUPPORTED, "classifier_pooling \"max\""},
        {"modernbert", "{\"num_attention_heads\": 4}", LS_ERR_FORMAT, "heads of an even size"},
        {"mpnet", "{\"relative_attention_num_buckets\": 64}", LS_ERR_UNSUPPORTED,
         "relative_attention_num_buckets"},
        {"roberta", "{\"pad_token_id\": null}", LS_ERR_FORMAT, "positions count from pad_token_id"},
        {"roberta", "{\"pad_token_id\": 41}", LS_ERR_FORMAT, "positions count from pad_token_id"},
        {"xlm-roberta", "{\"position_embedding_type\": \"relative_key\"}", LS_ERR_UNSUPPORTED,
         "\"relative_key\""},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_model *model;
        ls_path folder = changed(cases[i].fixture, cases[i].changes);
        assert_fails(ls_model_load(&model, folder.text), cases[i].status, cases[i].words);
    }
}

#define ON(test, fixture)                                                                                    \
    { #test ": " fixture, test, NULL, NULL, fixture }
#define FOR_MODEL(fixture)                                                                                   \
    ON(both_heads_match_transformers, fixture),                                                              \
        ON(fine_tuning_saves_the_same_bytes_under_every_layout, fixture)
#define FOR_DECODER(fixture)                                                                                 \
    ON(both_decoder_heads_match_transformers, fixture),                                                      \
        ON(fine_tuning_saves_the_same_bytes_under_every_layout, fixture)

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_MODEL("albert"),
        FOR_MODEL("bert"),
        FOR_MODEL("distilbert"),
        FOR_MODEL("electra"),
        FOR_MODEL("mobilebert"),
        FOR_MODEL("modernbert"),
        FOR_MODEL("modernbert-biased"),
        FOR_MODEL("mpnet"),
        FOR_MODEL("roberta"),
        FOR_MODEL("xlm-roberta"),
        FOR_DECODER("gpt2"),
        FOR_DECODER("llama"),
        FOR_DECODER("llama-biased"),
        FOR_DECODER("qwen3"),
        cmocka_unit_test(the_older_forms_of_configurations_mean_the_same),
        cmocka_unit_test(the_maximum_length_leaves_room_for_the_position_offset),
        cmocka_unit_test(a_setting_that_is_unsupported_or_does_not_fit_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
