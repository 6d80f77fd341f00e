/* The optimizers' kernels. docs/optimizers.md has their formulas. */
#ifndef LS_KERNELS_UPDATE_H
#define LS_KERNELS_UPDATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LS_MAX_STATES = 2
};

/* One tensor's constants in one step. */
typedef struct ls_update_step {
    float rescale, limit; /* the gradient is multiplied by the first, then clipped to the second unless 0 */
    float weight_decay;   /* this much of the weights joins the gradient or, in LAMB, the direction */
    float shrink;         /* Adam multiplies the weights by this: AdamW's 1 - lr * weight decay */
    float step_size;      /* lr, times the trust ratio or over Adam's 1 - beta1^t */
    float momentum;
    bool nesterov, rate_in_buffer;
    float beta2, one_minus_beta1, one_minus_beta2, epsilon;
    float mean_scale;     /* 1 / (1 - beta1^t) */
    float variance_scale; /* 1 / sqrt(1 - beta2^t) */
} ls_update_step;

/* `n` elements of a tensor. */
typedef struct ls_update_span {
    float *weights;
    float *states[LS_MAX_STATES]; /* SGD has none without momentum; to LAMB, none is all zeros */
    const float *gradient;        /* NULL is all zeros */
    size_t n;
} ls_update_span;

/* Sums of squares, reduced as a row is. */
typedef struct ls_trust_squares {
    float weights, direction;
} ls_trust_squares;

typedef struct ls_update_kernels {
    void (*sgd)(const ls_update_span *span, const ls_update_step *step);
    void (*adam)(const ls_update_span *span, const ls_update_step *step);
    /* The direction is the rescaled gradient. It changes nothing. */
    ls_trust_squares (*lars_measure)(const ls_update_span *span, const ls_update_step *step);
    /* The first of these advances the moments, and the second the weights. */
    ls_trust_squares (*lamb_measure)(const ls_update_span *span, const ls_update_step *step);
    void (*lamb_apply)(const ls_update_span *span, const ls_update_step *step);
    /* The bits of the largest magnitude. A NaN is larger than any number. */
    uint32_t (*largest)(const float *x, size_t n);
} ls_update_kernels;

#endif
