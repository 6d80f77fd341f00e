#include "train/checkpoint.h"

#include "formats/checksums.h"
#include "train/errands.h"
#include "train/record.h"
#include "train/save.h"
#include "train/tensors.h"

#define STATE_FILE "checkpoint.json"
#define STEPS_FILE "steps.bin"
#define VALIDATIONS_FILE "validations.bin"
#define CALLBACK_FILE "callback-%zu.bin"

enum {
    FORMAT = 1,
    MAX_SCALE_EXPONENT = 126
};

_Static_assert(sizeof(ls_step_record) == 24 && sizeof(ls_validation_record) == 64,
               "the records are stored as they are");

static const char *const all_files[] = {STATE_FILE, "[!.]*", NULL};

static json_t *describe_order(const ls_trainer *trainer) {
    if (!trainer->sampler.custom || trainer->drawn_epoch < 0)
        return json_null();
    char hash[LS_HASH_TEXT_SIZE];
    ls_hash_text(hash, XXH3_128bits(trainer->sampler.order, trainer->sampler.epoch_size * sizeof(size_t)));
    return json_pack("{s:I, s:s}", "epoch", (json_int_t)trainer->drawn_epoch, "fingerprint", hash);
}

static ls_status stage_callbacks(ls_staging *staging, const ls_trainer *trainer, json_t *names) {
    for (const ls_callback *c = trainer->callbacks; c && c < trainer->callbacks + trainer->callback_count;
         c++) {
        if (!c->state_size)
            continue;
        char file[48];
        snprintf(file, sizeof file, CALLBACK_FILE, json_array_size(names));
        if (json_array_append_new(names, json_string(c->name)) != 0)
            return ls_fail_nomem();
        LS_TRY(ls_staging_add_bytes(staging, file, c->state, c->state_size));
    }
    return LS_OK;
}

static ls_status stage_all(ls_staging *staging, const ls_trainer *trainer, json_t *state) {
    const ls_history *history = &trainer->history;
    char hash[LS_HASH_TEXT_SIZE];
    LS_TRY(ls_stage_model(staging, trainer, false, hash));
    LS_TRY(ls_stage_tensors(staging, trainer, LS_TENSORS_OPTIMIZER, hash));
    if (trainer->monitor.best_weights && trainer->progress.best_step)
        LS_TRY(ls_stage_tensors(staging, trainer, LS_TENSORS_BEST, hash));
    LS_TRY(ls_staging_add_bytes(staging, STEPS_FILE, history->steps,
                                history->step_count * sizeof *history->steps));
    LS_TRY(ls_staging_add_bytes(staging, VALIDATIONS_FILE, history->validations,
                                history->validation_count * sizeof *history->validations));
    LS_TRY(stage_callbacks(staging, trainer, json_object_get(state, "callbacks")));
    LS_TRY(ls_stage_made_text(staging, STATE_FILE, ls_json_dump(state)));
    LS_TRY(ls_staging_commit(staging));
    return ls_checksums_write(staging->folder, STATE_FILE);
}

ls_status ls_checkpoint_write(const ls_trainer *trainer, const char *folder) {
    const ls_loss_scale *scale = &trainer->gradients.scale;
    json_t *state = json_pack(
        "{s:i, s:I, s:I, s:I, s:{s:I, s:I}, s:o, s:[]}", "format", FORMAT, "updates",
        (json_int_t)trainer->updater.updates, "validations", (json_int_t)trainer->history.validation_count,
        "open_epoch", (json_int_t)trainer->open_epoch, "loss_scale", "exponent", (json_int_t)scale->exponent,
        "good_steps", (json_int_t)scale->good_steps, "custom_order", describe_order(trainer), "callbacks");
    if (!state)
        return ls_fail_nomem();
    ls_staging staging;
    ls_status status = ls_staging_begin(&staging, folder, all_files);
    if (status == LS_OK)
        status = stage_all(&staging, trainer, state);
    ls_staging_end(&staging);
    json_decref(state);
    return status;
}

ls_status ls_checkpoint_verify(const char *folder) {
    return ls_checksums_verify(folder, STATE_FILE);
}

/* LS_ERR_FORMAT unless the file has exactly `size` bytes. Release *data with ls_free() either way. */
static ls_status read_exactly(const char *folder, const char *name, size_t size, char **data) {
    ls_path path;
    size_t found;
    *data = NULL;
    LS_TRY(ls_path_format(&path, "%s/%s", folder, name));
    LS_TRY(ls_read_file(path.text, INT32_MAX * sizeof(ls_validation_record), data, &found));
    return found == size ? LS_OK
                         : ls_fail(LS_ERR_FORMAT, "%s has %zu bytes, not %zu", path.text, found, size);
}

static ls_status read_history(ls_trainer *trainer, const char *folder, size_t validations) {
    ls_history *history = &trainer->history;
    size_t steps = (size_t)trainer->progress.step;
    char *bytes;
    ls_status status = read_exactly(folder, STEPS_FILE, steps * sizeof *history->steps, &bytes);
    ls_free(history->steps);
    history->steps = (void *)bytes;
    LS_TRY(status);
    history->step_count = history->step_capacity = steps;
    status = read_exactly(folder, VALIDATIONS_FILE, validations * sizeof *history->validations, &bytes);
    ls_free(history->validations);
    history->validations = (void *)bytes;
    LS_TRY(status);
    history->validation_count = history->validation_capacity = validations;
    if (steps) {
        const ls_step_record *last = &history->steps[steps - 1];
        trainer->progress.learning_rate = last->learning_rate;
        trainer->progress.grad_norm = last->grad_norm;
        trainer->progress.loss_scale = last->loss_scale;
    }
    return LS_OK;
}

static ls_status check_order(ls_trainer *trainer, const json_t *saved, const char *run_folder) {
    if (!json_is_object(saved) || !trainer->sampler.custom)
        return LS_OK;
    int64_t epoch = json_integer_value(json_object_get(saved, "epoch"));
    LS_REQUIRE(epoch >= 0);
    LS_TRY(ls_draw_epoch_on_all_ranks(trainer, epoch));
    json_t *now = describe_order(trainer);
    bool same = json_equal(now, saved);
    json_decref(now);
    return same ? LS_OK
                : ls_fail(LS_ERR_ARGUMENT,
                          "cannot resume the run in %s: the custom sampler now gives another order for epoch "
                          "%" PRId64,
                          run_folder, epoch);
}

static ls_status read_callback(const ls_callback *callback, const char *folder, size_t index) {
    char file[48], *bytes;
    snprintf(file, sizeof file, CALLBACK_FILE, index);
    ls_status status = read_exactly(folder, file, callback->state_size, &bytes);
    if (status == LS_OK)
        memcpy(callback->state, bytes, callback->state_size);
    ls_free(bytes);
    return status == LS_ERR_FORMAT
               ? ls_fail(LS_ERR_ARGUMENT, "the state of the callback \"%s\" has changed its size: %s",
                         callback->name, ls_last_error())
               : status;
}

/* The size of the list if it lacks the name. */
static size_t place_of(const json_t *names, const char *wanted) {
    size_t i = 0;
    for (const char *name; (name = json_string_value(json_array_get(names, i))) && strcmp(name, wanted) != 0;)
        i++;
    return i;
}

static ls_status read_callbacks(ls_trainer *trainer, const char *folder, const json_t *names) {
    size_t restored = 0;
    for (size_t c = 0; c < trainer->callback_count; c++) {
        const ls_callback *callback = &trainer->callbacks[c];
        if (!callback->name)
            continue;
        size_t i = place_of(names, callback->name);
        bool found = i < json_array_size(names);
        restored += found;
        LS_TRY(found ? read_callback(callback, folder, i)
                     : ls_warn(&trainer->warnings,
                               "%s has no state for the callback \"%s\", which starts afresh", folder,
                               callback->name));
    }
    if (restored == json_array_size(names))
        return LS_OK;
    return ls_warn(&trainer->warnings, "%s has the state of %zu callbacks, of which only %zu are in use",
                   folder, json_array_size(names), restored);
}

static ls_status read_all(ls_trainer *trainer, const char *folder, const char *run_folder, json_t *state,
                          const json_t *record) {
    json_int_t format = json_integer_value(json_object_get(state, "format"));
    if (format > FORMAT)
        return ls_fail(LS_ERR_UNSUPPORTED, "%s is in format %lld, from a newer lockstep than %s", folder,
                       format, ls_version());
    LS_TRY(ls_record_compare(trainer, record, run_folder));
    LS_TRY(ls_record_adopt(trainer, record, folder));
    json_int_t updates, validations, open_epoch, exponent, good_steps;
    json_t *order, *callbacks;
    bool whole;
    LS_TRY(ls_json_unpack(&whole, state, "{s:I, s:I, s:I, s:{s:I, s:I}, s:o, s:o}", "updates", &updates,
                          "validations", &validations, "open_epoch", &open_epoch, "loss_scale", "exponent",
                          &exponent, "good_steps", &good_steps, "custom_order", &order, "callbacks",
                          &callbacks));
    if (!whole ||
        LS_MAX(LS_MAX((uint64_t)updates, (uint64_t)validations),
               LS_MAX((uint64_t)good_steps, (uint64_t)open_epoch)) > (uint64_t)trainer->progress.step + 1 ||
        exponent < -MAX_SCALE_EXPONENT || exponent > MAX_SCALE_EXPONENT)
        return ls_fail(LS_ERR_FORMAT, "%s/" STATE_FILE " is incomplete or inconsistent", folder);
    LS_TRY(check_order(trainer, order, run_folder));
    trainer->updater.updates = updates;
    trainer->open_epoch = open_epoch;
    trainer->gradients.scale = (ls_loss_scale){exponent, good_steps};

    LS_TRY(read_history(trainer, folder, (size_t)validations));
    ls_monitor_review(trainer);
    LS_TRY(ls_load_tensors(trainer, ls_trained_tensors(trainer), folder));
    LS_TRY(ls_load_tensors(trainer, LS_TENSORS_OPTIMIZER, folder));
    if (trainer->monitor.best_weights && trainer->progress.best_step)
        LS_TRY(ls_load_tensors(trainer, LS_TENSORS_BEST, folder));
    return read_callbacks(trainer, folder, callbacks);
}

ls_status ls_checkpoint_read(ls_trainer *trainer, const char *folder, const char *run_folder) {
    json_t *state, *record = NULL;
    LS_TRY(ls_json_load(&state, folder, STATE_FILE, JSON_OBJECT, true));
    ls_status status = ls_json_load(&record, folder, LS_RECORD_FILE, JSON_OBJECT, true);
    if (status == LS_OK)
        status = read_all(trainer, folder, run_folder, state, record);
    json_decref(record);
    json_decref(state);
    return status;
}
