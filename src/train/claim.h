/* What a run may do with the contents of its folder. docs/checkpoints.md has the table. */
#ifndef LS_TRAIN_CLAIM_H
#define LS_TRAIN_CLAIM_H

#include "train/trainer.h"

typedef enum ls_claim {
    LS_CLAIM_CONTINUED, /* any checkpoints are this run's, and the newest whole one is loaded */
    LS_CLAIM_REPLACED,  /* any checkpoints are to be discarded */
    LS_CLAIM_FINISHED,
    LS_CLAIM_FINISHED_UNTIDY /* it was killed between saving its model and removing its checkpoints */
} ls_claim;

/* The trainer holds the folder's lock. It fails if going on would cost something that the options do not give
 * up. */
LS_NODISCARD ls_status ls_claim_folder(ls_trainer *trainer, const ls_folder_options *options,
                                       ls_claim *claim);

#endif
