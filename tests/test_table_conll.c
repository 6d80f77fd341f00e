/* CoNLL files, and the items of lists. */
#include "support/table.h"

#include <zlib.h>

#define WORDS TABLE_OPTIONS(.expects_words = true)
#define TWO_SENTENCES "tokens|tags/[\"Ann\",\"ran\"]|[\"B-PER\",\"O\"]/[\"#\",\"\\\"\"]|[\"O\",\"O\"]"

static void every_way_of_saving_a_file_gives_the_same_sentences(void **state) {
    (void)state;
    const char *const contents[] = {
        "Ann\tB-PER\nran\tO\n\n#\tO\n\"\tO\n\n",
        "Ann B-PER\nran O\n\n# O\n\" O",
        "\xEF\xBB\xBF\r\nAnn\tB-PER\r\nran\tO\r\n\r\n\r\n#\tO\r\n\"\tO\r\n",
        "Ann\tB-PER\rran\tO\r\r#\tO\r\"\tO\r",
        "Ann\tB-PER\t\nran \t\tO \n\t\n#\tO\n\"\tO\n \t \n",
        "  Ann   B-PER\n  ran\tO\n \n  #     O\n  \"     O\n",
        "-DOCSTART- -X- -X- O\n\nAnn NNP I-NP B-PER\nran VBD I-VP O\n-DOCSTART-\n# # O O\n\" \" O O\n",
    };
    const char *const names[] = {"a.conll", "a.BIO", "a.iob", "a.txt", "a.tsv", "a.annotated", "train"};
    for (size_t i = 0; i < LS_COUNT(contents); i++) {
        for (size_t n = 0; n < LS_COUNT(names); n++)
            assert_reads_with(names[n], contents[i], n < 3 ? NULL : WORDS, TWO_SENTENCES);
        assert_reads_with("a.csv", contents[i], TABLE_OPTIONS(.format = "conll"), TWO_SENTENCES);
    }
    ls_path path = scratch_path("a.conll.gz");
    gzFile file = gzopen(path.text, "wb");
    assert_true(gzputs(file, contents[0]) > 0 && gzclose(file) == Z_OK);
    ls_table *table;
    assert_ok(ls_table_open(&table, path.text, NULL));
    assert_renders(table, TWO_SENTENCES);
    assert_reads_with("a.conll", "Zo\xEB O\n", TABLE_OPTIONS(.encoding = "latin1"),
                      "tokens|tags/[\"Zoë\"]|[\"O\"]");
}

static void between_tabs_a_word_may_hold_spaces_or_nothing(void **state) {
    (void)state;
    assert_reads("a.conll", "Hà Nội\tB-LOC\n\tO\n", "tokens|tags/[\"Hà Nội\",\"\"]|[\"B-LOC\",\"O\"]");
}

static void words_alone_make_one_column(void **state) {
    (void)state;
    assert_reads_with("a.txt", "Ann\nran\n\nBo\nsat\n", WORDS, "tokens/[\"Ann\",\"ran\"]/[\"Bo\",\"sat\"]");
    ls_table *table;
    size_t text = LS_NO_COLUMN, label = LS_NO_COLUMN;
    assert_ok(open_content(&table, "a.conll", "Ann\nran\n", NULL));
    assert_fails(ls_table_infer_columns(table, &text, &label), LS_ERR_NOT_FOUND, "a.conll has no tags");
    ls_table_close(table);
}

static void only_conll_is_taken_for_conll_and_only_when_words_are_expected(void **state) {
    (void)state;
    const struct {
        const char *name, *content, *format;
    } cases[] = {{"a.txt", "The\tDT\ncat\tNN\n\nA\tDT\ndog\tNN\n", "conll"},
                 {"a.txt", "Ann ran\nBo sat\n\nCy left\nDi slept\n", "text"},
                 {"a.txt", "Ann lives in Oslo.\n\nBo left for Rome.\n", "text"},
                 {"a.txt", "Oslo\nRome\n", "text"},
                 {"a.tsv", "id\ttext\n1\tAnn ran\n2\tBo sat\n", "tsv"},
                 {"a", "{\"tokens\": [\"a\"], \"tags\": [\"O\"]}\n", "jsonl"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        ls_table *table;
        assert_ok(open_content(&table, cases[i].name, cases[i].content, WORDS));
        assert_string_equal(ls_table_format_name(table), cases[i].format);
        ls_table_close(table);
    }
    assert_reads("a.txt", "Ann B-PER\nran O\n", "text/Ann B-PER/ran O");
    assert_fails(first_fault(scratch_file("a.conllu", "1\ta\n", 4), WORDS), LS_ERR_UNSUPPORTED, "CoNLL-U");
}

static void a_bad_line_is_named_and_costs_only_its_sentence(void **state) {
    (void)state;
    assert_reads("a.conll", "a O\nb\nc O\n\nd O\n\ne\xFF O\n", "tokens|tags/!1/[\"d\"]|[\"O\"]/!7");
    assert_refused("a.conll", "a O\n\nb O\nc\n", LS_ERR_BAD_ROW,
                   "a.conll, line 4: the line has 1 column, where the others have 2");
    assert_refused("a.conll", "New York B-LOC\nis O\nbig O\n", LS_ERR_BAD_ROW,
                   "line 1: the line has 3 columns");
    assert_refused("a.conll", "a O\nb\xE9 O\n", LS_ERR_BAD_ROW, "line 2: not valid UTF-8");
    assert_refused("a.conll", "-DOCSTART- O\n\n", LS_ERR_FORMAT, "is empty");
    char *endless = repeated("", "a\n", (1 << 20) + 1, "");
    assert_refused("a.conll", endless, LS_ERR_UNSUPPORTED, "line 1: the sentence is longer than the limit");
    free(endless);
}

static void a_sentence_gives_each_word_and_tag_with_its_line(void **state) {
    (void)state;
    ls_table *table;
    const ls_text *fields, *words, *tags;
    const uint64_t *lines;
    size_t count;
    assert_ok(open_content(&table, "a.conll", "a O\n\n\n\\ O\n\"é\x01 B-X\n", NULL));
    assert_ok(ls_table_next(table, &fields));
    assert_ok(ls_table_next(table, &fields));
    assert_ok(ls_table_field_items(table, 0, &words, &lines, &count));
    assert_ok(ls_table_field_items(table, 1, &tags, NULL, &count));
    assert_true(count == 2 && lines[0] == 4 && lines[1] == 5);
    assert_string_equal(words[0].data, "\\");
    assert_string_equal(words[1].data, "\"é\x01");
    assert_string_equal(tags[1].data, "B-X");
    ls_table_close(table);
}

static void a_json_list_gives_its_strings_and_numbers_and_nothing_else(void **state) {
    (void)state;
    ls_table *table;
    const ls_text *fields, *items;
    const uint64_t *lines;
    size_t count, text = LS_NO_COLUMN, label = LS_NO_COLUMN;
    assert_ok(open_content(
        &table, "a.jsonl",
        "\n{\"pos_tags\": [ ], \"tokens\": [\"a,]\", \"\\u00e9\", \"\"], \"ner_tags\": [3, 0, 1.0],"
        " \"none\": null, \"word\": \"a\", \"deep\": [1, [2]], \"gap\": [null],"
        " \"cut\": \"[1,]\", \"two\": \"[1] [2]\"}\n",
        WORDS));
    assert_ok(ls_table_infer_columns(table, &text, &label));
    assert_true(text == 1 && label == 2);
    assert_ok(ls_table_next(table, &fields));
    assert_ok(ls_table_field_items(table, text, &items, &lines, &count));
    assert_true(count == 3 && lines[2] == 2 && items[2].size == 0);
    assert_string_equal(items[0].data, "a,]");
    assert_string_equal(items[1].data, "é");
    assert_ok(ls_table_field_items(table, label, &items, &lines, &count));
    assert_string_equal(items[2].data, "1.0");
    for (size_t column = 0; column <= 3; column += 3) {
        assert_ok(ls_table_field_items(table, column, &items, &lines, &count));
        assert_int_equal(count, 0);
    }
    const char *const causes[] = {"line 2: the field \"word\" is not a list", "item 2 is neither",
                                  "item 1 is neither", "not valid JSON", "not valid JSON"};
    for (size_t i = 0; i < LS_COUNT(causes); i++)
        assert_fails(ls_table_field_items(table, 4 + i, &items, &lines, &count), LS_ERR_BAD_ROW, causes[i]);
    ls_table_close(table);
}

static void wnut17_has_its_known_numbers_of_sentences_and_words(void **state) {
    (void)state;
    const struct {
        const char *name;
        size_t sentences, words;
    } parts[] = {{"wnut17/wnut17train.conll", 3394, 62730},
                 {"wnut17/emerging.dev.conll", 1009, 15733},
                 {"wnut17/emerging.test.annotated", 1287, 23394}};
    for (size_t i = 0; i < LS_COUNT(parts); i++) {
        ls_table *table;
        const ls_text *fields, *tags;
        size_t sentences = 0, words = 0, count;
        assert_ok(ls_table_open(&table, real_data_path(parts[i].name).text, WORDS));
        for (;; sentences++, words += count) {
            assert_ok(ls_table_next(table, &fields));
            if (!fields)
                break;
            assert_ok(ls_table_field_items(table, 1, &tags, NULL, &count));
        }
        assert_int_equal(sentences, parts[i].sentences);
        assert_int_equal(words, parts[i].words);
        ls_table_close(table);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_a_file_gives_the_same_sentences),
        cmocka_unit_test(between_tabs_a_word_may_hold_spaces_or_nothing),
        cmocka_unit_test(words_alone_make_one_column),
        cmocka_unit_test(only_conll_is_taken_for_conll_and_only_when_words_are_expected),
        cmocka_unit_test(a_bad_line_is_named_and_costs_only_its_sentence),
        cmocka_unit_test(a_sentence_gives_each_word_and_tag_with_its_line),
        cmocka_unit_test(a_json_list_gives_its_strings_and_numbers_and_nothing_else),
        cmocka_unit_test(wnut17_has_its_known_numbers_of_sentences_and_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
