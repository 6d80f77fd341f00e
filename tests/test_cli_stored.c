/* Today's lockstep opens the files that earlier ones stored. docs/formats.md says when these may change. */
#include "device/cpu/findings.h"
#include "support/command.h"
#include "support/models.h"
#include "support/runs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/xattr.h>

#define TRAIN                                                                                                \
    "train", "--model=base", "--train=train.csv", "--eval=train.csv", "--batch-size=4", "--max-steps=6",     \
        "--keep-best", "--threads=1", "--resume"
#define PREDICT "predict", "--model=finished", "texts.csv", "--threads=1"
#define EMBED "embed", "--model=base", "train.csv", "--max-rows=1", "--threads=1"

static int copy_stored(void **state) {
    (void)state;
    copy_whole_fixture("stored", "");
    return 0;
}

static void a_checkpoint_resumes_to_the_stored_model(void **state) {
    (void)state;
    assert_contains(assert_succeeds(run_lockstep(TRAIN, "--out=paused"))->err, "checkpoint of step 5");
    assert_true(same_scratch_files("paused/model.safetensors", "finished/model.safetensors"));
    assert_true(same_scratch_files("paused/metrics.csv", "finished/metrics.csv"));
}

static void a_lora_checkpoint_resumes_to_the_stored_adapter(void **state) {
    (void)state;
    assert_contains(assert_succeeds(run_lockstep(TRAIN, "--out=lora-paused", "--lora-rank=2"))->err,
                    "checkpoint of step 5");
    assert_true(same_scratch_files("lora-paused/adapter/adapter_model.safetensors",
                                   "adapter/adapter_model.safetensors"));
    assert_succeeds(run_lockstep("diff", "lora-paused/adapter", "adapter"));
}

static void a_saved_model_gives_its_stored_predictions(void **state) {
    (void)state;
    assert_succeeds(run_lockstep(PREDICT, "--out=fresh.csv"));
    assert_true(same_scratch_files("fresh.csv", "labels.csv"));
}

static void a_run_record_is_known_as_finished_and_replays(void **state) {
    (void)state;
    assert_contains(assert_succeeds(run_lockstep(TRAIN, "--out=finished"))->err, "nothing to resume");
    assert_contains(assert_succeeds(run_lockstep("verify", "finished", "--threads=1"))->out,
                    "The weights match after 6 steps");
}

static void a_newer_run_record_is_refused(void **state) {
    (void)state;
    change_json(scratch_path("finished").text, "run.json",
                "{\"versions\": {\"format\": 2, \"lockstep\": \"9.0.0\", \"numerics\": 1}}");
    assert_refused(run_lockstep(TRAIN, "--out=finished"), 2, "newer lockstep");
    assert_refused(run_lockstep("verify", "finished"), 2, "newer lockstep");
}

static void a_journal_resumes_to_the_stored_predictions(void **state) {
    (void)state;
    assert_contains(assert_succeeds(run_lockstep(PREDICT, "--out=job/labels.csv", "--resume"))->err,
                    "after 512 rows");
    assert_true(same_scratch_files("job/labels.csv", "labels.csv"));
}

/* git keeps no extended attribute, so the stamp is stored as a file. */
static void a_stamp_shows_its_job_to_be_finished(void **state) {
    (void)state;
    size_t size;
    char *stamp = read_scratch("stamp.txt", &size);
    int cause = setxattr(scratch_path("labels.csv").text, "user.lockstep.job", stamp, size, 0) ? errno : 0;
    ls_free(stamp);
    if (cause == ENOTSUP)
        skip();
    assert_contains(assert_succeeds(run_lockstep(PREDICT, "--out=labels.csv", "--resume"))->err,
                    "already finished");
}

static void dumps_are_the_same_as_new_ones(void **state) {
    (void)state;
    static const char *const kinds[][2] = {{"--dump", "values.safetensors"},
                                           {"--dump-hashes", "hashes.safetensors"}};
    for (size_t i = 0; i < LS_COUNT(kinds); i++) {
        assert_succeeds(run_lockstep(EMBED, kinds[i][0], "fresh.safetensors"));
        const outcome *result =
            assert_succeeds(run_lockstep("diff", kinds[i][1], "fresh.safetensors", "--json"));
        assert_contains(result->out, "\"dumps\": true");
    }
}

static void parity_finds_what_differs_from_a_stored_record(void **state) {
    (void)state;
    setenv("LOCKSTEP_RECORD", "fresh.json", 1);
    assert_succeeds(run_lockstep(EMBED, "--max-length=9"));
    unsetenv("LOCKSTEP_RECORD");
    const outcome *result =
        run_lockstep("parity", "--a", "cp record.json \"$LOCKSTEP_RECORD\"", "--b",
                     "cp fresh.json \"$LOCKSTEP_RECORD\"", "--vary=versions", "--vary=layout.isa");
    assert_refused(result, 2, "add --vary recipe.max_length\n");
}

/* A finding holds for one machine and release, so this reads it as that one would. */
static void a_finding_of_the_tuner_is_read(void **state) {
    (void)state;
    ls_findings findings = {.folder = scratch_path("tuning")};
    json_t *stored = load_json(findings.folder.text, "07eb2eea14643367e93f32524b2da972.json");
    ls_label_add(&findings.machine, "%s", string_at(stored, "machine"));
    ls_blocking blocking;
    assert_true(ls_findings_read(&findings, string_at(stored, "subject"), &blocking));
    for (ls_knob knob = 0; knob < LS_KNOBS; knob++)
        assert_int_equal(*ls_knob_in(&blocking, knob),
                         number_at(json_object_get(stored, "blocking"), ls_knob_name(knob)));
    json_decref(stored);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_checkpoint_resumes_to_the_stored_model, copy_stored),
        cmocka_unit_test_setup(a_lora_checkpoint_resumes_to_the_stored_adapter, copy_stored),
        cmocka_unit_test_setup(a_saved_model_gives_its_stored_predictions, copy_stored),
        cmocka_unit_test_setup(a_run_record_is_known_as_finished_and_replays, copy_stored),
        cmocka_unit_test_setup(a_newer_run_record_is_refused, copy_stored),
        cmocka_unit_test_setup(a_journal_resumes_to_the_stored_predictions, copy_stored),
        cmocka_unit_test_setup(a_stamp_shows_its_job_to_be_finished, copy_stored),
        cmocka_unit_test_setup(dumps_are_the_same_as_new_ones, copy_stored),
        cmocka_unit_test_setup(parity_finds_what_differs_from_a_stored_record, copy_stored),
        cmocka_unit_test_setup(a_finding_of_the_tuner_is_read, copy_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
