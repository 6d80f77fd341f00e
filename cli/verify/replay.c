#include "verify/replay.h"

#include "commands/commands.h"
#include "diff/comparison.h"
#include "diff/parting.h"
#include "diff/side.h"
#include "message.h"
#include "output.h"
#include "parity/differences.h"
#include "progress.h"
#include "record.h"
#include "verify/layouts.h"
#include "verify/recorded_flags.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CANNOT "cannot replay the run"

typedef struct replay {
    const verify_settings *given;
    char *folder; /* of the recorded run */
    json_t *record;
} replay;

static json_t *at(const json_t *record, const char *section, const char *key) {
    return json_object_get(json_object_get(record, section), key);
}

static void open_record(replay *r, const char *named) {
    struct stat info;
    if (stat(named, &info) != 0)
        fail(EXIT_BAD_INPUT, "verify takes train, embed, or a run's run.json, and there is no file '%s'",
             named);
    char *path = S_ISDIR(info.st_mode) ? join_path(named, "run.json") : must_have(strdup(named));
    if (access(path, R_OK) != 0)
        fail_with_errno("read", path);
    if (!(r->record = load_run_record(path)))
        fail(EXIT_BAD_INPUT, "%s is not a run.json that lockstep wrote", path);
    r->folder = must_have(strdup(dirname(path)));
    free(path);

    if (json_integer_value(at(r->record, "versions", "format")) > RECORD_FORMAT)
        fail(EXIT_BAD_INPUT, CANNOT ": its record is in a format from a newer lockstep than %s",
             ls_version());
    json_int_t numerics = json_integer_value(at(r->record, "versions", "numerics"));
    if (!json_is_true(at(r->record, "result", "finished")) ||
        !json_is_string(at(r->record, "result", "weights_hash")))
        fail(EXIT_BAD_INPUT, CANNOT ": it has not finished, so there are no final weights to match");
    if (numerics != ls_numerics_version())
        fail(EXIT_BAD_INPUT,
             CANNOT ": it has numerics version %" JSON_INTEGER_FORMAT
                    ", and this lockstep has %d, with other bits",
             numerics, ls_numerics_version());
}

static bool user_gave(const replay *r, const char *flag_name) {
    for (size_t i = 1; i < r->given->job.count; i++)
        if (word_is_flag(r->given->job.items[i], flag_name))
            return true;
    return false;
}

/* A relative path was relative to where the run began, which is often its folder's parent. */
static void add_path(words *line, const replay *r, const char *flag_name, const char *what,
                     const json_t *recorded) {
    const char *path = json_string_value(recorded);
    if (user_gave(r, flag_name))
        return;
    if (!path)
        fail(EXIT_BAD_INPUT, CANNOT ": its record has no path for %s; give that with %s", what, flag_name);
    buffer beside = {0};
    buffer_printf(&beside, "%s/../%s", r->folder, path);
    bool is_here = access(path, F_OK) == 0;
    if (!is_here && (*path == '/' || access(beside.data, F_OK) != 0))
        fail(EXIT_BAD_INPUT, CANNOT ": %s was %s, which is not there; say where it is with %s", what, path,
             flag_name);
    words_add(line, "%s=%s", flag_name, is_here ? path : beside.data);
    buffer_free(&beside);
}

/* A model that was trained from scratch is recorded as the folder of its configuration. */
static void add_model(words *line, const replay *r) {
    json_t *recorded = json_incref(at(r->record, "model", "folder"));
    const char *folder = json_string_value(recorded);
    if (folder && !has_weights(folder) && access(folder, F_OK) == 0) {
        json_t *config = must_have(json_sprintf("%s/config.json", folder));
        json_decref(recorded);
        recorded = config;
    }
    add_path(line, r, "--model", "the model", recorded);
    json_decref(recorded);
}

/* The user's flags replace the recorded ones of their name. */
static user_job assemble_job(const replay *r) {
    words recorded = {0}, line = {0};
    add_model(&line, r);
    add_path(&line, r, "--train", "the training data",
             json_object_get(at(r->record, "data", "train"), "name"));
    if (json_is_object(at(r->record, "data", "eval")))
        add_path(&line, r, "--eval", "the evaluation data",
                 json_object_get(at(r->record, "data", "eval"), "name"));
    if (at(r->record, "recipe", "subset"))
        add_path(&line, r, "--subset", "its subset", NULL);
    add_recorded_flags(&recorded, r->record);
    for (size_t i = 0; i < recorded.count; i++)
        if (!user_gave(r, flag_find(&train_command, recorded.items[i])->name))
            words_add(&line, "%s", recorded.items[i]);
    for (size_t i = 1; i < r->given->job.count; i++)
        words_add(&line, "%s", r->given->job.items[i]);
    user_job job = user_job_read(&train_command, (const char *const *)line.items, line.count);
    words_free(&recorded);
    words_free(&line);
    return job;
}

static json_t *run_in(const replay *r, const user_job *job, const char *out, const char *more) {
    layout way = layout_read(job, "");
    attempt result = layout_run(job, &way, out, more, NULL, r->given->time_limit);
    if (!result.succeeded)
        workshop_give_up(CANNOT, result);
    layout_free(&way);
    char *path = join_path(out, "run.json");
    json_t *record = load_run_record(path);
    if (!record)
        fail(EXIT_TROUBLE, CANNOT ": the new run wrote no record");
    free(path);
    return record;
}

static void refuse_other_source(const char *what, const char *advice, const json_t *was, const json_t *now) {
    const json_t *before = json_object_get(was, "fingerprint"), *after = json_object_get(now, "fingerprint");
    if (!json_is_string(before) || !json_is_string(after) || json_equal(before, after))
        return;
    buffer sizes = {0};
    buffer_add_string(&sizes, "");
    if (json_object_get(was, "samples"))
        buffer_printf(&sizes, ", with %" JSON_INTEGER_FORMAT " samples then and %" JSON_INTEGER_FORMAT " now",
                      json_integer_value(json_object_get(was, "samples")),
                      json_integer_value(json_object_get(now, "samples")));
    fail(EXIT_BAD_INPUT, CANNOT ": %s is not what it was. Its fingerprint was %.8s and is %.8s%s; %s", what,
         json_string_value(before), json_string_value(after), sizes.data, advice);
}

static void refuse_other_definition(json_t *was, json_t *now) {
    static const char reading[] =
        "if the file is unchanged, add the flags that it was read with, such as --encoding";
    refuse_other_source("the model", "give the original with --model, and any --tokenizer that it had",
                        json_object_get(was, "model"), json_object_get(now, "model"));
    refuse_other_source("the training data", reading, at(was, "data", "train"), at(now, "data", "train"));
    refuse_other_source("the evaluation data", reading, at(was, "data", "eval"), at(now, "data", "eval"));
    json_t *differences = must_have(json_object()), *values;
    find_differences(differences, was, now);
    json_object_del(differences, "recipe.epochs");
    const char *path;
    json_object_foreach(differences, path, values) {
        buffer line = {0};
        describe_difference(&line, path, values);
        if (strncmp(path, "recipe.", strlen("recipe.")) == 0)
            fail(EXIT_BAD_INPUT, CANNOT " (A) with these flags (B): %s", line.data);
        buffer_free(&line);
    }
    json_decref(differences);
}

/* A damaged file is better found before hours of training. */
static void check_saved_weights(const replay *r) {
    char *path = join_path(r->folder, "model.safetensors");
    if (access(path, F_OK) == 0) {
        side saved = side_open(path);
        side_close(&saved);
    }
    free(path);
}

/* Null if the run's folder no longer has its weights. */
static json_t *compare_saved_weights(const replay *r, const char *out) {
    char *saved = join_path(r->folder, "model.safetensors"), *fresh = join_path(out, "model.safetensors");
    json_t *comparison = access(saved, F_OK) == 0 ? compare_paths(saved, fresh, NULL) : NULL;
    json_t *verdict = comparison ? json_boolean(is_same(comparison)) : json_null();
    json_decref(comparison);
    free(saved);
    free(fresh);
    return verdict;
}

json_t *replay_run(const verify_settings *given) {
    if (given->steps || given->rows || given->layouts.count)
        fail(EXIT_BAD_INPUT, "a replay is the whole run, once, so it takes no --steps, --rows or --layout");
    replay r = {.given = given};
    open_record(&r, given->job.items[0]);
    check_saved_weights(&r);
    user_job job = assemble_job(&r);
    char *out = workshop_path("replay");
    note("Checking the model, the data and the recipe");
    json_t *first = run_in(&r, &job, out, "--stop-after 1");
    refuse_other_definition(r.record, first);
    note("Replaying %" JSON_INTEGER_FORMAT " steps, which took %s the first time",
         json_integer_value(at(r.record, "result", "steps")),
         format_duration(json_number_value(at(r.record, "result", "seconds"))).text);
    json_t *last = run_in(&r, &job, out, "--resume"), *saved = compare_saved_weights(&r, out);
    json_t *recorded = at(r.record, "result", "weights_hash"), *replayed = at(last, "result", "weights_hash");
    json_t *result = json_pack(
        "{sb ss sO? sO sO? so so?}", "same", json_equal(recorded, replayed) && !json_is_false(saved), "job",
        "replay", "steps", at(last, "result", "steps"), "recorded_hash", recorded, "weights_hash", replayed,
        "saved_weights_match", saved, "parting", find_parting(r.folder, out));
    json_decref(first);
    json_decref(last);
    json_decref(r.record);
    user_job_free(&job);
    free(r.folder);
    free(out);
    return must_have(result);
}

void print_replay(const json_t *result) {
    const json_t *recorded = json_object_get(result, "recorded_hash"),
                 *replayed = json_object_get(result, "weights_hash");
    const json_t *parting = json_object_get(result, "parting");
    buffer line = {0}, page = {0};
    if (!json_equal(recorded, replayed))
        buffer_printf(&line, "The weights do not match: the run recorded the hash %s, and the replay has %s.",
                      json_string_value(recorded), json_string_value(replayed));
    else if (is_same(result))
        buffer_printf(&line, "The weights match after %" JSON_INTEGER_FORMAT " steps: both have the hash %s.",
                      json_integer_value(json_object_get(result, "steps")), json_string_value(replayed));
    else
        buffer_add_string(&line,
                          "The replay has the recorded hash, but the model.safetensors beside run.json has "
                          "other weights: it has been changed since.");
    if (json_is_object(parting))
        buffer_printf(&line, " The logs part at step %" JSON_INTEGER_FORMAT ", where %s was %s and is %s.",
                      json_integer_value(json_object_get(parting, "step")),
                      json_string_value(json_object_get(parting, "column")),
                      json_string_value(json_object_get(parting, "a")),
                      json_string_value(json_object_get(parting, "b")));
    buffer_add_printable(&page, line.data);
    buffer_add_string(&page, "\n");
    buffer_free(&line);
    print_and_free(&page);
}
