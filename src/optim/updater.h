/* An optimizer over a graph's parameters: it takes a batch's gradient, and leaves the packed copies fresh. */
#ifndef LS_OPTIM_UPDATER_H
#define LS_OPTIM_UPDATER_H

#include "optim/descent.h"
#include "optim/gradients.h"

/* For each saved tensor of a parameter. */
typedef struct ls_parameter_rates {
    double learning_rate[LS_MAX_PARTS], weight_decay[LS_MAX_PARTS];
} ls_parameter_rates;

/* Set the fields above the gap, zero the rest, and call ls_updater_prepare(). */
typedef struct ls_updater {
    ls_gradients *gradients; /* prepared */
    ls_update_rule rule;
    const ls_parameter_rates *rates; /* for each parameter */
    bool fuse;

    /* With the gradients' loss scale, these three are all that a checkpoint needs. A rank touches only its
     * own rows of a state, and the rest cost no memory. */
    const char *state_names[LS_MAX_STATES]; /* NULL past the last */
    ls_operand (*states)[LS_MAX_STATES];    /* f32, shaped as each parameter; absent if it is not trained */
    int64_t updates;

    ls_heap heap;
    ls_descent descent;
} ls_updater;

LS_NODISCARD ls_status ls_updater_prepare(ls_updater *updater);
void ls_updater_release(ls_updater *updater);

/* Applies the latest gradients at `schedule` times each learning rate or, if they overflowed, only lowers the
 * loss scale. Frozen tensors are left alone. */
LS_NODISCARD ls_status ls_updater_step(ls_updater *updater, double schedule);

#endif
