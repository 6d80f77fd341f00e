/* The table, the event files and the chart of a history. */
#include "support/command.h"
#include "support/numbers.h"
#include "train/logs/axis.h"
#include "train/logs/logs.h"

#include <fenv.h>
#include <float.h>
#include <glob.h>
#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static const char *const metric_names[] = {"loss", "accuracy", NULL};
static const char *const saved_files[] = {"config.json", LS_LOG_FILES, NULL};

/* Validates every `interval` steps, or never if that is 0. It lives until release_guarded(). */
static ls_history history_of(size_t steps, size_t interval) {
    ls_history history = {.steps = guarded((steps + 1) * sizeof(ls_step_record)),
                          .step_count = steps,
                          .validations =
                              guarded(((interval ? steps / interval : 0) + 1) * sizeof(ls_validation_record)),
                          .steps_per_epoch = 40,
                          .total_steps = (int64_t)steps + 10,
                          .metric_names = interval ? metric_names : NULL};
    const float *noise = random_floats(steps + 1, 1, 0.1);
    for (size_t step = 1; step <= steps; step++) {
        float loss = 1 + 1 / (float)step + noise[step];
        double time = 1.7e9 + (double)step;
        history.steps[step - 1] = (ls_step_record){time, loss, 2e-5f / (float)step, 3 * loss, 1024};
        if (interval && step % interval == 0)
            history.validations[history.validation_count++] =
                (ls_validation_record){time + 0.5, (int64_t)step, {loss / 3.0, 0.85}};
    }
    return history;
}

static ls_history first_steps(ls_history history, size_t steps) {
    history.step_count = steps;
    while (history.validation_count &&
           history.validations[history.validation_count - 1].step > (int64_t)steps)
        history.validation_count--;
    return history;
}

static void write_logs(const char *folder, ls_history history) {
    ls_logs logs = {0};
    assert_ok(ls_logs_open(&logs, scratch_path(folder).text, &history));
    ls_logs_close(&logs);
}

static void stage_logs(const char *folder, ls_history history) {
    ls_staging staging;
    ls_path path = scratch_path(folder);
    assert_ok(ls_staging_begin(&staging, path.text, saved_files));
    assert_ok(ls_logs_stage(&staging, &history));
    assert_ok(ls_staging_commit(&staging));
    ls_staging_end(&staging);
}

/* The last of the files that match. */
static ls_path find_log(const char *folder, const char *pattern) {
    ls_path path;
    glob_t found;
    assert_ok(ls_path_format(&path, "%s/%s", scratch_path(folder).text, pattern));
    assert_int_equal(glob(path.text, 0, NULL, &found), 0);
    assert_ok(ls_path_format(&path, "%s", found.gl_pathv[found.gl_pathc - 1]));
    globfree(&found);
    return path;
}

/* With a NUL after it. It lives until release_guarded(). */
static ls_text read_path(ls_path path) {
    char *data;
    size_t size;
    assert_ok(ls_read_file(path.text, 64 << 20, &data, &size));
    ls_text text = {memcpy(guarded(size + 1), data, size), size};
    ls_free(data);
    return text;
}

static ls_text read_log(const char *folder, const char *pattern) {
    return read_path(find_log(folder, pattern));
}

static void assert_same_logs(const char *folder, const char *other) {
    for (const char *const *pattern = saved_files + 1; *pattern; pattern++) {
        ls_text got = read_log(folder, *pattern), wanted = read_log(other, *pattern);
        assert_int_equal(got.size, wanted.size);
        assert_memory_equal(got.data, wanted.data, got.size);
    }
}

/* The table */

static void the_table_has_the_columns_that_the_run_needs(void **state) {
    (void)state;
    ls_history history = history_of(3, 2);
    history.steps_per_epoch = 2;
    history.steps[0] = (ls_step_record){1, 0.5f, 0.25f, -NAN, 1024};
    history.steps[1] = (ls_step_record){2, 0.1f, 0, INFINITY, 512};
    history.steps[2] = (ls_step_record){3, 2, 1, 3, 512};
    history.validations[0].values[0] = 1 / 3.0;
    history.scales_loss = true;
    write_logs("columns", history);
    assert_scratch_holds("columns/metrics.csv",
                         "step,loss,lr,grad_norm,epoch,loss_scale,eval_loss,eval_accuracy\n"
                         "1,0.5,0.25,nan,1,1024,,\n"
                         "2,0.100000001,0,inf,1,512,0.3333333333333333,0.85\n"
                         "3,2,1,3,2,512,,\n");
    write_logs("columns", history_of(0, 0));
    assert_scratch_holds("columns/metrics.csv", "step,loss,lr,grad_norm,epoch\n");
}

static void the_table_reads_back_exactly(void **state) {
    (void)state;
    ls_history history = history_of(500, 1);
    write_logs("exact", history);
    char *next = strchr(read_log("exact", LS_LOG_TABLE).data, '\n');
    for (size_t i = 0; i < history.step_count; i++) {
        assert_int_equal(strtol(next + 1, &next, 10), i + 1);
        assert_true(strtof(next + 1, &next) == history.steps[i].loss);
        assert_true(strtof(next + 1, &next) == history.steps[i].learning_rate);
        assert_true(strtof(next + 1, &next) == history.steps[i].grad_norm);
        assert_int_equal(strtol(next + 1, &next, 10), i / 40 + 1);
        assert_true(strtod(next + 1, &next) == history.validations[i].values[0]);
        assert_true(strtod(next + 1, &next) == history.validations[i].values[1]);
    }
    assert_string_equal(next, "\n");
}

/* A reader of event files that shares nothing with the writer */

static uint32_t crc32c(const void *data, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * size; bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)((const uint8_t *)data)[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    return ~crc;
}

static ls_text take(ls_text *rest, size_t size) {
    assert_true(size <= rest->size);
    *rest = (ls_text){rest->data + size, rest->size - size};
    return (ls_text){rest->data - size, size};
}

static uint64_t take_fixed(ls_text *rest, size_t size) {
    uint64_t value = 0;
    memcpy(&value, take(rest, size).data, size);
    return value;
}

static uint64_t take_varint(ls_text *rest) {
    uint64_t value = 0, byte = 128;
    for (int shift = 0; byte >= 128; shift += 7) {
        byte = take_fixed(rest, 1);
        value |= byte % 128 << shift;
    }
    return value;
}

static ls_text take_checked(ls_text *rest, size_t size) {
    ls_text part = take(rest, size);
    uint32_t rotated = (uint32_t)take_fixed(rest, 4) - 0xa282ead8;
    assert_int_equal(rotated >> 17 | rotated << 15, crc32c(part.data, part.size));
    return part;
}

static ls_text take_field(ls_text *rest, unsigned number) {
    assert_int_equal(take_varint(rest), number * 8 + 2);
    return take(rest, take_varint(rest));
}

/* Returns the next event's content, which is its field `number`. */
static ls_text take_event(ls_text *file, double time, size_t step, unsigned number) {
    ls_text length = take_checked(file, 8), event = take_checked(file, take_fixed(&length, 8));
    assert_int_equal(take_varint(&event), 1 * 8 + 1);
    assert_memory_equal(take(&event, 8).data, &time, 8);
    assert_int_equal(take_varint(&event), 2 * 8 + 0);
    assert_int_equal(take_varint(&event), step);
    ls_text content = take_field(&event, number);
    assert_int_equal(event.size, 0);
    return content;
}

static void assert_text(ls_text got, const char *wanted) {
    assert_int_equal(got.size, strlen(wanted));
    assert_memory_equal(got.data, wanted, got.size);
}

static void take_scalar(ls_text *summary, const char *tag, float number) {
    ls_text value = take_field(summary, 1);
    assert_text(take_field(&value, 1), tag);
    assert_int_equal(take_varint(&value), 2 * 8 + 5);
    assert_int_equal(value.size, 4);
    assert_memory_equal(value.data, &number, 4);
}

static void the_reader_gives_the_published_checksums(void **state) {
    (void)state;
    uint8_t bytes[32] = {0};
    assert_int_equal(crc32c("123456789", 9), 0xe3069283);
    assert_int_equal(crc32c(bytes, 32), 0x8a9136aa);
    assert_int_equal(crc32c(memset(bytes, 0xff, 32), 32), 0x62a8ab43);
}

static void the_events_decode_to_the_history(void **state) {
    (void)state;
    ls_history history = history_of(300, 7);
    history.scales_loss = true;
    history.steps[5].grad_norm = INFINITY;
    write_logs("events", history);
    ls_text file = read_log("events", LS_LOG_EVENTS);
    assert_text(take_event(&file, history.steps[0].time, 0, 3), "brain.Event:2");
    assert_text(take_event(&file, history.steps[0].time, 0, 7), "\x08\x01"); /* status: START */
    for (size_t step = 1; step <= history.step_count; step++) {
        const ls_step_record *record = &history.steps[step - 1];
        ls_text summary = take_event(&file, record->time, step, 5);
        take_scalar(&summary, "train/loss", record->loss);
        take_scalar(&summary, "train/learning_rate", record->learning_rate);
        take_scalar(&summary, "train/grad_norm", record->grad_norm);
        take_scalar(&summary, "train/epoch", (float)step / 40);
        take_scalar(&summary, "train/loss_scale", 1024);
        assert_int_equal(summary.size, 0);
        if (step % 7 != 0)
            continue;
        summary = take_event(&file, record->time + 0.5, step, 5);
        take_scalar(&summary, "eval/loss", (float)(record->loss / 3.0));
        take_scalar(&summary, "eval/accuracy", 0.85f);
        assert_int_equal(summary.size, 0);
    }
    assert_int_equal(file.size, 0);
}

/* The files */

static void appending_and_staging_give_the_bytes_of_writing_whole(void **state) {
    (void)state;
    ls_history history = history_of(3000, 3), part = first_steps(history, 0);
    history.kept_step = 999;
    write_logs("whole", history);

    ls_logs logs = {0};
    assert_ok(ls_logs_open(&logs, scratch_path("pieces").text, &part));
    fesetround(FE_UPWARD); /* the application's, which must not matter */
    for (size_t steps = 0, piece = 0; steps < history.step_count; steps += piece++) {
        part = first_steps(history, steps);
        assert_ok(ls_logs_append(&logs, &part, piece % 16 == 0));
    }
    assert_ok(ls_logs_append(&logs, &history, true));
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    ls_logs_close(&logs);
    assert_same_logs("pieces", "whole");
    assert_int_equal(count_scratch_entries("pieces"), 3);

    stage_logs("staged", history);
    assert_same_logs("staged", "whole");
    assert_int_equal(count_scratch_entries("staged"), 3);
}

static void the_applications_locale_changes_nothing(void **state) {
    (void)state;
    ls_history history = history_of(100, 10);
    write_logs("points", history);
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is not installed\n");
        skip();
    }
    write_logs("commas", history);
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_NUMERIC, "C");
    assert_same_logs("commas", "points");
}

static void opening_rewinds_under_a_later_name_and_clears_what_a_kill_left(void **state) {
    (void)state;
    ls_history history = history_of(100, 10);
    write_logs("rewound", history);
    ls_path before = find_log("rewound", LS_LOG_EVENTS);
    write_scratch("rewound/.log.partial", "step,lo");
    write_scratch("rewound/events.out.tfevents.0000000007.lockstep_run", "superseded");
    write_scratch("rewound/events.out.tfevents.1700000000.lockstep", "another program's");

    write_logs("rewound", first_steps(history, 35));
    write_logs("unbroken", first_steps(history, 35));
    assert_same_logs("rewound", "unbroken");
    assert_true(strcmp(find_log("rewound", LS_LOG_EVENTS).text, before.text) > 0);
    assert_int_equal(read_path(before).size, 0);
    assert_scratch_holds("rewound/events.out.tfevents.1700000000.lockstep", "another program's");
    assert_int_equal(count_scratch_entries("rewound"), 5);
}

static void a_staged_copy_keeps_the_event_files_name_only_if_it_is_the_same(void **state) {
    (void)state;
    ls_history history = history_of(100, 10);
    write_logs("saved", first_steps(history, 20));
    write_logs("saved", history);
    ls_path live = find_log("saved", LS_LOG_EVENTS);
    stage_logs("saved", history);
    assert_string_equal(find_log("saved", LS_LOG_EVENTS).text, live.text);
    assert_int_equal(count_scratch_entries("saved"), 3);

    history.steps[99].time++;
    stage_logs("saved", history);
    assert_true(strcmp(find_log("saved", LS_LOG_EVENTS).text, live.text) > 0);
    assert_int_equal(read_path(live).size, 0);
}

static void logs_that_cannot_be_continued_are_written_afresh(void **state) {
    (void)state;
    ls_history history = history_of(100, 10), part = first_steps(history, 50);
    write_logs("wanted", history);
    ls_logs logs = {0};
    assert_ok(ls_logs_open(&logs, scratch_path("afresh").text, &part));
    stage_logs("afresh", part);
    assert_ok(ls_logs_append(&logs, &history, true));
    assert_same_logs("afresh", "wanted");

    part.validation_count--; /* that of its last step comes late */
    assert_ok(ls_logs_append(&logs, &part, true));
    assert_ok(ls_logs_append(&logs, &history, true));
    assert_same_logs("afresh", "wanted");
    ls_logs_close(&logs);
}

/* Appends, or opens, with no file allowed past `bytes`. */
static ls_status write_within(rlim_t bytes, ls_logs *logs, const char *folder, const ls_history *history) {
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max}), 0);
    ls_status status = folder ? ls_logs_open(logs, folder, history) : ls_logs_append(logs, history, true);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    return status;
}

static void a_failed_write_names_the_file_and_loses_nothing(void **state) {
    (void)state;
    ls_history history = history_of(1000, 10), part = first_steps(history, 10);
    write_logs("short", part);
    write_logs("long", history);
    ls_path folder = scratch_path("full");
    ls_logs logs = {0};
    write_logs("full", part);
    assert_fails(write_within(9000, &logs, folder.text, &history), LS_ERR_IO, "full/metrics.csv");
    assert_same_logs("full", "short");
    assert_int_equal(count_scratch_entries("full"), 3);

    assert_ok(ls_logs_open(&logs, folder.text, &part));
    assert_fails(write_within(9000, &logs, NULL, &history), LS_ERR_IO, "full/metrics.csv");
    assert_same_logs("full", "short");
    assert_fails(write_within(80000, &logs, NULL, &history), LS_ERR_IO, "full/events.out.tfevents.");
    assert_ok(ls_logs_append(&logs, &history, true));
    assert_same_logs("full", "long");
    ls_logs_close(&logs);
}

/* The chart */

/* Checks that it is whole, refers to nothing, and has every point on the page. */
static const char *chart_of(ls_history history) {
    write_logs("chart", history);
    ls_text chart = read_log("chart", LS_LOG_CHART);
    assert_true(chart.size < 200 << 10);
    assert_string_equal(chart.data + chart.size - 7, "</svg>\n");
    const char *const absent[] = {"nan", "inf", "<script", "href", "url("};
    for (size_t i = 0; i < LS_COUNT(absent); i++)
        assert_null(strstr(chart.data, absent[i]));
    double width = strtod(strstr(chart.data, "width='") + 7, NULL);
    double height = strtod(strstr(chart.data, "height='") + 8, NULL);
    for (const char *path = chart.data; (path = strstr(path, " d='")); path++) {
        for (char *next = (char *)path + 4; *next == 'M' || *next == 'L';) {
            double x = strtod(next + 1, &next), y = strtod(next, &next);
            assert_true(x > 0 && x < width && y > 0 && y < height);
        }
    }
    return chart.data;
}

static void the_chart_says_where_the_run_stands(void **state) {
    (void)state;
    ls_history history = history_of(100, 20);
    history.kept_step = 60;
    history.validations[2].values[0] = 0.25;
    history.validations[2].values[1] = 0.9;
    const char *chart = chart_of(history);
    assert_contains(
        chart, "Step 100 of 110 · epoch 3 of 3 · weights kept from step 60, with validation loss 0.2500");
    assert_contains(chart, ">Validation accuracy<");
    assert_contains(chart, ">kept 0.9000 · last 0.8500<");
    assert_contains(chart, ">epoch 2<");
    assert_contains(chart_of(history_of(0, 5)), "No steps yet");
}

static void the_chart_copes_with_any_values(void **state) {
    (void)state;
    const float values[] = {0, 1, -2, 0.693f, 0.69301f, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, NAN, INFINITY};
    for (size_t steps = 1; steps <= 5; steps += 4) {
        ls_history history = history_of(steps, 1);
        history.kept_step = 1;
        for (size_t pair = 0; pair < LS_COUNT(values) * LS_COUNT(values); pair++) {
            for (size_t i = 0; i < steps; i++) {
                float value = values[i % 2 ? pair / LS_COUNT(values) : pair % LS_COUNT(values)];
                history.steps[i].loss = history.steps[i].learning_rate = value;
                history.validations[i].values[0] = history.validations[i].values[1] = value;
            }
            chart_of(history);
        }
    }
}

static void a_long_run_has_a_small_chart_that_shows_single_steps(void **state) {
    (void)state;
    ls_history history = history_of(100000, 10);
    history.steps[54321].loss = 87;
    history.steps[76543].loss = NAN;
    const char *chart = chart_of(history);
    assert_contains(chart, ">spikes to 87.00<");
    assert_contains(chart, ">not finite<");
    assert_contains(chart, ">100,000<");
}

static void assert_ticks(double low, double high, const char *wanted) {
    ls_axis axis = ls_axis_around(low, high, 4);
    char text[256], *next = text;
    for (int i = 0; i <= axis.intervals; i++)
        next = stpcpy(stpcpy(next, i ? " " : ""), ls_axis_label(&axis, i).text);
    assert_string_equal(text, wanted);
}

static void ticks_are_round_numbers(void **state) {
    (void)state;
    assert_ticks(0.07, 1.93, "0 0.5 1.0 1.5 2.0");
    assert_ticks(0.912, 0.947, "0.91 0.92 0.93 0.94 0.95");
    assert_ticks(0, 2e-5f, "0 5e-6 1.0e-5 1.5e-5 2.0e-5");
    assert_ticks(-30, 45, "-40 -20 0 20 40 60");
    assert_ticks(1, 1, "0.90 0.95 1.00");
}

#define LOGS_TEST(test) cmocka_unit_test_teardown(test, release_guarded)

int main(void) {
    const struct CMUnitTest tests[] = {
        LOGS_TEST(the_table_has_the_columns_that_the_run_needs),
        LOGS_TEST(the_table_reads_back_exactly),
        LOGS_TEST(the_reader_gives_the_published_checksums),
        LOGS_TEST(the_events_decode_to_the_history),
        LOGS_TEST(appending_and_staging_give_the_bytes_of_writing_whole),
        LOGS_TEST(the_applications_locale_changes_nothing),
        LOGS_TEST(opening_rewinds_under_a_later_name_and_clears_what_a_kill_left),
        LOGS_TEST(a_staged_copy_keeps_the_event_files_name_only_if_it_is_the_same),
        LOGS_TEST(logs_that_cannot_be_continued_are_written_afresh),
        LOGS_TEST(a_failed_write_names_the_file_and_loses_nothing),
        LOGS_TEST(the_chart_says_where_the_run_stands),
        LOGS_TEST(the_chart_copes_with_any_values),
        LOGS_TEST(a_long_run_has_a_small_chart_that_shows_single_steps),
        LOGS_TEST(ticks_are_round_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
