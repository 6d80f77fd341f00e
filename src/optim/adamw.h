/* AdamW with PyTorch's formula and constants. One pass clips, updates and repacks a parameter. */
#ifndef LS_OPTIM_ADAMW_H
#define LS_OPTIM_ADAMW_H

#include "runtime/weights.h"

#define LS_ADAM_BETA1 0.9
#define LS_ADAM_BETA2 0.999
#define LS_ADAM_EPSILON 1e-8

/* One parameter's settings, which the caller fills in, and its state. */
typedef struct ls_adamw_entry {
    double learning_rate, weight_decay;
    ls_operand mean, variance;
} ls_adamw_entry;

typedef struct ls_adamw {
    ls_device *device;
    const ls_weights *weights;
    bool fuse;
    ls_heap heap;
    ls_adamw_entry *entries; /* for each parameter */
    ls_adamw_step *steps;    /* likewise: the latest update's constants, */
    ls_operand device_steps; /* and their copy on the device */
    uint64_t updates;
} ls_adamw;

/* Release *adamw with ls_adamw_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_adamw_create(ls_adamw *adamw, ls_device *device, const ls_weights *weights,
                                       bool fuse);
void ls_adamw_release(ls_adamw *adamw);

/* Applies each LS_VIEW_GRADIENT times the float at `clip`, at `schedule` times each learning rate. */
LS_NODISCARD ls_status ls_adamw_update(ls_adamw *adamw, double schedule, ls_operand clip);

#endif
