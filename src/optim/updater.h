/* An optimizer over a graph's parameters: it takes a batch's gradient, and leaves the packed copies fresh. */
#ifndef LS_OPTIM_UPDATER_H
#define LS_OPTIM_UPDATER_H

#include "formats/json.h"
#include "optim/gradients.h"

#include <lockstep/optimizer.h>

/* An optimizer, with its settings checked and complete. */
typedef struct ls_update_rule {
    const char *name; /* static */
    ls_optimizer_options options;
} ls_update_rule;

/* `options` may be NULL. */
LS_NODISCARD ls_status ls_update_rule_choose(ls_update_rule *rule, const char *name,
                                             const ls_optimizer_options *options);

/* The name, as "optimizer", and the settings that it reads. NULL if memory runs out. */
json_t *ls_update_rule_describe(const ls_update_rule *rule);

/* For each saved tensor of a parameter. */
typedef struct ls_parameter_rates {
    double learning_rate[LS_MAX_PARTS], weight_decay[LS_MAX_PARTS];
} ls_parameter_rates;

enum {
    LS_MAX_STATES = 2
};

/* Set the fields above the gap, zero the rest, and call ls_updater_prepare(). */
typedef struct ls_updater {
    ls_gradients *gradients; /* prepared */
    ls_update_rule rule;
    const ls_parameter_rates *rates; /* for each parameter */
    bool fuse;

    /* With the gradients' loss scale, these three are all that a checkpoint needs. */
    const char *state_names[LS_MAX_STATES]; /* NULL past the last */
    ls_operand (*states)[LS_MAX_STATES];    /* f32, shaped as each parameter; absent if it is not trained */
    int64_t updates;

    ls_heap heap;
    ls_adamw_step *steps;    /* the latest update's constants, */
    ls_operand device_steps; /* and their copy on the device */
} ls_updater;

LS_NODISCARD ls_status ls_updater_prepare(ls_updater *updater);
void ls_updater_release(ls_updater *updater);

/* Applies the latest gradients at `schedule` times each learning rate or, if they overflowed, only lowers the
 * loss scale. Frozen tensors are left alone. */
LS_NODISCARD ls_status ls_updater_step(ls_updater *updater, double schedule);

#endif
