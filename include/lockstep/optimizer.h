/* Optimizers. */
#ifndef LOCKSTEP_OPTIMIZER_H
#define LOCKSTEP_OPTIMIZER_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

/* The settings that all tensors share. Each optimizer reads those that concern it. */
typedef struct ls_optimizer_options {
    size_t size;              /* set by ls_optimizer_options_init() */
    double momentum;          /* sgd and lars */
    double beta1, beta2;      /* adam, adamw and lamb */
    double epsilon;           /* LS_AUTO: the optimizer's usual one */
    double trust_coefficient; /* lars */
    double max_grad_value;    /* clips each element of the rescaled gradient; 0: no clipping */
    bool nesterov;
    bool mxnet_momentum; /* the buffer holds the step, learning rate included */
} ls_optimizer_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_optimizer_options_init(ls_optimizer_options *options, size_t size);

LS_END_DECLS

#endif
