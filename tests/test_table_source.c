/* Plain text, the choice of format, gzip, encodings and pipes. */
#include "support/table.h"

#include "formats/table/reader.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

static void plain_text_is_a_record_a_line(void **state) {
    (void)state;
    assert_reads("a.txt", "\xEF\xBB\xBFtext,label\r\n\n \t\n \"x\ty \rlast", "text/text,label/ \"x\ty /last");
    assert_reads("a.txt", "{\"text\":\"x\"}\n", "text/{\"text\":\"x\"}");
    assert_reads_with("a.csv", "text,label\n", TABLE_OPTIONS(.format = "text"), "text/text,label");
}

static void prose_without_an_extension_stays_text(void **state) {
    (void)state;
    static const char *const lines[] = {
        "Hello, world",     "yes,no",        "Text, please", "Dear User,",       "Name, date, and so on",
        "one\ttwo",         "[music] plays", "[1]",          "[\"Hi\"] he said", "{name} says hi",
        "{\"x\"} is a set", "\"Well, text,", "[\"open",
    };
    for (size_t i = 0; i < LS_COUNT(lines); i++) {
        char content[128], expected[128];
        snprintf(content, sizeof content, "%s\n%s\n", lines[i], lines[i]);
        snprintf(expected, sizeof expected, "text/%s/%s", lines[i], lines[i]);
        assert_reads("unnamed", content, expected);
    }
    assert_reads_with("unnamed", "Hi, you\nBye, now\n", TABLE_OPTIONS(.no_header = true),
                      "text/Hi, you/Bye, now");
}

static void a_table_without_an_extension_is_known_by_its_header_or_an_option(void **state) {
    (void)state;
    assert_reads("unnamed", "text,mood\nx,a\n", "text|mood/x|a");
    assert_reads("unnamed", "Sentence; Label\nx; a\n", "Sentence|Label/x|a");
    assert_reads_with("unnamed", "x,a\ny,b\n", TABLE_OPTIONS(.no_header = true), "1|2/x|a/y|b");
    assert_reads_with("a.txt", "text:label\nx:a\n", TABLE_OPTIONS(.delimiter = ':'), "text|label/x|a");
}

static void append_gzip_member(ls_path path, const char *content) {
    gzFile file = gzopen(path.text, "ab");
    assert_non_null(file);
    assert_int_equal(gzputs(file, content), strlen(content));
    assert_int_equal(gzclose(file), Z_OK);
}

static void gzip_is_read_to_its_last_member_and_every_truncation_is_refused(void **state) {
    (void)state;
    ls_path path = scratch_path("a.csv.GZ");
    append_gzip_member(path, "text,label\nx,a\n");
    char *bytes;
    size_t size;
    assert_ok(ls_read_file(path.text, 1024, &bytes, &size));
    for (size_t cut = 2; cut < size; cut++)
        assert_fails(first_fault(scratch_file("cut.csv", bytes, cut), NULL), LS_ERR_FORMAT, "truncated");
    bytes[size - 5] ^= 1;
    assert_fails(first_fault(scratch_file("bad.csv", bytes, size), NULL), LS_ERR_FORMAT, "damaged");
    ls_free(bytes);

    char *more = repeated("", "y,b\n", 50000, ""), *expected = repeated("text|label/x|a", "/y|b", 50000, "");
    append_gzip_member(path, more);
    ls_table *table;
    assert_ok(ls_table_open(&table, path.text, NULL));
    assert_renders(table, expected);
    free(more);
    free(expected);
}

static void invalid_utf8_is_a_bad_row_until_the_encoding_is_named(void **state) {
    (void)state;
    const char *content = "text,label\nx,a\ncaf\xE9,b\ny,c\n";
    assert_reads("a.csv", content, "text|label/x|a/!3/y|c");
    assert_refused("a.csv", content, LS_ERR_BAD_ROW, "a.csv, line 3: not valid UTF-8");
    assert_refused("a.txt", "cut \xE8\xAA", LS_ERR_BAD_ROW, "--encoding");
    assert_refused("a.csv", "text\nx\xFFy\n", LS_ERR_BAD_ROW, "--encoding");
    assert_refused("a.csv", "text,cat\xE9gorie\n", LS_ERR_FORMAT, "--encoding");
    assert_reads_with("a.csv", content, TABLE_OPTIONS(.encoding = "latin1"), "text|label/x|a/café|b/y|c");

    ls_path path = scratch_file("a.txt", content, strlen(content));
    assert_fails(first_fault(path, TABLE_OPTIONS(.encoding = "ascii")), LS_ERR_FORMAT,
                 "line 3: not valid ascii");
    assert_fails(first_fault(path, TABLE_OPTIONS(.encoding = "klingon")), LS_ERR_ARGUMENT,
                 "unknown --encoding");
}

static void utf16_is_named_and_then_read(void **state) {
    (void)state;
    static const char content[] = "\xFF\xFEh\0\xE9\0\r\0\n\0\x3D\xD8\x00\xDE";
    ls_path path = scratch_file("a.txt", content, sizeof content - 1);
    assert_fails(first_fault(path, NULL), LS_ERR_FORMAT, "--encoding utf-16");
    ls_table *table;
    assert_ok(ls_table_open(&table, path.text, TABLE_OPTIONS(.encoding = "utf-16")));
    assert_renders(table, "text/hé/😀");
    path = scratch_file("a.txt", content, sizeof content - 2);
    assert_fails(first_fault(path, TABLE_OPTIONS(.encoding = "utf-16")), LS_ERR_FORMAT, "line 2");
    assert_fails(first_fault(scratch_file("a.txt", content + 2, 8), NULL), LS_ERR_FORMAT, "utf-16le");
}

static void characters_that_straddle_two_reads_are_converted(void **state) {
    (void)state;
    char *content = repeated("x", "\x8C\xEA", 100000, ""), *expected = repeated("text/x", "語", 100000, "");
    assert_reads_with("a.txt", content, TABLE_OPTIONS(.encoding = "shift_jis"), expected);
    free(content);
    free(expected);
}

static void what_is_not_a_table_is_named(void **state) {
    (void)state;
    assert_refused("a.csv", "PK\x03\x04\x14", LS_ERR_FORMAT, ".xlsx");
    assert_refused("a.parquet", "PAR1\x15\x04", LS_ERR_FORMAT, "Parquet");
    assert_refused("a.csv", "", LS_ERR_FORMAT, "a.csv is empty");
    assert_refused("a.txt", "\xEF\xBB\xBF \r\n\n", LS_ERR_FORMAT, "a.txt is empty");
    assert_refused("a.csv", ",,\n,,\n", LS_ERR_FORMAT, "a.csv is empty");
    assert_fails(first_fault(scratch_path("."), NULL), LS_ERR_ARGUMENT, "is a folder");
    ls_path absent = scratch_path("absent.csv"), present = scratch_path("a.csv");
    assert_fails(first_fault(absent, NULL), LS_ERR_NOT_FOUND, "absent.csv");
    assert_fails(first_fault(present, TABLE_OPTIONS(.format = "xml")), LS_ERR_ARGUMENT, "unknown --format");
    assert_fails(first_fault(present, TABLE_OPTIONS(.delimiter = '"')), LS_ERR_ARGUMENT, "--delimiter");
}

static void a_code_fence_around_a_table_is_named(void **state) {
    (void)state;
    assert_refused("a.csv", "```csv\ntext\ngood\n```\n", LS_ERR_FORMAT,
                   "line 1: this is a Markdown code fence");
    assert_refused("a.tsv", "\r\n```\r\ntext\tlabel\r\na\tb\r\n```", LS_ERR_FORMAT,
                   "line 2: this is a Markdown");
    assert_refused("a.json", "```json\n[\"a\"]\n```\n", LS_ERR_FORMAT, "code fence");
    assert_refused("a.jsonl", "```jsonl\n{\"text\": \"a\"}\n```\n", LS_ERR_FORMAT, "code fence");
    assert_reads("a.txt", "```c\nx\n", "text/```c/x");
    assert_reads_with("a.csv", "```c,code\n", TABLE_OPTIONS(.no_header = true), "1|2/```c|code");
}

static void a_line_past_the_limit_ends_the_reading(void **state) {
    (void)state;
    char *content = repeated("x\n", "0123456789abcdef", 1 << 20, "!\ny\n");
    ls_table *table;
    const ls_text *fields;
    assert_ok(open_content(&table, "a.txt", content, NULL));
    assert_ok(ls_table_next(table, &fields));
    for (int i = 0; i < 2; i++)
        assert_fails(ls_table_next(table, &fields), LS_ERR_UNSUPPORTED, "line 2: the line is longer");
    ls_table_close(table);
    free(content);
}

static void the_window_does_not_grow_with_the_file(void **state) {
    (void)state;
    char *content = repeated("", "a line of text\n\n", 1 << 19, "");
    ls_reader reader = {0};
    ls_row row = {0};
    assert_ok(ls_source_open(&reader.source, scratch_file("a.txt", content, strlen(content)).text, NULL));
    assert_ok(ls_open_text(&reader, false));
    do
        assert_ok(reader.next(&reader, &row));
    while (row.count);
    assert_int_equal(reader.source.at.offset, strlen(content));
    assert_in_range(reader.source.capacity, 1, 256 << 10);
    ls_row_free(&row);
    ls_row_free(&reader.names);
    ls_source_close(&reader.source);
    free(content);
}

/* The pipe stays open while each row is read, so a reader that waited for more would hang. */
static void a_row_on_a_pipe_does_not_wait_for_the_next(void **state) {
    (void)state;
    static const char *const pieces[][3] = {
        {"Hi, you\n", "Bye\n", ""},
        {"text,label\r\n\"Hi, you\",a\r\n", "Bye,b\r\n", ""},
        {"text\tlabel\nHi, you\ta\n", "Bye\tb\n", ""},
        {"{\"text\":\"Hi, you\"}\n", "{\"text\":\"Bye\"}\n", ""},
        {"[\n\"Hi, you\"", ",\"Bye\"", "]"},
    };
    int saved = dup(STDIN_FILENO);
    alarm(60);
    for (size_t i = 0; i < LS_COUNT(pieces); i++) {
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
        close(ends[0]);
        ls_table *table = NULL;
        const ls_text *fields;
        size_t text = LS_NO_COLUMN;
        for (size_t piece = 0; piece < 2; piece++) {
            assert_ok(ls_write_all(ends[1], pieces[i][piece], strlen(pieces[i][piece]), "the pipe"));
            if (!table)
                assert_ok(ls_table_open(&table, "-", NULL));
            assert_ok(ls_table_infer_columns(table, &text, NULL));
            assert_ok(ls_table_next(table, &fields));
            assert_string_equal(fields[text].data, piece ? "Bye" : "Hi, you");
        }
        assert_ok(ls_write_all(ends[1], pieces[i][2], strlen(pieces[i][2]), "the pipe"));
        close(ends[1]);
        assert_ok(ls_table_next(table, &fields));
        assert_null(fields);
        ls_table_close(table);
        assert_int_not_equal(fcntl(STDIN_FILENO, F_GETFD), -1);
    }
    alarm(0);
    dup2(saved, STDIN_FILENO);
    close(saved);
}

static void a_lone_name_or_a_need_for_columns_rules_out_plain_text(void **state) {
    (void)state;
    static const char *const names[] = {"Ticket", NULL};
    assert_reads("unnamed", "text\nHi, you\n", "text/Hi, you");
    assert_reads("unnamed", "Message:\nHi\n", "text/Message:/Hi");
    assert_reads("a.txt", "text\nHi\n", "text/text/Hi");
    assert_reads_with("unnamed", "Ticket\nHi\n", TABLE_OPTIONS(.likely_names = names), "Ticket/Hi");
    assert_reads_with("unnamed", "Ticket,Team\nHi,a\n", TABLE_OPTIONS(.likely_names = names),
                      "Ticket|Team/Hi|a");
    assert_reads_with("unnamed", "Ticket, please\n", TABLE_OPTIONS(.likely_names = names),
                      "text/Ticket, please");
    assert_reads_with("unnamed", "Export\ntext;label\nHi;a\n", TABLE_OPTIONS(.needs_columns = true),
                      "text|label/Hi|a");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_text_is_a_record_a_line),
        cmocka_unit_test(prose_without_an_extension_stays_text),
        cmocka_unit_test(a_table_without_an_extension_is_known_by_its_header_or_an_option),
        cmocka_unit_test(gzip_is_read_to_its_last_member_and_every_truncation_is_refused),
        cmocka_unit_test(invalid_utf8_is_a_bad_row_until_the_encoding_is_named),
        cmocka_unit_test(utf16_is_named_and_then_read),
        cmocka_unit_test(characters_that_straddle_two_reads_are_converted),
        cmocka_unit_test(what_is_not_a_table_is_named),
        cmocka_unit_test(a_code_fence_around_a_table_is_named),
        cmocka_unit_test(a_line_past_the_limit_ends_the_reading),
        cmocka_unit_test(the_window_does_not_grow_with_the_file),
        cmocka_unit_test(a_row_on_a_pipe_does_not_wait_for_the_next),
        cmocka_unit_test(a_lone_name_or_a_need_for_columns_rules_out_plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
