/* --resume for embed and predict: however a job is stopped, it ends with the bytes of an unbroken run. */
#include "support/jobs.h"
#include "support/models.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <xxhash.h>
#include <zlib.h>

#define PARTIAL "out/x.npy.lockstep-partial"
#define PROGRESS "out/x.npy.lockstep-progress"

enum {
    ROWS = 2600,
    BAD_ROW = 1700 /* in late.csv; a block has at most 512 rows */
};

static const char *const LAYOUTS[] = {"--threads=2", "--micro-batch=7", "--no-fuse", "--threads=3"};

static int prepare(void **state) {
    (void)state;
    signal(SIGPIPE, SIG_IGN);
    write_table("in.csv", ROWS, NO_ROW, NULL);
    write_table("late.csv", ROWS, BAD_ROW, "0,\xFF,0");
    run_unbroken("in.csv");
    return 0;
}

static uint64_t random_below(uint64_t *counter, uint64_t limit) {
    ++*counter;
    return XXH3_64bits(counter, sizeof *counter) % limit;
}

static size_t size_of(const char *name) {
    struct stat info;
    assert_int_equal(stat(scratch_path(name).text, &info), 0);
    return (size_t)info.st_size;
}

static bool exists(const char *name) {
    return ls_is_file(scratch_path(name).text);
}

/* Also removes it, for the next test. */
static void assert_whole_and_alone(const form *f) {
    assert_same_file(f->out, f->whole);
    assert_int_equal(unlink(scratch_path(f->out).text), 0);
    assert_int_equal(count_scratch_entries("out"), 0);
}

static void assert_resumes(const form *f) {
    assert_contains(assert_succeeds(run_job(f, "in.csv", "--resume", "--micro-batch=50"))->err, "Resuming");
    assert_whole_and_alone(f);
}

static void leave_unfinished(const form *f) {
    assert_contains(assert_refused(run_job(f, "late.csv"), 2, "line 1702")->err, "again with --resume");
    assert_false(exists(f->out));
}

typedef struct fed_job {
    pid_t child;
    int feed;
} fed_job;

/* Gives a job the first `size` bytes of in.csv through a pipe, which stays open: so it cannot finish. */
static fed_job feed_job(const char *const *arguments, size_t size) {
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, 4096) > 0);
    pid_t child = command_start((launch){arguments, .input = ends[0]});
    char *table = read_scratch("in.csv", NULL);
    assert_ok(ls_write_all(ends[1], table, size, "the pipe"));
    ls_free(table);
    return (fed_job){child, ends[1]};
}

static const outcome *stop(fed_job running, int signal) {
    kill(running.child, signal);
    const outcome *result = command_wait(running.child);
    close(running.feed);
    return result;
}

/* A pipe holds much less than the table, so once the job has taken it all, it has done some blocks. */
static void a_signal_pauses_the_job_and_says_how_to_continue(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM, SIGUSR1};
    for (size_t i = 0; i < LS_COUNT(FORMS); i++) {
        write_scratch(FORMS[i]->out, "old\n");
        assert_refused(stop(feed_job(JOB(FORMS[i], "-"), size_of("in.csv")), signals[i]), 75,
                       "with --resume");
        assert_scratch_holds(FORMS[i]->out, "old\n");
        assert_resumes(FORMS[i]);
    }
}

static void jobs_killed_at_random_rows_end_with_the_same_bytes(void **state) {
    (void)state;
    uint64_t counter = 0;
    for (size_t i = 0; i < LS_COUNT(FORMS); i++) {
        size_t quarter = size_of("in.csv") / LS_COUNT(LAYOUTS);
        for (size_t run = 0; run < LS_COUNT(LAYOUTS); run++) {
            size_t size = run * quarter + random_below(&counter, quarter);
            fed_job running = feed_job(JOB(FORMS[i], "-", "--resume", LAYOUTS[run]), size);
            assert_int_equal(stop(running, SIGKILL)->signal, SIGKILL);
            assert_false(exists(FORMS[i]->out));
        }
        assert_resumes(FORMS[i]);
    }
}

/* Any moment is right, from start-up to after the rename. Each wait may be longer, so the job does end. */
static void one_command_line_can_be_killed_and_repeated_until_it_succeeds(void **state) {
    (void)state;
    uint64_t counter = 1000;
    for (size_t round = 0; round < 2 * LS_COUNT(FORMS); round++) {
        const form *f = FORMS[round % LS_COUNT(FORMS)];
        const outcome *result;
        uint64_t longest = 8000;
        do {
            const char *layout = LAYOUTS[random_below(&counter, LS_COUNT(LAYOUTS))];
            pid_t child = command_start((launch){.arguments = JOB(f, "in.csv", "--resume", layout)});
            usleep((useconds_t)random_below(&counter, longest += longest / 3));
            kill(child, SIGKILL);
            result = command_wait(child);
            assert_null(strstr(result->err, "damaged"));
            if (exists(f->out))
                assert_same_file(f->out, f->whole);
        } while (result->signal == SIGKILL);
        assert_succeeds(result);
        assert_whole_and_alone(f);
    }
}

static void a_full_disk_loses_no_earlier_block(void **state) {
    (void)state;
    for (size_t i = 0; i < LS_COUNT(FORMS); i++) {
        size_t size = size_of(FORMS[i]->whole), limits[] = {size / 2 + 1, size / 4, size - 1};
        for (size_t run = 0; run < LS_COUNT(limits); run++) {
            launch how = {JOB(FORMS[i], "in.csv", "--resume"), .file_size_limit = limits[run]};
            assert_contains(assert_refused(command_wait(command_start(how)), 3, "cannot write")->err,
                            "is kept");
        }
        assert_resumes(FORMS[i]);
    }
}

static void a_bad_row_can_be_mended_or_skipped(void **state) {
    (void)state;
    leave_unfinished(&SHEET);
    assert_resumes(&SHEET);

    assert_succeeds(run_job(&SHEET, "late.csv", "--skip-bad-rows", "--out=skipped.csv"));
    leave_unfinished(&SHEET);
    assert_contains(assert_succeeds(run_job(&SHEET, "late.csv", "--skip-bad-rows", "--resume"))->err,
                    "Resuming");
    move_scratch(SHEET.out, "resumed.csv");
    assert_same_file("resumed.csv", "skipped.csv");
}

static void the_count_of_cut_texts_covers_every_run(void **state) {
    (void)state;
    const char *end = strstr(assert_succeeds(run_job(&MATRIX, "in.csv", "--out=cut.npy"))->err, "Wrote");
    char *unbroken = strdup(strstr(end, "warning"));
    assert_contains(unbroken, "texts were cut");
    leave_unfinished(&MATRIX);
    assert_contains(assert_succeeds(run_job(&MATRIX, "in.csv", "--resume"))->err, unbroken);
    assert_whole_and_alone(&MATRIX);
    free(unbroken);
}

static void flip_bit(const char *name, size_t at) {
    int fd = open(scratch_path(name).text, O_RDWR);
    char byte = 0;
    assert_int_equal(pread(fd, &byte, 1, (off_t)at), 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)at), 1);
    close(fd);
}

static void assert_recovers(const char *words) {
    assert_contains(assert_succeeds(run_job(&MATRIX, "in.csv", "--resume"))->err, words);
    assert_whole_and_alone(&MATRIX);
}

static void damaged_output_is_done_again(void **state) {
    (void)state;
    leave_unfinished(&MATRIX);
    flip_bit(PARTIAL, size_of(PARTIAL) / 2);
    assert_recovers("damaged or cut short after row");
    leave_unfinished(&MATRIX);
    assert_int_equal(truncate(scratch_path(PARTIAL).text, (off_t)size_of(PARTIAL) - 1), 0);
    assert_recovers("damaged or cut short after row");
    leave_unfinished(&MATRIX);
    flip_bit(PARTIAL, 20); /* in the header */
    assert_recovers("Resuming");
    leave_unfinished(&MATRIX);
    unlink(scratch_path(PARTIAL).text);
    assert_recovers("Wrote 2600 rows");
}

static void a_damaged_record_is_not_believed(void **state) {
    (void)state;
    leave_unfinished(&MATRIX);
    assert_int_equal(truncate(scratch_path(PROGRESS).text, (off_t)size_of(PROGRESS) - 9), 0);
    assert_refused(run_job(&MATRIX, "late.csv", "--resume"), 2, "line 1702"); /* adds marks after the tear */
    assert_recovers("Resuming");

    leave_unfinished(&MATRIX);
    char *record = read_scratch(PROGRESS, NULL);
    flip_bit(PROGRESS, (size_t)(strstr(record, "\"rows\": ") - record) + strlen("\"rows\": "));
    ls_free(record);
    assert_recovers("Resuming");

    leave_unfinished(&MATRIX);
    flip_bit(PROGRESS, 50);
    assert_recovers("is damaged, so the job starts afresh");
}

static void another_versions_record_is_left_alone(void **state) {
    (void)state;
    static const char heading[] = "{\"version\": 2}";
    XXH128_hash_t sum = XXH3_128bits(heading, strlen(heading));
    char line[80];
    snprintf(line, sizeof line, "%016llx%016llx %s\n", (unsigned long long)sum.high64,
             (unsigned long long)sum.low64, heading);
    write_scratch(PROGRESS, line);
    write_scratch(PARTIAL, "work");
    assert_refused(run_job(&MATRIX, "in.csv", "--resume"), 2, "another version");
    assert_scratch_holds(PROGRESS, line);
    assert_scratch_holds(PARTIAL, "work");
    assert_succeeds(run_job(&MATRIX, "in.csv", "--overwrite"));
    assert_whole_and_alone(&MATRIX);
}

static void changed_options_are_refused_by_name_and_nothing_is_lost(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"--top-k=2", "--top-k was not set and is now 2"},
        {"--max-length=5", "--max-length was"},
        {"--keep-columns=padding", "--keep-columns was [\"id\", \"text\"] and is now"},
        {"--text-column=id", "--text-column was"},
        {"--shard=1/2", "--shard was \"1/1\" and is now \"1/2\""},
        {"--model=" LS_FIXTURES "/distilbert-classifier", "the model's fingerprint was"},
    };
    leave_unfinished(&SHEET);
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_refused(run_job(&SHEET, "in.csv", "--resume", cases[i][0]), 2, cases[i][1]);
    assert_resumes(&SHEET);
    leave_unfinished(&MATRIX);
    assert_refused(run_job(&MATRIX, "in.csv", "--resume", "--prompt=a "), 2, "--prompt was not set");
    assert_resumes(&MATRIX);
}

static void changed_rows_are_refused_but_another_container_is_not(void **state) {
    (void)state;
    leave_unfinished(&VECTORS);
    write_table("other.csv", ROWS, 0, "0,bad,0");
    assert_refused(run_job(&VECTORS, "other.csv", "--resume"), 2,
                   "other.csv differs somewhere in rows 1 to 512");
    write_table("other.csv", ROWS, 970, "kept,,0");
    assert_refused(run_job(&VECTORS, "other.csv", "--resume"), 2, "the input changed");
    write_table("other.csv", 100, NO_ROW, NULL);
    assert_refused(run_job(&VECTORS, "other.csv", "--resume"), 2, "ends after 100 rows");

    gzFile packed = gzopen(scratch_path("in.csv.gz").text, "wb1");
    char *table = read_scratch("in.csv", NULL);
    assert_true(gzputs(packed, table) > 0);
    assert_int_equal(gzclose(packed), Z_OK);
    ls_free(table);
    assert_contains(assert_succeeds(run_job(&VECTORS, "in.csv.gz", "--resume"))->err, "Resuming");
    assert_whole_and_alone(&VECTORS);
}

#define REPOSITORY "cache/models--owner--model"
#define OLD_COMMIT "1111111111111111111111111111111111111111"
#define NEW_COMMIT "2222222222222222222222222222222222222222"

static void a_hub_name_keeps_the_revision_that_the_job_started_with(void **state) {
    (void)state;
    copy_fixture("bert-classifier", REPOSITORY "/snapshots/" OLD_COMMIT);
    copy_fixture("distilbert-classifier", REPOSITORY "/snapshots/" NEW_COMMIT);
    form named = SHEET;
    named.model = "owner/model";
    write_scratch(REPOSITORY "/refs/main", OLD_COMMIT);
    leave_unfinished(&named);
    write_scratch(REPOSITORY "/refs/main", NEW_COMMIT);
    assert_refused(run_job(&named, "in.csv", "--resume", "--revision", NEW_COMMIT), 2, "fingerprint");
    assert_resumes(&named);

    leave_unfinished(&SHEET); /* The same files in another place are the same model. */
    write_scratch(REPOSITORY "/refs/main", OLD_COMMIT);
    assert_resumes(&named);
}

static void unfinished_work_is_discarded_only_on_request(void **state) {
    (void)state;
    leave_unfinished(&MATRIX);
    assert_refused(run_job(&MATRIX, "in.csv"), 2,
                   "continue it with --resume, or discard it with --overwrite");
    assert_refused(run_job(&MATRIX, "misspelt.csv", "--overwrite"), 2, "misspelt.csv");
    assert_resumes(&MATRIX);
    assert_refused(run_job(&MATRIX, "late.csv", "--prompt=a "), 2, "line 1702");
    assert_null(strstr(assert_succeeds(run_job(&MATRIX, "in.csv", "--overwrite"))->err, "Resuming"));
    assert_whole_and_alone(&MATRIX);
}

static void a_live_job_holds_its_output_and_a_dead_one_does_not(void **state) {
    (void)state;
    fed_job running = feed_job(JOB(&MATRIX, "-"), size_of("in.csv"));
    static const char *const flags[] = {"--quiet", "--resume", "--overwrite", "--out=./out/../out/x.npy"};
    for (size_t i = 0; i < LS_COUNT(flags); i++)
        assert_refused(run_job(&MATRIX, "in.csv", flags[i]), 2, "another job is writing");
    assert_int_equal(stop(running, SIGKILL)->signal, SIGKILL);
    assert_resumes(&MATRIX);
}

static void a_finished_job_is_not_done_again(void **state) {
    (void)state;
    if (setxattr(scratch_path("in.csv").text, "user.test", "", 0, 0) != 0) {
        print_message("the scratch folder has no extended attributes\n");
        skip();
    }
    for (size_t i = 0; i < LS_COUNT(FORMS); i++) {
        assert_succeeds(run_job(FORMS[i], "in.csv"));
        assert_contains(assert_succeeds(run_job(FORMS[i], "in.csv", "--resume"))->err,
                        "already finished, with 2600 rows");
        assert_whole_and_alone(FORMS[i]);
    }
    assert_succeeds(run_job(&MATRIX, "in.csv", "--prompt=a "));
    assert_recovers("other options");
    assert_succeeds(run_job(&MATRIX, "in.csv"));
    flip_bit(MATRIX.out, 20);
    assert_recovers("has been changed since");

    write_table("shorter.csv", 600, NO_ROW, NULL);
    assert_succeeds(run_job(&MATRIX, "shorter.csv"));
    launch piped = {JOB(&MATRIX, "-", "--resume"), .input = open(scratch_path("in.csv").text, O_RDONLY)};
    assert_refused(command_wait(command_start(piped)), 2, "cannot be read twice");
    assert_recovers("was made from other input");
}

static void a_file_of_unknown_origin_is_replaced(void **state) {
    (void)state;
    write_scratch(MATRIX.out, "old");
    assert_recovers("does not record which job made it");
}

static void a_job_that_did_nothing_leaves_nothing(void **state) {
    (void)state;
    write_table("early.csv", 10, 5, "0,\xFF,0");
    assert_null(strstr(assert_refused(run_job(&MATRIX, "early.csv"), 2, "line 7")->err, "--resume"));
    assert_refused(run_job(&MATRIX, "in.csv", "--model=./absent"), 2, "absent");
    assert_int_equal(count_scratch_entries("out"), 0);

    write_scratch(PARTIAL, "text\ngood\n");
    assert_refused(run_job(&MATRIX, PARTIAL), 2, "is the input file");
    assert_scratch_holds(PARTIAL, "text\ngood\n");
    unlink(scratch_path(PARTIAL).text);
    assert_int_equal(count_scratch_entries("out"), 0);
}

static void the_longest_name_can_be_resumed(void **state) {
    (void)state;
    char name[4 + NAME_MAX + 1];
    snprintf(name, sizeof name, "out/%0*d.npy", NAME_MAX - 4, 0);
    form longest = MATRIX;
    longest.out = name;
    leave_unfinished(&longest);
    assert_resumes(&longest);
}

static void resuming_needs_a_file(void **state) {
    (void)state;
    assert_refused(run_lockstep("embed", "--model=m", "in.csv", "--resume"), 2, "--resume needs --out");
    assert_refused(run_job(&VECTORS, "in.csv", "--resume", "--out=-"), 2, "regular file");
    assert_refused(run_job(&VECTORS, "in.csv", "--resume", "--overwrite"), 2, "not both");
    assert_refused(run_job(&VECTORS, "in.csv", "--out=absent/x.jsonl"), 2, "cannot write absent/x.jsonl:");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_pauses_the_job_and_says_how_to_continue),
        cmocka_unit_test(jobs_killed_at_random_rows_end_with_the_same_bytes),
        cmocka_unit_test(one_command_line_can_be_killed_and_repeated_until_it_succeeds),
        cmocka_unit_test(a_full_disk_loses_no_earlier_block),
        cmocka_unit_test(a_bad_row_can_be_mended_or_skipped),
        cmocka_unit_test(the_count_of_cut_texts_covers_every_run),
        cmocka_unit_test(damaged_output_is_done_again),
        cmocka_unit_test(a_damaged_record_is_not_believed),
        cmocka_unit_test(another_versions_record_is_left_alone),
        cmocka_unit_test(changed_options_are_refused_by_name_and_nothing_is_lost),
        cmocka_unit_test(changed_rows_are_refused_but_another_container_is_not),
        cmocka_unit_test(a_hub_name_keeps_the_revision_that_the_job_started_with),
        cmocka_unit_test(unfinished_work_is_discarded_only_on_request),
        cmocka_unit_test(a_live_job_holds_its_output_and_a_dead_one_does_not),
        cmocka_unit_test(a_finished_job_is_not_done_again),
        cmocka_unit_test(a_file_of_unknown_origin_is_replaced),
        cmocka_unit_test(a_job_that_did_nothing_leaves_nothing),
        cmocka_unit_test(the_longest_name_can_be_resumed),
        cmocka_unit_test(resuming_needs_a_file),
    };
    return cmocka_run_group_tests(tests, prepare, NULL);
}
