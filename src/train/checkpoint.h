/* One checkpoint: a model folder, with all else that a run needs to continue. docs/checkpoints.md has the
 * format. */
#ifndef LS_TRAIN_CHECKPOINT_H
#define LS_TRAIN_CHECKPOINT_H

#include "train/trainer.h"

/* Writes and syncs it in `folder`, which does not exist yet. */
LS_NODISCARD ls_status ls_checkpoint_write(const ls_trainer *trainer, const char *folder);

/* LS_ERR_FORMAT if it is damaged. */
LS_NODISCARD ls_status ls_checkpoint_verify(const char *folder);

/* Checks that a verified checkpoint is of the trainer's run, and loads it. Messages about that name
 * `run_folder`. */
LS_NODISCARD ls_status ls_checkpoint_read(ls_trainer *trainer, const char *folder, const char *run_folder);

#endif
