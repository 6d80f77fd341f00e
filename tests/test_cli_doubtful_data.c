/* Data that could be misread is read as it was meant, or refused with the cause. */
#include "support/command.h"

#include <fcntl.h>
#include <stdio.h>

static const char ENCODER[] = LS_FIXTURES "/bert-embedder";

#define TRAIN(file, ...)                                                                                     \
    run_lockstep("train", "--model", ENCODER, "--train", file, "--out=model", "--overwrite", "--json",       \
                 "--max-steps=2", "--batch-size=2", "--group-size=1", __VA_ARGS__)

/* Four rows, in which A and B stand for texts, S for a score and N for the row's number. */
static void write_rows(const char *name, const char *header, const char *pattern) {
    static const char *const scores[] = {"4.5", "0.0", "2.5", "1.0"};
    static const char *const words[] = {"film", "book", "day", "man"};
    FILE *file = fopen(scratch_path(name).text, "w");
    assert_non_null(file);
    fputs(header, file);
    for (size_t i = 0; i < LS_COUNT(words); i++) {
        for (const char *c = pattern; *c; c++)
            if (*c == 'A' || *c == 'B')
                fprintf(file, *c == 'A' ? "The %s was good." : "It is a bad %s.", words[i]);
            else if (*c == 'S')
                fputs(scores[i], file);
            else
                fputc(*c == 'N' ? '1' + (int)i : *c, file);
        fputc('\n', file);
    }
    assert_int_equal(fclose(file), 0);
}

static json_t *object_of(const outcome *result) {
    json_t *object = json_loads(assert_succeeds(result)->out, 0, NULL);
    assert_true(json_is_object(object));
    return object;
}

static void assert_says(const outcome *result, const char *words) {
    assert_contains(assert_succeeds(result)->err, words);
}

static void each_listed_positive_makes_a_sample(void **state) {
    (void)state;
    write_scratch("lists.jsonl", "{\"query\": \"a\", \"positive\": [\"b\", \"c\"], \"negative\": [\"d\"]}\n"
                                 "{\"query\": \"e\", \"positive\": [\"f\"], \"negative\": [\"g\"]}\n");
    write_scratch("flat.csv", "query,positive,negative\na,b,d\na,c,d\ne,f,g\n");
    json_t *listed = object_of(TRAIN("lists.jsonl", "--task=embed")),
           *flat = object_of(TRAIN("flat.csv", "--task=embed"));
    assert_string_equal(string_at(listed, "weights_hash"), string_at(flat, "weights_hash"));
    json_decref(listed);
    json_decref(flat);
    write_scratch("none.jsonl", "{\"query\": \"a\", \"positive\": []}\n");
    assert_refused(TRAIN("none.jsonl", "--task=embed"), 2, "is a list with no text");
}

static void a_list_is_not_one_text(void **state) {
    (void)state;
    write_scratch("scored.jsonl", "{\"query\": \"a\", \"positive\": [\"b\"], \"score\": 1}\n");
    assert_refused(TRAIN("scored.jsonl", "--task=embed"), 2, "is a list, not one text");
    assert_refused(TRAIN("scored.jsonl", "--task=regress"), 2, "is a list, not one text");
    write_scratch("text.jsonl", "{\"text\": [\"a\"], \"label\": \"x\"}\n");
    assert_refused(TRAIN("text.jsonl", "--task=classify"), 2, "text.jsonl, line 1: the text");
}

static void scores_under_an_unknown_name_are_not_dropped(void **state) {
    (void)state;
    write_rows("rating.csv", "sentence1,sentence2,rating\n", "A,B,S");
    assert_refused(TRAIN("rating.csv", "--task=embed"), 2, "\"rating\" has numbers that may be scores");
    assert_says(TRAIN("rating.csv", "--task=embed", "--label-column=rating"), "Loss: cosine");
    assert_says(TRAIN("rating.csv", "--task=embed", "--label-column=none"), "Loss: in-batch");
    write_rows("wide.tsv", "", "x\tN\tS\tA\tB");
    assert_refused(TRAIN("wide.tsv", "--task=embed", "--text-column=4", "--pair-column=5"), 2,
                   "\"3\" has numbers");
}

static void ids_are_never_the_label(void **state) {
    (void)state;
    static const char *const headers[] = {"id,sentence1,sentence2\n", ",sentence1,sentence2\n", ""};
    for (size_t i = 0; i < LS_COUNT(headers); i++) {
        write_rows("ids.csv", headers[i], "N,A,B");
        assert_refused(TRAIN("ids.csv", "--task=regress"), 2, "--label-column");
        assert_says(TRAIN("ids.csv", "--task=embed"), "Loss: in-batch");
    }
    launch piped = {ARGUMENTS("eval", "--model", ENCODER, "-", "--format=csv"),
                    .input = open(scratch_path("ids.csv").text, O_RDONLY)};
    assert_refused(command_wait(command_start(piped)), 2, "seems to hold ids");
    write_rows("ids.csv", "text,pair_id\n", "A,S");
    assert_refused(TRAIN("ids.csv", "--task=multi-label"), 2, "--label-column");
}

static void remembered_numbers_must_fit_the_content(void **state) {
    (void)state;
    write_rows("first.csv", "", "S,A,B");
    write_rows("last.csv", "", "A,B,S");
    write_rows("passages.csv", "", "A,x,N");
    assert_succeeds(TRAIN("first.csv", "--task=regress", "--text-column=3", "--pair-column=2"));
    assert_says(run_lockstep("predict", "--model=model", "first.csv"), "\"3\", paired with \"2\"");
    assert_says(run_lockstep("predict", "--model=model", "last.csv"), "\"1\", paired with \"2\"");
    assert_says(run_lockstep("eval", "--model=model", "last.csv"), "scores from \"3\"");
    assert_says(run_lockstep("rerank", "--model=model", "--query=a", "passages.csv"), "column \"1\"");
}

static void the_metrics_follow_the_evaluation_data(void **state) {
    (void)state;
    write_rows("triplets.csv", "anchor,positive,negative\n", "A,B,no N");
    write_rows("scored.csv", "", "A,B,S");
    static const char *const cases[][3] = {{"triplets.csv", "scored.csv", "spearman"},
                                           {"scored.csv", "triplets.csv", "mrr"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        json_t *run = object_of(TRAIN(cases[i][0], "--task=embed", "--eval", cases[i][1], "--keep-best",
                                      "--monitor", cases[i][2])),
               *saved = object_of(run_lockstep("eval", "--model=model", cases[i][1], "--json"));
        number_at(saved, cases[i][2]);
        assert_true(json_equal(saved, json_object_get(run, "eval")));
        json_decref(run);
        json_decref(saved);
    }
}

static void a_replaced_prompt_is_told(void **state) {
    (void)state;
    write_rows("scored.csv", "", "A,B,S");
    assert_says(TRAIN("scored.csv", "--task=embed"), "prompt \"query\" is \"query: \"");
    assert_null(strstr(assert_succeeds(TRAIN("scored.csv", "--task=embed", "--prompt-name=query"))->err,
                       "in its place"));
}

static void a_sentence_without_words_is_a_bad_row(void **state) {
    (void)state;
    write_scratch("empty.jsonl", "{\"tokens\": [\"a\", \"b\"], \"tags\": [\"O\", \"B-A\"]}\n"
                                 "{\"tokens\": [], \"tags\": []}\n");
    assert_refused(TRAIN("empty.jsonl", "--task=tag"), 2, "empty.jsonl, line 2: the sentence has no words");
    assert_says(TRAIN("empty.jsonl", "--task=tag", "--skip-bad-rows"), "skipped 1 bad row");
}

static void eval_warns_of_integer_tags(void **state) {
    (void)state;
    write_scratch("named.conll", "a O\nb B-A\n");
    write_scratch("numbers.jsonl", "{\"tokens\": [\"a\", \"b\"], \"tags\": [0, 1]}\n");
    assert_succeeds(TRAIN("named.conll", "--task=tag"));
    assert_says(run_lockstep("eval", "--model=model", "numbers.jsonl"), "taken as ids");
    assert_null(
        strstr(assert_succeeds(run_lockstep("eval", "--model=model", "named.conll"))->err, "warning"));
    assert_succeeds(TRAIN("numbers.jsonl", "--task=tag"));
    assert_says(run_lockstep("eval", "--model=model", "numbers.jsonl"), "each word counts as an entity");
}

static void flags_for_two_classes_are_refused(void **state) {
    (void)state;
    write_scratch("hot.csv", "text,labels\na,\"[0, 1]\"\nb,\"[1, 0]\"\n");
    assert_refused(TRAIN("hot.csv", "--task=multi-label"), 2, "a flag for each class");
    write_scratch("both.csv", "text,labels\na,\"[0, 1]\"\nb,[1]\n");
    assert_succeeds(TRAIN("both.csv", "--task=multi-label"));
}

static void too_many_targets_are_refused(void **state) {
    (void)state;
    FILE *file = fopen(scratch_path("many.csv").text, "w");
    assert_non_null(file);
    fputs("text,labels\n", file);
    for (int i = 0; i <= 1 << 17; i++)
        fprintf(file, "a,x%d\n", i % (1 << 13));
    assert_int_equal(fclose(file), 0);
    assert_refused(TRAIN("many.csv", "--task=multi-label"), 2, "samples times labels");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_listed_positive_makes_a_sample),
        cmocka_unit_test(a_list_is_not_one_text),
        cmocka_unit_test(scores_under_an_unknown_name_are_not_dropped),
        cmocka_unit_test(ids_are_never_the_label),
        cmocka_unit_test(remembered_numbers_must_fit_the_content),
        cmocka_unit_test(the_metrics_follow_the_evaluation_data),
        cmocka_unit_test(a_replaced_prompt_is_told),
        cmocka_unit_test(a_sentence_without_words_is_a_bad_row),
        cmocka_unit_test(eval_warns_of_integer_tags),
        cmocka_unit_test(flags_for_two_classes_are_refused),
        cmocka_unit_test(too_many_targets_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
