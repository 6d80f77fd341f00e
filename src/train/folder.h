/* The folder that a run has opened. */
#ifndef LS_TRAIN_FOLDER_H
#define LS_TRAIN_FOLDER_H

#include "core/lock.h"
#include "train/logs/logs.h"

#include <lockstep/trainer.h>

/* All zeros is none. Ranks other than the first never touch it, and have only its path and keep_checkpoints.
 */
typedef struct ls_run_folder {
    char *path;
    char *live; /* where run.json and the logs are until the end: the same, unless an old model is there */
    ls_lock lock;
    ls_logs logs;
    bool logs_failed; /* and there has been a warning */
    size_t keep_checkpoints;
} ls_run_folder;

/* Brings the logs up to date. */
LS_NODISCARD ls_status ls_run_folder_log(ls_trainer *trainer, bool redraw_chart);

/* The same, so that they show what led to a failure, which it passes on. */
ls_status ls_run_folder_log_failure(ls_trainer *trainer, ls_status failure);

void ls_run_folder_close(ls_run_folder *folder);

#endif
