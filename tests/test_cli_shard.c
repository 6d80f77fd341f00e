/* --shard: the outputs, end to end, are the unsharded one. */
#include "support/jobs.h"

enum {
    ROWS = 1400,
    NPY_HEADER_SIZE = 128
};

static int prepare(void **state) {
    (void)state;
    write_table("in.csv", ROWS, 600, "0,\xFF,0");
    write_table("few.csv", 3, NO_ROW, NULL);
    write_table("none.csv", 0, NO_ROW, NULL);
    return 0;
}

/* The shape is "(rows, columns)". */
static size_t rows_of_matrix(const char *file, size_t size) {
    char *end;
    size_t rows = strtoul(strchr(file + 10, '(') + 1, &end, 10), columns = strtoul(end + 1, NULL, 10);
    assert_int_equal(size, NPY_HEADER_SIZE + rows * columns * sizeof(float));
    return rows;
}

/* `rows` has the size of each shard. */
static void assert_shards_join(const form *f, const char *table, const size_t *rows, size_t count) {
    size_t header = f == &MATRIX ? NPY_HEADER_SIZE : 0, joined = header, whole_size, size;
    char *whole = read_scratch(f->whole, &whole_size);
    for (size_t i = 0; i < count; i++) {
        char text[64];
        snprintf(text, sizeof text, "--shard=%zu/%zu", i + 1, count);
        const outcome *result = assert_succeeds(run_job(f, table, text, "--skip-bad-rows"));
        snprintf(text, sizeof text, "Wrote %zu row", rows[i]);
        assert_contains(result->err, text);
        char *part = read_scratch(f->out, &size);
        if (header)
            assert_int_equal(rows_of_matrix(part, size), rows[i]);
        assert_true(joined + size - header <= whole_size);
        assert_true(memcmp(whole + joined, part + header, size - header) == 0);
        joined += size - header;
        ls_free(part);
    }
    assert_int_equal(joined, whole_size);
    assert_int_equal(unlink(scratch_path(f->out).text), 0);
    ls_free(whole);
}

static void assert_every_form_joins(const char *table, const size_t *rows, size_t count) {
    run_unbroken(table);
    for (size_t i = 0; i < LS_COUNT(FORMS); i++)
        assert_shards_join(FORMS[i], table, rows, count);
}

static void shards_join_across_bad_rows_and_empty_texts(void **state) {
    (void)state;
    assert_every_form_joins("in.csv", (size_t[]){467, 466, 466}, 3);
}

static void there_may_be_more_shards_than_rows(void **state) {
    (void)state;
    assert_every_form_joins("few.csv", (size_t[]){1, 1, 1, 0, 0}, 5);
    assert_every_form_joins("none.csv", (size_t[]){0, 0}, 2);
}

static void a_bad_row_anywhere_stops_a_shard_before_it_starts_or_is_listed_once(void **state) {
    (void)state;
    assert_refused(run_job(&SHEET, "in.csv", "--shard=1/4"), 2, "line 602");
    assert_int_equal(count_scratch_entries("out"), 0);
    const char *listed = strstr(
        assert_succeeds(run_job(&SHEET, "in.csv", "--shard=2/4", "--skip-bad-rows", "--out=2.csv"))->err,
        "line 602");
    assert_true(listed && !strstr(listed + 1, "line 602"));
}

static void a_shard_resumes_unless_the_rows_were_shared_out_differently(void **state) {
    (void)state;
    write_table("longer.csv", ROWS + 2, 600, "0,\xFF,0");
    for (size_t i = 0; i < LS_COUNT(FORMS); i++) {
        const form *f = FORMS[i];
        assert_succeeds(run_job(f, "in.csv", "--shard=2/2", "--skip-bad-rows"));
        move_scratch(f->out, "second");
        size_t size;
        ls_free(read_scratch("second", &size));
        launch how = {JOB(f, "in.csv", "--shard=2/2", "--skip-bad-rows"), .file_size_limit = size - 1};
        assert_refused(command_wait(command_start(how)), 3, "cannot write");
        assert_refused(run_job(f, "longer.csv", "--shard=2/2", "--skip-bad-rows", "--resume"), 2,
                       "row count was 1399 and is now 1401");
        assert_contains(
            assert_succeeds(run_job(f, "in.csv", "--shard=2/2", "--skip-bad-rows", "--resume"))->err,
            "Resuming");
        assert_same_file(f->out, "second");
        assert_succeeds(run_job(f, "in.csv", "--shard=2/2", "--skip-bad-rows", "--resume"));
        assert_same_file(f->out, "second");
    }
}

static void shards_count_from_one_and_need_files(void **state) {
    (void)state;
    assert_refused(run_job(&SHEET, "few.csv", "--shard=0/4"), 2, "count from 1, so they are 1/4 to 4/4");
    assert_refused(run_job(&SHEET, "few.csv", "--shard=5/4"), 2, "there is no shard 5/4");
    static const char *const malformed[] = {"1",    "1/",    "/2",   "1/0",
                                            "-1/2", "1/2/3", " 1/2", "1/99999999999999999999"};
    for (size_t i = 0; i < LS_COUNT(malformed); i++)
        assert_refused(run_job(&SHEET, "few.csv", "--shard", malformed[i]), 2, "takes I/N");
    assert_refused(run_lockstep("predict", "--model=m", "few.csv", "--shard=1/2"), 2, "--shard needs --out");
    assert_refused(run_job(&SHEET, "-", "--shard=1/2"), 2, "not standard input");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_join_across_bad_rows_and_empty_texts),
        cmocka_unit_test(there_may_be_more_shards_than_rows),
        cmocka_unit_test(a_bad_row_anywhere_stops_a_shard_before_it_starts_or_is_listed_once),
        cmocka_unit_test(a_shard_resumes_unless_the_rows_were_shared_out_differently),
        cmocka_unit_test(shards_count_from_one_and_need_files),
    };
    return cmocka_run_group_tests(tests, prepare, NULL);
}
