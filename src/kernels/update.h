/* The optimizers' kernels. */
#ifndef LS_KERNELS_UPDATE_H
#define LS_KERNELS_UPDATE_H

#include <stddef.h>

typedef struct ls_adamw_step {
    float beta2, one_minus_beta1, one_minus_beta2, epsilon;
    float step_size;      /* lr / (1 - beta1^t) */
    float variance_scale; /* 1 / sqrt(1 - beta2^t) */
    float decay;          /* 1 - lr * weight decay */
} ls_adamw_step;

typedef struct ls_update_kernels {
    /* The gradient is first multiplied by `clip`. A NULL gradient is all zeros. */
    void (*adamw)(float *weights, float *mean, float *variance, const float *gradient, size_t n,
                  const ls_adamw_step *step, float clip);
} ls_update_kernels;

#endif
