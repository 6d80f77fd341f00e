/* Loading a tokenizer from files that are unusual, damaged or not supported. */
#include "support/test.h"

#include "text/tokenizer.h"
#include "text/vocabulary_files.h"

#include <stdio.h>

/* JSON is written here with ' for ". */
#define SPLIT "'pre_tokenizer':{'type':'BertPreTokenizer'}"
#define MODEL_WITH(vocab) "'model':{'type':'WordPiece','vocab':" vocab "}"
#define MODEL MODEL_WITH("{'[UNK]':0,'a':1}")
#define VOCAB_TXT "[UNK]\n[CLS]\n[SEP]\na\n"

typedef struct file {
    const char *name, *content;
} file;

/* Writes one or two files into a new folder. */
static ls_path make_folder(file first, file second) {
    static int folder_count;
    char name[64];
    folder_count++;
    const file files[] = {first, second};
    for (size_t i = 0; i < LS_COUNT(files) && files[i].name; i++) {
        char *content = ls_copy_string(files[i].content, strlen(files[i].content));
        assert_non_null(content);
        for (char *quote = content; (quote = strchr(quote, '\''));)
            *quote = '"';
        snprintf(name, sizeof name, "%d/%s", folder_count, files[i].name);
        scratch_file(name, content, strlen(content));
        ls_free(content);
    }
    snprintf(name, sizeof name, "%d", folder_count);
    return scratch_path(name);
}

static void assert_refused(file first, file second, ls_status status, const char *words) {
    ls_path folder = make_folder(first, second);
    ls_tokenizer *tokenizer;
    assert_fails(ls_tokenizer_load(&tokenizer, folder.text), status, words);
    assert_null(tokenizer);
    assert_non_null(strstr(ls_last_error(), folder.text));
}

static void assert_json_refused(const char *json, ls_status status, const char *words) {
    assert_refused((file){"tokenizer.json", json}, (file){0}, status, words);
    assert_non_null(strstr(ls_last_error(), "/tokenizer.json"));
}

static void assert_setting_refused(const char *name, const char *json, const char *words) {
    assert_refused((file){"vocab.txt", VOCAB_TXT}, (file){name, json}, LS_ERR_FORMAT, words);
    assert_non_null(strstr(ls_last_error(), name));
}

static void unknown_components_are_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'model':{'type':'BPE','vocab':{'a':0},'merges':[]}}", "model BPE"},
        {"{'model':{'vocab':{'a':0},'merges':[]}}", "model BPE"},
        {"{'model':{'vocab':[['a',0.5]]}}", "model Unigram"},
        {"{'normalizer':{'type':'Sequence','normalizers':[{'type':'Nmt'}]}," MODEL "}", "normalizer Nmt"},
        {"{'pre_tokenizer':{'type':'Metaspace'}," MODEL "}", "pre_tokenizer Metaspace"},
        {"{" MODEL "}", "without a pre_tokenizer"},
        {"{'post_processor':{'type':'ByteLevel'}," SPLIT "," MODEL "}", "post_processor ByteLevel"},
        {"{'post_processor':{'type':'TemplateProcessing','single':[]}," SPLIT "," MODEL "}", "text once"},
        {"{'post_processor':{'type':'TemplateProcessing','single':[{'Sequence':{'type_id':1}}]}," SPLIT
         "," MODEL "}",
         "type_id"},
        {"{'normalizer':{'type':'BertNormalizer'},'added_tokens':[{'id':2,'content':'\\u200b'}]," SPLIT
         "," MODEL "}",
         "added token 2 is empty"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_json_refused(cases[i][0], LS_ERR_UNSUPPORTED, cases[i][1]);
    assert_refused((file){"vocab.txt", VOCAB_TXT},
                   (file){"tokenizer_config.json", "{'tokenizer_class':'BertJapaneseTokenizer'}"},
                   LS_ERR_UNSUPPORTED, "BertJapaneseTokenizer");
}

static void a_malformed_tokenizer_json_is_refused_with_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"[]", "must hold a JSON object"},
        {"{}", "model.vocab is missing"},
        {"{" MODEL_WITH("3") "}", "model.vocab must be an object"},
        {"{" MODEL_WITH("{'a':0,\n'b':1,\n}") "}", "line 3"},
        {"{" MODEL_WITH("{'a':0,\n'b':1\n}") ",\n?}", "line 4"},
        {"{" MODEL_WITH("{'a':01}") "}", "not valid JSON"},
        {"{" MODEL_WITH("{'\xFF':0}") "}", "not valid JSON"},
        {"{" MODEL_WITH("{'\\ud800':0}") "}", "not valid JSON"},
        {"{" MODEL_WITH("{'a':-1}") "}", "\"a\" has no valid id"},
        {"{" MODEL_WITH("{'a':1.5}") "}", "\"a\" has no valid id"},
        {"{" MODEL_WITH("{'a':4294967296}") "}", "\"a\" has no valid id"},
        {"{" SPLIT "," MODEL_WITH("{}") "}", "lacks the unknown token \"[UNK]\""},
        {"{'normalizer':3," MODEL "}", "normalizer has no type"},
        {"{'normalizer':{'type':'BertNormalizer','lowercase':1}," MODEL "}",
         "lowercase must be true or false"},
        {"{'added_tokens':{}," MODEL "}", "added_tokens must be a list"},
        {"{'added_tokens':[{'id':1}]," MODEL "}", "no content"},
        {"{'post_processor':{'type':'BertProcessing'}," SPLIT "," MODEL "}", "no valid id for cls"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_json_refused(cases[i][0], LS_ERR_FORMAT, cases[i][1]);
}

static void malformed_settings_are_refused_with_the_file_and_cause(void **state) {
    (void)state;
    assert_setting_refused("tokenizer_config.json", "{'do_lower_case':'no'}", "do_lower_case");
    assert_setting_refused("tokenizer_config.json", "{'model_max_length':-1}", "model_max_length");
    assert_setting_refused("tokenizer_config.json", "{'truncation_side':'both'}", "truncation_side");
    assert_setting_refused("tokenizer_config.json", "{'added_tokens_decoder':{'x':'a'}}", "\"x\"");
    assert_setting_refused("special_tokens_map.json", "{'cls_token':3}", "no content");
    assert_setting_refused("added_tokens.json", "{'b':'c'}", "no valid id");
    assert_refused((file){"vocab.txt", "a\nb\xC3\n"}, (file){0}, LS_ERR_FORMAT, "vocab.txt: line 2");
    assert_refused((file){"vocab.txt", ""}, (file){0}, LS_ERR_FORMAT, "unknown token");
    assert_refused((file){"config.json", "{}"}, (file){0}, LS_ERR_NOT_FOUND, "neither");
}

static void a_token_may_be_as_long_as_the_limit_and_no_longer(void **state) {
    (void)state;
    char lines[LS_MAX_TOKEN_BYTES + 64];
    snprintf(lines, sizeof lines, VOCAB_TXT "%0*d", LS_MAX_TOKEN_BYTES, 0);
    ls_tokenizer *tokenizer;
    assert_ok(ls_tokenizer_load(&tokenizer, make_folder((file){"vocab.txt", lines}, (file){0}).text));
    ls_tokenizer_free(tokenizer);
    snprintf(lines, sizeof lines, VOCAB_TXT "%0*d", LS_MAX_TOKEN_BYTES + 1, 0);
    assert_refused((file){"vocab.txt", lines}, (file){0}, LS_ERR_UNSUPPORTED, "token 4 is longer");
}

static void the_maximum_length_comes_from_the_settings(void **state) {
    (void)state;
    static const struct {
        const char *config;
        size_t length;
    } cases[] = {
        {"{}", SIZE_MAX},
        {"{'model_max_length':512,'max_len':40}", 512},
        {"{'max_len':40}", 40},
        {"{'model_max_length':1000000000000000019884624838656}", SIZE_MAX},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_path folder =
            make_folder((file){"vocab.txt", VOCAB_TXT}, (file){"tokenizer_config.json", cases[i].config});
        ls_tokenizer *tokenizer;
        assert_ok(ls_tokenizer_load(&tokenizer, folder.text));
        assert_int_equal(ls_tokenizer_max_length(tokenizer), cases[i].length);
        ls_tokenizer_free(tokenizer);
    }
}

/* Whenever `text` loads, jansson must accept it too, and find the same tokens. Returns whether it loaded. */
static bool check_against_jansson(const char *text, size_t size) {
    ls_path path = scratch_file("scanned/tokenizer.json", text, size);
    ls_vocabulary vocabulary = {0};
    json_t *rest, *whole = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    bool loaded = ls_read_tokenizer_json(scratch_path("scanned").text, &vocabulary, &rest) == LS_OK;
    if (loaded) {
        assert_non_null(whole);
        assert_ok(ls_vocabulary_index(&vocabulary));
        json_t *tokens = json_object_get(json_object_get(whole, "model"), "vocab"), *id;
        assert_int_equal(vocabulary.distinct_count, json_object_size(tokens));
        const char *token;
        json_object_foreach(tokens, token, id) {
            assert_int_equal(ls_vocabulary_find(&vocabulary, text_of(token)), json_number_value(id));
        }
    }
    json_decref(rest);
    json_decref(whole);
    ls_vocabulary_release(&vocabulary);
    assert_int_equal(remove(path.text), 0);
    return loaded;
}

static void the_vocabulary_scanner_agrees_with_jansson_on_damaged_files(void **state) {
    (void)state;
    char text[] =
        "{\"x\":[{\"model\":{\"vocab\":{\"no\":1}}},\"}\\\"\"], \"model\" : {\"y\":null,\"vocab\":{\n"
        "\"a\":0, \"\\\"\":1,\"\\\\\":20,\"\\u00e9\\ud83d\\ude00\":3,\"\xC3\xBC\":4,\"\":5,\"a\":6}},"
        "\"mode1\":{\"vocab\":{\"b\":7}}}";
    static const char damage[] = "\"\\{}[],:0l \n\xFF"; /* and its NUL */
    size_t size = strlen(text);
    assert_true(check_against_jansson(text, size));
    for (size_t at = 0; at < size; at++) {
        assert_false(check_against_jansson(text, at));
        char original = text[at];
        for (size_t i = 0; i < sizeof damage; i++) {
            text[at] = damage[i];
            check_against_jansson(text, size);
        }
        text[at] = original;
    }
}

static void valid_json_that_the_scanner_passes_over_still_loads(void **state) {
    (void)state;
    static const char *const cases[] = {
        "\xEF\xBB\xBF{" SPLIT "," MODEL "}",
        "{" SPLIT ",'model':{'type':'WordPiece','\\u0076ocab':{'[UNK]':0,'a':1}}}",
        "{" SPLIT "," MODEL_WITH("{'a':7}") "," MODEL "}",
        "{" SPLIT ",'big':1000000000000000019884624838656," MODEL "}",
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_tokenizer *tokenizer;
        assert_ok(
            ls_tokenizer_load(&tokenizer, make_folder((file){"tokenizer.json", cases[i]}, (file){0}).text));
        int32_t ids[2];
        size_t count;
        assert_ok(ls_tokenizer_encode(tokenizer, text_of("a b"), ids, LS_COUNT(ids), &count));
        assert_int_equal(count, 2);
        assert_memory_equal(ids, ((int32_t[]){1, 0}), sizeof ids);
        ls_tokenizer_free(tokenizer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_components_are_refused_by_name),
        cmocka_unit_test(a_malformed_tokenizer_json_is_refused_with_the_cause),
        cmocka_unit_test(malformed_settings_are_refused_with_the_file_and_cause),
        cmocka_unit_test(a_token_may_be_as_long_as_the_limit_and_no_longer),
        cmocka_unit_test(the_maximum_length_comes_from_the_settings),
        cmocka_unit_test(the_vocabulary_scanner_agrees_with_jansson_on_damaged_files),
        cmocka_unit_test(valid_json_that_the_scanner_passes_over_still_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
