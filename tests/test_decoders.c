/* Loading decoders: what a folder implies, their embeddings, and training one from a bare configuration. */
#include "models/model.h"
#include "support/models.h"

#include <math.h>
#include <stdio.h>

enum {
    WIDTH = 12, /* of the fixtures */
    END_OF_TEXT = 268,
    GREEDY_TOKENS = 40
};

static const char *const decoders[] = {"architectures/gpt2", "architectures/llama",
                                       "architectures/llama-biased", "architectures/qwen3"};

static ls_context *open_context(const ls_model *model, const char *isa) {
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    layout.threads = 1;
    layout.isa = isa;
    ls_context *context;
    assert_ok(ls_context_create(&context, model, &layout));
    return context;
}

typedef struct greedy_run {
    int32_t ids[GREEDY_TOKENS];
    float last_logits[END_OF_TEXT + 1];
} greedy_run;

static ls_status keep_tokens(void *user, const ls_continuation *so_far) {
    greedy_run *run = user;
    memcpy(run->ids, so_far->ids, so_far->id_count * sizeof *so_far->ids);
    memcpy(run->last_logits, so_far->logits, sizeof run->last_logits);
    return LS_OK;
}

static greedy_run continue_greedily(const ls_model *model, const char *prompt, const char *isa) {
    ls_generate_options options;
    ls_generate_options_init(&options, sizeof options);
    options.max_new_tokens = GREEDY_TOKENS;
    options.ignore_end_of_text = true;
    ls_context *context = open_context(model, isa);
    greedy_run run = {0};
    assert_ok(ls_generate(context, (ls_text[]){text_of(prompt)}, 1, &options, keep_tokens, &run));
    ls_context_free(context);
    return run;
}

static void greedy_tokens_match_transformers_with_the_same_bits_on_every_isa(void **state) {
    (void)state;
    for (size_t i = 0; i < LS_COUNT(decoders); i++) {
        ls_model *model = load_fixture(decoders[i]);
        json_t *notes = load_json(model->folder, "recorded.json");
        const char *prompt = json_string_value(json_object_get(notes, "prompt"));
        greedy_run run = continue_greedily(model, prompt, ls_kernels_available(0)->name);
        for (size_t t = 0; t < GREEDY_TOKENS; t++)
            assert_int_equal(run.ids[t],
                             json_integer_value(json_array_get(json_object_get(notes, "greedy"), t)));
        for (size_t isa = 1; ls_kernels_available(isa); isa++) {
            greedy_run other = continue_greedily(model, prompt, ls_kernels_available(isa)->name);
            assert_memory_equal(&other, &run, sizeof run);
        }
        json_decref(notes);
        ls_model_free(model);
    }
}

static ls_path changed_gpt2(const char *copy, const char *file, const char *changes) {
    ls_path folder = copy_fixture("architectures/gpt2", copy);
    change_json(folder.text, file, changes);
    return folder;
}

static void assert_task(const char *folder, const char *task) {
    ls_model *model = load_model(folder);
    assert_string_equal(ls_model_task(model), task);
    ls_model_free(model);
}

static void add_pooling_module(const char *copy) {
    static const char modules[] = "[{\"type\": \"sentence_transformers.models.Transformer\", \"path\": \"\"},"
                                  " {\"type\": \"sentence_transformers.models.Pooling\", \"path\": \"p\"}]";
    static const char pooling[] = "{\"pooling_mode_lasttoken\": true}";
    scratch_file(ls_scope_format("%s/modules.json", copy).text, modules, strlen(modules));
    scratch_file(ls_scope_format("%s/p/config.json", copy).text, pooling, strlen(pooling));
}

static void the_class_and_the_modules_give_the_task(void **state) {
    (void)state;
    ls_path folder = copy_fixture("architectures/qwen3", "task");
    assert_task(folder.text, "lm");
    add_pooling_module("task");
    assert_task(folder.text, "embed");
    assert_task(changed_gpt2("bare", "config.json", "{\"architectures\": [\"GPT2Model\"]}").text, "embed");
}

static void embed_texts(const char *folder, const ls_text *texts, size_t count, float *embeddings) {
    ls_model *model = load_model(folder);
    ls_context *context = open_context(model, NULL);
    assert_ok(ls_embed(context, texts, count, NULL, embeddings));
    ls_context_free(context);
    ls_model_free(model);
}

static void a_decoder_pools_its_last_token_and_reads_an_empty_text_as_the_end_of_one(void **state) {
    (void)state;
    const ls_text texts[] = {text_of(""), text_of("<|endoftext|>"), text_of("the cat sat"), text_of("")};
    float usual[LS_COUNT(texts)][WIDTH], asked[LS_COUNT(texts)][WIDTH];
    ls_path folder = copy_fixture("architectures/llama", "pooled");
    embed_texts(folder.text, texts, LS_COUNT(texts), usual[0]);
    add_pooling_module("pooled");
    embed_texts(folder.text, texts, LS_COUNT(texts), asked[0]);
    assert_memory_equal(usual, asked, sizeof usual);
    assert_memory_equal(usual[0], usual[1], sizeof usual[0]);
    assert_memory_equal(usual[3], usual[1], sizeof usual[0]);
    assert_memory_not_equal(usual[2], usual[1], sizeof usual[0]);
}

static void an_embedder_that_needs_a_chat_template_is_refused(void **state) {
    (void)state;
    ls_path folder =
        changed_gpt2("chat", "sentence_bert_config.json", "{\"modality_config\": {\"message\": {}}}");
    add_pooling_module("chat");
    ls_model *model = load_model(folder.text);
    ls_context *context = open_context(model, NULL);
    float embedding[WIDTH];
    assert_fails(ls_embed(context, (ls_text[]){text_of("a")}, 1, NULL, embedding), LS_ERR_UNSUPPORTED,
                 "chat template");
    ls_context_free(context);
    ls_model_free(model);
}

static void the_generation_file_overrides_the_configuration_and_enters_the_fingerprint(void **state) {
    (void)state;
    ls_model *plain = load_fixture("architectures/gpt2");
    ls_model *model = load_model(
        changed_gpt2("settings", "generation_config.json",
                     "{\"eos_token_id\": [5, 50256, 7], \"pad_token_id\": 3, \"temperature\": \"unused\"}")
            .text);
    assert_true(plain->generation.eos_count == 1 && plain->generation.eos[0] == END_OF_TEXT);
    assert_int_equal(plain->generation.pad, -1);
    const ls_generation_config *own = &model->generation;
    assert_true(own->eos_count == 2 && own->eos[0] == 5 && own->eos[1] == 7);
    assert_true(own->pad == 3 && own->bos == END_OF_TEXT);
    char before[LS_FINGERPRINT_SIZE], after[LS_FINGERPRINT_SIZE];
    ls_model_free(plain);
    assert_ok(ls_model_fingerprint(model, before));
    change_json(model->folder, "generation_config.json", "{\"eos_token_id\": 6}");
    assert_ok(ls_model_fingerprint(model, after));
    assert_string_not_equal(before, after);
    ls_model_free(model);
}

/* Renames a tensor in the header, where the new name is padded with blanks after its closing quote. */
static void rename_tensor(const char *copy, const char *quoted, const char *padded) {
    ls_scope name = ls_scope_format("%s/model.safetensors", copy);
    char *bytes;
    size_t size;
    assert_ok(ls_read_file(scratch_path(name.text).text, SIZE_MAX, &bytes, &size));
    char *found = strstr(bytes + sizeof(uint64_t), quoted);
    assert_true(found && strlen(quoted) == strlen(padded));
    memcpy(found, padded, strlen(quoted)); /* NOLINT(bugprone-not-null-terminated-result) */
    scratch_file(name.text, bytes, size);
    ls_free(bytes);
}

static void a_tied_table_may_be_stored_under_the_heads_name(void **state) {
    (void)state;
    float wanted[WIDTH], got[WIDTH];
    ls_text text = text_of("the cat");
    ls_path folder = copy_fixture("architectures/gpt2", "alias");
    embed_texts(folder.text, &text, 1, wanted);
    rename_tensor("alias", "\"transformer.wte.weight\"", "\"lm_head.weight\"        ");
    embed_texts(folder.text, &text, 1, got);
    assert_memory_equal(got, wanted, sizeof got);
    change_json(folder.text, "config.json", "{\"tie_word_embeddings\": false}");
    ls_model *model;
    assert_fails(ls_model_load(&model, folder.text), LS_ERR_FORMAT, "lack wte.weight");
}

static ls_path write_config(const char *name, const char *type, int vocabulary) {
    char text[256];
    int size = snprintf(
        text, sizeof text,
        "{\"model_type\": \"%s\", \"vocab_size\": %d, \"hidden_size\": 32, \"num_attention_heads\": 2, "
        "\"num_hidden_layers\": 2, \"intermediate_size\": 16, \"max_position_embeddings\": 16, "
        "\"pad_token_id\": 9}",
        type, vocabulary);
    return scratch_file(name, text, (size_t)size);
}

static ls_model *load_config(ls_path path, const char *tokenizer_folder) {
    ls_model *model;
    assert_ok(ls_model_load_config(&model, path.text, tokenizer_folder));
    return model;
}

static void a_configuration_is_never_taken_for_a_model_and_can_only_be_trained(void **state) {
    (void)state;
    ls_path path = write_config("lone/config.json", "gpt2", 257);
    ls_model *model;
    assert_fails(ls_model_load(&model, scratch_path("lone").text), LS_ERR_NOT_FOUND, "model.safetensors");
    model = load_config(path, NULL);
    ls_context *context = open_context(model, NULL);
    float embedding[32];
    assert_fails(ls_embed(context, (ls_text[]){text_of("a")}, 1, NULL, embedding), LS_ERR_UNSUPPORTED,
                 "can only be trained");
    ls_context_free(context);
    ls_model_free(model);
    assert_fails(ls_model_load_config(&model, write_config("lone/small.json", "gpt2", 255).text, NULL),
                 LS_ERR_FORMAT, "the tokenizer has ids up to 255");
    assert_fails(ls_model_load_config(&model, write_config("lone/bert.json", "bert", 300).text, NULL),
                 LS_ERR_NOT_FOUND, "needs one to be given");
    assert_fails(ls_model_load_config(&model, write_config("lone/none.json", "gpt2", 0).text,
                                      fixture_path(decoders[0]).text),
                 LS_ERR_FORMAT, "none.json: vocab_size");
}

static size_t count_tokens(const ls_model *model, const char *text) {
    size_t count;
    assert_ok(ls_tokenizer_encode(model->tokenizer, text_of(text), NULL, 0, &count));
    return count;
}

static void the_tokenizer_is_the_given_one_or_the_one_beside_the_file_or_bytes(void **state) {
    (void)state;
    ls_model *bytes = load_config(write_config("alone/config.json", "llama", 300), NULL);
    int32_t ids[5];
    size_t count;
    assert_ok(ls_tokenizer_encode(bytes->tokenizer, text_of("a \xC3\xA9<|endoftext|>"), ids, 5, &count));
    assert_int_equal(count, 5);
    assert_memory_equal(ids, ((int32_t[]){'a', ' ', 0xC3, 0xA9, 256}), sizeof ids);
    assert_int_equal(bytes->generation.eos[0], 256);

    ls_model *full = load_config(write_config("alone/full.json", "llama", 256), NULL);
    assert_int_equal(count_tokens(full, "<|endoftext|>"), strlen("<|endoftext|>"));
    assert_int_equal(full->generation.eos_count, 0);

    ls_model *given = load_config(scratch_path("alone/config.json"), fixture_path(decoders[0]).text);
    ls_model *beside = load_config(fixture_path("architectures/llama/config.json"), NULL);
    assert_true(count_tokens(given, " the") == 1 && count_tokens(beside, " the") == 1);
    assert_int_equal(given->generation.eos[0], END_OF_TEXT);
    char with_bytes[LS_FINGERPRINT_SIZE], with_given[LS_FINGERPRINT_SIZE];
    assert_ok(ls_model_fingerprint(bytes, with_bytes));
    assert_ok(ls_model_fingerprint(given, with_given));
    assert_string_not_equal(with_bytes, with_given);
    ls_model_free(bytes);
    ls_model_free(full);
    ls_model_free(given);
    ls_model_free(beside);
}

/* Release the result with ls_free(). */
static float *fresh_tensor(const ls_model *model, const char *name, size_t *size) {
    size_t index = 0;
    while (strcmp(model->graph.parameters[index].names[0], name) != 0)
        assert_true(++index < model->graph.parameter_count);
    *size = ls_parameter_size(&model->graph.parameters[index]);
    float *values = ls_alloc(*size, sizeof *values);
    ls_model_fresh_values(model, &model->graph, index, 0, values);
    return values;
}

/* Within five standard errors. */
static void assert_root_mean_square(const ls_model *model, const char *name, double wanted) {
    size_t size;
    float *values = fresh_tensor(model, name, &size);
    double squares = 0;
    for (size_t i = 0; i < size; i++)
        squares += (double)values[i] * values[i];
    assert_close(sqrt(squares / (double)size), wanted, 5 * wanted / sqrt(2 * (double)size), name);
    ls_free(values);
}

static void fresh_tensors_start_as_in_transformers(void **state) {
    (void)state;
    ls_model *model = load_config(write_config("fresh/config.json", "gpt2", 257), NULL);
    assert_root_mean_square(model, "transformer.wte.weight", 0.02);
    assert_root_mean_square(model, "transformer.h.1.mlp.c_fc.weight", 0.02);
    assert_root_mean_square(model, "transformer.h.1.mlp.c_proj.weight", 0.02 / sqrt(2 * 2));
    assert_root_mean_square(model, "transformer.h.0.attn.c_proj.weight", 0.02 / sqrt(2 * 2));
    assert_root_mean_square(model, "transformer.h.0.attn.c_proj.bias", 0);
    assert_root_mean_square(model, "transformer.ln_f.weight", 1);
    ls_model_free(model);

    model = load_config(fixture_path("architectures/llama/config.json"), NULL);
    size_t size;
    float *table = fresh_tensor(model, "model.embed_tokens.weight", &size);
    for (size_t i = 0; i < size; i++)
        assert_int_equal(table[i] == 0, i / WIDTH == 7); /* its pad_token_id */
    ls_free(table);
    ls_model_free(model);
}

/* Saves it in the scratch folder `out`, and gives that folder's fingerprint. */
static void train_from_nothing(const ls_model *model, ls_layout layout, const char *out,
                               char fingerprint[LS_FINGERPRINT_SIZE]) {
    ls_dataset *data;
    assert_ok(ls_dataset_create(&data, "data"));
    for (size_t i = 0; i < 8; i++)
        assert_ok(ls_dataset_add_texts(data, (ls_text[]){text_of("abcdefghij")}, 1, NULL, 0, i + 1));
    ls_recipe recipe;
    ls_recipe_init(&recipe, sizeof recipe);
    recipe.task = "lm";
    recipe.batch_size = 3;
    recipe.max_steps = 60;
    recipe.learning_rate = 1e-2;
    layout.size = sizeof layout;
    ls_trainer *trainer;
    assert_ok(ls_trainer_create(&trainer, model, data, NULL, &recipe, &layout));
    train_to_the_end(trainer);
    assert_ok(ls_trainer_save(trainer, scratch_path(out).text, true));
    ls_trainer_free(trainer);
    ls_dataset_free(data);
    ls_model *trained = load_model(scratch_path(out).text);
    assert_ok(ls_model_fingerprint(trained, fingerprint));
    ls_model_free(trained);
}

static ls_status keep_text(void *user, const ls_continuation *so_far) {
    *(ls_scope *)user = ls_scope_format("%.*s", (int)so_far->text.size, so_far->text.data);
    return LS_OK;
}

static void a_bare_configuration_trains_to_the_same_folder_under_any_layout_and_learns(void **state) {
    (void)state;
    ls_model *model = load_config(write_config("untrained/config.json", "llama", 257), NULL);
    char one[LS_FINGERPRINT_SIZE], other[LS_FINGERPRINT_SIZE];
    train_from_nothing(model, (ls_layout){.threads = 1}, "trained", one);
    train_from_nothing(model, (ls_layout){.threads = 2, .micro_batch = 2, .no_fuse = true}, "trained", other);
    assert_string_equal(one, other);
    ls_model_free(model);

    model = load_model(scratch_path("trained").text);
    json_t *settings = load_json(model->folder, "tokenizer_config.json");
    assert_string_equal(json_string_value(json_object_get(settings, "pad_token")), "<|endoftext|>");
    json_decref(settings);
    ls_context *context = open_context(model, NULL);
    ls_scope text;
    assert_ok(ls_generate(context, (ls_text[]){text_of("abc")}, 1, NULL, keep_text, &text));
    assert_string_equal(text.text, "defghij");
    ls_context_free(context);
    ls_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(greedy_tokens_match_transformers_with_the_same_bits_on_every_isa),
        cmocka_unit_test(the_class_and_the_modules_give_the_task),
        cmocka_unit_test(a_decoder_pools_its_last_token_and_reads_an_empty_text_as_the_end_of_one),
        cmocka_unit_test(an_embedder_that_needs_a_chat_template_is_refused),
        cmocka_unit_test(the_generation_file_overrides_the_configuration_and_enters_the_fingerprint),
        cmocka_unit_test(a_tied_table_may_be_stored_under_the_heads_name),
        cmocka_unit_test(a_configuration_is_never_taken_for_a_model_and_can_only_be_trained),
        cmocka_unit_test(the_tokenizer_is_the_given_one_or_the_one_beside_the_file_or_bytes),
        cmocka_unit_test(fresh_tensors_start_as_in_transformers),
        cmocka_unit_test(a_bare_configuration_trains_to_the_same_folder_under_any_layout_and_learns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
