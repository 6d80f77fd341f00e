/* eval, predict, embed and generate under mpirun. One process is the oracle. */
#include "support/jobs.h"
#include "support/mpirun.h"

#include <fcntl.h>
#include <signal.h>

static const char classifier[] = CLASSIFIER, embedder[] = EMBEDDER;
static const char decoder[] = LS_FIXTURES "/architectures/gpt2", seer[] = LS_FIXTURES "/vision/vit";
static const char pictures[] = LS_FIXTURES "/images/kinds";

static const outcome *run_on_input(const char *program, const char *const *arguments, const char *input) {
    int fd = input ? open(scratch_path(input).text, O_RDONLY | O_CLOEXEC) : 0;
    assert_true(fd >= 0);
    return command_wait(command_start((launch){.program = program, .arguments = arguments, .input = fd}));
}

/* Compares results and messages. `input`, unless NULL, becomes standard input. Returns the results. */
static const char *compare_with_one_process(const char *const *with_launcher, const char *input) {
    const char *const *arguments = with_launcher;
    while (*arguments++ != command)
        continue;
    const outcome *result = assert_succeeds(run_on_input(NULL, arguments, input));
    write_scratch("alone.out", result->out);
    write_scratch("alone.err", result->err);
    result = assert_succeeds(run_on_input(MPIRUN, with_launcher, input));
    assert_scratch_holds("alone.out", result->out);
    assert_scratch_holds("alone.err", result->err);
    return result->out;
}

#define run_both(ranks, input, ...)                                                                          \
    compare_with_one_process(ARGUMENTS("--oversubscribe", "-n", ranks, command, __VA_ARGS__, "--threads=1"), \
                             input)

static size_t count_lines(const char *text) {
    size_t lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

static void write_labelled(const char *name, int rows) {
    FILE *file = fopen(scratch_path(name).text, "w");
    assert_non_null(file);
    for (int row = 0; row < rows; row++)
        fprintf(file, "{\"text\": \"%.*s\", \"label\": %d}\n", 3 + row, "not a very good film, but not bad",
                row % 2);
    assert_int_equal(fclose(file), 0);
}

static void each_row_comes_once_and_in_order(void **state) {
    (void)state;
    need_mpi();
    write_table("long.csv", 1100, 600, "a,bad,row,here");
    assert_int_equal(count_lines(run_both("3", "long.csv", "predict", "--model", classifier, "-",
                                          "--format=csv", "--text-column=text", "--pair-column=id",
                                          "--keep-columns=id,text", "--max-length=8", "--skip-bad-rows")),
                     1099);
    if (LS_IMAGES)
        assert_int_equal(count_lines(run_both("2", NULL, "embed", "--model", seer, pictures)), 32);
    write_labelled("two.jsonl", 2);
    assert_int_equal(count_lines(run_both("3", NULL, "generate", "--model", decoder, "two.jsonl",
                                          "--max-new-tokens=3", "--temperature=1")),
                     2);
}

static void sentences_keep_their_words(void **state) {
    (void)state;
    need_mpi();
    write_scratch("words.jsonl",
                  "{\"tokens\": [\"a\", \"good\", \"film\"], \"tags\": [\"O\", \"B-X\", \"B-Y\"]}\n"
                  "{\"tokens\": [\"bad\"], \"tags\": [\"B-X\"]}\n"
                  "{\"tokens\": [\"not,bad\", \"film\"], \"tags\": [\"B-X\", \"B-Y\"]}\n"
                  "{\"tokens\": [\"the\", \"very.good\"], \"tags\": [\"B-Y\", \"B-X\"]}\n");
    assert_succeeds(run_lockstep("train", "--model", embedder, "--task=tag", "--train=words.jsonl",
                                 "--max-steps=20", "--threads=1", "--out=tagger"));
    assert_contains(run_both("2", NULL, "predict", "--model=tagger", "words.jsonl"), "very.good");
}

static void twenty_one_rows_on_two_ranks_count_as_twenty_one(void **state) {
    (void)state;
    need_mpi();
    write_labelled("21.jsonl", 21);
    json_t *printed = parse_lines(
        run_both("2", "21.jsonl", "eval", "--model", classifier, "-", "--format=jsonl", "--json"));
    assert_true(number_at(json_array_get(printed, 0), "samples") == 21);
    json_decref(printed);
}

static void eval_reads_a_long_file_in_parts_on_every_rank(void **state) {
    (void)state;
    need_mpi();
    FILE *file = fopen(scratch_path("wide.csv").text, "w");
    assert_non_null(file);
    fprintf(file, "text,label,notes\n");
    for (int row = 0; row < 100; row++) /* the notes make it four parts */
        fprintf(file, "%.*s,%s,x%4000d\n", 3 + row % 30, "not a very good film but not bad",
                row == 90 ? "" : "1", row);
    assert_int_equal(fclose(file), 0);
#define EVAL "eval", "--model", classifier, "wide.csv", "--text-column=text", "--json"
    json_t *printed = parse_lines(run_both("2", NULL, EVAL, "--skip-bad-rows"));
    assert_true(number_at(json_array_get(printed, 0), "samples") == 99);
    json_decref(printed);
    assert_refused_once(run_mpirun("-n", "2", command, EVAL), "wide.csv, line 92: the label is empty");
}

#define EMBED(file) "embed", "--model", embedder, file, "--text-column=text", "--threads=1", "--out=x.npy"

static void a_job_resumes_on_other_ranks_after_a_bad_row(void **state) {
    (void)state;
    need_mpi();
    write_table("bad.csv", 1500, 1200, "a,bad,row,here");
    assert_succeeds(run_lockstep(EMBED("bad.csv"), "--skip-bad-rows"));
    move_scratch("x.npy", "whole.npy");
    const outcome *result = run_mpirun("-n", "2", command, EMBED("bad.csv"));
    assert_refused_once(result, "bad.csv, line 1202");
    assert_said_once(result, "the work so far is kept");
    assert_said_once(
        assert_succeeds(run_mpirun("-n", "3", command, EMBED("bad.csv"), "--skip-bad-rows", "--resume")),
        "Resuming x.npy after 1024 rows");
    assert_same_file("x.npy", "whole.npy");
    assert_said_once(
        assert_succeeds(run_mpirun("-n", "2", command, EMBED("bad.csv"), "--skip-bad-rows", "--resume")),
        "is already finished");
}

/* The input never ends, so the job cannot finish first. */
static void a_signal_to_one_rank_pauses_the_job(void **state) {
    (void)state;
    need_mpi();
    write_table("start.csv", 1500, NO_ROW, NULL);
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t launcher = command_start(
        (launch){.program = MPIRUN,
                 .arguments = ARGUMENTS("--oversubscribe", "-n", "2", NOTING_IDS, "embed", "--model",
                                        embedder, "-", "--format=csv", "--threads=1", "--out=paused.npy"),
                 .input = ends[0]});
    size_t size;
    char *rows = read_scratch("start.csv", &size);
    assert_int_equal(write(ends[1], rows, size), size);
    command_await_message("text from column");
    char *id = read_scratch("id1", NULL);
    assert_int_equal(kill((pid_t)strtol(id, NULL, 10), SIGTERM), 0);
    assert_int_equal(command_wait(launcher)->status, 75);
    assert_false(ls_is_file(scratch_path("paused.npy").text));
    close(ends[1]);
    ls_free(rows);
    ls_free(id);
}

#define AND_ONE_MORE ":", "-n", "1", command

static void a_rank_that_differs_is_named(void **state) {
    (void)state;
    need_mpi();
    write_labelled("21.jsonl", 21);
    write_labelled("20.jsonl", 20);
    assert_refused_once(run_mpirun("-n", "1", command, "embed", "--model", embedder, "21.jsonl", AND_ONE_MORE,
                                   "embed", "--model", classifier, "21.jsonl"),
                        "rank 1: its job is not that of rank 0: the model's fingerprint");
    assert_refused_once(run_mpirun("-n", "1", command, "eval", "--model", classifier, "21.jsonl",
                                   AND_ONE_MORE, "eval", "--model", classifier, "20.jsonl"),
                        "rank 1: its job is not that of rank 0: the data's fingerprint");
    assert_refused_once(run_mpirun("-n", "1", command, "eval", AND_ONE_MORE, "predict"),
                        "the command is \"eval\" there and \"predict\" here");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_comes_once_and_in_order),
        cmocka_unit_test(sentences_keep_their_words),
        cmocka_unit_test(twenty_one_rows_on_two_ranks_count_as_twenty_one),
        cmocka_unit_test(eval_reads_a_long_file_in_parts_on_every_rank),
        cmocka_unit_test(a_job_resumes_on_other_ranks_after_a_bad_row),
        cmocka_unit_test(a_signal_to_one_rank_pauses_the_job),
        cmocka_unit_test(a_rank_that_differs_is_named),
    };
    return cmocka_run_group_tests(tests, set_up_mpi, NULL);
}
