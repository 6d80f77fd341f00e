/* A run's checkpoints, as checkpoints/step-N in its folder. Each appears, and goes, in one rename. The caller
 * holds the folder's lock. */
#ifndef LS_TRAIN_SHELF_H
#define LS_TRAIN_SHELF_H

#include "train/trainer.h"

#define LS_SHELF "checkpoints"

/* The latest step below `limit` that has a checkpoint; -1 for none. */
LS_NODISCARD ls_status ls_shelf_find(const char *folder, int64_t limit, int64_t *latest);

/* The same, and -1 too if the shelf cannot be read: only for where that loses nothing. */
int64_t ls_shelf_latest(const char *folder, int64_t limit);

/* Whether it looks like lockstep's, whole or not. */
bool ls_shelf_is_marked(const char *folder, int64_t step);

/* Loads the newest that is whole, if there is one, and only then sets the damaged ones aside, with a warning.
 */
LS_NODISCARD ls_status ls_shelf_resume(ls_trainer *trainer, const char *folder);

/* It replaces one of the same step. */
LS_NODISCARD ls_status ls_shelf_add(ls_trainer *trainer, const char *folder);

/* Removes all but the newest `keep`, and whatever a crash left half written. */
void ls_shelf_prune(const char *folder, size_t keep);

/* The same, and the damaged ones too. */
void ls_shelf_clear(const char *folder, size_t keep);

#endif
