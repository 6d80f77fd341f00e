/* What embed, predict, eval and tokenize print, against values recorded from transformers. */
#include "support/command.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";
static const char EMBEDDER[] = LS_FIXTURES "/bert-embedder";
static const char *const LABELS[] = {"praise", "complaint", "question"};

#define rows_of(...) parse_lines(assert_succeeds(run_lockstep(__VA_ARGS__))->out)

static double cell(const json_t *matrix, size_t row, size_t column) {
    return json_number_value(json_array_get(json_array_get(matrix, row), column));
}

static void assert_embeddings(json_t *rows, const json_t *want) {
    assert_int_equal(json_array_size(rows), json_array_size(want));
    for (size_t row = 0; row < json_array_size(want); row++) {
        const json_t *got = json_object_get(json_array_get(rows, row), "embedding");
        assert_int_equal(json_array_size(got), json_array_size(json_array_get(want, row)));
        for (size_t i = 0; i < json_array_size(got); i++)
            assert_float_equal(json_real_value(json_array_get(got, i)), cell(want, row, i), 1e-5);
    }
    json_decref(rows);
}

static void embed_gives_the_reference_vectors_with_and_without_prompts(void **state) {
    (void)state;
    json_t *expected = load_recording("bert-embedder/expected.json");
    const json_t *prompted = json_object_get(json_object_get(expected, "prompted"), "query");
    write_records("texts.jsonl", json_object_get(expected, "texts"), NULL);
    assert_embeddings(rows_of("embed", "--model", EMBEDDER, "texts.jsonl"),
                      json_object_get(expected, "embeddings"));
    assert_embeddings(rows_of("embed", "--model", EMBEDDER, "texts.jsonl", "--prompt-name=query"), prompted);
    assert_embeddings(rows_of("embed", "--model", EMBEDDER, "texts.jsonl", "--prompt", "query: "), prompted);
    assert_refused(run_lockstep("embed", "--model", EMBEDDER, "texts.jsonl", "--prompt-name=odd"), 2, "odd");
    json_decref(expected);
}

/* Several blocks' worth, of texts that differ in length. */
static size_t write_many_texts(const char *name) {
    enum {
        ROWS = 1100
    };
    FILE *file = fopen(scratch_path(name).text, "w");
    assert_non_null(file);
    fputs("id,text\n", file);
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "%d,%s %d\n", row, row % 3 ? "good film" : "a very dull old book", row % 7);
    fclose(file);
    return ROWS;
}

static void the_matrix_has_the_bits_of_the_printed_floats_under_any_layout(void **state) {
    (void)state;
    enum {
        HEADER = 128,
        WIDTH = 40
    };
    size_t count = write_many_texts("many.csv"), size;
    assert_succeeds(run_lockstep("embed", "--model", EMBEDDER, "many.csv", "--out", "many.npy", "--threads=1",
                                 "--batch-size=7", "--no-fuse"));
    char *file = read_scratch("many.npy", &size);
    assert_int_equal(size, HEADER + count * WIDTH * sizeof(float));
    assert_memory_equal(file, "\x93NUMPY\x01\x00\x76\x00", 10);
    assert_contains(file + 10, "{'descr': '<f4', 'fortran_order': False, 'shape': (1100, 40), } ");
    assert_int_equal(file[HEADER - 1], '\n');

    json_t *rows = rows_of("embed", "--model", EMBEDDER, "many.csv", "--keep-columns", "id");
    assert_int_equal(json_array_size(rows), count);
    for (size_t row = 0; row < count; row++) {
        const json_t *record = json_array_get(rows, row);
        assert_int_equal(strtoul(string_at(record, "id"), NULL, 10), row);
        for (size_t i = 0; i < WIDTH; i++) {
            float printed = (float)json_real_value(json_array_get(json_object_get(record, "embedding"), i));
            assert_memory_equal(&printed, file + HEADER + (row * WIDTH + i) * sizeof printed, sizeof printed);
        }
    }
    json_decref(rows);
    ls_free(file);
}

static void a_table_without_records_gives_a_matrix_without_rows(void **state) {
    (void)state;
    write_scratch("none.csv", "id,text\n");
    assert_succeeds(run_lockstep("embed", "--model", EMBEDDER, "none.csv", "--out", "none.npy"));
    size_t size;
    char *file = read_scratch("none.npy", &size);
    assert_int_equal(size, 128);
    assert_contains(file + 10, "'shape': (0, 40)");
    ls_free(file);
}

static void cut_texts_are_counted_in_one_warning(void **state) {
    (void)state;
    write_many_texts("many.csv");
    const outcome *result =
        assert_succeeds(run_lockstep("embed", "--model", EMBEDDER, "many.csv", "--max-length=6", "--quiet"));
    assert_string_equal(
        result->err,
        "lockstep: warning: 367 texts were cut at the maximum length, 6 tokens (--max-length)\n");
}

static size_t id_of(const char *label) {
    size_t id = 0;
    while (id + 1 < LS_COUNT(LABELS) && strcmp(LABELS[id], label) != 0)
        id++;
    assert_string_equal(LABELS[id], label);
    return id;
}

static void predict_ranks_the_reference_probabilities_and_keeps_empty_texts_in_place(void **state) {
    (void)state;
    json_t *expected = load_recording("bert-classifier/expected.json");
    const json_t *texts = json_object_get(expected, "texts");
    write_records("texts.jsonl", texts, NULL);
    json_t *rows = rows_of("predict", "--model", CLASSIFIER, "texts.jsonl", "--top-k", "9");
    assert_int_equal(json_array_size(rows), json_array_size(texts));
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const json_t *record = json_array_get(rows, row), *top = json_object_get(record, "top");
        if (json_string_length(json_array_get(texts, row)) == 0) {
            assert_true(json_is_null(json_object_get(record, "label")));
            assert_true(json_is_null(json_object_get(record, "score")));
            continue;
        }
        assert_int_equal(json_array_size(top), LS_COUNT(LABELS));
        assert_string_equal(string_at(record, "label"), string_at(json_array_get(top, 0), "label"));
        double previous = number_at(record, "score");
        for (size_t place = 0; place < LS_COUNT(LABELS); place++) {
            const json_t *choice = json_array_get(top, place);
            size_t id = id_of(string_at(choice, "label"));
            double score = number_at(choice, "score");
            assert_float_equal(score, cell(json_object_get(expected, "probabilities"), row, id), 1e-5);
            assert_true(place ? score < previous : score == previous);
            previous = score;
        }
    }
    json_decref(rows);
    json_decref(expected);
}

static void predict_refuses_a_model_without_classes(void **state) {
    (void)state;
    write_scratch("none.csv", "id,text\n");
    assert_refused(run_lockstep("predict", "--model", EMBEDDER, "none.csv"), 2, "classif");
}

static void kept_columns_that_collide_with_results_lose_nothing(void **state) {
    (void)state;
    write_scratch("clash.csv", "label,input_label,text,score,\"a,b\"\nx,y,\"say \"\"no\"\"\n\",7,z\n");
    json_t *rows = rows_of("predict", "--model", CLASSIFIER, "clash.csv", "--keep-columns", "all");
    const json_t *record = json_array_get(rows, 0);
    assert_int_equal(json_object_size(record), 7);
    assert_string_equal(string_at(record, "input_label_1"), "x");
    assert_string_equal(string_at(record, "input_label"), "y");
    assert_string_equal(string_at(record, "input_score"), "7");
    assert_string_equal(string_at(record, "text"), "say \"no\"\n");
    id_of(string_at(record, "label"));
    json_decref(rows);

    const outcome *result = run_lockstep("predict", "--model", CLASSIFIER, "clash.csv", "--keep-columns=a,b",
                                         "--keep-columns=4,2");
    assert_contains(assert_succeeds(result)->out,
                    "{\"a,b\": \"z\", \"input_score\": \"7\", \"input_label\": \"y\", \"label\": ");
    assert_refused(run_lockstep("predict", "--model", CLASSIFIER, "clash.csv", "--keep-columns=text,nope"), 2,
                   "no column \"nope\"");
}

static void eval_agrees_with_the_reference_probabilities(void **state) {
    (void)state;
    /* The reference's likeliest class is "question" for all three. */
    write_scratch("gold.csv", "text,label\nThe film was very good.,praise\nWhere is my card?,question\n"
                              "no,question\n");
    json_t *expected = load_recording("bert-classifier/expected.json");
    const json_t *reference = json_object_get(expected, "probabilities");
    double loss = -log(cell(reference, 0, 0) * cell(reference, 2, 2) * cell(reference, 3, 2)) / 3;

    json_t *lines = rows_of("eval", "--model", CLASSIFIER, "gold.csv", "--json");
    const json_t *figures = json_array_get(lines, 0);
    assert_int_equal(json_array_size(lines), 1);
    assert_int_equal(number_at(figures, "samples"), 3);
    assert_float_equal(number_at(figures, "loss"), loss, 1e-5);
    assert_float_equal(number_at(figures, "accuracy"), 2.0 / 3, 1e-6);
    assert_float_equal(number_at(figures, "f1"), 0.4, 1e-6);
    assert_int_equal(number_at(json_array_get(json_object_get(figures, "classes"), 2), "predicted"), 3);

    const outcome *result = assert_succeeds(run_lockstep("eval", "--model", CLASSIFIER, "gold.csv"));
    assert_contains(result->out, "label     precision  recall      F1  samples\n"
                                 "praise       0.0000  0.0000  0.0000        1\n"
                                 "question     0.6667  1.0000  0.8000        2\n"
                                 "\naccuracy  0.6667 (2 of 3)\nmacro F1  0.4000\n");
    assert_string_equal(result->err, "gold.csv: text from column \"text\", labels from \"label\"\n");
    json_decref(lines);
    json_decref(expected);
}

/* In this vocabulary, [CLS] is 2, [SEP] 3, "good" 119, "bad" 120 and "film" 124. */
static void tokenize_joins_columns_and_reads_standard_input(void **state) {
    (void)state;
    write_scratch("parts.txt", "good|x|film\n|y|bad\n|z|\n");
    launch how = {
        .arguments = ARGUMENTS("tokenize", "--model", CLASSIFIER, "-", "--format=csv", "--delimiter=|",
                               "--no-header", "--text-column=1", "--text-column=3"),
        .input = open(scratch_path("parts.txt").text, O_RDONLY),
    };
    assert_string_equal(assert_succeeds(command_wait(command_start(how)))->out,
                        "{\"ids\": [2, 119, 124, 3]}\n{\"ids\": [2, 120, 3]}\n{\"ids\": [2, 3]}\n");
}

static void tokenize_gives_a_pairs_offsets_in_characters(void **state) {
    (void)state;
    write_scratch("pair.csv", "text,other\ng\xC3\xB3od film, bad\n");
    assert_string_equal(assert_succeeds(run_lockstep("tokenize", "--model", CLASSIFIER, "pair.csv",
                                                     "--pair-column=other", "--offsets"))
                            ->out,
                        "{\"ids\": [2, 119, 124, 3, 120, 3], \"offsets\": [[0, 0], [0, 4], [5, 9], [0, 0], "
                        "[1, 4], [0, 0]]}\n");
}

static void tokenize_cuts_nothing(void **state) {
    (void)state;
    enum {
        WORDS = 300000 /* more than a block's bytes */
    };
    FILE *file = fopen(scratch_path("long.txt").text, "w");
    assert_non_null(file);
    for (int i = 0; i < WORDS; i++)
        fputs("good ", file);
    fputs("\nbad\n", file);
    fclose(file);
    json_t *rows = rows_of("tokenize", "--model", CLASSIFIER, "long.txt");
    assert_int_equal(json_array_size(rows), 2);
    assert_int_equal(json_array_size(json_object_get(json_array_get(rows, 0), "ids")), WORDS + 2);
    json_decref(rows);
}

static void a_bad_row_stops_the_command_unless_it_may_be_skipped(void **state) {
    (void)state;
    write_scratch("rough.csv", "id,text\n1,good\n2,caf\xE9\n3,bad\n");
    assert_refused(run_lockstep("tokenize", "--model", CLASSIFIER, "rough.csv"), 2, "--skip-bad-rows");

    const outcome *result = run_lockstep("tokenize", "--model", CLASSIFIER, "rough.csv", "--skip-bad-rows");
    assert_string_equal(assert_succeeds(result)->out, "{\"ids\": [2, 119, 3]}\n{\"ids\": [2, 120, 3]}\n");
    assert_contains(result->err, "line 3");
    assert_contains(result->err, "skipped 1 bad row\n");

    json_t *rows = rows_of("tokenize", "--model", CLASSIFIER, "rough.csv", "--encoding", "latin1");
    assert_int_equal(json_array_size(rows), 3);
    json_decref(rows);
}

static void guessed_text_and_blank_lines_are_mentioned(void **state) {
    (void)state;
    write_scratch("gaps", "good\n\n \nbad\n\nfine\n\n");
    const outcome *result = assert_succeeds(run_lockstep("tokenize", "--model", CLASSIFIER, "gaps"));
    assert_contains(result->err, "--format");
    assert_contains(result->err, "3 blank lines, first at line 2");
    write_scratch("tail.txt", "good\nbad\n\n\n");
    assert_string_equal(assert_succeeds(run_lockstep("tokenize", "--model", CLASSIFIER, "tail.txt"))->err,
                        "");
}

static void empty_texts_are_counted_in_a_warning(void **state) {
    (void)state;
    write_scratch("holes.jsonl",
                  "{\"id\": 1, \"text\": \"good\"}\n{\"id\": 2}\n{\"id\": 3, \"text\": \" \"}\n");
    assert_contains(assert_succeeds(run_lockstep("embed", "--model", CLASSIFIER, "holes.jsonl"))->err,
                    "holes.jsonl: 2 empty texts, first at line 2");
    const outcome *joined = assert_succeeds(run_lockstep("predict", "--model", CLASSIFIER, "holes.jsonl",
                                                         "--text-column=text", "--text-column=id"));
    assert_null(strstr(joined->err, "empty"));
}

static void empty_input_gives_no_rows(void **state) {
    (void)state;
    write_scratch("none.json", "[]\n");
    write_scratch("none.csv", ",,\n");
    static const char *const files[] = {"-", "none.json", "none.csv"}, *const commands[] = {
                                                                           "embed", "predict", "tokenize"};
    for (size_t i = 0; i < LS_COUNT(files); i++)
        for (size_t j = 0; j < LS_COUNT(commands); j++)
            assert_string_equal(
                assert_succeeds(run_lockstep(commands[j], "--model", CLASSIFIER, files[i]))->out, "");
    assert_succeeds(
        run_lockstep("predict", "--model", CLASSIFIER, "-", "--text-column=a", "--keep-columns=b"));
    assert_refused(run_lockstep("eval", "--model", CLASSIFIER, "none.json"), 2, "is empty");
}

static void json_lines_are_not_written_as_json(void **state) {
    (void)state;
    assert_refused(run_lockstep("predict", "--model", CLASSIFIER, "-", "--out=x.json"), 2, ".jsonl");
}

static void a_models_warnings_are_printed(void **state) {
    (void)state;
    assert_ok(ls_make_folders(scratch_path("cut").text));
    assert_int_equal(
        symlink(LS_FIXTURES "/bert-classifier/config.json", scratch_path("cut/config.json").text), 0);
    assert_int_equal(
        symlink(LS_FIXTURES "/bert-classifier/model.safetensors", scratch_path("cut/model.safetensors").text),
        0);
    write_scratch("cut/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\n");
    assert_contains(assert_succeeds(run_lockstep("info", "--model=cut"))->err, "may be cut short");
    assert_contains(assert_succeeds(run_lockstep("predict", "--model=cut", "-"))->err, "may be cut short");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embed_gives_the_reference_vectors_with_and_without_prompts),
        cmocka_unit_test(the_matrix_has_the_bits_of_the_printed_floats_under_any_layout),
        cmocka_unit_test(a_table_without_records_gives_a_matrix_without_rows),
        cmocka_unit_test(cut_texts_are_counted_in_one_warning),
        cmocka_unit_test(predict_ranks_the_reference_probabilities_and_keeps_empty_texts_in_place),
        cmocka_unit_test(predict_refuses_a_model_without_classes),
        cmocka_unit_test(kept_columns_that_collide_with_results_lose_nothing),
        cmocka_unit_test(eval_agrees_with_the_reference_probabilities),
        cmocka_unit_test(tokenize_joins_columns_and_reads_standard_input),
        cmocka_unit_test(tokenize_gives_a_pairs_offsets_in_characters),
        cmocka_unit_test(tokenize_cuts_nothing),
        cmocka_unit_test(a_bad_row_stops_the_command_unless_it_may_be_skipped),
        cmocka_unit_test(guessed_text_and_blank_lines_are_mentioned),
        cmocka_unit_test(empty_texts_are_counted_in_a_warning),
        cmocka_unit_test(empty_input_gives_no_rows),
        cmocka_unit_test(json_lines_are_not_written_as_json),
        cmocka_unit_test(a_models_warnings_are_printed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
