/* Loading a tokenizer from files that are unusual, damaged or not supported. */
#include "support/test.h"

#include "text/tokenizer.h"
#include "text/vocabulary_files.h"

#include <stdio.h>

/* JSON is written here with ' for ". */
#define SPLIT "'pre_tokenizer':{'type':'BertPreTokenizer'}"
#define MODEL_WITH(vocab) "'model':{'type':'WordPiece','vocab':" vocab "}"
#define MODEL MODEL_WITH("{'[UNK]':0,'a':1}")
#define BPE_WITH(fields) "'model':{'type':'BPE','vocab':{'a':0,'b':1,'ab':2}," fields "}"
#define SPLIT_AT(regex)                                                                                      \
    "'pre_tokenizer':{'type':'Split','behavior':'Isolated','pattern':{'Regex':'" regex "'}}"
#define CHARSMAP(base64) "'normalizer':{'type':'Precompiled','precompiled_charsmap':'" base64 "'}"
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
        {"{'model':{'vocab':{'a':0}}}", "model WordLevel"},
        {"{" BPE_WITH("'dropout':0.1,'merges':[]") "}", "BPE with dropout"},
        {"{" BPE_WITH("'end_of_word_suffix':'</w>','merges':[]") "}", "BPE with end_of_word_suffix"},
        {"{" BPE_WITH("'byte_fallback':true,'merges':[]") "}", "BPE with byte_fallback"},
        {"{'model':{'vocab':[['a',0.5]]}}", "Unigram without an unk_id"},
        {"{'normalizer':{'type':'Sequence','normalizers':[{'type':'Nmt'}]}," MODEL "}", "normalizer Nmt"},
        {"{'pre_tokenizer':{'type':'UnicodeScripts'}," MODEL "}", "pre_tokenizer UnicodeScripts"},
        {"{'pre_tokenizer':{'type':'Split','behavior':'Kept'}," MODEL "}", "behavior Kept"},
        {"{" SPLIT_AT("\\\\w+") "," MODEL "}", "\\w in the pattern"},
        {"{" SPLIT_AT("[a-z&&[^e]]") "," MODEL "}", "&& in the pattern"},
        {"{" SPLIT_AT("a{1,3}+") "," MODEL "}", "{1,3} in the pattern"},
        {"{" SPLIT_AT("a*") "," MODEL "}", "can match an empty text"},
        {"{'post_processor':{'type':'Novel'}," MODEL "}", "post_processor Novel"},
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
        {"{" BPE_WITH("'merges':['a b','a c']") "}", "merge 2 needs the token \"c\""},
        {"{" BPE_WITH("'merges':[['b','a']]") "}", "merge 1 needs the token \"ba\""},
        {"{" BPE_WITH("'merges':['a b','a b a']") "}", "merge 2 is not two tokens"},
        {"{" BPE_WITH("'merges':[['a',1]]") "}", "merge 1 is not two tokens"},
        {"{" BPE_WITH("'merges':{}") "}", "model.merges must be a list"},
        {"{" BPE_WITH("'merges':[],'unk_token':'?'") "}", "lacks the unknown token \"?\""},
        {"{'model':{'unk_id':1,'vocab':[['a',0.5]]}}", "unk_id is not in the vocabulary"},
        {"{'model':{'unk_id':0,'vocab':[['a',0.5],['b']]}}", "token 1 is not a string and a score"},
        {"{'model':{'unk_id':0,'vocab':[['a',1.]]}}", "not valid JSON"},
        {"{'pre_tokenizer':{'type':'Metaspace','replacement':'ab'}," MODEL "}", "one character"},
        {"{" SPLIT_AT("(a") "," MODEL "}", "is not valid at byte 3"},
        {"{" CHARSMAP("AA*A") "," MODEL "}", "not valid base64"},
        {"{" CHARSMAP("") "," MODEL "}", "whole trie"},
        {"{" CHARSMAP("AAQAAAAA") "," MODEL "}", "whole trie"},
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
    assert_refused((file){"vocab.json", "{'a':0}"}, (file){0}, LS_ERR_NOT_FOUND, "merges.txt");
    assert_refused((file){"vocab.json", "{'a':0}"}, (file){"merges.txt", "#version: 0.2\naa\n"},
                   LS_ERR_FORMAT, "merges.txt: merge 1 is not two tokens");
    assert_refused((file){"tokenizer.json", "{" MODEL "}"}, (file){"config.json", "{'model_type':'roberta'}"},
                   LS_ERR_UNSUPPORTED, "the model is WordPiece, but the tokenizer's class needs BPE");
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

/* The trie is one block that starts with `units`, and its only replacement is empty. */
static void assert_trie_refused(const uint32_t units[3], const char *words) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned char bytes[4 + 1024 + 1] = {0, 1024 >> 8};
    for (size_t i = 0; i < 3 * 4; i++)
        bytes[4 + i] = (unsigned char)(units[i / 4] >> 8 * (i % 4));
    char base64[sizeof bytes / 3 * 4 + 1] = {0}, json[2048];
    for (size_t i = 0; i + 1 < sizeof base64; i++) {
        const unsigned char *three = bytes + i / 4 * 3;
        base64[i] = digits[(three[0] << 16 | three[1] << 8 | three[2]) >> (18 - 6 * (i % 4)) & 63];
    }
    snprintf(json, sizeof json, "{" CHARSMAP("%s") "," MODEL "}", base64);
    assert_json_refused(json, LS_ERR_FORMAT, words);
}

static void a_trie_that_points_outside_itself_is_refused(void **state) {
    (void)state;
    const uint32_t value_at_2 = 3 << 10 | 1 << 8 | 1, value = 1U << 31;
    assert_trie_refused((uint32_t[]){256 << 10, value_at_2, value}, "points outside itself");
    assert_trie_refused((uint32_t[]){0, 1 << 10 | 1 << 9 | 1, value}, "points outside itself");
    assert_trie_refused((uint32_t[]){0, value_at_2, value | 1}, "points outside its replacements");
}

/* `opening` many times, then `closing` as often. Release it with ls_free(). */
static char *nested(const char *opening, const char *closing, size_t depth) {
    char *text = ls_alloc(depth * (strlen(opening) + strlen(closing)) + 1, 1), *end = text;
    assert_non_null(text);
    for (size_t i = 0; i < 2 * depth; i++)
        end = stpcpy(end, i < depth ? opening : closing);
    return text;
}

static void deep_nesting_and_long_chains_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *stage, *opening;
        size_t depth;
        ls_status status;
        const char *words;
    } cases[] = {
        {"normalizer", "{'type':'Sequence','normalizers':[", 100000, LS_ERR_FORMAT, "not valid JSON"},
        {"normalizer", "{'type':'NFC'},{'type':'Sequence','normalizers':[", 40, LS_ERR_UNSUPPORTED,
         "32 steps"},
        {"pre_tokenizer", "{'type':'Digits'},{'type':'Sequence','pretokenizers':[", 9, LS_ERR_UNSUPPORTED,
         "8 steps"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        char *members = nested(cases[i].opening, "]}", cases[i].depth);
        char *json = ls_format("{'%s':{'type':'Sequence','%s':[%s]}," MODEL "}", cases[i].stage,
                               cases[i].stage[0] == 'n' ? "normalizers" : "pretokenizers", members);
        assert_non_null(json);
        assert_json_refused(json, cases[i].status, cases[i].words);
        ls_free(json);
        ls_free(members);
    }
}

static ls_tokenizer *load_described(const char *json) {
    ls_tokenizer *tokenizer;
    assert_ok(ls_tokenizer_load(&tokenizer, make_folder((file){"tokenizer.json", json}, (file){0}).text));
    return tokenizer;
}

#define TIMES_TEN "{'type':'Replace','pattern':{'String':'a'},'content':'aaaaaaaaaa'}"

static void runaway_growth_and_backtracking_end_in_a_message(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'normalizer':{'type':'Sequence','normalizers':[" TIMES_TEN "," TIMES_TEN "," TIMES_TEN "]}," MODEL
         "}",
         "64 times as long"},
        {"{" SPLIT_AT("(a+)+[bc]") "," MODEL "}", "backtracks too much"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_tokenizer *tokenizer = load_described(cases[i][0]);
        size_t count;
        assert_fails(ls_tokenizer_encode(tokenizer, text_of("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"), NULL,
                                         0, &count),
                     LS_ERR_UNSUPPORTED, cases[i][1]);
        ls_tokenizer_free(tokenizer);
    }
}

static void a_pattern_may_repeat_a_group_past_the_room_on_the_stack(void **state) {
    (void)state;
    ls_tokenizer *tokenizer = load_described("{" SPLIT_AT("(a|b)+") "," BPE_WITH("'merges':['a b']") "}");
    char *text = nested("ab", "ab", 10000);
    size_t count;
    assert_ok(ls_tokenizer_encode(tokenizer, text_of(text), NULL, 0, &count));
    assert_int_equal(count, 20000);
    ls_free(text);
    ls_tokenizer_free(tokenizer);
}

static void what_only_decoding_or_a_pair_needs_is_refused_when_it_is_needed(void **state) {
    (void)state;
    ls_tokenizer *tokenizer = load_described("{'decoder':{'type':'CTC'},'post_processor':{'type':'"
                                             "TemplateProcessing','single':[{'Sequence':{}}]}," MODEL "}");
    ls_token_list list = {0};
    size_t size;
    bool cut;
    assert_ok(ls_tokenizer_encode(tokenizer, text_of("a"), NULL, 0, &size));
    assert_fails(ls_tokenizer_decode(tokenizer, NULL, 0, false, NULL, 0, &size), LS_ERR_UNSUPPORTED,
                 "decoder CTC");
    assert_fails(ls_tokenizer_append_pair(tokenizer, text_of("a"), text_of("a"), 8, &list, &list, &cut),
                 LS_ERR_UNSUPPORTED, "pair");
    ls_tokenizer_free(tokenizer);
}

static void check_lists(const ls_model_lists *lists, const json_t *model) {
    json_t *tokens = json_object_get(model, "vocab"), *item;
    assert_int_equal(lists->vocabulary->distinct_count, json_object_size(tokens) + json_array_size(tokens));
    const char *token;
    json_object_foreach(tokens, token, item) {
        assert_int_equal(ls_vocabulary_find(lists->vocabulary, text_of(token)), json_number_value(item));
    }
    size_t id;
    json_array_foreach(tokens, id, item) {
        assert_int_equal(
            ls_vocabulary_find(lists->vocabulary, text_of(json_string_value(json_array_get(item, 0)))), id);
        assert_true(lists->scores[id] == json_number_value(json_array_get(item, 1)));
    }
    assert_int_equal(lists->merges.entry_count, 2 * json_array_size(json_object_get(model, "merges")));
}

/* Whenever `text` loads, jansson must accept it too, and find the same tokens. Returns whether it loaded. */
static bool check_against_jansson(const char *text, size_t size) {
    ls_path path = scratch_file("scanned/tokenizer.json", text, size);
    ls_vocabulary vocabulary = {0};
    ls_model_lists lists = {.vocabulary = &vocabulary};
    json_t *rest, *whole = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    bool loaded = ls_read_tokenizer_json(scratch_path("scanned").text, &lists, &rest) == LS_OK;
    if (loaded) {
        assert_non_null(whole);
        assert_ok(ls_vocabulary_index(&vocabulary));
        check_lists(&lists, json_object_get(whole, "model"));
    }
    json_decref(rest);
    json_decref(whole);
    ls_model_lists_release(&lists);
    ls_vocabulary_release(&vocabulary);
    assert_int_equal(remove(path.text), 0);
    return loaded;
}

static void check_every_damage(char *text) {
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

static void the_vocabulary_scanner_agrees_with_jansson_on_damaged_files(void **state) {
    (void)state;
    check_every_damage((char[]){
        "{\"x\":[{\"model\":{\"vocab\":{\"no\":1}}},\"}\\\"\"], \"model\" : {\"y\":null,\"vocab\":{\n"
        "\"a\":0, \"\\\"\":1,\"\\\\\":20,\"\\u00e9\\ud83d\\ude00\":3,\"\xC3\xBC\":4,\"\":5,\"a\":6}},"
        "\"mode1\":{\"vocab\":{\"b\":7}}}"});
    check_every_damage((char[]){"{\"model\":{\"merges\":[\"a \\\"\", [\"a\",\"b\"]],"
                                "\"vocab\":[[\"a\",0],[\"b\", -10.987625122070312],[\"\\n\",-0.5]]}}"});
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
        cmocka_unit_test(a_trie_that_points_outside_itself_is_refused),
        cmocka_unit_test(deep_nesting_and_long_chains_are_refused),
        cmocka_unit_test(runaway_growth_and_backtracking_end_in_a_message),
        cmocka_unit_test(a_pattern_may_repeat_a_group_past_the_room_on_the_stack),
        cmocka_unit_test(what_only_decoding_or_a_pair_needs_is_refused_when_it_is_needed),
        cmocka_unit_test(the_vocabulary_scanner_agrees_with_jansson_on_damaged_files),
        cmocka_unit_test(valid_json_that_the_scanner_passes_over_still_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
