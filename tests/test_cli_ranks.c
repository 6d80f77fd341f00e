/* The command under Open MPI's mpirun. */
#include "support/mpirun.h"
#include "support/runs.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char model[] = LS_FIXTURES "/bert-classifier";
static const char train_file[] = LS_SOURCE_DIR "/examples/tickets/train.csv";
static const char test_file[] = LS_SOURCE_DIR "/examples/tickets/test.csv";

#define TRAIN_ON(file) "train", "--model", model, "--train", file, "--batch-size=12", "--dropout=0.1"
#define TRAIN TRAIN_ON(train_file), "--eval", test_file, "--threads=1", "--resume"
#define SHORT_RUN TRAIN, "--max-steps=16"
#define ENDLESS_RUN TRAIN, "--max-steps=10000000"

static void a_run_moves_from_two_ranks_to_three_to_one_with_the_same_bytes(void **state) {
    (void)state;
    need_mpi();
    assert_succeeds(run_lockstep(SHORT_RUN, "--out=whole"));
    const outcome *result =
        assert_succeeds(run_mpirun("-n", "2", command, SHORT_RUN, "--out=moved", "--stop-after=5", "--json"));
    assert_said_once(result, "with 2 ranks");
    assert_said_once(result, "Paused at step 5");
    json_t *printed = parse_lines(result->out), *run = json_array_get(printed, 0);
    assert_true(json_array_size(printed) == 1 && number_at(run, "ranks") == 2 &&
                number_at(run, "bytes_sent") > 0);
    json_decref(printed);
    assert_succeeds(run_mpirun("-n", "3", command, SHORT_RUN, "--out=moved", "--stop-after=15"));
    assert_succeeds(run_lockstep(SHORT_RUN, "--out=moved"));
    assert_true(same_scratch_files("whole/model.safetensors", "moved/model.safetensors"));
    assert_true(same_scratch_files("whole/metrics.csv", "moved/metrics.csv"));
}

static void trouble_on_any_rank_is_one_message(void **state) {
    (void)state;
    need_mpi();
    assert_refused_once(run_mpirun("-n", "1", command, TRAIN_ON(train_file), "--out=never", ":", "-n", "1",
                                   command, TRAIN_ON("absent.csv"), "--out=never"),
                        "rank 1: cannot open absent.csv");
    assert_refused_once(run_mpirun("-n", "1", command, TRAIN_ON(train_file), "--out=never", ":", "-n", "1",
                                   command, TRAIN_ON(train_file), "--out=never", "--seed=7"),
                        "seed is 42 there and 7 here");
    assert_refused_once(run_mpirun("-n", "2", command, "tokenize", "--model", model, "-"),
                        "tokenize cannot share its work");
    assert_false(ls_is_folder(scratch_path("never").text));
}

/* Returns the outcome of an endless run on two ranks, of which the second gets a signal after some steps. */
static const outcome *signal_second_rank(int number) {
    pid_t launcher = start_mpirun("-n", "2", NOTING_IDS, ENDLESS_RUN, "--out=hit", "--checkpoint-every=10");
    command_await_message(": validation");
    char *id = read_scratch("id1", NULL);
    assert_int_equal(kill((pid_t)strtol(id, NULL, 10), number), 0);
    ls_free(id);
    return command_wait(launcher);
}

static void a_signal_pauses_all_ranks_and_a_killed_one_loses_nothing(void **state) {
    (void)state;
    need_mpi();
    const outcome *result = signal_second_rank(SIGUSR1);
    assert_int_equal(result->status, 75);
    assert_said_once(result, "Paused at step");
    assert_int_equal(signal_second_rank(SIGKILL)->status, 128 + SIGKILL);

    json_t *record = load_json(scratch_path("hit").text, "run.json");
    int steps = (int)number_at(json_object_get(record, "result"), "steps") + 11;
    json_decref(record);
    char stop[32], resumed[80], unbroken[80];
    snprintf(stop, sizeof stop, "--stop-after=%d", steps);
    snprintf(resumed, sizeof resumed, "hit/checkpoints/step-%06d/model.safetensors", steps);
    snprintf(unbroken, sizeof unbroken, "spared/checkpoints/step-%06d/model.safetensors", steps);
    assert_contains(assert_succeeds(run_lockstep(ENDLESS_RUN, "--out=hit", stop))->err, "Resuming from");
    assert_succeeds(run_lockstep(ENDLESS_RUN, "--out=spared", stop));
    assert_true(same_scratch_files(resumed, unbroken));
}

#define run_with(...)                                                                                        \
    command_wait(command_start((launch){.program = "/usr/bin/env", .arguments = ARGUMENTS(__VA_ARGS__)}))

static void a_launcher_without_mpi_support_is_refused(void **state) {
    (void)state;
    assert_succeeds(run_with("cp", command, "alone")); /* with no module beside it */
    static const char *const several[] = {"OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=4", "SLURM_STEP_NUM_TASKS=2",
                                          "PMIX_RANK=0"};
    for (size_t i = 0; i < LS_COUNT(several); i++)
        assert_refused(run_with(several[i], "./alone", SHORT_RUN, "--out=refused"), 2,
                       "has no MPI support here");
    assert_false(ls_is_folder(scratch_path("refused").text));
    assert_succeeds(
        run_with("SLURM_JOB_ID=1", "SLURM_NTASKS=4", "SLURM_PROCID=0", "./alone", SHORT_RUN, "--out=batch"));
    assert_succeeds(run_with("SLURM_STEP_NUM_TASKS=1", "PMIX_RANK=0", "./alone", SHORT_RUN, "--out=batch"));
}

static void processes_that_mpi_does_not_join_are_refused(void **state) {
    (void)state;
    need_mpi();
    assert_refused(run_with("PMI_SIZE=2", command, SHORT_RUN, "--out=refused"), 2,
                   "but Open MPI joins only 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_moves_from_two_ranks_to_three_to_one_with_the_same_bytes),
        cmocka_unit_test(trouble_on_any_rank_is_one_message),
        cmocka_unit_test(a_signal_pauses_all_ranks_and_a_killed_one_loses_nothing),
        cmocka_unit_test(a_launcher_without_mpi_support_is_refused),
        cmocka_unit_test(processes_that_mpi_does_not_join_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up_mpi, NULL);
}
