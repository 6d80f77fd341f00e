/* AdamW with PyTorch's formula and constants. One pass clips, updates and repacks a parameter. */
#ifndef LS_OPTIM_ADAMW_H
#define LS_OPTIM_ADAMW_H

#include "runtime/weights.h"

#define LS_ADAM_BETA1 0.9
#define LS_ADAM_BETA2 0.999
#define LS_ADAM_EPSILON 1e-8

typedef struct ls_moments {
    ls_operand mean, variance;
} ls_moments;

typedef struct ls_adamw {
    ls_device *device;
    const ls_weights *weights;
    bool fuse;
    ls_heap heap;
    ls_moments *moments; /* for each parameter */
    ls_operand steps;    /* two ls_adamw_step: without weight decay, and with it */
    uint64_t updates;
} ls_adamw;

/* Release *adamw with ls_adamw_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_adamw_create(ls_adamw *adamw, ls_device *device, const ls_weights *weights,
                                       bool fuse);
void ls_adamw_release(ls_adamw *adamw);

/* Applies each LS_VIEW_GRADIENT, times the float at `clip`. */
LS_NODISCARD ls_status ls_adamw_update(ls_adamw *adamw, double learning_rate, double weight_decay,
                                       ls_operand clip);

#endif
