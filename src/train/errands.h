/* Only the first rank reads and writes a run's folder. Meanwhile the others stand by, and it calls on them
 * for what it lacks: their rows of the optimizer's state, and their part in drawing an epoch. */
#ifndef LS_TRAIN_ERRANDS_H
#define LS_TRAIN_ERRANDS_H

#include "train/trainer.h"

/* Every rank calls it, the first does `work`, and all get its outcome. */
LS_NODISCARD ls_status ls_on_first_rank(ls_trainer *trainer,
                                        ls_status (*work)(ls_trainer *trainer, const void *argument),
                                        const void *argument);

/* Some rows of one of a parameter's optimizer states, as a range of elements. */
typedef struct ls_state_span {
    size_t parameter, state;
    ls_range elements;
} ls_state_span;

/* These three are for such work. A state can only be stored in a trainer that has not stepped. */
LS_NODISCARD ls_status ls_fetch_state(const ls_trainer *trainer, ls_state_span span, float *values);
LS_NODISCARD ls_status ls_store_state(ls_trainer *trainer, ls_state_span span, float *values);
LS_NODISCARD ls_status ls_draw_epoch_on_all_ranks(ls_trainer *trainer, int64_t epoch);

#endif
