/* train, when it is stopped, signalled or killed. LOCKSTEP_TRIALS sets how many runs are killed. */
#include "core/clock.h"
#include "core/random.h"
#include "support/command.h"
#include "support/runs.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";

#define RECIPE "--train=train.jsonl", "--eval-fraction=0.2", "--batch-size=8", "--dropout=0.1", "--keep-best"
#define TRAIN "train", "--model", CLASSIFIER, RECIPE, "--max-steps=24"

static double unbroken_seconds;

static int train_unbroken(void **state) {
    (void)state;
    json_t *recorded = load_recording("bert-classifier/training.json");
    write_records("train.jsonl", json_object_get(recorded, "texts"), json_object_get(recorded, "labels"));
    json_decref(recorded);
    double started = ls_seconds(CLOCK_MONOTONIC);
    assert_succeeds(run_lockstep(TRAIN, "--out=unbroken", "--checkpoint-every=3", "--threads=1"));
    unbroken_seconds = ls_seconds(CLOCK_MONOTONIC) - started;
    return 0;
}

static int clear_run(void **state) {
    (void)state;
    ls_remove_tree(scratch_path("run").text);
    return 0;
}

static size_t count_matches(const char *pattern) {
    glob_t found = {0};
    glob(scratch_path(pattern).text, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void assert_run_is_as_unbroken(void) {
    assert_true(same_scratch_files("run/model.safetensors", "unbroken/model.safetensors"));
    assert_true(same_scratch_files("run/metrics.csv", "unbroken/metrics.csv"));
    assert_int_equal(count_scratch_entries("run") - count_matches("run/events.*"),
                     count_scratch_entries("unbroken") - 1);
}

static void runs_killed_at_random_moments_end_with_the_unbroken_runs_bytes(void **state) {
    static const char *const threads[] = {"--threads=1", "--threads=2", "--threads=3"};
    const char *asked = getenv("LOCKSTEP_TRIALS");
    uint64_t runs = asked ? strtoull(asked, NULL, 10) : 8;
    size_t kills = 0, in_checkpoint = 0, in_save = 0;
    for (uint64_t run = 0, seed = 0; run < runs; seed++) {
        clear_run(state);
        size_t kills_before = kills;
        for (uint32_t attempt = 0;; attempt++) {
            pid_t child = command_start(
                (launch){.arguments = ARGUMENTS(TRAIN, "--out=run", "--resume", "--checkpoint-every=3",
                                                threads[(seed + attempt) % 3])});
            double share = (double)(ls_random_bits((ls_random_key){{3, 0}}, seed, attempt) % 1000) / 1000;
            if (attempt < 3) {
                uint64_t haste = 1 + attempt + (seed - run) / 8; /* more, if runs end before their kill */
                usleep((useconds_t)(share * unbroken_seconds * 1e6 / (double)haste));
                kill(child, SIGKILL);
            }
            const outcome *result = command_wait(child);
            assert_null(strstr(result->err, "damaged"));
            if (result->signal != SIGKILL) {
                assert_succeeds(result);
                break;
            }
            kills++;
            in_checkpoint += count_matches("run/checkpoints/*.partial") > 0;
            in_save += count_matches("run/.lockstep-*/new") > 0;
        }
        assert_run_is_as_unbroken();
        run += kills > kills_before;
    }
    print_message("%zu kills: %zu while a checkpoint was written or removed, %zu in the final save\n", kills,
                  in_checkpoint, in_save);
}

static void stop_after_exits_0_and_a_time_limit_75(void **state) {
    (void)state;
    const outcome *result = assert_succeeds(run_lockstep(TRAIN, "--out=run", "--stop-after=7", "--json"));
    assert_contains(result->out, "\"steps\": 7,");
    assert_contains(result->out, "\"weights_hash\": null");
    assert_refused(run_lockstep(TRAIN, "--out=run"), 2, "--resume continues it");
    assert_refused(run_lockstep(TRAIN, "--out=run", "--resume", "--lr=1e-3"), 2,
                   "lr was 0.0002 and is now 0.001");
    result = run_lockstep(TRAIN, "--out=run", "--resume", "--max-time=1e-6s");
    assert_contains(assert_refused(result, 75, "Resuming from the checkpoint of step 7")->err,
                    "Paused at step 8 of 24");

    char *first =
        strdup(assert_succeeds(run_lockstep(TRAIN, "--out=run", "--resume", "--json", "--recompute"))->out);
    char *record = read_scratch("run/run.json", NULL);
    result = assert_succeeds(run_lockstep(TRAIN, "--out=run", "--resume", "--json"));
    assert_contains(result->err, "nothing to resume");
    assert_string_equal(result->out, first);
    assert_scratch_holds("run/run.json", record);
    assert_run_is_as_unbroken();
    free(first);
    ls_free(record);
}

static void a_signal_pauses_with_a_checkpoint(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM, SIGUSR1};
    for (size_t i = 0; i < LS_COUNT(signals); i++) {
        pid_t child = command_start((launch){.arguments = ARGUMENTS(TRAIN, "--out=run", "--max-steps=1000000",
                                                                    i ? "--resume" : "--overwrite")});
        command_await_message("validation loss");
        kill(child, signals[i]);
        assert_contains(assert_refused(command_wait(child), 75, "--resume continues")->err,
                        i ? "Resuming" : "Paused");
        assert_int_equal(count_scratch_entries("run/checkpoints"), i ? 2 : 1);
    }
}

static void a_failed_write_exits_3_and_the_run_resumes(void **state) {
    (void)state;
    assert_succeeds(run_lockstep(TRAIN, "--out=run", "--stop-after=4"));
    launch cramped = {ARGUMENTS(TRAIN, "--out=run", "--resume", "--checkpoint-every=3"),
                      .file_size_limit = 250000};
    assert_refused(command_wait(command_start(cramped)), 3, "the checkpoint of step 4 is intact");
    assert_succeeds(run_lockstep(TRAIN, "--out=run", "--resume"));
    assert_run_is_as_unbroken();
}

#define REPOSITORY "cache/models--owner--model"
#define FIRST "1111111111111111111111111111111111111111"
#define SECOND "2222222222222222222222222222222222222222"

static void a_resumed_run_keeps_its_revision_when_the_branch_moves(void **state) {
    (void)state;
    copy_fixture("bert-classifier", REPOSITORY "/snapshots/" FIRST);
    copy_fixture("distilbert-classifier", REPOSITORY "/snapshots/" SECOND);
    write_scratch(REPOSITORY "/refs/main", FIRST);
    assert_succeeds(run_lockstep(TRAIN, "--model=owner/model", "--out=run", "--stop-after=5"));
    write_scratch(REPOSITORY "/refs/main", SECOND);
    assert_refused(run_lockstep(TRAIN, "--model=owner/model", "--out=run", "--resume", "--revision=main"), 2,
                   "the model was " FIRST);
    assert_succeeds(run_lockstep(TRAIN, "--model=owner/model", "--out=run", "--resume"));
    assert_run_is_as_unbroken();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(runs_killed_at_random_moments_end_with_the_unbroken_runs_bytes, clear_run),
        cmocka_unit_test_setup(stop_after_exits_0_and_a_time_limit_75, clear_run),
        cmocka_unit_test_setup(a_signal_pauses_with_a_checkpoint, clear_run),
        cmocka_unit_test_setup(a_failed_write_exits_3_and_the_run_resumes, clear_run),
        cmocka_unit_test_setup(a_resumed_run_keeps_its_revision_when_the_branch_moves, clear_run),
    };
    return cmocka_run_group_tests(tests, train_unbroken, NULL);
}
