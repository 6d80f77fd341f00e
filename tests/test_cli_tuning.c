/* --tune, --profile and info --plan. */
#include "support/command.h"

#include <stdlib.h>

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";

#define TRAIN                                                                                                \
    "train", "--model", CLASSIFIER, "--train=train.jsonl", "--out=model", "--overwrite", "--max-steps=2"
#define PREDICT "predict", "--model", CLASSIFIER, "train.jsonl"

static int set_up(void **state) {
    (void)state;
    json_t *recorded = load_recording("bert-classifier/training.json");
    write_records("train.jsonl", json_object_get(recorded, "texts"), json_object_get(recorded, "labels"));
    json_decref(recorded);
    unsetenv("LOCKSTEP_CACHE");
    return setenv("XDG_CACHE_HOME", scratch_path("xdg").text, 1);
}

static void neither_flag_changes_what_is_printed(void **state) {
    (void)state;
    char *wanted = strdup(assert_succeeds(run_lockstep(PREDICT))->out);
    assert_false(ls_is_folder(scratch_path("xdg").text));
    const outcome *result =
        assert_succeeds(run_lockstep(PREDICT, "--tune", "--profile", "--threads=1", "--quiet"));
    assert_string_equal(result->out, wanted);
    assert_contains(result->err, "GFLOP/s");
    assert_contains(result->err, "[tokens x 40 x 120]");
    assert_true(count_scratch_entries("xdg/lockstep/tuning") > 0);
    free(wanted);
}

static void a_profile_tells_stages_apart(void **state) {
    (void)state;
    const outcome *result = assert_succeeds(run_lockstep(TRAIN, "--profile", "--stages=2"));
    assert_contains(result->err, "in stage 2\n");
    assert_contains(result->err, "outside the stages\n");
}

static void keep_record(const char *name, const char *const *arguments) {
    setenv("LOCKSTEP_RECORD", scratch_path(name).text, 1);
    assert_succeeds(command_wait(command_start((launch){.arguments = arguments})));
    unsetenv("LOCKSTEP_RECORD");
}

static void assert_records_mismatch(void) {
    assert_refused(run_lockstep("parity", "--a", "cp a.json \"$LOCKSTEP_RECORD\"", "--b",
                                "cp b.json \"$LOCKSTEP_RECORD\""),
                   2, "add --vary layout.tune\n");
}

static void tuning_on_one_side_is_a_mismatch(void **state) {
    (void)state;
    keep_record("a.json", ARGUMENTS(TRAIN));
    keep_record("b.json", ARGUMENTS(TRAIN, "--tune-time=0.01"));
    assert_records_mismatch();
    keep_record("a.json", ARGUMENTS(PREDICT));
    keep_record("b.json", ARGUMENTS(PREDICT, "--tune-time=0.01"));
    assert_records_mismatch();
}

static void a_plan_shows_what_is_fused_in_inference_and_training(void **state) {
    (void)state;
    const outcome *result = assert_succeeds(run_lockstep("info", "--model", CLASSIFIER, "--plan"));
    const char *training = strstr(result->out, "\nTraining\n");
    assert_non_null(training);
    assert_contains(result->out, " fused ");
    assert_contains(result->out, "encoder.layer.1.output.dense.weight, .bias)");
    assert_contains(training, "\nbackward\n");
    assert_contains(training, " bytes a token");
    assert_true(strstr(result->out, "dropout") > training);
    result = assert_succeeds(run_lockstep("info", "--model", CLASSIFIER, "--plan", "--no-fuse"));
    assert_null(strstr(result->out, " fused "));
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    assert_refused(run_lockstep("info", "--plan"), 2, "--plan needs --model");
    assert_refused(run_lockstep(PREDICT, "--tune-time=0"), 2, "--tune-time must be more than 0");
    assert_refused(run_lockstep(PREDICT, "--device=gpu"), 2, "there is no device \"gpu\"; use cpu, cuda");
    assert_refused(run_lockstep(PREDICT, "--device=cuda:1", "--profile"), 2, "a profile is of the CPU");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_flag_changes_what_is_printed),
        cmocka_unit_test(a_profile_tells_stages_apart),
        cmocka_unit_test(tuning_on_one_side_is_a_mismatch),
        cmocka_unit_test(a_plan_shows_what_is_fused_in_inference_and_training),
        cmocka_unit_test(bad_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
