/* train's --weight-column: finding the column, and reading numbers as people save them. */
#include "support/command.h"

static const char model[] = LS_FIXTURES "/bert-classifier";

#define TRAIN(column, ...)                                                                                   \
    run_lockstep("train", "--model", model, "--train", "rows.csv", "--out", "out", "--overwrite",            \
                 "--max-steps", "1", "--threads", "1", "--weight-column", column, __VA_ARGS__)

static void write_rows(const char *first, const char *second) {
    char *rows = ls_format("text;label;share\ngood film;yes;%s\nbad film;no;%s\nfine;yes;1\n", first, second);
    write_scratch("rows.csv", rows);
    ls_free(rows);
}

/* run.json's record of the data, whose fingerprint covers the weights. Release it with json_decref(). */
static json_t *recorded_data(const outcome *training) {
    assert_succeeds(training);
    json_t *run = json_load_file(scratch_path("out/run.json").text, 0, NULL);
    json_t *data = json_incref(json_object_get(json_object_get(run, "data"), "train"));
    json_decref(run);
    assert_non_null(data);
    return data;
}

static bool reads_as(const json_t *wanted, const outcome *training) {
    json_t *data = recorded_data(training);
    bool same = strcmp(string_at(data, "fingerprint"), string_at(wanted, "fingerprint")) == 0;
    json_decref(data);
    return same;
}

static void every_spelling_of_a_number_gives_the_same_weight(void **state) {
    (void)state;
    write_rows("1234.5", "1.125");
    json_t *wanted = recorded_data(TRAIN("share", NULL));
    const char *const spellings[][2] = {{" +1.2345E3 ", "\u00A01.1250"}, {"1234,5", "1,125"},
                                        {"1,234.50", "1125e-3"},         {"1.234,5", "1,125"},
                                        {"1\u202F234,5", "1,125"},       {"1'234.5", "1.125"}};
    for (size_t i = 0; i < LS_COUNT(spellings); i++) {
        write_rows(spellings[i][0], spellings[i][1]);
        assert_true(reads_as(wanted, TRAIN(i % 2 ? "3" : "Share", NULL)));
    }
    write_rows("1234.5", "1125");
    assert_false(reads_as(wanted, TRAIN("share", NULL)));
    json_decref(wanted);
}

static void a_bad_weight_is_a_bad_row(void **state) {
    (void)state;
    const char *const faults[][2] = {
        {" ", "is empty"},           {"-2", "is negative"},
        {"1e999", "is too large"},   {"nan", "\"nan\" in column \"share\" is not a number"},
        {"0x10", "is not a number"}, {"1,2,3", "is not a number"},
        {"1 2", "is not a number"},  {"1.234.5", "is not a number"},
        {"-", "is not a number"}};
    for (size_t i = 0; i < LS_COUNT(faults); i++) {
        write_rows(faults[i][0], "2");
        assert_contains(assert_refused(TRAIN("share", NULL), 2, faults[i][1])->err,
                        "rows.csv, line 2: the weight");
    }
    json_t *data = recorded_data(TRAIN("share", "--skip-bad-rows"));
    assert_int_equal(number_at(data, "samples"), 2);
    json_decref(data);
}

static void a_mark_that_could_separate_thousands_is_not_guessed(void **state) {
    (void)state;
    const char *const doubtful[][2] = {{"2", "1,125"}, {"0.5", "1,125"}, {"0,5", "1.125"}};
    for (size_t i = 0; i < LS_COUNT(doubtful); i++) {
        write_rows(doubtful[i][0], doubtful[i][1]);
        assert_contains(assert_refused(TRAIN("share", NULL), 2, "decimals or thousands")->err, "line 3");
    }
}

static void the_weights_are_never_the_label_and_evaluation_needs_none(void **state) {
    (void)state;
    write_scratch(
        "rows.csv",
        "text,class,mood\na good film,1,yes\na bad film,2,no\na fine one,1,yes\nnot so good,2,no\n");
    write_scratch("eval.csv", "text,mood\na good one,yes\n");
    const outcome *result = assert_succeeds(TRAIN("class", "--eval", "eval.csv"));
    assert_contains(result->err, "labels from \"mood\", weights from \"class\"");
    assert_refused(TRAIN("class", "--label-column", "2"), 2, "both the label and the weight");
    assert_refused(TRAIN("class", "--text-column", "2"), 2, "both the text and the weight");
    assert_refused(TRAIN("share", NULL), 2, "no column \"share\"");
    write_scratch("rows.csv", "text,label\na good film,1\na bad film,2\n");
    assert_refused(TRAIN("label", NULL), 2, "seems to hold the label");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_number_gives_the_same_weight),
        cmocka_unit_test(a_bad_weight_is_a_bad_row),
        cmocka_unit_test(a_mark_that_could_separate_thousands_is_not_guessed),
        cmocka_unit_test(the_weights_are_never_the_label_and_evaluation_needs_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
