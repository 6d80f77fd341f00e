/* CSV and TSV. */
#include "support/table.h"

#define CLEAN "text|label/Hi, you|a/Bye now|b"

static void every_way_of_saving_gives_the_clean_files_rows(void **state) {
    (void)state;
    static const char *const files[] = {
        "text,label\n\"Hi, you\",a\nBye now,b\n",
        "text,label\n\"Hi, you\",a\nBye now,b",
        "text,label\r\n\"Hi, you\",a\r\nBye now,b\r\n",
        "text,label\r\"Hi, you\",a\rBye now,b\r",
        "text,label\r\r\n\"Hi, you\",a\r\r\nBye now,b\r\r\n",
        "\xEF\xBB\xBF\"text\",\"label\"\n\"Hi, you\",\"a\"\n\"\",\"\"\n\"Bye now\",\"b\"\n",
        "text;label\nHi, you;a\nBye now;b\n",
        "text\tlabel\nHi, you\ta\nBye now\tb\n",
        "text|label\nHi, you|a\nBye now|b\n",
        "sep=:\ntext:label\nHi, you:a\nBye now:b\n",
        "text, label\n\"Hi, you\", \"a\"\nBye now, b\n",
        " text ,label \n\"Hi, you\" ,a\nBye now,b\n",
        "\n,\ntext,label\n\n\"Hi, you\",a\n , \n,,,\nBye now,b\n\n\n",
        "text,label,,\n\"Hi, you\",a,,\nBye now,b,,\n",
        "text,label\n\"Hi, you\",a,\nBye now,b,\n",
        "Customer reviews\ntext,label\n\"Hi, you\",a\nBye now,b\n",
        "Export of May;\nConfidential, do not share;\n;\ntext;label\nHi, you;a\nBye now;b\n",
        "Made by,Support\nOn,2024-05-01\n\ntext,label\n\"Hi, you\",a\nBye now,b\n",
        "text,label\n\"Hi, you\",a\n\xEF\xBB\xBFText,Label\nBye now,b\n",
    };
    for (size_t i = 0; i < LS_COUNT(files); i++)
        assert_reads("saved.csv", files[i], CLEAN);
    assert_reads("SAVED.CSV", files[0], CLEAN);
    assert_reads("saved.tsv", files[0], CLEAN);
    assert_reads("excel.txt", files[7], CLEAN);
}

static uint32_t draw(uint64_t *seed, uint32_t bound) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % bound;
}

/* Writes a field as RFC 4180 says. */
static void write_field(FILE *file, const char *field, char end) {
    const char *quote = strpbrk(field, ",;\t|\"\n") ? "\"" : "";
    fputs(quote, file);
    for (; *field; field++)
        fprintf(file, *field == '"' ? "\"%c" : "%c", *field);
    fprintf(file, "%s%c", quote, end);
}

static void random_fields_survive_being_written_and_read(void **state) {
    (void)state;
    static const char *const pieces[] = {"a", "word", " ", ",", ";", "|", "\"", "\n", "é", "語", "\\", "\t"};
    uint64_t seed = 1;
    for (const char *delimiter = ",;|\t"; *delimiter; delimiter++) {
        char *content, *expected;
        size_t content_size, expected_size;
        FILE *file = open_memstream(&content, &content_size),
             *want = open_memstream(&expected, &expected_size);
        fprintf(file, "id%ctext%clabel\n", *delimiter, *delimiter);
        fputs("id|text|label", want);
        for (int row = 0; row < 5000; row++) {
            fprintf(file, "%d%c", row, *delimiter);
            fprintf(want, "/%d", row);
            for (int column = 0; column < 2; column++) {
                char field[64] = "", *end = field;
                /* In TSV, tabs and line breaks in one field can spell two whole rows. */
                for (uint32_t count = draw(&seed, 12); count; count--)
                    end = stpcpy(end, pieces[draw(&seed, LS_COUNT(pieces) - (*delimiter == '\t'))]);
                write_field(file, field, (char)(column ? '\n' : *delimiter));
                fprintf(want, "|%s", field);
            }
        }
        fclose(file);
        fclose(want);
        assert_reads("random.csv", content, expected);
        free(content);
        free(expected);
    }
}

static void a_record_with_empty_text_is_kept(void **state) {
    (void)state;
    assert_reads("a.csv", "text,label\n,a\nx,\n", "text|label/|a/x|");
    assert_reads("a.csv", "text\nx\n\"\"\n\ny\n", "text/x//y");
}

static void one_column_keeps_its_commas(void **state) {
    (void)state;
    assert_reads("a.csv", "text\nHi, you\n\"Bye, now\"\ntext\n", "text/Hi, you/Bye, now/text");
    assert_reads("a.csv", "# May export\ntext\nHi, you\nBye\n", "text/Hi, you/Bye");
    assert_reads("a.csv", "May export\n\ntext\nHi, you\nBye\n", "text/Hi, you/Bye");
    assert_reads_with("a.csv", "text\nHi, you\nBye\n", TABLE_OPTIONS(.delimiter = ','), "text/!2/Bye");
    assert_reads("a.csv", "text\nHi,a\nBye,b\nWell,a\n", "text/!2/!3/!4");
}

/* FF is a letter in windows-1251 and windows-1252. */
static void one_column_drops_no_byte_of_another_encoding(void **state) {
    (void)state;
    assert_reads("a.csv", "text\nHi you\n\xFF\nHay\xFF\na\xFFz\nBye\n", "text/Hi you/!3/!4/!5/Bye");
    assert_refused("a.csv", "text\nHay\xFF\n", LS_ERR_BAD_ROW, "UTF-8");
}

static void columns_get_distinct_names(void **state) {
    (void)state;
    assert_reads("a.csv", ",text,label\n0,x,a\n", "unnamed_1|text|label/0|x|a");
    assert_reads("a.csv", "text,label,\nx,a,\ny,b,note\n", "text|label|unnamed_3/x|a|/y|b|note");
    assert_reads("a.csv", "text,text.1,text,text\nw,x,y,z\n", "text|text.1|text.2|text.3/w|x|y|z");
}

static void a_row_of_the_wrong_width_is_an_error_and_the_rest_is_read(void **state) {
    (void)state;
    const char *content = "text,label\n\"two\nlines\",a\nHi, you,b\nshort\nlast,c\n";
    assert_reads("a.csv", content, "text|label/two\nlines|a/!4/!5/last|c");
    assert_refused("a.csv", content, LS_ERR_BAD_ROW, "a.csv, line 4: 3 fields, where the header has 2");
}

static void an_unclosed_csv_quote_swallows_no_other_row(void **state) {
    (void)state;
    assert_reads("a.csv", "text,label\n\"open,a\nx,b\ny,c\n", "text|label/!2/x|b/y|c");
    assert_reads("a.csv", "text,label\n\"open,a\nx,b\n\"y, z\",c\n", "text|label/!2/x|b/y, z|c");
    assert_refused("a.csv", "text,label\nx,a\n\"open,b", LS_ERR_BAD_ROW, "line 3: a quote opens a field");
    assert_refused("a.csv", "text,label\n\"Hi\" he said,a\n", LS_ERR_BAD_ROW, "after its closing quote");
    assert_reads("a.csv", "text,label\na 5\" disk,\"a,\nb\"\n", "text|label/a 5\" disk|a,\nb");
}

static void an_unmatched_tsv_quote_is_text(void **state) {
    (void)state;
    assert_reads("a.tsv", "text\tlabel\n\"open\ta\nx\tb\n", "text|label/\"open|a/x|b");
    assert_reads("a.tsv", "text\tlabel\n\"open\ta\nclose\"\tb\n", "text|label/\"open|a/close\"|b");
    assert_reads("a.tsv", "label\ttext\na\t\"open\n\nb\tclose\"\n", "label|text/a|\"open/b|close\"");
    assert_reads("a.tsv", "label\ttext\na\t\"Hi\" he said\nb\t\"\n", "label|text/a|\"Hi\" he said/b|\"");
    assert_reads("a.tsv", "text\tlabel\n\"a\t5\"\n", "text|label/\"a|5\"");
}

static void a_properly_quoted_tsv_field_is_unquoted(void **state) {
    (void)state;
    assert_reads("a.tsv", "label\ttext\na\t\"say \"\"hi\"\"\"\nb\t\"two\n\nlines\"\nc\t\"a\ttab\"\n",
                 "label|text/a|say \"hi\"/b|two\n\nlines/c|a\ttab");
}

static void a_headerless_file_keeps_its_first_record(void **state) {
    (void)state;
    assert_reads("a.csv", "good,pos\nbad,neg\nfine,pos\n", "1|2/good|pos/bad|neg/fine|pos");
    assert_reads("a.csv", "good,1\nbad,0\n", "1|2/good|1/bad|0");
    assert_reads("a.csv", "It is late.,time_ask\nBye,leave\n", "1|2/It is late.|time_ask/Bye|leave");
    assert_reads("a.csv", "hi,question\nho,question\n", "1|2/hi|question/ho|question");
    assert_reads("a.csv", "It was good, I think.\nNo\n", "1/It was good, I think./No");
    assert_reads_with("a.csv", "text,label\nx,a\n", TABLE_OPTIONS(.no_header = true), "1|2/text|label/x|a");
    assert_reads("pandas.csv", "0,1\ngood,1\nbad,0\n", "0|1/good|1/bad|0");
}

static void records_above_a_header_are_not_taken_for_titles(void **state) {
    (void)state;
    assert_refused("shuffled.csv", "good,pos\nbad,neg\ntext,label\nfine,pos\n", LS_ERR_FORMAT,
                   "line 3: this looks like the header");
}

static void too_many_columns_are_refused(void **state) {
    (void)state;
    char *content = repeated("text", ",x", 16383, "\n");
    ls_table *table;
    assert_ok(open_content(&table, "a.csv", content, NULL));
    assert_int_equal(ls_table_column_count(table), 16384);
    ls_table_close(table);
    free(content);
    content = repeated("text", ",x", 16384, "\n");
    assert_refused("a.csv", content, LS_ERR_UNSUPPORTED, "limit of 16384");
    free(content);
}

#define ROWS "It is late.,a\nIt broke.,b\n"
#define READ_ROWS "/It is late.|a/It broke.|b"

static void the_first_plausible_row_is_the_header(void **state) {
    (void)state;
    assert_reads("a.csv", "How can we help?,Which team?\n" ROWS, "How can we help?|Which team?" READ_ROWS);
    assert_reads("a.csv", "apple\npear\n", "apple/pear");
    static const char *const titles[] = {"Export 2024\n", "Export 2024,\n,\n",
                                         "Customer Feedback\nAs of today.\n"};
    for (size_t i = 0; i < LS_COUNT(titles); i++) {
        char content[128];
        snprintf(content, sizeof content, "%sThe complaint,The team\n" ROWS, titles[i]);
        assert_reads("a.csv", content, "The complaint|The team" READ_ROWS);
    }
    assert_reads("a.csv", ",Complaint\nx,so late\ny,it broke\n", "unnamed_1|Complaint/x|so late/y|it broke");
}

static void a_given_name_finds_the_header_and_a_likely_one_drops_no_record(void **state) {
    (void)state;
    static const char *const names[] = {"1", "What went wrong?", NULL};
    const char *content = "Author,Date\nWhat went wrong?,Team\n" ROWS;
    assert_reads_with("a.csv", content, TABLE_OPTIONS(.given_names = names),
                      "What went wrong?|Team" READ_ROWS);
    assert_reads_with("a.csv", content, TABLE_OPTIONS(.likely_names = names),
                      "Author|Date/What went wrong?|Team" READ_ROWS);
    assert_reads_with("a.csv", "What went wrong?,a\n" ROWS, TABLE_OPTIONS(.likely_names = names),
                      "What went wrong?|a" READ_ROWS);
    assert_reads_with("a.csv", "good,1\nbad,0\n", TABLE_OPTIONS(.given_names = names), "1|2/good|1/bad|0");
}

static void a_short_row_is_not_blamed_on_quoting(void **state) {
    (void)state;
    assert_refused("a.csv", "text,label\nx,a\nshort\ny,b\n", LS_ERR_BAD_ROW,
                   "1 field, where the header has 2");
    assert_null(strstr(ls_last_error(), "quotes"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_clean_files_rows),
        cmocka_unit_test(random_fields_survive_being_written_and_read),
        cmocka_unit_test(a_record_with_empty_text_is_kept),
        cmocka_unit_test(one_column_keeps_its_commas),
        cmocka_unit_test(one_column_drops_no_byte_of_another_encoding),
        cmocka_unit_test(columns_get_distinct_names),
        cmocka_unit_test(a_row_of_the_wrong_width_is_an_error_and_the_rest_is_read),
        cmocka_unit_test(an_unclosed_csv_quote_swallows_no_other_row),
        cmocka_unit_test(an_unmatched_tsv_quote_is_text),
        cmocka_unit_test(a_properly_quoted_tsv_field_is_unquoted),
        cmocka_unit_test(a_headerless_file_keeps_its_first_record),
        cmocka_unit_test(records_above_a_header_are_not_taken_for_titles),
        cmocka_unit_test(too_many_columns_are_refused),
        cmocka_unit_test(the_first_plausible_row_is_the_header),
        cmocka_unit_test(a_given_name_finds_the_header_and_a_likely_one_drops_no_record),
        cmocka_unit_test(a_short_row_is_not_blamed_on_quoting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
