#include "verify/survey.h"

#include "commands/commands.h"
#include "diff/comparison.h"
#include "diff/side.h"
#include "job_recipe.h"
#include "message.h"
#include "report.h"
#include "verify/culprit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    USUAL_STEPS = 10,
    USUAL_ROWS = 256,
    MOST_SEARCHES = 3,
    LEAST_TIME_LIMIT = 600,
    SLOWEST_FACTOR = 100 /* portable kernels without FMA come near it */
};

typedef struct survey {
    const user_job *job;
    bool trains;
    int32_t extent; /* steps or rows */
    double time_limit;
    layout first;
    char *first_out;
    json_t *record; /* of the first run, if it trains */
    size_t searches;
} survey;

static double result_number(const json_t *record, const char *key) {
    return json_number_value(json_object_get(json_object_get(record, "result"), key));
}

static json_t *load_record(const char *out) {
    char *path = join_path(out, "run.json");
    json_t *record = load_run_record(path);
    free(path);
    return record;
}

static attempt run_up_to(const survey *s, const layout *way, const char *out, int32_t extent) {
    char more[64];
    snprintf(more, sizeof more, s->trains ? "--resume --stop-after %d" : "--max-rows %d", extent);
    return layout_run(s->job, way, out, more, NULL, s->time_limit);
}

/* A launcher that cannot start anything here says nothing about the job. */
static attempt try_launcher(const survey *s, const layout *way) {
    words line = words_split("--version");
    attempt result = workshop_run(&way->before, &line, s->time_limit);
    result.refused = true;
    words_free(&line);
    return result;
}

static attempt run_briefly(const survey *s, const layout *way, const char *out) {
    attempt result = {.succeeded = true};
    if (way->before.launcher.count)
        result = try_launcher(s, way);
    if (result.succeeded && way->resumes)
        result = run_up_to(s, way, out, (s->extent + 1) / 2);
    if (!result.succeeded)
        return result;
    result = run_up_to(s, way, out, s->extent);
    /* What has just run is available, so a refusal now is a fault: of a checkpoint, say. */
    if (way->resumes || (way != &s->first && strcmp(way->text, s->first.text) == 0))
        result.refused = false;
    return result;
}

/* Samples a second. Training leaves out its first step, which finds its memory and does any tuning. */
static double speed_of(const survey *s, const char *out, ending end) {
    if (!s->trains)
        return s->extent / end.seconds;
    json_t *record = load_record(out);
    double steps = result_number(record, "steps"), seconds = result_number(record, "seconds");
    double speed = result_number(record, "samples") / seconds;
    if (steps > 1)
        speed *= (steps - 1) / steps * seconds / (seconds - result_number(record, "first_step_seconds"));
    json_decref(record);
    return speed > 0 ? speed : NAN;
}

static json_t *describe_run(const survey *s, const layout *way, const char *out, attempt result) {
    const char *status = result.succeeded ? "same" : result.refused ? "unavailable" : "failed";
    json_t *entry = must_have(json_pack("{so ss}", "flags", json_for_argument(way->text), "status", status));
    if (!result.succeeded) {
        json_put(entry, "message", json_for_argument(result.why));
        return entry;
    }
    json_put(entry, "samples_per_second", json_figure(way->resumes ? NAN : speed_of(s, out, result.end)));
    json_put(entry, "peak_bytes", json_integer((json_int_t)result.end.peak_bytes));
    return entry;
}

static void compare_with_first(survey *s, json_t *entry, const layout *way, const char *out) {
    json_t *comparison = compare_paths(out, s->first_out, NULL);
    json_t *parting = json_object_get(json_object_get(comparison, "runs"), "parting");
    const json_t *different = first_different_tensor(comparison);
    if (different || json_is_object(parting)) {
        json_put(entry, "status", json_string("differs"));
        json_put(entry, "parting", parting ? json_incref(parting) : json_null());
        json_put(entry, "tensor", different ? json_incref((json_t *)different) : json_null());
        bool searches = !way->resumes && s->searches++ < MOST_SEARCHES;
        if (searches)
            note("Its bits differ; looking for the op");
        json_put(entry, "culprit",
                 searches ? find_culprit(s->job, &s->first, way, s->extent, s->time_limit) : json_null());
    }
    json_decref(comparison);
}

static char *out_of(const survey *s, size_t index) {
    return workshop_path("layout-%zu%s", index, s->trains ? "" : ".npy");
}

static json_t *try_layout(survey *s, const layout *way, size_t index) {
    char *out = out_of(s, index);
    attempt result = run_briefly(s, way, out);
    json_t *entry = describe_run(s, way, out, result);
    if (result.succeeded)
        compare_with_first(s, entry, way, out);
    workshop_discard(out);
    free(out);
    free(result.why);
    return entry;
}

static int32_t count_rows(const char *path) {
    side array = side_open(path);
    size_t rows = array.tensors[0].shape[0];
    side_close(&array);
    return (int32_t)rows;
}

/* It is the reference, and tells how much of the job there is. */
static json_t *run_first(survey *s) {
    note("Running the job as it is given");
    s->first = layout_read(s->job, "");
    s->first_out = out_of(s, 0);
    attempt result = run_briefly(s, &s->first, s->first_out);
    if (!result.succeeded)
        workshop_give_up("the job itself does not run", result);
    s->record = s->trains ? load_record(s->first_out) : NULL;
    s->extent = s->trains ? (int32_t)fmin(fmax(result_number(s->record, "steps"), 0), s->extent)
                          : count_rows(s->first_out);
    if (s->extent == 0)
        fail(EXIT_BAD_INPUT, "the input has no records, so there is nothing to compare");
    if (s->time_limit == 0)
        s->time_limit = fmax(LEAST_TIME_LIMIT, ceil(SLOWEST_FACTOR * result.end.seconds));
    return describe_run(s, &s->first, s->first_out, result);
}

static json_t *conclude(const survey *s, json_t *entries) {
    json_t *fastest = NULL, *entry;
    double best = -1;
    bool same = true;
    size_t index;
    json_array_foreach(entries, index, entry) {
        const json_t *speed = json_object_get(entry, "samples_per_second");
        same &= has_status(entry, "same") || has_status(entry, "unavailable");
        if (has_status(entry, "same") && json_number_value(speed) > best) {
            best = json_number_value(speed);
            fastest = json_object_get(entry, "flags");
        }
    }
    return must_have(json_pack("{sb ss si sO so}", "same", same, "job", s->job->kind->name,
                               s->trains ? "steps" : "rows", s->extent, "fastest", fastest, "layouts",
                               entries));
}

static int32_t choose_extent(bool trains, const verify_settings *given) {
    if (trains ? given->rows : given->steps)
        fail(EXIT_BAD_INPUT, "--steps is for train, and --rows for embed");
    if (trains)
        return given->steps ? given->steps : USUAL_STEPS;
    return given->rows ? given->rows : USUAL_ROWS;
}

json_t *survey_layouts(const user_job *job, const verify_settings *given) {
    survey s = {job, job->kind == &train_command, .time_limit = given->time_limit};
    s.extent = choose_extent(s.trains, given);
    json_t *entries = must_have(json_array());
    json_push(entries, run_first(&s));
    words texts = given->layouts.count ? (words){0} : layouts_suggest(job, s.record);
    for (size_t i = 0; i < given->layouts.count; i++)
        words_add(&texts, "%s", given->layouts.items[i]);
    for (size_t i = 0; i < texts.count; i++) {
        layout way = layout_read(job, texts.items[i]);
        note("Layout %zu of %zu: %s", i + 1, texts.count, *texts.items[i] ? way.text : "the same again");
        json_t *entry = try_layout(&s, &way, i + 1);
        if (given->layouts.count && has_status(entry, "unavailable"))
            fail(EXIT_BAD_INPUT, "--layout '%s' cannot run: %s", texts.items[i],
                 json_string_value(json_object_get(entry, "message")));
        json_push(entries, entry);
        layout_free(&way);
    }
    json_t *result = conclude(&s, entries);
    words_free(&texts);
    layout_free(&s.first);
    free(s.first_out);
    json_decref(s.record);
    return result;
}
