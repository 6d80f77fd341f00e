/* parity. Verdicts come from made-up records, so that nothing here depends on the clock. */
#include "support/command.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITES(json) "echo '" json "' > \"$LOCKSTEP_RECORD\""
#define TAKES(seconds, bytes) WRITES("{\"result\": {\"seconds\": " #seconds ", \"peak_bytes\": " #bytes "}}")
#define MADE_UP "parity", "--json", "--recorded-time", "--recorded-memory"
#define ONE_PAIR "parity", "--json", "--warmup=0", "--pairs=1"
#define LOCKSTEP "'" LS_BINARY_DIR "/lockstep' "
#define MODEL " --model '" LS_FIXTURES "/bert-classifier' "

static json_t *report;

static int use_own_temporary_folder(void **state) {
    (void)state;
    return mkdir(scratch_path("tmp").text, 0700) || setenv("TMPDIR", scratch_path("tmp").text, 1);
}

static int forget_report(void **state) {
    (void)state;
    json_decref(report);
    return 0;
}

static const outcome *assert_verdict(const outcome *result, const char *verdict) {
    json_decref(report);
    report = json_loads(result->out, 0, NULL);
    if (!report)
        fail_msg("status %d: %s", result->status, result->err);
    assert_string_equal(string_at(report, "verdict"), verdict);
    assert_int_equal(result->status, strcmp(verdict, "slower") == 0);
    assert_int_equal(count_scratch_entries("tmp"), 0);
    return result;
}

static const json_t *part(const char *name) {
    return json_object_get(report, name);
}

static void verdicts_follow_the_margin(void **state) {
    (void)state;
    assert_verdict(run_lockstep(MADE_UP, "--a", TAKES(2, 100), "--b", TAKES(2.5, 50)), "slower");
    assert_true(number_at(report, "time_ratio") == 1.25 && number_at(report, "memory_ratio") == 0.5);
    assert_true(number_at(part("time"), "a") == 2 && number_at(part("time"), "b") == 2.5);
    assert_true(json_number_value(json_array_get(json_object_get(part("time"), "interval"), 1)) == 1.25);
    assert_int_equal(json_array_size(part("pairs")), 8);
    assert_verdict(run_lockstep(MADE_UP, "--a", TAKES(2.5, 1), "--b", TAKES(2, 1)), "faster");
    assert_verdict(run_lockstep(MADE_UP, "--a", TAKES(2, 1), "--b", TAKES(2.06, 1)), "same");
    assert_verdict(run_lockstep(MADE_UP, "--a", TAKES(2, 1), "--b", TAKES(2.06, 1), "--margin=2%"), "slower");
    assert_verdict(run_lockstep(MADE_UP, "--a", TAKES(2, 1), "--b", TAKES(2.5, 1), "--margin=0.3"), "same");

    const outcome *result = run_lockstep("parity", "--recorded-time", "--a", TAKES(2, 1), "--b", TAKES(1, 1));
    assert_contains(assert_succeeds(result)->out, "0.5000 to 0.5000  faster (margin 5%)");
    assert_contains(result->out, "\nfaster, after 8 pairs");
}

static void memory_counts_once_it_has_a_margin(void **state) {
    (void)state;
    assert_verdict(run_lockstep(MADE_UP, "--a", TAKES(1, 10000), "--b", TAKES(1, 10003)), "same");
    assert_true(json_is_null(json_object_get(part("memory"), "verdict")));
    assert_verdict(
        run_lockstep(MADE_UP, "--a", TAKES(1, 10000), "--b", TAKES(1, 10003), "--memory-margin=0.02%"),
        "slower");
    assert_string_equal(string_at(part("time"), "verdict"), "same");
    assert_string_equal(string_at(part("memory"), "verdict"), "larger");
}

static void peak_memory_is_the_commands_own_and_includes_its_children(void **state) {
    (void)state;
    assert_verdict(
        run_lockstep(ONE_PAIR, "--a", "true", "--b", "dd if=/dev/zero bs=64M count=1 | cat >/dev/null; true"),
        "inconclusive");
    assert_in_range(number_at(part("memory"), "a"), 1, 32 << 20);
    assert_in_range(number_at(part("memory"), "b"), 64 << 20, 96 << 20);
}

static void a_spent_budget_is_inconclusive(void **state) {
    (void)state;
    const char *wavering = "if rm odd; then " TAKES(2, 1) "; else : > odd; " TAKES(0.5, 1) "; fi";
    const outcome *result = run_lockstep(MADE_UP, "--a", TAKES(1, 1), "--b", wavering, "--max-pairs=12");
    assert_contains(assert_verdict(result, "inconclusive")->err, "raise --max-pairs");
    assert_int_equal(json_array_size(part("pairs")), 12);

    result = run_lockstep(MADE_UP, "--a", TAKES(1, 1), "--b", TAKES(3, 1), "--pairs=3");
    assert_contains(assert_verdict(result, "inconclusive")->err, "at least 8 pairs");
    assert_true(number_at(report, "time_ratio") == 3);
    assert_true(json_is_null(json_object_get(part("time"), "interval")));

    result = run_lockstep("parity", "--json", "--a", "sleep 1000", "--b", "sleep 1000", "--max-time=0.05s");
    assert_contains(assert_verdict(result, "inconclusive")->err, "--max-time allowed 0");
    assert_true(json_is_null(part("time_ratio")));
}

static void pairs_run_in_the_order_reported_each_run_after_its_preparation(void **state) {
    (void)state;
    assert_verdict(run_lockstep(MADE_UP, "--pairs=40", "--warmup=2", "--a", "printf a >> log; " TAKES(1, 1),
                                "--b", "test ! -e \"$LOCKSTEP_RECORD\" && printf b >> log && " TAKES(1, 1),
                                "--prepare", "printf \"_$LOCKSTEP_RECORD\" >> log"),
                   "same");
    char *log = read_scratch("log", NULL);
    assert_int_equal(strlen(log), 4 * (2 + 40));
    size_t a_first = 0;
    for (size_t i = 0; i < 40; i++) {
        bool is_a = strcmp(string_at(json_array_get(part("pairs"), i), "first"), "a") == 0;
        assert_memory_equal(log + 4 * (2 + i), is_a ? "_a_b" : "_b_a", 4);
        a_first += is_a;
    }
    assert_in_range(a_first, 1, 39);
    ls_free(log);
}

static void commands_get_no_input_and_their_output_is_dropped(void **state) {
    (void)state;
    write_scratch("typed", "text\n");
    const outcome *result = command_wait(command_start((launch){
        ARGUMENTS(ONE_PAIR, "--quiet", "--a", "! read line", "--b", "yes | head -c 1000000; echo x >&2"),
        .input = open(scratch_path("typed").text, O_RDONLY)}));
    assert_string_equal(assert_verdict(result, "inconclusive")->err, "");
}

static void a_failure_shows_its_status_and_the_end_of_its_output(void **state) {
    (void)state;
    const outcome *result =
        run_lockstep("parity", "--a", "true", "--b", "seq 50000; printf 'no \\033[2Jroom' >&2; exit 1");
    assert_refused(result, 3, "| 50000\n| no \\x1b[2Jroom\nlockstep: error: --b exited with status 1");
    assert_in_range(strlen(result->err), 1, 4096);
    assert_refused(run_lockstep("parity", "--a", "./absent", "--b", "true"), 2, "--a exited with status 127");
    assert_refused(run_lockstep("parity", "--a", "kill -9 $$", "--b", "true"), 3, "ended by signal 9");
    assert_refused(run_lockstep("parity", "--a", "true", "--b", "true", "--prepare", "exit 7"), 3,
                   "--prepare exited with status 7");
    assert_int_equal(count_scratch_entries("tmp"), 0);
}

static void a_signal_stops_every_process_of_the_command(void **state) {
    (void)state;
    ls_path pipe_path = scratch_path("pipe");
    assert_int_equal(mkfifo(pipe_path.text, 0600), 0);
    const char *stubborn = "(trap '' TERM; exec sleep 1000 > pipe) & wait";
    pid_t parity =
        command_start((launch){.arguments = ARGUMENTS("parity", "--a", stubborn, "--b", stubborn)});
    int reader = open(pipe_path.text, O_RDONLY); /* returns once the grandchild has its end */
    kill(parity, SIGINT);
    assert_int_equal(command_wait(parity)->signal, SIGINT);
    char byte;
    assert_int_equal(read(reader, &byte, 1), 0); /* and this, once it is gone */
    close(reader);
    assert_int_equal(count_scratch_entries("tmp"), 0);
}

static void settings_that_differ_must_be_declared(void **state) {
    (void)state;
    const char *a =
        "printf a >> ran; " WRITES("{\"layout\": {\"threads\": 1, \"micro_batch\": 4}, \"recipe\": {\"lr\": "
                                   "1}, \"result\": {\"loss\": 1},"
                                   " \"data\": {\"train\": {\"name\": \"a.csv\", \"fingerprint\": \"f\"}}}");
    const char *b =
        WRITES("{\"layout\": {\"threads\": 2}, \"recipe\": {\"lr\": 1.0}, \"result\": {\"loss\": 2},"
               " \"data\": {\"train\": {\"name\": \"b.csv\", \"fingerprint\": \"f\"}}}");
    const outcome *result = run_lockstep("parity", "--a", a, "--b", b);
    assert_refused(result, 2, "add --vary layout.threads --vary layout.micro_batch\n");
    assert_contains(result->err, "layout.threads: 1 in A, 2 in B");
    assert_contains(result->err, "layout.micro_batch: 4 in A, absent in B");
    assert_scratch_holds("ran", "a");
    assert_refused(run_lockstep("parity", "--a", a, "--b", b, "--vary=threads", "--vary=batch"), 2,
                   "add --vary layout.micro_batch\n");

    result = run_lockstep(ONE_PAIR, "--a", a, "--b", b, "--vary=threads", "--vary=micro-batch", "--quiet");
    assert_string_equal(assert_verdict(result, "inconclusive")->err, "");
    assert_int_equal(json_object_size(part("differences")), 2);
    assert_int_equal(number_at(json_object_get(part("differences"), "layout.threads"), "b"), 2);
    result = run_lockstep(ONE_PAIR, "--a", a, "--b", b, "--vary=layout", "--vary=lr");
    assert_contains(assert_verdict(result, "inconclusive")->err, "warning: --vary lr");
    result = run_lockstep(ONE_PAIR, "--a", a, "--b", "true");
    assert_contains(assert_verdict(result, "inconclusive")->err, "Only A records its settings");
    assert_true(json_is_null(part("differences")));
}

static void a_setting_that_changes_after_the_warm_up_is_caught(void **state) {
    (void)state;
    const char *untuned = WRITES("{\"layout\": {\"tile\": 4}}");
    const char *tuning = "if [ -e tuned ]; then " WRITES(
        "{\"layout\": {\"tile\": 8}}") "; else : > tuned; " WRITES("{\"layout\": {\"tile\": 4}}") "; fi";
    assert_refused(run_lockstep("parity", "--a", untuned, "--b", tuning), 2, "--vary layout.tile");
}

static void bad_records_and_flags_are_refused(void **state) {
    (void)state;
    const char *cut_short = WRITES("{"), *list = WRITES("[]");
    assert_refused(run_lockstep("parity", "--a", "true", "--b", cut_short), 2, "--b wrote a bad record");
    assert_refused(run_lockstep("parity", "--a", list, "--b", "true"), 2, "must be a JSON object");
    assert_refused(run_lockstep(MADE_UP, "--a", TAKES(1, 1), "--b", "true"), 2, "--b wrote no record");
    assert_refused(run_lockstep(MADE_UP, "--a", TAKES(0, 1), "--b", TAKES(1, 1)), 2, "in result.seconds");
    assert_int_equal(count_scratch_entries("tmp"), 0);

    static const char *const cases[][2] = {
        {"--margin", "5"},        {"--margin", "-1%"}, {"--margin", "nan"},     {"--memory-margin", "%"},
        {"--confidence", "100%"}, {"--max-time", "0"}, {"--max-time", "3 days"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        const outcome *result = run_lockstep("parity", "--a=true", "--b=true", cases[i][0], cases[i][1]);
        assert_contains(assert_refused(result, 2, cases[i][0])->err, cases[i][1]);
    }
    assert_refused(run_lockstep(ONE_PAIR, "--a=true", "--b=true", "--max-pairs=2"), 2, "not both");
    assert_refused(run_lockstep("parity", "--a=true"), 2, "parity needs --b");
}

static void the_commands_that_run_a_model_write_records(void **state) {
    (void)state;
    static const char rows[] = "text,label\nthank you,praise\nit broke,complaint\n";
    write_scratch("one.csv", rows);
    write_scratch("copy.csv", rows);
    write_scratch("other.csv", "text,label\nthank you,praise\nit is late,complaint\n");
    assert_refused(run_lockstep("parity", "--a", LOCKSTEP "embed" MODEL "--text-column 1 one.csv --threads 1",
                                "--b",
                                LOCKSTEP "embed" MODEL "--text-column 1 one.csv --threads 2 --prompt x"),
                   2, "add --vary recipe.prompt --vary layout.threads\n");
    assert_refused(run_lockstep("parity", "--a", LOCKSTEP "eval" MODEL "one.csv", "--b",
                                LOCKSTEP "predict" MODEL "--text-column 1 one.csv"),
                   2, "add --vary recipe.command\n");

#define TRAIN LOCKSTEP "train" MODEL "--max-steps 1 --out model --train "
    assert_verdict(run_lockstep(ONE_PAIR, "--recorded-time", "--prepare", "rm -rf model", "--a",
                                TRAIN "one.csv", "--b", TRAIN "copy.csv"),
                   "inconclusive");
    assert_true(json_is_object(part("differences")) && json_object_size(part("differences")) == 0);
    assert_refused(
        run_lockstep("parity", "--prepare", "rm -rf model", "--a", TRAIN "one.csv", "--b", TRAIN "other.csv"),
        2, "--vary data.train.fingerprint");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verdicts_follow_the_margin),
        cmocka_unit_test(memory_counts_once_it_has_a_margin),
        cmocka_unit_test(peak_memory_is_the_commands_own_and_includes_its_children),
        cmocka_unit_test(a_spent_budget_is_inconclusive),
        cmocka_unit_test(pairs_run_in_the_order_reported_each_run_after_its_preparation),
        cmocka_unit_test(commands_get_no_input_and_their_output_is_dropped),
        cmocka_unit_test(a_failure_shows_its_status_and_the_end_of_its_output),
        cmocka_unit_test(a_signal_stops_every_process_of_the_command),
        cmocka_unit_test(settings_that_differ_must_be_declared),
        cmocka_unit_test(a_setting_that_changes_after_the_warm_up_is_caught),
        cmocka_unit_test(bad_records_and_flags_are_refused),
        cmocka_unit_test(the_commands_that_run_a_model_write_records),
    };
    return cmocka_run_group_tests(tests, use_own_temporary_folder, forget_report);
}
