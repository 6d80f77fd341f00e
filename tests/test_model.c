/* Folders and calls that a model refuses, each with its cause. */
#include "support/models.h"

#include <unistd.h>

static void assert_folder_refused(const char *folder, ls_status status, const char *words) {
    ls_model *model;
    assert_fails(ls_model_load(&model, folder), status, words);
    assert_null(model);
}

static void an_inconsistent_or_unsupported_configuration_is_named(void **state) {
    (void)state;
    const struct {
        const char *changes;
        ls_status status;
        const char *words;
    } cases[] = {
        {"{\"model_type\": \"mamba\"}", LS_ERR_UNSUPPORTED, "the architecture \"mamba\" is not supported"},
        {"{\"model_type\": null}", LS_ERR_FORMAT, "has no model_type"},
        {"{\"intermediate_size\": 64}", LS_ERR_FORMAT,
         "intermediate.dense.weight has shape [56, 40], but config.json implies [64, 40]"},
        {"{\"num_hidden_layers\": 3}", LS_ERR_FORMAT, "lack encoder.layer.2.attention.self.query.weight"},
        {"{\"num_hidden_layers\": 1}", LS_ERR_FORMAT, "has more layers than config.json says"},
        {"{\"num_attention_heads\": 3}", LS_ERR_FORMAT, "cannot be shared by 3 attention heads"},
        {"{\"num_attention_heads\": 0}", LS_ERR_FORMAT, "num_attention_heads must be a number from 1"},
        {"{\"hidden_size\": \"40\"}", LS_ERR_FORMAT, "hidden_size must be a number"},
        {"{\"vocab_size\": 1e300}", LS_ERR_FORMAT, "vocab_size must be a number"},
        {"{\"hidden_act\": \"mish\"}", LS_ERR_UNSUPPORTED, "hidden_act \"mish\""},
        {"{\"position_embedding_type\": \"alibi\"}", LS_ERR_UNSUPPORTED, "\"alibi\""},
        {"{\"problem_type\": \"ranking\"}", LS_ERR_UNSUPPORTED, "problem_type \"ranking\""},
        {"{\"is_decoder\": true}", LS_ERR_UNSUPPORTED, "is_decoder"},
        {"{\"id2label\": {\"0\": \"a\", \"1\": \"b\"}}", LS_ERR_FORMAT,
         "classifier.weight has shape [3, 40]"},
        {"{\"id2label\": {\"0\": \"a\", \"1\": \"b\", \"3\": \"c\"}}", LS_ERR_FORMAT, "no name for id 2"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_path folder = copy_fixture("bert-classifier", "changed");
        change_json(folder.text, "config.json", cases[i].changes);
        assert_folder_refused(folder.text, cases[i].status, cases[i].words);
    }
}

static void missing_and_truncated_files_are_named(void **state) {
    (void)state;
    ls_path folder = copy_fixture("bert-classifier", "cut"), weights = scratch_path("cut/model.safetensors");
    ls_path config = scratch_path("cut/config.json");
    assert_int_equal(truncate(weights.text, 20000), 0);
    assert_folder_refused(folder.text, LS_ERR_FORMAT, "cut/model.safetensors");
    assert_int_equal(truncate(config.text, 100), 0);
    assert_folder_refused(folder.text, LS_ERR_FORMAT, "cut/config.json, line");
    assert_int_equal(unlink(config.text), 0);
    assert_folder_refused(folder.text, LS_ERR_NOT_FOUND, "cut/config.json");
    assert_folder_refused(config.text, LS_ERR_NOT_FOUND, "is not a folder");
}

static void a_tokenizer_that_does_not_fit_the_model_is_noticed(void **state) {
    (void)state;
    ls_path folder = copy_fixture("bert-legacy", "wordy"), vocabulary = scratch_path("wordy/vocab.txt");
    FILE *file = fopen(vocabulary.text, "a");
    assert_non_null(file);
    fputs("zzextra\n", file);
    fclose(file);
    assert_folder_refused(folder.text, LS_ERR_FORMAT, "the tokenizer has ids up to");

    assert_int_equal(truncate(vocabulary.text, 300), 0);
    ls_model *model = load_model(folder.text);
    assert_non_null(strstr(ls_model_warning(model, 0), "may be cut short"));
    ls_model_free(model);
}

static void an_unknown_sentence_module_rules_out_only_embeddings(void **state) {
    (void)state;
    const char *modules = "[{\"type\": \"sentence_transformers.models.Transformer\", \"path\": \"\"},"
                          " {\"type\": \"sentence_transformers.models.LSTM\", \"path\": \"1_LSTM\"}]";
    ls_path folder = copy_fixture("bert-embedder", "modules");
    assert_folder_refused(folder.text, LS_ERR_NOT_FOUND, "1_Pooling/config.json");
    scratch_file("modules/modules.json", modules, strlen(modules));
    ls_model *model = load_model(folder.text);
    ls_context *context;
    assert_int_equal(ls_model_embedding_size(model), 0);
    assert_ok(ls_context_create(&context, model, NULL));
    assert_fails(ls_embed(context, NULL, 0, NULL, NULL), LS_ERR_UNSUPPORTED, "models.LSTM");
    ls_context_free(context);
    ls_model_free(model);

    ls_path list = scratch_path("modules/modules.json");
    assert_int_equal(unlink(list.text) || symlink("missing-blob", list.text), 0);
    assert_folder_refused(folder.text, LS_ERR_NOT_FOUND, "modules.json");
}

static void assert_head(const char *fixture, const char *changes, const char *task, size_t labels) {
    ls_path folder = copy_fixture(fixture, "heads");
    change_json(folder.text, "config.json", changes);
    ls_model *model = load_model(folder.text);
    assert_string_equal(ls_model_task(model), task);
    assert_int_equal(ls_model_label_count(model), labels);
    ls_model_free(model);
}

static void the_configuration_says_which_head_a_model_has(void **state) {
    (void)state;
    assert_head("bert-classifier", "{}", "classify", 3);
    assert_head("bert-classifier", "{\"architectures\": null}", "classify", 3);
    assert_head("bert-classifier", "{\"problem_type\": \"regression\"}", "regress", 3);
    assert_head("bert-classifier", "{\"problem_type\": \"multi_label_classification\"}", "multi-label", 3);
    assert_head("bert-classifier", "{\"architectures\": [\"BertForTokenClassification\"]}", "tag", 3);
    assert_head("bert-classifier", "{\"architectures\": [\"BertForMaskedLM\"]}", "embed", 0);
}

static void a_model_without_a_head_embeds_but_does_not_predict(void **state) {
    (void)state;
    ls_model *model = load_fixture("bert-embedder");
    ls_context *context;
    assert_ok(ls_context_create(&context, model, NULL));
    assert_fails(ls_predict(context, NULL, 0, NULL, NULL), LS_ERR_UNSUPPORTED, "has no head");
    assert_ok(ls_embed(context, NULL, 0, NULL, NULL));
    ls_context_free(context);
    ls_model_free(model);
}

static void a_context_survives_bad_calls(void **state) {
    (void)state;
    ls_model *model = load_fixture("bert-embedder");
    ls_context *context;
    ls_inference_options options;
    ls_text texts[] = {text_of("fine"), text_of("cut \xE2\x82")};
    float before[40], after[2 * 40];
    assert_ok(ls_context_create(&context, model, NULL));
    assert_ok(ls_embed(context, texts, 1, NULL, before));

    assert_fails(ls_embed(context, texts, 2, NULL, after), LS_ERR_FORMAT,
                 "texts[1]: the text is not valid UTF-8");
    assert_fails(ls_embed(context, NULL, 1, NULL, after), LS_ERR_ARGUMENT, "ls_embed");
    ls_inference_options_init(&options, sizeof options);
    options.prompt_name = "title";
    assert_fails(ls_embed(context, texts, 1, &options, after), LS_ERR_NOT_FOUND,
                 "no prompt called \"title\"");
    ls_context_cancel(context);
    assert_fails(ls_embed(context, texts, 1, NULL, after), LS_ERR_CANCELLED, "cancelled");

    assert_ok(ls_embed(context, texts, 1, NULL, after));
    assert_same_bits(after, before, LS_COUNT(before), "after the failures\n");
    ls_context_free(context);
    ls_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_inconsistent_or_unsupported_configuration_is_named),
        cmocka_unit_test(missing_and_truncated_files_are_named),
        cmocka_unit_test(a_tokenizer_that_does_not_fit_the_model_is_noticed),
        cmocka_unit_test(an_unknown_sentence_module_rules_out_only_embeddings),
        cmocka_unit_test(the_configuration_says_which_head_a_model_has),
        cmocka_unit_test(a_model_without_a_head_embeds_but_does_not_predict),
        cmocka_unit_test(a_context_survives_bad_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
