/* --out: spreadsheets, and files that are whole or absent. */
#include "support/command.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char CLASSIFIER[] = LS_FIXTURES "/bert-classifier";
static const char GOOD_IDS[] = "{\"ids\": [2, 119, 3]}\n";

#define TOKENIZE "tokenize", "--model", CLASSIFIER

static int write_one_text(void **state) {
    (void)state;
    write_scratch("one.txt", "good\n");
    return 0;
}

static void cells_are_quoted_and_never_formulas(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"=1+1", "'=1+1"},
        {"@SUM(A1)", "'@SUM(A1)"},
        {"-1+1", "'-1+1"},
        {"+A1", "'+A1"},
        {"-", "'-"},
        {"-1e", "'-1e"},
        {" =1", "\"' =1\""},
        {"\t=1", "\"'\t=1\""},
        {"\xC2\xA0=1", "'\xC2\xA0=1"},
        {"\xEF\xBC\x9D"
         "1",
         "'\xEF\xBC\x9D"
         "1"},
        {"=A(\"x\",1)", "\"'=A(\"\"x\"\",1)\""},
        {"-1", "-1"},
        {"+2.5e-3", "+2.5e-3"},
        {"a=b", "a=b"},
        {"a;b", "\"a;b\""},
        {"two\nlines", "\"two\nlines\""},
    };
    FILE *input = fopen(scratch_path("cells.jsonl").text, "w");
    assert_non_null(input);
    char want[1024], *end = stpcpy(want, "\xEF\xBB\xBF'=head,label,score,label_2,score_2\r\n");
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        json_t *record = json_pack("{ssss}", "=head", cases[i][0], "text", "");
        json_dumpf(record, input, 0);
        fputc('\n', input);
        json_decref(record);
        end = stpcpy(stpcpy(end, cases[i][1]), ",,,,\r\n");
    }
    fclose(input);
    assert_succeeds(run_lockstep("predict", "--model", CLASSIFIER, "cells.jsonl", "--keep-columns", "=head",
                                 "--top-k", "2", "--out", "cells.csv"));
    assert_scratch_holds("cells.csv", want);
}

static void labels_are_never_formulas_either(void **state) {
    (void)state;
    write_scratch("odd.csv", "text,label\ngood film,=A1\nbad film,-1\n");
    assert_succeeds(
        run_lockstep("train", "--model", CLASSIFIER, "--train=odd.csv", "--out=odd", "--max-steps=1"));
    assert_succeeds(run_lockstep("predict", "--model=odd", "one.txt", "--top-k=2", "--out=labels.CSV"));
    char *sheet = read_scratch("labels.CSV", NULL);
    assert_contains(sheet, "'=A1,0.");
    assert_true(strstr(sheet, "\n-1,0.") || strstr(sheet, ",-1,0."));
    ls_free(sheet);
}

static void formats_that_a_command_lacks_are_refused(void **state) {
    (void)state;
    assert_refused(run_lockstep("embed", "--model", CLASSIFIER, "one.txt", "--out=x.csv"), 2,
                   ".jsonl or .npy");
    assert_refused(run_lockstep("predict", "--model", CLASSIFIER, "one.txt", "--out=x.xlsx"), 2, "or .csv");
    assert_refused(
        run_lockstep("embed", "--model", CLASSIFIER, "one.txt", "--out=x.npy", "--keep-columns=all"), 2,
        "--out X.jsonl");
    assert_int_equal(symlink("/dev/null", scratch_path("null.npy").text), 0);
    assert_refused(run_lockstep("embed", "--model", CLASSIFIER, "one.txt", "--out=null.npy"), 2,
                   "regular file");
}

static void the_input_is_never_replaced(void **state) {
    (void)state;
    assert_int_equal(symlink("one.txt", scratch_path("alias").text), 0);
    assert_refused(run_lockstep(TOKENIZE, "one.txt", "--out", "./one.txt"), 2, "is the input file");
    assert_refused(run_lockstep(TOKENIZE, "one.txt", "--out", "alias"), 2, "is the input file");
    launch from_it = {ARGUMENTS(TOKENIZE, "-", "--out", "one.txt"),
                      .input = open(scratch_path("one.txt").text, O_RDONLY)};
    assert_refused(command_wait(command_start(from_it)), 2, "is the input file");
    launch onto_it = {ARGUMENTS(TOKENIZE, "one.txt"),
                      .output = open(scratch_path("one.txt").text, O_WRONLY | O_APPEND)};
    assert_refused(command_wait(command_start(onto_it)), 2, "is the input file");
    assert_scratch_holds("one.txt", "good\n");
}

static void a_replaced_file_keeps_its_mode_and_its_links(void **state) {
    (void)state;
    write_scratch("linked/ids.jsonl", "old\n");
    assert_int_equal(chmod(scratch_path("linked/ids.jsonl").text, 0640), 0);
    assert_int_equal(symlink("linked/ids.jsonl", scratch_path("link.jsonl").text), 0);
    assert_succeeds(run_lockstep(TOKENIZE, "one.txt", "--out", "link.jsonl"));
    assert_scratch_holds("linked/ids.jsonl", GOOD_IDS);
    assert_int_equal(count_scratch_entries("linked"), 1);
    struct stat info;
    assert_int_equal(stat(scratch_path("linked/ids.jsonl").text, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0640);
}

static void a_bad_destination_is_bad_input(void **state) {
    (void)state;
    assert_refused(run_lockstep(TOKENIZE, "one.txt", "--out", "absent/x.jsonl"), 2,
                   "cannot write absent/x.jsonl");
    assert_refused(run_lockstep(TOKENIZE, "one.txt", "--out", "."), 2, "Is a directory");
}

static void devices_are_written_directly_and_their_errors_reported(void **state) {
    (void)state;
    assert_string_equal(assert_succeeds(run_lockstep(TOKENIZE, "one.txt", "--out=/dev/stdout"))->out,
                        GOOD_IDS);
    assert_string_equal(assert_succeeds(run_lockstep(TOKENIZE, "one.txt", "--out=/dev/fd/1"))->out, GOOD_IDS);
    launch how = {ARGUMENTS(TOKENIZE, "one.txt"), .output = open("/dev/full", O_WRONLY)};
    assert_refused(command_wait(command_start(how)), 3, "cannot write standard output: No space left");
}

static void a_closed_pipe_ends_the_command_quietly(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    const outcome *result =
        command_wait(command_start((launch){ARGUMENTS(TOKENIZE, "one.txt"), .output = ends[1]}));
    assert_int_equal(result->signal, SIGPIPE);
    assert_string_equal(result->err, "");
}

static void assert_untouched(void) {
    assert_scratch_holds("safe/ids.jsonl", "old\n");
    assert_int_equal(count_scratch_entries("safe"), 1);
}

static void write_rows(FILE *file, int count) {
    assert_non_null(file);
    fputs("id,text\n", file);
    for (int row = 0; row < count; row++)
        fputs("1,good film\n", file);
    assert_int_equal(fflush(file), 0);
}

static void a_failure_midway_leaves_the_old_file(void **state) {
    (void)state;
    write_scratch("safe/ids.jsonl", "old\n");
    FILE *file = fopen(scratch_path("late.csv").text, "w");
    write_rows(file, 2000);
    fputs("2,\xFF\n", file);
    fclose(file);
    launch how = {.arguments = ARGUMENTS(TOKENIZE, "late.csv", "--out", "safe/ids.jsonl")};
    assert_refused(command_wait(command_start(how)), 2, "line 2002");
    assert_untouched();

    how.file_size_limit = 20000;
    assert_refused(command_wait(command_start(how)), 3, "cannot write safe/ids.jsonl");
    assert_untouched();
}

/* The input never ends, so the warning also shows that rows are handled as they come. */
static void a_signal_midway_leaves_the_old_file(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < LS_COUNT(signals); i++) {
        write_scratch("safe/ids.jsonl", "old\n");
        int ends[2];
        assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
        pid_t child = command_start(
            (launch){ARGUMENTS(TOKENIZE, "-", "--skip-bad-rows", "--out=safe/ids.jsonl"), .input = ends[0]});
        FILE *feed = fdopen(ends[1], "w");
        write_rows(feed, 2000);
        fputs("2,\xFF\n", feed);
        write_rows(feed, 30000);
        command_await_message("skipped");
        assert_int_equal(count_scratch_entries("safe"), 2);
        kill(child, signals[i]);
        assert_int_equal(command_wait(child)->signal, signals[i]);
        fclose(feed);
        assert_untouched();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_quoted_and_never_formulas),
        cmocka_unit_test(labels_are_never_formulas_either),
        cmocka_unit_test(formats_that_a_command_lacks_are_refused),
        cmocka_unit_test(the_input_is_never_replaced),
        cmocka_unit_test(a_replaced_file_keeps_its_mode_and_its_links),
        cmocka_unit_test(a_bad_destination_is_bad_input),
        cmocka_unit_test(devices_are_written_directly_and_their_errors_reported),
        cmocka_unit_test(a_closed_pipe_ends_the_command_quietly),
        cmocka_unit_test(a_failure_midway_leaves_the_old_file),
        cmocka_unit_test(a_signal_midway_leaves_the_old_file),
    };
    return cmocka_run_group_tests(tests, write_one_text, NULL);
}
