#include "support/json_result.h"
#include "support/mpirun.h"

#include <fcntl.h>
#include <lockstep/layout.h>
#include <stdio.h>

#define MODEL (LS_FIXTURES "/bert-embedder")
#define DATA (LS_SOURCE_DIR "/examples/tickets/test.csv")
#define TRAIN "train", "--model", MODEL, "--train", DATA, "--batch-size", "16", "--threads", "1"
#define run_faulty(...)                                                                                      \
    command_wait(command_start(                                                                              \
        (launch){ARGUMENTS("verify", __VA_ARGS__), .program = LS_BINARY_DIR "/faulty_lockstep"}))

/* On a disk, most of each run goes to syncing its checkpoint. */
static char folder_in_memory[] = "/dev/shm/lockstep-test-XXXXXX";

static int tear_down(void **state) {
    (void)state;
    rmdir(folder_in_memory);
    return 0;
}

static int set_up(void **state) {
    if (mkdtemp(folder_in_memory))
        assert_int_equal(symlink(folder_in_memory, scratch_path("tmp").text), 0);
    else
        assert_ok(ls_make_folders(scratch_path("tmp").text));
    setenv("TMPDIR", scratch_path("tmp").text, 1);
    setenv("LOCKSTEP_CACHE", scratch_path("cache").text, 1);
    return set_up_mpi(state);
}

static json_t *layout_with(const json_t *result, const char *flags) {
    for (size_t i = 0;; i++)
        if (strstr(string_at(item_at(result, "layouts", i), "flags"), flags))
            return item_at(result, "layouts", i);
}

static void every_layout_trains_alike_from_standard_input_and_nothing_is_left(void **state) {
    (void)state;
    launch how = {ARGUMENTS("verify", "train", "--model", MODEL, "--train", "-", "--out", "mine",
                            "--batch-size", "16", "--steps", "2", "--json", "--tune-time", "0.05"),
                  .input = open(DATA, O_RDONLY | O_CLOEXEC)};
    const json_t *result = result_of(command_wait(command_start(how)), 0);
    static const char *const tried[] = {"--threads",   "--micro-batch 4", "--micro-batch 12", "--no-fuse",
                                        "--recompute", "--stages 2",      "--chunks",         "--resume"};
    for (size_t i = 0; i < LS_COUNT(tried); i++) {
        assert_string_equal(string_at(layout_with(result, tried[i]), "status"), "same");
        assert_true(number_at(layout_with(result, tried[i]), "peak_bytes") > 0);
    }
    if (access(MPIRUN, X_OK) == 0 && ls_is_file(LS_BINARY_DIR "/" LS_MPI_MODULE))
        assert_string_equal(string_at(layout_with(result, "mpirun"), "status"), "same");
    assert_non_null(layout_with(result, string_at(result, "fastest")));
    assert_false(ls_is_folder(scratch_path("mine").text));
    assert_int_equal(count_scratch_entries("tmp"), 0);
}

static void a_fault_of_one_ulp_is_caught_and_its_op_is_named(void **state) {
    (void)state;
    const json_t *result =
        result_of(run_faulty(TRAIN, "--steps", "2", "--json", "--layout", "PLANTED_FAULT=gelu", "--layout",
                             "PLANTED_FAULT=gelu_grad", "--layout", "PLANTED_FAULT=column_sum", "--layout",
                             "PLANTED_FAULT=crash", "--layout", "--no-fuse"),
                  1);
    static const char *const ops[] = {"activation", "activation_grad", "column_sum"};
    for (size_t i = 0; i < LS_COUNT(ops); i++) {
        const json_t *culprit = json_object_get(item_at(result, "layouts", i + 1), "culprit");
        assert_string_equal(string_at(culprit, "op"), ops[i]);
        assert_int_equal(number_at(culprit, "step"), 1);
    }
    assert_contains(string_at(layout_with(result, "crash"), "message"), "killed by signal 6");
    assert_string_equal(string_at(layout_with(result, "--no-fuse"), "status"), "same");
}

static void the_optimizer_is_blamed_if_the_gradients_agree(void **state) {
    (void)state;
    const json_t *result =
        result_of(run_faulty(TRAIN, "--steps", "1", "--json", "--layout", "PLANTED_FAULT=adam"), 1);
    const json_t *culprit = json_object_get(item_at(result, "layouts", 1), "culprit");
    assert_string_equal(string_at(culprit, "op"), "update");
    assert_int_equal(number_at(culprit, "step"), 1);
}

static void a_refusal_to_resume_is_a_failure_and_tuning_leaves_no_trace(void **state) {
    (void)state;
    setenv("LOCKSTEP_CACHE", scratch_path("untouched").text, 1);
    const json_t *result =
        result_of(run_faulty(TRAIN, "--steps", "2", "--json", "--layout", "PLANTED_FAULT=refusal --resume",
                             "--layout", "--tune-time 0.2"),
                  1);
    assert_string_equal(string_at(layout_with(result, "--resume"), "status"), "failed");
    assert_string_equal(string_at(layout_with(result, "--tune"), "status"), "same");
    assert_false(ls_is_folder(scratch_path("untouched").text));
}

static void a_fault_in_one_instruction_set_is_found_unasked(void **state) {
    (void)state;
    ls_layout layout;
    ls_layout_init(&layout, sizeof layout);
    assert_ok(ls_layout_resolve(&layout));
    if (strcmp(layout.isa, "portable") == 0)
        skip();
    const char *inherited = getenv("PATH");
    char *path = strdup(inherited ? inherited : "");
    setenv("PATH", "/absent", 1);
    setenv("PLANTED_FAULT", "portable", 1);
    const outcome *result =
        run_faulty("embed", "--model", MODEL, DATA, "--rows", "20", "--tune-time", "0.05");
    unsetenv("PLANTED_FAULT");
    setenv("PATH", path, 1);
    free(path);
    assert_int_equal(result->status, 1);
    assert_contains(result->out, "cannot start mpirun");
    assert_contains(result->out,
                    "the op activation, which makes bert.encoder.layer.0.intermediate.dense/activation");
    assert_contains(result->out, "1 gave other bits and 0 failed, over 20 rows");
}

static void bad_jobs_are_refused_in_their_own_words(void **state) {
    (void)state;
    assert_refused(run_lockstep("verify", TRAIN, "--epoch", "1"), 2, "did you mean --epochs");
    assert_refused(run_lockstep("verify", "embed", "--model", MODEL, "absent.txt"), 2, "absent.txt");
    assert_refused(run_lockstep("verify", "predict", "--model", MODEL), 2, "train, embed, or");
    assert_refused(run_lockstep("verify", TRAIN, "--steps", "1", "--layout", "--micro-batch 3"), 2,
                   "cannot run");
    assert_refused(
        run_lockstep("verify", TRAIN, "--time-limit", "0.00001", "--epochs", "9999", "--steps", "9999"), 3,
        "still running");
    assert_int_equal(count_scratch_entries("tmp"), 0);
}

static void edit_record(const char *section, const char *key, json_t *value) {
    json_t *record = json_load_file(scratch_path("run/run.json").text, 0, NULL);
    assert_int_equal(json_object_set_new(json_object_get(record, section), key, value), 0);
    assert_int_equal(json_dump_file(record, scratch_path("edited.json").text, 0), 0);
    json_decref(record);
}

static void a_finished_run_replays_or_says_why_not(void **state) {
    (void)state;
    char *rows;
    size_t size;
    assert_ok(ls_read_file(DATA, 1 << 20, &rows, &size));
    write_scratch("data.csv", rows);
    assert_succeeds(run_lockstep("train", "--model", MODEL, "--train", "data.csv", "--out", "run", "--epochs",
                                 "1.3", "--batch-size", "12", "--eval-fraction", "0.2", "--keep-best",
                                 "--freeze", "embeddings", "--lr-for", "pooler=0.003", "--class-weight",
                                 "balanced", "--beta2", "0.9", "--schedule", "step", "--seed", "0",
                                 "--threads", "1"));
    assert_contains(assert_succeeds(run_lockstep("verify", "run/run.json"))->out,
                    "The weights match after 4 steps");

    edit_record("result", "weights_hash", json_string("0"));
    assert_true(json_is_false(
        json_object_get(result_of(run_lockstep("verify", "edited.json", "--json"), 1), "same")));
    edit_record("result", "finished", json_false());
    assert_refused(run_lockstep("verify", "edited.json"), 2, "has not finished");
    edit_record("versions", "numerics", json_integer(0));
    assert_refused(run_lockstep("verify", "edited.json"), 2, "numerics version 0");
    assert_refused(run_lockstep("verify", "run", "--lr", "1"), 2, "recipe.lr");

    strchr(rows, '\n')[3] = '#';
    write_scratch("data.csv", rows);
    ls_free(rows);
    assert_refused(run_lockstep("verify", "run"), 2, "the training data is not what it was");
    assert_int_equal(remove(scratch_path("data.csv").text), 0);
    assert_refused(run_lockstep("verify", "run"), 2, "say where it is with --train");
    assert_succeeds(run_lockstep("verify", "run", "--train", DATA, "--threads", "1"));
    write_scratch("run/model.safetensors", "cut short");
    const outcome *damaged = run_lockstep("verify", "run", "--train", DATA);
    assert_refused(damaged, 2, "model.safetensors");
    assert_null(strstr(damaged->err, "Replaying"));
}

static void a_run_from_a_bare_configuration_replays(void **state) {
    (void)state;
    write_scratch("text.txt", "A few words, which are enough for a few blocks of bytes.\n");
    assert_succeeds(run_lockstep("train", "--model", (LS_SOURCE_DIR "/examples/byte-gpt2/config.json"),
                                 "--task", "lm", "--train", "text.txt", "--max-length", "8", "--max-steps",
                                 "2", "--batch-size", "2", "--out", "scratch"));
    assert_succeeds(run_lockstep("verify", "scratch"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_trains_alike_from_standard_input_and_nothing_is_left),
        cmocka_unit_test(a_fault_of_one_ulp_is_caught_and_its_op_is_named),
        cmocka_unit_test(the_optimizer_is_blamed_if_the_gradients_agree),
        cmocka_unit_test(a_refusal_to_resume_is_a_failure_and_tuning_leaves_no_trace),
        cmocka_unit_test(a_fault_in_one_instruction_set_is_found_unasked),
        cmocka_unit_test(bad_jobs_are_refused_in_their_own_words),
        cmocka_unit_test(a_finished_run_replays_or_says_why_not),
        cmocka_unit_test(a_run_from_a_bare_configuration_replays),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
