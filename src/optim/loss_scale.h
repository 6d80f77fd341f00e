/* Dynamic loss scaling, by the rule of PyTorch's GradScaler. */
#ifndef LS_OPTIM_LOSS_SCALE_H
#define LS_OPTIM_LOSS_SCALE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    LS_FIRST_SCALE_EXPONENT = 16,
    LS_MIN_SCALE_EXPONENT = 0, /* an overflow here is the model's fault, not the scale's */
    LS_MAX_SCALE_EXPONENT = 60,
    LS_SCALE_GROWTH_STEPS = 2000
};

/* Under f16 the loss is multiplied by 2^exponent, which keeps small gradients from vanishing. */
typedef struct ls_loss_scale {
    int64_t exponent;
    int64_t good_steps; /* since the exponent last changed */
} ls_loss_scale;

static inline void ls_loss_scale_update(ls_loss_scale *scale, bool overflowed) {
    if (overflowed)
        *scale = (ls_loss_scale){scale->exponent - 1, 0};
    else if (scale->good_steps < LS_SCALE_GROWTH_STEPS - 1)
        scale->good_steps++;
    else
        *scale = (ls_loss_scale){scale->exponent + (scale->exponent < LS_MAX_SCALE_EXPONENT), 0};
}

#endif
