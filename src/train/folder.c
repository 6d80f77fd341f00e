/* A run's life in its folder: starting or resuming, checkpoints, and the end. */
#include "core/float_env.h"
#include "core/options.h"
#include "train/claim.h"
#include "train/errands.h"
#include "train/record.h"
#include "train/save.h"
#include "train/shelf.h"

#include <sys/statvfs.h>
#include <unistd.h>

enum {
    FEWEST_CHECKPOINTS = 2 /* one to fall back on */
};

void ls_folder_options_init(ls_folder_options *options, size_t size) {
    ls_options_init(options, size, &(ls_folder_options){0}, sizeof(ls_folder_options));
}

static ls_status write_live_record(const ls_trainer *trainer) {
    char *text = ls_record_text(trainer, NULL, false);
    ls_status status =
        text ? ls_replace_file(trainer->folder.live, LS_RECORD_FILE, text, strlen(text)) : ls_fail_nomem();
    ls_free(text);
    return status;
}

/* Of a run that was replacing a model. */
static void remove_live_files_on_shelf(const char *folder) {
    ls_path shelf;
    json_t *record = NULL;
    if (ls_path_format(&shelf, "%s/" LS_SHELF, folder) == LS_OK &&
        ls_record_load(&record, shelf.text) == LS_OK && record)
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

static ls_status warn_of_little_room(ls_trainer *trainer) {
    const ls_run_folder *folder = &trainer->folder;
    size_t copies = 1 + trainer->course.recipe.keep_best, bytes = 0;
    for (size_t state = 0; state < LS_MAX_STATES; state++)
        copies += trainer->updater.state_names[state] != NULL;
    for (size_t i = 0; i < trainer->weights.count; i++)
        bytes += ls_parameter_size(trainer->weights.list[i].parameter) * sizeof(float) * copies;
    size_t most = LS_MAX(folder->keep_checkpoints, (size_t)FEWEST_CHECKPOINTS) + 1, missing = most;
    for (int64_t step = INT64_MAX; missing > 1 && (step = ls_shelf_latest(folder->path, step)) >= 0;)
        missing--;
    struct statvfs disk;
    if (statvfs(folder->path, &disk) != 0 || disk.f_blocks == 0 ||
        disk.f_bavail * disk.f_frsize >= missing * bytes)
        return LS_OK;
    return ls_warn(&trainer->warnings,
                   "%s has %zu MiB free, and may need room for %zu checkpoints of %zu MiB each; the run "
                   "stops if one does not fit",
                   folder->path, (size_t)(disk.f_bavail * disk.f_frsize >> 20), most,
                   ls_ceil_div(bytes, 1 << 20));
}

static ls_status go_live(ls_trainer *trainer, bool discard_checkpoints) {
    ls_run_folder *folder = &trainer->folder;
    ls_shelf_prune(folder->path, SIZE_MAX);
    LS_TRY(ls_check_room_for_model(trainer, folder->path));
    if (discard_checkpoints)
        ls_shelf_clear(folder->path, 0);
    LS_TRY(warn_of_little_room(trainer));
    if (!(folder->live = ls_format("%s%s", folder->path, ls_holds_model(folder->path) ? "/" LS_SHELF : "")))
        return ls_fail_nomem();
    LS_TRY(ls_make_folders(folder->live));
    LS_TRY(write_live_record(trainer));
    folder->lock.abandoned = false; /* the record now says whose the files are */
    return ls_logs_open(&folder->logs, folder->live, &trainer->history);
}

static ls_status take_folder(ls_trainer *trainer, const void *options) {
    ls_run_folder *folder = &trainer->folder;
    LS_TRY(ls_lock_take(&folder->lock, folder->path));
    ls_claim claim;
    LS_TRY(ls_claim_folder(trainer, options, &claim));
    if (claim == LS_CLAIM_FINISHED_UNTIDY)
        tidy(folder);
    return trainer->progress.finished ? LS_OK : go_live(trainer, claim == LS_CLAIM_REPLACED);
}

static ls_status open_folder(ls_trainer *trainer, const char *path, const ls_folder_options *options) {
    trainer->folder.keep_checkpoints = (size_t)options->keep_checkpoints;
    /* The program may change its directory during the run. This user may not be able to reach it from "/". */
    ls_path here;
    bool anchors = *path != '/' && getcwd(here.text, sizeof here.text) && ls_is_folder(here.text);
    trainer->folder.path =
        anchors ? ls_format("%s/%s", here.text[1] ? here.text : "", path) : ls_format("%s", path);
    if (!trainer->folder.path)
        return ls_fail_nomem();
    LS_TRY(ls_on_first_rank(trainer, take_folder, options));
    return ls_team_catch_up(trainer);
}

ls_status ls_trainer_open(ls_trainer *trainer, const char *folder, const ls_folder_options *options) {
    LS_TRY(ls_trainer_check_free(trainer, __func__));
    LS_REQUIRE(folder && *folder);
    ls_folder_options known = {0};
    LS_TRY(ls_options_read(&known, sizeof known, options, "ls_folder_options"));
    LS_REQUIRE(known.keep_checkpoints >= 0);
    if (trainer->folder.path || trainer->progress.step > 0 || trainer->progress.finished ||
        trainer->history.steps)
        return ls_fail(LS_ERR_ARGUMENT, "a trainer opens one folder, before its first step");
    ls_metrics_free(trainer->metrics);
    trainer->metrics = NULL;
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_trainer_leave(trainer, &callers, open_folder(trainer, folder, &known));
    if (status != LS_OK) {
        trainer->broken = true;
        ls_run_folder_close(&trainer->folder);
    }
    return status;
}

/* The logs can be written again from the history, so failing to write them is no reason to lose a run. */
static ls_status bear(ls_trainer *trainer, ls_status status) {
    if (status == LS_OK || trainer->folder.logs_failed)
        return LS_OK;
    trainer->folder.logs_failed = true;
    return ls_warn(&trainer->warnings, "%s; training goes on, and the logs will catch up if they can",
                   ls_last_error());
}

ls_status ls_run_folder_log(ls_trainer *trainer, bool redraw_chart) {
    return bear(trainer, ls_logs_append(&trainer->folder.logs, &trainer->history, redraw_chart));
}

static ls_status write_checkpoint(ls_trainer *trainer, const void *unused) {
    (void)unused;
    ls_run_folder *folder = &trainer->folder;
    ls_status status = ls_shelf_add(trainer, folder->path);
    if (status != LS_OK && trainer->progress.checkpoint_step >= 0)
        return ls_fail(status, "%s; the checkpoint of step %" PRId64 " is intact", ls_last_error(),
                       trainer->progress.checkpoint_step);
    LS_TRY(status);
    ls_shelf_prune(folder->path, LS_MAX(folder->keep_checkpoints, (size_t)FEWEST_CHECKPOINTS));
    LS_TRY(bear(trainer, write_live_record(trainer)));
    return ls_run_folder_log(trainer, true);
}

ls_status ls_trainer_checkpoint(ls_trainer *trainer) {
    LS_REQUIRE(trainer);
    if (!trainer->folder.path)
        return ls_fail(LS_ERR_ARGUMENT, "a checkpoint needs a folder from ls_trainer_open()");
    trainer->wants_checkpoint = trainer->in_callback;
    if (trainer->in_callback || trainer->progress.finished)
        return LS_OK;
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_on_first_rank(trainer, write_checkpoint, NULL);
    if (status == LS_OK)
        trainer->progress.checkpoint_step = trainer->progress.step;
    return ls_trainer_leave(trainer, &callers, status);
}

static ls_status write_model(ls_trainer *trainer, const void *unused) {
    (void)unused;
    ls_run_folder *folder = &trainer->folder;
    LS_TRY(ls_run_folder_log(trainer, false));
    LS_TRY(ls_save_model(trainer, folder->path, true));
    ls_logs_close(&folder->logs);
    tidy(folder);
    return LS_OK;
}

static ls_status finish(ls_trainer *trainer) {
    ls_run_folder *folder = &trainer->folder;
    ls_trainer_stop(trainer);
    trainer->has_gradient = false;
    if (folder->keep_checkpoints && trainer->progress.checkpoint_step != trainer->progress.step)
        LS_TRY(ls_trainer_checkpoint(trainer));
    LS_TRY(ls_monitor_restore_weights(trainer));
    if (folder->path) {
        LS_TRY(ls_on_first_rank(trainer, write_model, NULL));
        ls_ranks_broadcast(trainer->layout.ranks, trainer->weights_hash, sizeof trainer->weights_hash, 0);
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
