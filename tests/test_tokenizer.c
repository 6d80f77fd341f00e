/* Encoding, against what tools/record_tokens.py recorded from transformers and `tokenizers`. */
#include "support/test.h"

#include "formats/json.h"
#include "text/fields.h"
#include "text/normalizer.h"
#include "text/tokenizer.h"

#include <zlib.h>

#define TOKENIZERS LS_FIXTURES "/tokenizers"

/* Every fixture's vocabulary starts with these. */
enum {
    UNKNOWN = 1,
    CLS = 2,
    SEP = 3,
    LETTER_A = 5
};

static const char *const folder_names[] = {"uncased",    "added-tokens",     "composed",
                                           "bare",       "config-overrides", "class-from-model",
                                           "vocab-crlf", "vocab-added"};

static json_t *load_json(const char *folder, const char *name, json_type type) {
    json_t *json;
    assert_ok(ls_json_load(&json, folder, name, type, true));
    assert_true(json_array_size(json) + json_object_size(json) > 0);
    return json;
}

/* *expected receives the folder's recorded values, unless it is NULL. */
static ls_tokenizer *load_fixture(const char *name, json_t **expected) {
    ls_path folder;
    ls_tokenizer *tokenizer;
    assert_ok(ls_path_format(&folder, TOKENIZERS "/%s", name));
    assert_ok(ls_tokenizer_load(&tokenizer, folder.text));
    if (expected)
        *expected = load_json(folder.text, "expected.json", JSON_OBJECT);
    return tokenizer;
}

/* Whether the list from `first` on is `wanted` from `first_wanted` on. */
static bool ends_with(const ls_token_list *list, size_t first, const json_t *wanted, size_t first_wanted) {
    if (list->count - first != json_array_size(wanted) - first_wanted)
        return false;
    for (size_t i = 0; first + i < list->count; i++)
        if (list->ids[first + i] != json_integer_value(json_array_get(wanted, first_wanted + i)))
            return false;
    return true;
}

static void check_recorded_ids(const char *name, const json_t *texts, bool cutting) {
    json_t *expected;
    ls_tokenizer *tokenizer = load_fixture(name, &expected);
    size_t max_length = cutting ? (size_t)json_integer_value(ls_field(expected, "cut_length")) : SIZE_MAX;
    ls_token_list list = {0};
    for (size_t i = 0; i < json_array_size(texts); i++) {
        size_t first = list.count;
        bool cut;
        assert_ok(
            ls_tokenizer_append(tokenizer, ls_json_text(json_array_get(texts, i)), max_length, &list, &cut));
        if (!ends_with(&list, first, json_array_get(ls_field(expected, cutting ? "cut_ids" : "ids"), i), 0))
            fail_msg("%s: the ids of text %zu differ", name, i);
        assert_int_equal(cut, json_array_size(json_array_get(ls_field(expected, "ids"), i)) > max_length);
    }
    assert_int_equal(ls_tokenizer_id_limit(tokenizer), json_integer_value(ls_field(expected, "id_limit")));
    assert_int_equal(ls_tokenizer_special_count(tokenizer), 2);
    ls_free(list.ids);
    json_decref(expected);
    ls_tokenizer_free(tokenizer);
}

static void ids_equal_the_reference(void **texts) {
    for (size_t i = 0; i < LS_COUNT(folder_names); i++)
        check_recorded_ids(folder_names[i], *texts, false);
}

static void cut_ids_equal_the_reference(void **texts) {
    for (size_t i = 0; i < LS_COUNT(folder_names); i++)
        check_recorded_ids(folder_names[i], *texts, true);
}

/* An overlong word and a full stop go first, which moves the end of the first window through each text. */
static void check_every_window_end(const char *name, const json_t *texts) {
    enum {
        WINDOW = 1024,
        LEADING_IDS = 3
    };
    json_t *expected;
    ls_tokenizer *tokenizer = load_fixture(name, &expected);
    ls_token_list list = {0};
    char padded[4 * WINDOW];
    for (size_t i = 0; i < json_array_size(texts); i++) {
        ls_text text = ls_json_text(json_array_get(texts, i));
        for (size_t start = WINDOW - text.size; start <= WINDOW; start++) {
            memset(padded, 'q', start - 1);
            padded[start - 1] = '.';
            memcpy(padded + start, text.data, text.size);
            bool cut;
            list.count = 0;
            assert_ok(
                ls_tokenizer_append(tokenizer, (ls_text){padded, start + text.size}, SIZE_MAX, &list, &cut));
            if (!ends_with(&list, LEADING_IDS, json_array_get(ls_field(expected, "ids"), i), 1))
                fail_msg("%s: the ids of text %zu differ when it starts at byte %zu", name, i, start);
        }
    }
    ls_free(list.ids);
    json_decref(expected);
    ls_tokenizer_free(tokenizer);
}

static void ids_do_not_depend_on_where_a_window_ends(void **texts) {
    check_every_window_end("uncased", *texts);
    check_every_window_end("added-tokens", *texts);
    check_every_window_end("composed", *texts);
}

static uLong add_normal_form(uLong crc, const ls_normalizer *normalizer, ls_text text, ls_normalized *out) {
    out->text.size = 0;
    assert_ok(ls_normalize(normalizer, text, 0, out));
    if (out->text.size)
        crc = crc32_z(crc, (const Bytef *)out->text.data, out->text.size);
    return crc32_z(crc, (const Bytef *)"|", 1);
}

static void every_code_point_and_text_normalizes_as_in_the_reference(void **texts) {
    json_t *recorded = load_json(TOKENIZERS, "normalizers.json", JSON_ARRAY);
    ls_normalized out = {0};
    for (size_t n = 0; n < json_array_size(recorded); n++) {
        const json_t *row = json_array_get(recorded, n);
        ls_normalizer normalizer;
        assert_ok(ls_normalizer_init(&normalizer, ls_field(row, "normalizer"), false));
        uLong of_code_points = 0, of_texts = 0;
        for (uint32_t code = 0; code < 0x110000; code = code == 0xD7FF ? 0xE000 : code + 1) {
            char bytes[4];
            ls_text text = {bytes, ls_utf8_write(ls_char_of(code), bytes)};
            of_code_points = add_normal_form(of_code_points, &normalizer, text, &out);
        }
        for (size_t i = 0; i < json_array_size(*texts); i++)
            of_texts = add_normal_form(of_texts, &normalizer, ls_json_text(json_array_get(*texts, i)), &out);
        if ((json_int_t)of_code_points != json_integer_value(ls_field(row, "code_points")))
            fail_msg("normalizer %zu differs on some code point", n);
        if ((json_int_t)of_texts != json_integer_value(ls_field(row, "texts")))
            fail_msg("normalizer %zu differs on some text", n);
        ls_normalizer_release(&normalizer);
    }
    ls_normalized_release(&out);
    json_decref(recorded);
}

/* "a ", then `unit` many times, then " a". Release its data with ls_free(). */
static ls_text long_text(const char *unit, size_t times) {
    size_t unit_size = strlen(unit), size = unit_size * times + 4;
    char *data = ls_alloc(size, 1);
    assert_non_null(data);
    data[0] = data[size - 1] = 'a';
    data[1] = data[size - 2] = ' ';
    for (size_t i = 2; i < size - 2; i++)
        data[i] = unit[(i - 2) % unit_size];
    return (ls_text){data, size};
}

/* Any of these would take hours if a stage were quadratic. */
static void huge_runs_give_the_right_ids(void **state) {
    (void)state;
    enum {
        TIMES = 500000
    };
    static const struct {
        const char *folder, *unit;
        size_t count; /* of ids that the run gives, all of them `id` */
        int32_t id;
    } cases[] = {
        {"uncased", "AAAAAAAA", 1, UNKNOWN},         {"uncased", "\u0301\u0323", 0, 0},
        {"composed", "\u0301\u0323", 1, UNKNOWN},    {"uncased", "\1\2\3\4", 0, 0},
        {"added-tokens", " \t\n\u3000", 0, 0},       {"added-tokens", "tca\1", 1, UNKNOWN},
        {"added-tokens", "[SEP]\u0301", TIMES, SEP}, {"uncased", "\u65E5", TIMES, UNKNOWN},
    };
    for (size_t c = 0; c < LS_COUNT(cases); c++) {
        ls_tokenizer *tokenizer = load_fixture(cases[c].folder, NULL);
        ls_text text = long_text(cases[c].unit, TIMES);
        ls_token_list list = {0};
        bool cut;
        assert_ok(ls_tokenizer_append(tokenizer, text, SIZE_MAX, &list, &cut));
        assert_int_equal(list.count, cases[c].count + 4);
        assert_int_equal(list.ids[1], LETTER_A);
        assert_int_equal(list.ids[list.count - 2], LETTER_A);
        for (size_t i = 0; i < cases[c].count; i++)
            assert_int_equal(list.ids[2 + i], cases[c].id);
        ls_free(list.ids);
        ls_free((char *)text.data);
        ls_tokenizer_free(tokenizer);
    }
}

static void a_cut_text_is_not_encoded_to_its_end(void **state) {
    (void)state;
    ls_tokenizer *tokenizer = load_fixture("added-tokens", NULL);
    ls_text text = long_text("a ", 100000);
    ls_token_list list = {0};
    bool cut;
    assert_ok(ls_tokenizer_append(tokenizer, text, 4, &list, &cut));
    assert_true(cut);
    assert_int_equal(list.count, 4);
    assert_memory_equal(list.ids, ((int32_t[]){CLS, LETTER_A, LETTER_A, SEP}), 4 * sizeof(int32_t));
    assert_in_range(list.capacity, 4, 64);
    assert_fails(ls_tokenizer_append(tokenizer, text, 1, &list, &cut), LS_ERR_ARGUMENT, "2 special tokens");
    ls_free(list.ids);
    ls_free((char *)text.data);
    ls_tokenizer_free(tokenizer);
}

static void invalid_utf8_is_an_error_even_past_the_cut(void **state) {
    (void)state;
    static const char *const endings[] = {"aa\xE4\xB8",    "aa\x80\x80",       "aa\xC0\xAF",
                                          "a\xED\xA0\x80", "\xF4\x90\x80\x80", "aaa\xFF"};
    ls_tokenizer *tokenizer = load_fixture("uncased", NULL);
    ls_text text = long_text("a ", 5000);
    ls_token_list list = {0};
    for (size_t i = 0; i < LS_COUNT(endings); i++) {
        bool cut;
        memcpy((char *)text.data + text.size - 4, endings[i], 4);
        assert_fails(ls_tokenizer_append(tokenizer, text, 8, &list, &cut), LS_ERR_FORMAT,
                     "UTF-8 at byte 1000");
        assert_int_equal(list.count, 0);
    }
    ls_free((char *)text.data);
    ls_tokenizer_free(tokenizer);
}

static void encode_counts_all_ids_and_writes_those_that_fit(void **state) {
    (void)state;
    ls_tokenizer *tokenizer = load_fixture("uncased", NULL);
    int32_t ids[] = {-1, -1, -1};
    size_t count;
    assert_ok(ls_tokenizer_encode(tokenizer, text_of("a a a"), ids, 2, &count));
    assert_int_equal(count, 5);
    assert_memory_equal(ids, ((int32_t[]){CLS, LETTER_A, -1}), sizeof ids);
    assert_ok(ls_tokenizer_encode(tokenizer, (ls_text){NULL, 0}, NULL, 0, &count));
    assert_int_equal(count, 2);
    assert_fails(ls_tokenizer_encode(tokenizer, text_of("a"), NULL, 1, &count), LS_ERR_ARGUMENT, "NULL");
    ls_tokenizer_free(tokenizer);
}

static int load_texts(void **texts) {
    *texts = load_json(TOKENIZERS, "texts.json", JSON_ARRAY);
    return 0;
}

static int free_texts(void **texts) {
    json_decref(*texts);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_equal_the_reference),
        cmocka_unit_test(cut_ids_equal_the_reference),
        cmocka_unit_test(ids_do_not_depend_on_where_a_window_ends),
        cmocka_unit_test(every_code_point_and_text_normalizes_as_in_the_reference),
        cmocka_unit_test(huge_runs_give_the_right_ids),
        cmocka_unit_test(a_cut_text_is_not_encoded_to_its_end),
        cmocka_unit_test(invalid_utf8_is_an_error_even_past_the_cut),
        cmocka_unit_test(encode_counts_all_ids_and_writes_those_that_fit),
    };
    return cmocka_run_group_tests(tests, load_texts, free_texts);
}
