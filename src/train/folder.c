/* A run's life in its folder: starting or resuming, checkpoints, and the end. */
#include "core/float_env.h"
#include "core/options.h"
#include "formats/checksums.h"
#include "train/record.h"
#include "train/save.h"
#include "train/shelf.h"
#include "train/tensors.h"

enum {
    FEWEST_CHECKPOINTS = 2 /* one to fall back on */
};

void ls_folder_options_init(ls_folder_options *options, size_t size) {
    ls_options_init(options, size, &(ls_folder_options){0}, sizeof(ls_folder_options));
}

static ls_status adopt_finished_run(ls_trainer *trainer, const json_t *record) {
    const char *folder = trainer->folder.path;
    const char *wanted = json_string_value(json_object_get(json_object_get(record, "result"), "weights_hash"));
    ls_path weights;
    char hash[LS_HASH_TEXT_SIZE];
    LS_TRY(ls_path_format(&weights, "%s/model.safetensors", folder));
    LS_TRY(ls_hash_file(weights.text, hash));
    if (!wanted || strcmp(hash, wanted) != 0)
        return ls_fail(LS_ERR_EXISTS, "the run in %s has finished, but %s is not the file that it wrote", folder, weights.text);
    LS_TRY(ls_record_adopt(trainer, record, folder));
    LS_TRY(ls_load_tensors(trainer, LS_TENSORS_WEIGHTS, folder));
    memcpy(trainer->weights_hash, hash, sizeof hash);
    trainer->progress.finished = true;
    return LS_OK;
}

/* Loads what there is to continue from, and fails if starting afresh would cost something that the options do not
 * give up. `record` is the folder's, if it has one. */
static ls_status take_over(ls_trainer *trainer, const ls_folder_options *options, const json_t *record) {
    const char *folder = trainer->folder.path;
    bool holds_model = ls_holds_model(folder), finished = holds_model && ls_record_is_finished(record);
    int64_t latest = ls_shelf_latest(folder, INT64_MAX);
    if (options->resume && finished) {
        ls_status status = ls_record_compare(trainer, record, folder);
        if (status == LS_OK)
            status = adopt_finished_run(trainer, record);
        bool is_another = status == LS_ERR_ARGUMENT || status == LS_ERR_EXISTS;
        if (!is_another || (latest < 0 && !options->overwrite))
            return status;
    }
    if (options->resume && latest >= 0)
        return ls_shelf_resume(trainer, folder);
    if (options->overwrite)
        return LS_OK;
    if (latest >= 0 && !finished)
        return ls_fail(LS_ERR_EXISTS, "%s holds an unfinished run, with a checkpoint at step %" PRId64, folder, latest);
    bool left_by_a_run = trainer->folder.lock.abandoned || (record && !ls_record_is_finished(record));
    return left_by_a_run && !holds_model ? LS_OK : ls_refuse_existing(folder);
}

static ls_status write_live_record(const ls_trainer *trainer) {
    char *text = ls_record_text(trainer, NULL, false);
    ls_status status = text ? ls_replace_file(trainer->folder.live, LS_RECORD_FILE, text, strlen(text)) : ls_fail_nomem();
    ls_free(text);
    return status;
}

/* Of a run that was replacing a model. */
static void remove_live_files_on_shelf(const char *folder) {
    ls_path shelf;
    json_t *record = ls_path_format(&shelf, "%s/" LS_SHELF, folder) == LS_OK ? ls_record_load(shelf.text) : NULL;
    if (record)
        ls_remove_matching(shelf.text, (const char *const[]){LS_LOG_FILES, LS_RECORD_FILE, NULL});
    json_decref(record);
}

/* Once the model is saved. */
static void tidy(ls_run_folder *folder) {
    ls_staging_remove_leftovers(folder->path);
    remove_live_files_on_shelf(folder->path);
    ls_shelf_clear(folder->path, folder->keep_checkpoints);
    folder->lock.abandoned = false;
}

static ls_status go_live(ls_trainer *trainer, bool resume) {
    ls_run_folder *folder = &trainer->folder;
    if (!resume)
        ls_shelf_clear(folder->path, 0);
    ls_shelf_prune(folder->path, SIZE_MAX);
    LS_TRY(ls_check_room_for_model(trainer, folder->path));
    if (!(folder->live = ls_format("%s%s", folder->path, ls_holds_model(folder->path) ? "/" LS_SHELF : "")))
        return ls_fail_nomem();
    LS_TRY(ls_make_folders(folder->live));
    LS_TRY(write_live_record(trainer));
    folder->lock.abandoned = false; /* the record now says whose the files are */
    return ls_logs_open(&folder->logs, folder->live, &trainer->history);
}

static ls_status open_folder(ls_trainer *trainer, const char *path, const ls_folder_options *options) {
    ls_run_folder *folder = &trainer->folder;
    folder->keep_checkpoints = (size_t)options->keep_checkpoints;
    if (!(folder->path = ls_format("%s", path)))
        return ls_fail_nomem();
    LS_TRY(ls_lock_take(&folder->lock, path));
    json_t *record = ls_record_load(path);
    ls_status status = take_over(trainer, options, record);
    json_decref(record);
    LS_TRY(status);
    if (!trainer->progress.finished)
        return go_live(trainer, options->resume);
    if (folder->lock.abandoned)
        tidy(folder);
    return LS_OK;
}

ls_status ls_trainer_open(ls_trainer *trainer, const char *folder, const ls_folder_options *options) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    LS_REQUIRE(folder && *folder);
    ls_folder_options known = {0};
    LS_TRY(ls_options_read(&known, sizeof known, options, "ls_folder_options"));
    LS_REQUIRE(known.keep_checkpoints >= 0);
    if (trainer->folder.path || trainer->progress.step > 0 || trainer->progress.finished || trainer->history.steps)
        return ls_fail(LS_ERR_ARGUMENT, "a trainer opens one folder, before its first step");
    ls_metrics_free(trainer->metrics);
    trainer->metrics = NULL;
    fenv_t callers = ls_float_env_enter();
    ls_status status = open_folder(trainer, folder, &known);
    if (status != LS_OK) {
        trainer->broken = true;
        ls_run_folder_close(&trainer->folder);
    }
    return ls_trainer_leave(trainer, &callers, status);
}

static ls_status checkpoint(ls_trainer *trainer) {
    ls_run_folder *folder = &trainer->folder;
    ls_status status = ls_shelf_add(trainer, folder->path);
    if (status != LS_OK && trainer->progress.checkpoint_step >= 0)
        return ls_fail(status, "%s; the checkpoint of step %" PRId64 " is intact", ls_last_error(), trainer->progress.checkpoint_step);
    LS_TRY(status);
    ls_shelf_prune(folder->path, LS_MAX(folder->keep_checkpoints, (size_t)FEWEST_CHECKPOINTS));
    LS_TRY(write_live_record(trainer));
    return ls_logs_append(&folder->logs, &trainer->history, true);
}

ls_status ls_trainer_checkpoint(ls_trainer *trainer) {
    LS_REQUIRE(trainer);
    if (!trainer->folder.path)
        return ls_fail(LS_ERR_ARGUMENT, "a checkpoint needs a folder from ls_trainer_open()");
    trainer->wants_checkpoint = trainer->in_callback;
    if (trainer->in_callback || trainer->progress.finished || trainer->progress.checkpoint_step == trainer->progress.step)
        return LS_OK;
    fenv_t callers = ls_float_env_enter();
    return ls_trainer_leave(trainer, &callers, checkpoint(trainer));
}

static ls_status finish(ls_trainer *trainer) {
    ls_run_folder *folder = &trainer->folder;
    ls_trainer_stop(trainer);
    trainer->has_gradient = false;
    if (folder->keep_checkpoints)
        LS_TRY(ls_trainer_checkpoint(trainer));
    LS_TRY(ls_monitor_restore_weights(trainer));
    if (folder->path) {
        LS_TRY(ls_logs_append(&folder->logs, &trainer->history, false));
        LS_TRY(ls_save_model(trainer, folder->path, true));
        ls_logs_close(&folder->logs);
        tidy(folder);
    }
    trainer->progress.finished = true;
    return LS_OK;
}

ls_status ls_trainer_finish(ls_trainer *trainer) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    if (trainer->progress.finished)
        return LS_OK;
    fenv_t callers = ls_float_env_enter();
    return ls_trainer_leave(trainer, &callers, finish(trainer));
}

ls_status ls_run_folder_log_failure(ls_trainer *trainer, ls_status failure) {
    char *message = ls_format("%s", ls_last_error());
    if (message && ls_logs_append(&trainer->folder.logs, &trainer->history, true) != LS_OK)
        ls_set_error("%s", message);
    ls_free(message);
    return failure;
}

void ls_run_folder_close(ls_run_folder *folder) {
    ls_logs_close(&folder->logs);
    ls_lock_release(&folder->lock);
    ls_free(folder->path);
    ls_free(folder->live);
    *folder = (ls_run_folder){0};
}
