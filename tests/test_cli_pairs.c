/* A cross-encoder over a long file: rerank, and predict's jobs. */
#include "support/command.h"

#include <stdio.h>

enum {
    ROWS = 1100, /* three blocks */
    PERIOD = 97  /* after which passages repeat, and so tie */
};

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";

#define RERANK "rerank", "--model=model", "--query=good film", "rows.csv"
#define PREDICT "predict", "--model=model", "rows.csv"

static int prepare(void **state) {
    (void)state;
    FILE *file = fopen(scratch_path("rows.csv").text, "w");
    assert_non_null(file);
    fputs("id,query,passage,other\n", file);
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "%d,good film,the %d book,a day\n", row, row % PERIOD);
    assert_int_equal(fclose(file), 0);
    write_scratch("train.csv", "query,passage,score\ngood film,a film,1\nbad day,the book,0\n");
    assert_succeeds(run_lockstep("train", "--model", CLASSIFIER, "--task=regress", "--train=train.csv",
                                 "--max-steps=1", "--out=model"));
    return 0;
}

static void rerank_sorts_the_values_of_predict_and_keeps_ties_in_order(void **state) {
    (void)state;
    json_t *values = parse_lines(assert_succeeds(run_lockstep(PREDICT))->out);
    json_t *hits = parse_lines(assert_succeeds(run_lockstep(RERANK, "--keep-columns=id"))->out);
    assert_int_equal(json_array_size(hits), ROWS);
    for (size_t place = 0; place < ROWS; place++) {
        const json_t *hit = json_array_get(hits, place), *above = json_array_get(hits, place ? place - 1 : 0);
        size_t index = (size_t)number_at(hit, "index");
        char id[24];
        snprintf(id, sizeof id, "%zu", index);
        assert_string_equal(string_at(hit, "id"), id);
        double logit = number_at(hit, "logit");
        assert_true(logit == number_at(json_array_get(values, index), "value"));
        assert_true(!place || logit < number_at(above, "logit") ||
                    (logit == number_at(above, "logit") && (double)index > number_at(above, "index")));
    }

    json_t *best = parse_lines(assert_succeeds(run_lockstep(RERANK, "--keep-columns=id", "--top-k=15",
                                                            "--threads=1", "--micro-batch=7"))
                                   ->out);
    while (json_array_size(hits) > 15)
        json_array_remove(hits, 15);
    assert_true(json_equal(best, hits));
    json_decref(best);
    json_decref(hits);
    json_decref(values);
}

static void rerank_says_what_it_lacks(void **state) {
    (void)state;
    assert_refused(run_lockstep(RERANK, "--model", CLASSIFIER, "--text-column=passage"), 2,
                   "is for the task classify");
    assert_refused(run_lockstep(RERANK, "--query= "), 2, "--query cannot be empty");
    assert_refused(run_lockstep(RERANK, "--query=\xFF"), 2, "--query must be UTF-8");
    write_scratch("empty.txt", "");
    assert_string_equal(
        assert_succeeds(run_lockstep("rerank", "--model=model", "--query=a", "empty.txt"))->out, "");
}

static void a_shard_of_pairs_names_its_columns_once(void **state) {
    (void)state;
    assert_succeeds(run_lockstep(PREDICT, "--out=whole.jsonl"));
    const char *choice =
        strstr(assert_succeeds(run_lockstep(PREDICT, "--shard=2/2", "--out=half.jsonl"))->err, "paired with");
    assert_true(choice && !strstr(choice + 1, "paired with"));
    size_t whole_size, half_size;
    char *whole = read_scratch("whole.jsonl", &whole_size), *half = read_scratch("half.jsonl", &half_size);
    assert_true(half_size > whole_size / 3 && half_size < whole_size);
    assert_string_equal(whole + whole_size - half_size, half);
    ls_free(whole);
    ls_free(half);
}

/* A bad row at the end stops the job with work to resume. */
static void resuming_notices_another_pair(void **state) {
    (void)state;
    size_t size;
    char *rows = read_scratch("rows.csv", &size);
    rows[size - 2] = '\xFF';
    scratch_file("job.csv", rows, size);
    assert_refused(run_lockstep("predict", "--model=model", "job.csv", "--out=job.jsonl"), 2,
                   "the work so far is kept");
    assert_refused(run_lockstep("predict", "--model=model", "job.csv", "--out=job.jsonl", "--resume",
                                "--pair-column=other"),
                   2, "--pair-column was [\"passage\"]");
    *strstr(rows, "book") = 'l';
    scratch_file("job.csv", rows, size);
    assert_refused(run_lockstep("predict", "--model=model", "job.csv", "--out=job.jsonl", "--resume"), 2,
                   "the input changed");
    ls_free(rows);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rerank_sorts_the_values_of_predict_and_keeps_ties_in_order),
        cmocka_unit_test(rerank_says_what_it_lacks),
        cmocka_unit_test(a_shard_of_pairs_names_its_columns_once),
        cmocka_unit_test(resuming_notices_another_pair),
    };
    return cmocka_run_group_tests(tests, prepare, NULL);
}
