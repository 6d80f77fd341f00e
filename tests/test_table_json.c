/* JSON Lines and JSON arrays. */
#include "support/table.h"

static void every_layout_gives_the_same_rows_under_either_name(void **state) {
    (void)state;
    static const char *const files[] = {
        "{\"text\":\"x\",\"label\":\"a\"}\n{\"label\":\"b\",\"text\":\"y\"}",
        "\xEF\xBB\xBF\r\n { \"text\" : \"x\" , \"label\" : \"a\" } "
        "\r\n\r\n{\"text\":\"y\",\"label\":\"b\"}\r\n",
        "[{\"text\":\"x\",\"label\":\"a\"},{\"text\":\"y\",\"label\":\"b\"}]",
        "[\n  {\n    \"text\": \"x\",\n    \"label\": \"a\"\n  },\n  {\"text\": \"y\", \"label\": "
        "\"b\"}\n]\n",
        "{\n  \"text\": \"x\",\n  \"label\": \"a\"\n}\n{\n  \"text\": \"y\",\n  \"label\": \"b\"\n}\n",
    };
    static const char *const names[] = {"a.json", "a.JSONL", "a.ndjson", "unnamed"};
    for (size_t i = 0; i < LS_COUNT(files); i++)
        for (size_t j = 0; j < LS_COUNT(names); j++)
            assert_reads(names[j], files[i], "text|label/x|a/y|b");
}

static void values_keep_their_spelling(void **state) {
    (void)state;
    assert_reads("a.json", "[1, 1.0, 0.10, -2e3, true, 123456789012345678901234567890, 9007199254740993]",
                 "text/1/1.0/0.10/-2e3/true/123456789012345678901234567890/9007199254740993");
    assert_reads("a.jsonl",
                 "{\"text\": \"\\\"\\u00e9\\ud83d\\ude00\\n}\\\\\", \"tags\": [ 1.50, {\"a b\": \"] \"} ]}",
                 "text|tags/\"é😀\n}\\|[1.50,{\"a b\":\"] \"}]");
}

static void missing_keys_and_nulls_are_empty_and_later_keys_are_columns(void **state) {
    (void)state;
    assert_reads("a.jsonl",
                 "{\"text\":null}\n{}\nnull\n{\"id\":7,\"text\":NaN}\n{\"text\":\"x\",\"label\":0}\n",
                 "text|id|label/||/||/||/|7|/x||0");
}

static void keys_beyond_the_first_records_are_passed_over_unless_they_are_all_there_is(void **state) {
    (void)state;
    char *content =
        repeated("", "{\"text\":\"x\"}\n", 10000, "{\"text\":\"y\",\"new\":1}\n{\"txt\":\"z\"}\n");
    char *expected = repeated("text", "/x", 10000, "/y/!10002");
    assert_reads("a.jsonl", content, expected);
    free(content);
    free(expected);
}

static void bare_strings_and_arrays_are_records(void **state) {
    (void)state;
    assert_reads("a.json", "[\"x\", \"\", null, \"y, ]\"]", "text/x///y, ]");
    assert_reads("a.jsonl", "\"x\"\n\"y\"\n", "text/x/y");
    assert_reads("a.json", "[[\"x\", 1], [\"y\", 0]]", "1|2/x|1/y|0");
    assert_reads("a.jsonl", "[\"x\", 1]\n[\"y\", 0]\n", "1|2/x|1/y|0");
}

static void a_bad_record_is_an_error_and_the_rest_is_read(void **state) {
    (void)state;
    assert_reads(
        "a.jsonl",
        "{\"text\":\"cut\n{\"text\":\"x\"}\n{'text':'x'}\n{\"text\":\"x\",}\n{\"text\":\"x\"} {}\n"
        "{\"text\":\"x\",\"text\":\"y\"}\n{\"text\":\"\\ud83d\"}\n{\"text\":\"\xE9\"}\n{\"text\":01}\n"
        "{\"text\":}\n{\"text\":\"y\"}\n",
        "text/!1/x/!3/!4/!5/!6/!7/!8/!9/!10/y");
    assert_reads("a.json", "[\r\n{\"text\":\r\n\"x\"},\r\n{\"text\":tru},\r\n{\"text\":\"y\"}]",
                 "text/x/!4/y");
    assert_refused("a.jsonl", "{\"text\":\"x\"}\n{\"text\" 1}\n", LS_ERR_BAD_ROW, "line 2: not valid JSON");
}

static void a_broken_array_is_refused(void **state) {
    (void)state;
    assert_refused("a.json", "[\"x\",\n\"y\"", LS_ERR_FORMAT, "line 2: the JSON array is truncated");
    assert_refused("a.json", "[\"x\",\n{\"text\":", LS_ERR_FORMAT, "line 2: the JSON value never ends");
    assert_refused("a.json", "[\"x\" \"y\"]", LS_ERR_FORMAT, "expected , or ]");
    assert_refused("a.json", "[\"x\",]", LS_ERR_FORMAT, "expected a value");
    assert_refused("a.json", "[\"x\"]\n[\"y\"]", LS_ERR_FORMAT, "more follows the array");
    assert_refused("a.json", "// texts\n[\n\"x\"\n]", LS_ERR_FORMAT, "must start with [ or {");
    assert_refused("a.json", "[]", LS_ERR_FORMAT, "is empty");
    assert_refused("a.jsonl", "text,label\nx,a\n", LS_ERR_FORMAT, "line 1: not valid JSON");
}

static void a_table_nested_in_one_object_is_not_taken_for_a_record(void **state) {
    (void)state;
    assert_refused("a.json", "{\"text\":{\"0\":\"x\"},\"label\":{\"0\":1}}", LS_ERR_FORMAT, "orient=");
    assert_refused("unnamed", "{\"by\":\"me\",\"data\":[{\"text\":\"x\"}]}", LS_ERR_FORMAT,
                   "top-level array");
    assert_reads("a.json", "{\"text\":\"x\",\"spans\":[{}]}", "text|spans/x|[{}]");
}

static void limits_of_depth_and_size_hold(void **state) {
    (void)state;
    char *content = repeated("{\"text\":\"x\"}\n{\"text\":", "[", 100000, "\n");
    assert_refused("a.jsonl", content, LS_ERR_BAD_ROW, "line 2: JSON nested deeper than the limit of 128");
    free(content);
    content = repeated("[\"", "0123456789abcdef", 1 << 20, "\"]");
    assert_refused("a.json", content, LS_ERR_UNSUPPORTED, "limit of 16 MiB");
    free(content);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_the_same_rows_under_either_name),
        cmocka_unit_test(values_keep_their_spelling),
        cmocka_unit_test(missing_keys_and_nulls_are_empty_and_later_keys_are_columns),
        cmocka_unit_test(keys_beyond_the_first_records_are_passed_over_unless_they_are_all_there_is),
        cmocka_unit_test(bare_strings_and_arrays_are_records),
        cmocka_unit_test(a_bad_record_is_an_error_and_the_rest_is_read),
        cmocka_unit_test(a_broken_array_is_refused),
        cmocka_unit_test(a_table_nested_in_one_object_is_not_taken_for_a_record),
        cmocka_unit_test(limits_of_depth_and_size_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
