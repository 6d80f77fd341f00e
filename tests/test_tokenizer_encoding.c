/* Pairs, words, offsets and decoding, for every kind of tokenizer, against what tools/record_tokens.py
 * recorded. tools/check_tokens.py shows how a folder differs. */
#include "support/test.h"

#include "formats/json.h"
#include "text/fields.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

#include <fenv.h>
#include <stdio.h>
#include <zlib.h>

#define TOKENIZERS LS_FIXTURES "/tokenizers"

static const char *const folder_names[] = {
    "uncased",          "added-tokens", "composed",      "bare",          "config-overrides",
    "class-from-model", "vocab-crlf",   "vocab-added",   "mpnet",         "roberta",
    "gpt2-merges",      "qwen",         "bytes",         "splits",        "albert",
    "xlm-roberta",      "t5",           "metaspace-old", "metaspace-new", "llama",
    "llama-legacy",
};

typedef struct fixture {
    const char *name;
    ls_tokenizer *tokenizer;
    json_t *recorded;
} fixture;

typedef struct input {
    const char *kind;
    ls_text texts[32];
    size_t count, max_length;
} input;

static json_t *all_texts, *all_inputs;

static fixture open_fixture(const char *name) {
    fixture opened = {.name = name};
    ls_path folder;
    assert_ok(ls_path_format(&folder, TOKENIZERS "/%s", name));
    assert_ok(ls_tokenizer_load(&opened.tokenizer, folder.text));
    assert_ok(ls_json_load(&opened.recorded, folder.text, "encodings.json", JSON_OBJECT, true));
    return opened;
}

static void close_fixture(fixture *opened) {
    ls_tokenizer_free(opened->tokenizer);
    json_decref(opened->recorded);
}

static input input_at(size_t index) {
    const json_t *row = json_array_get(all_inputs, index), *texts = json_array_get(row, 1);
    input given = {.kind = json_string_value(json_array_get(row, 0)),
                   .count = json_array_size(texts),
                   .max_length = (size_t)json_integer_value(json_array_get(row, 2))};
    assert_in_range(given.count, 1, LS_COUNT(given.texts));
    for (size_t i = 0; i < given.count; i++) {
        const json_t *text = json_array_get(texts, i);
        given.texts[i] = ls_json_text(
            json_is_string(text) ? text : json_array_get(all_texts, (size_t)json_integer_value(text)));
    }
    return given;
}

static bool is_kind(const input *given, const char *kind) {
    return strcmp(given->kind, kind) == 0;
}

#define OPTIONS(...) (&(ls_encoding_options){.size = sizeof(ls_encoding_options), __VA_ARGS__})

static ls_encoding *encode(const ls_tokenizer *tokenizer, const input *given) {
    ls_encoding *encoding;
    assert_ok(ls_encoding_create(&encoding, tokenizer, OPTIONS(.max_length = given->max_length)));
    if (is_kind(given, "text"))
        assert_ok(ls_encoding_set_text(encoding, given->texts[0]));
    else if (is_kind(given, "pair"))
        assert_ok(ls_encoding_set_pair(encoding, given->texts[0], given->texts[1]));
    else
        assert_ok(ls_encoding_set_words(encoding, given->texts, given->count));
    return encoding;
}

static void for_every_input(void check(const fixture *, size_t, const input *, const ls_encoding *)) {
    assert_true(json_array_size(all_inputs) > 0);
    for (size_t f = 0; f < LS_COUNT(folder_names); f++) {
        fixture opened = open_fixture(folder_names[f]);
        for (size_t i = 0; i < json_array_size(all_inputs); i++) {
            input given = input_at(i);
            ls_encoding *encoding = encode(opened.tokenizer, &given);
            check(&opened, i, &given, encoding);
            ls_encoding_free(encoding);
        }
        close_fixture(&opened);
    }
}

static uLong add_decoded(uLong crc, const ls_tokenizer *tokenizer, const int32_t *ids, size_t count,
                         bool skips) {
    char text[4096];
    size_t size;
    assert_ok(ls_tokenizer_decode(tokenizer, ids, count, skips, text, sizeof text, &size));
    assert_in_range(size, 0, sizeof text);
    return crc32_z(crc, (const Bytef *)text, size);
}

static void check_checksum(const fixture *opened, size_t index, const input *given,
                           const ls_encoding *encoding) {
    size_t length = ls_encoding_length(encoding);
    int32_t reversed[1024];
    assert_in_range(length, 0, LS_COUNT(reversed));
    uLong crc = 0;
    for (size_t i = 0; i < length; i++) {
        char row[128];
        int size =
            snprintf(row, sizeof row, "%d %d %d %d %zu %zu\n", ls_encoding_ids(encoding)[i],
                     ls_encoding_type_ids(encoding)[i], ls_encoding_text_indices(encoding)[i],
                     ls_encoding_word_indices(encoding)[i], ls_encoding_char_offsets(encoding)[i].start,
                     ls_encoding_char_offsets(encoding)[i].end);
        crc = crc32_z(crc, (const Bytef *)row, (size_t)size);
        reversed[length - 1 - i] = ls_encoding_ids(encoding)[i];
    }
    crc = add_decoded(crc, opened->tokenizer, ls_encoding_ids(encoding), length, false);
    crc = add_decoded(crc, opened->tokenizer, reversed, length, true);
    if ((json_int_t)crc != json_integer_value(json_array_get(ls_field(opened->recorded, "checksums"), index)))
        fail_msg("%s: input %zu (%s) differs", opened->name, index, given->kind);
}

static void tokens_offsets_and_decoded_text_equal_the_reference(void **state) {
    (void)state;
    for_every_input(check_checksum);
}

static size_t count_characters(ls_text text, size_t end) {
    assert_true(end == text.size || (end < text.size && !ls_utf8_continues(text.data[end])));
    size_t count = 0;
    for (size_t at = 0; at < end; at++)
        count += !ls_utf8_continues(text.data[at]);
    return count;
}

static void check_bytes(const fixture *opened, size_t index, const input *given,
                        const ls_encoding *encoding) {
    (void)opened, (void)index;
    const int32_t *sources =
        is_kind(given, "words") ? ls_encoding_word_indices(encoding) : ls_encoding_text_indices(encoding);
    for (size_t i = 0; i < ls_encoding_length(encoding); i++) {
        ls_text text = sources[i] < 0 ? text_of("") : given->texts[sources[i]];
        ls_text_span bytes = ls_encoding_byte_offsets(encoding)[i],
                     chars = ls_encoding_char_offsets(encoding)[i];
        assert_int_equal(count_characters(text, bytes.start), chars.start);
        assert_int_equal(count_characters(text, bytes.end), chars.end);
    }
}

static void byte_offsets_name_the_same_places_as_character_offsets(void **state) {
    (void)state;
    for_every_input(check_bytes);
}

static void check_ids_alone(const fixture *opened, size_t index, const input *given,
                            const ls_encoding *encoding) {
    (void)index;
    if (is_kind(given, "words"))
        return;
    size_t length = ls_encoding_length(encoding),
           max_length = given->max_length ? given->max_length : SIZE_MAX;
    ls_token_list list = {0}, types = {0};
    bool cut;
    if (is_kind(given, "text"))
        assert_ok(ls_tokenizer_append(opened->tokenizer, given->texts[0], max_length, &list, &cut));
    else
        assert_ok(ls_tokenizer_append_pair(opened->tokenizer, given->texts[0], given->texts[1], max_length,
                                           &list, &types, &cut));
    assert_int_equal(cut, ls_encoding_truncated(encoding));
    assert_int_equal(list.count, length);
    assert_int_equal(types.count, is_kind(given, "pair") ? length : 0);
    assert_memory_equal(list.ids, ls_encoding_ids(encoding), length * sizeof *list.ids);
    assert_memory_equal(types.ids, ls_encoding_type_ids(encoding), types.count * sizeof *types.ids);
    ls_free(list.ids);
    ls_free(types.ids);
}

static void ids_alone_equal_those_with_offsets(void **state) {
    (void)state;
    for_every_input(check_ids_alone);
}

/* Of "a", `unit` many times, then "b". */
static ls_token_list ids_of_run(const ls_tokenizer *tokenizer, const char *unit, size_t times) {
    char *text = ls_alloc(times * strlen(unit) + 3, 1);
    assert_non_null(text);
    char *end = stpcpy(text, "a");
    for (size_t i = 0; i <= times; i++)
        end = stpcpy(end, i < times ? unit : "b");
    ls_token_list list = {0};
    bool cut;
    assert_ok(ls_tokenizer_append(tokenizer, text_of(text), SIZE_MAX, &list, &cut));
    ls_free(text);
    return list;
}

static void check_long_runs(const char *name) {
    static const struct {
        const char *unit;
        size_t times;
    } runs[] = {{"A", 43000}, {" ", 43000}, {"\u0301\u0323", 5000}};
    fixture opened = open_fixture(name);
    for (size_t r = 0; r < LS_COUNT(runs); r++) {
        ls_token_list list = ids_of_run(opened.tokenizer, runs[r].unit, runs[r].times);
        uLong crc = 0;
        for (size_t i = 0; i < list.count; i++) {
            char row[16];
            crc = crc32_z(crc, (const Bytef *)row, (size_t)snprintf(row, sizeof row, "%d\n", list.ids[i]));
        }
        if ((json_int_t)crc != json_integer_value(json_array_get(ls_field(opened.recorded, "long_runs"), r)))
            fail_msg("%s: long run %zu differs", name, r);
        ls_free(list.ids);
    }
    close_fixture(&opened);
}

static void long_runs_give_the_ids_of_the_reference(void **state) {
    (void)state;
    for (size_t f = 0; f < LS_COUNT(folder_names); f++)
        check_long_runs(folder_names[f]);
}

/* In a run of A, many ways to split tie, and rounding picks one. */
static void the_rounding_mode_of_the_caller_does_not_matter(void **state) {
    (void)state;
    assert_int_equal(fesetround(FE_UPWARD), 0);
    check_long_runs("metaspace-old");
    assert_int_equal(fegetround(), FE_UPWARD);
    assert_int_equal(fesetround(FE_TONEAREST), 0);
}

/* Any of these would take hours if a stage were quadratic. */
static void a_megabyte_run_decodes_to_itself(void **state) {
    (void)state;
    enum {
        TIMES = 1 << 20
    };
    static const char *const cases[][2] = {{"qwen", "A"},     {"qwen", " "},          {"roberta", "A"},
                                           {"roberta", "\n"}, {"metaspace-old", "A"}, {"metaspace-old", " "}};
    for (size_t c = 0; c < LS_COUNT(cases); c++) {
        fixture opened = open_fixture(cases[c][0]);
        ls_token_list list = ids_of_run(opened.tokenizer, cases[c][1], TIMES);
        char *text = ls_alloc(TIMES + 3, 1);
        size_t size;
        assert_ok(ls_tokenizer_decode(opened.tokenizer, list.ids, list.count, true, text, TIMES + 2, &size));
        assert_int_equal(size, TIMES + 2);
        assert_int_equal(strspn(text + 1, cases[c][1]), TIMES);
        ls_free(text);
        ls_free(list.ids);
        close_fixture(&opened);
    }
}

static void decode_counts_all_bytes_and_passes_over_ids_without_a_token(void **state) {
    (void)state;
    fixture opened = open_fixture("roberta");
    int32_t ids[16] = {-1, INT32_MAX};
    size_t count, size;
    assert_ok(ls_tokenizer_encode(opened.tokenizer, text_of("new york"), ids + 2, LS_COUNT(ids) - 2, &count));
    char text[] = "........";
    assert_ok(ls_tokenizer_decode(opened.tokenizer, ids, count + 2, false, text, 6, &size));
    assert_int_equal(size, strlen("<s>new york</s>"));
    assert_string_equal(text, "<s>new..");
    close_fixture(&opened);
}

static void words_with_a_prefix_space_get_the_ids_of_running_text(void **state) {
    (void)state;
    fixture opened = open_fixture("roberta");
    int32_t ids[16];
    size_t count;
    assert_ok(ls_tokenizer_encode(opened.tokenizer, text_of(" new york"), ids, LS_COUNT(ids), &count));
    ls_encoding *encoding;
    assert_ok(ls_encoding_create(&encoding, opened.tokenizer,
                                 OPTIONS(.add_prefix_space = true, .no_special_tokens = true)));
    assert_ok(ls_encoding_set_words(encoding, (ls_text[]){text_of("new"), text_of(""), text_of("york")}, 3));
    assert_int_equal(ls_encoding_length(encoding), count - 2);
    assert_memory_equal(ls_encoding_ids(encoding), ids + 1, (count - 2) * sizeof *ids);
    assert_int_equal(ls_encoding_byte_offsets(encoding)[0].start, 0);
    assert_int_equal(ls_encoding_word_indices(encoding)[count - 3], 2);

    assert_fails(ls_encoding_set_words(encoding, (ls_text[]){text_of("a"), text_of("b\xC3")}, 2),
                 LS_ERR_FORMAT, "word 2: the text is not valid UTF-8 at byte 2");
    assert_int_equal(ls_encoding_length(encoding), 0);
    ls_encoding_free(encoding);
    close_fixture(&opened);
}

static int load_inputs(void **state) {
    (void)state;
    return ls_json_load(&all_texts, TOKENIZERS, "texts.json", JSON_ARRAY, true) != LS_OK ||
           ls_json_load(&all_inputs, TOKENIZERS, "inputs.json", JSON_ARRAY, true) != LS_OK;
}

static int free_inputs(void **state) {
    (void)state;
    json_decref(all_texts);
    json_decref(all_inputs);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_offsets_and_decoded_text_equal_the_reference),
        cmocka_unit_test(byte_offsets_name_the_same_places_as_character_offsets),
        cmocka_unit_test(ids_alone_equal_those_with_offsets),
        cmocka_unit_test(long_runs_give_the_ids_of_the_reference),
        cmocka_unit_test(the_rounding_mode_of_the_caller_does_not_matter),
        cmocka_unit_test(a_megabyte_run_decodes_to_itself),
        cmocka_unit_test(decode_counts_all_bytes_and_passes_over_ids_without_a_token),
        cmocka_unit_test(words_with_a_prefix_space_get_the_ids_of_running_text),
    };
    return cmocka_run_group_tests(tests, load_inputs, free_inputs);
}
