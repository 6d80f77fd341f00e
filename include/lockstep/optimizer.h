/* Optimizers: their settings, and their use on arrays of your own. */
#ifndef LOCKSTEP_OPTIMIZER_H
#define LOCKSTEP_OPTIMIZER_H

#include <lockstep/layout.h>

LS_BEGIN_DECLS

/* The settings that all tensors share. An optimizer refuses a change to one that is marked for others. */
typedef struct ls_optimizer_options {
    size_t size;              /* set by ls_optimizer_options_init() */
    double momentum;          /* sgd and lars */
    double beta1, beta2;      /* adam, adamw and lamb */
    double epsilon;           /* all but sgd. LS_AUTO: the optimizer's usual one */
    double trust_coefficient; /* lars */
    double max_grad_value;    /* clips each element of the rescaled gradient; 0: no clipping */
    bool nesterov;            /* sgd and lars */
    bool mxnet_momentum; /* sgd: the buffer holds the step, learning rate included, as lars's always does */
    bool no_master_weights; /* keep no f32 copy of a 16-bit array, and so lose steps below its last place */
} ls_optimizer_options;

/* Fills in the defaults. Pass sizeof *options. */
LS_API void ls_optimizer_options_init(ls_optimizer_options *options, size_t size);

/* The settings of one step. */
typedef struct ls_optimizer_rates {
    size_t size; /* set by ls_optimizer_rates_init() */
    double learning_rate, weight_decay;
    const double *learning_rates, *weight_decays; /* one for each tensor, instead of the above; or NULL */
    double rescale; /* multiplies every gradient: to undo a loss scale, or to clip the norm */
} ls_optimizer_rates;

/* A learning rate of 0.001, no decay and no rescaling. Pass sizeof *rates. */
LS_API void ls_optimizer_rates_init(ls_optimizer_rates *rates, size_t size);

/* A tensor's elements, end to end, in f32, bf16 or f16. */
typedef struct ls_float_array {
    void *data;
    size_t count;
    ls_float_type type;
} ls_float_array;

/* It owns threads and state, and serves one caller at a time. A call that fails has changed nothing. */
typedef struct ls_optimizer ls_optimizer;

/* `name` is "adamw", "adam", "sgd", "lars" or "lamb". `options` and `layout` may be NULL.
 * The list `weights` is copied. Its arrays must outlive the optimizer, and may not overlap. Master weights
 * are read from them now, and later steps overwrite whatever else is put in a 16-bit array that has them.
 * On success the caller releases *out with ls_optimizer_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_optimizer_create(ls_optimizer **out, const char *name,
                                                  const ls_float_array *weights, size_t count,
                                                  const ls_optimizer_options *options,
                                                  const ls_layout *layout);

/* Accepts NULL. */
LS_API void ls_optimizer_free(ls_optimizer *optimizer);

/* Updates every tensor. Each gradient is as long as its weights, of any type, and only read.
 * LS_ERR_NUMERIC: an element is not finite, or is 2^56 or more once rescaled. The step can simply be skipped.
 */
LS_API LS_NODISCARD ls_status ls_optimizer_step(ls_optimizer *optimizer, const ls_float_array *gradients,
                                                size_t count, const ls_optimizer_rates *rates);

/* These two take any arrays that are as long as the weights, such as the gradients or the weights themselves.
 * `each`, which gets a sum for each array, or `total` may be NULL. A sum is NaN if an element is not finite,
 * or if the squares of some 1,024 neighbours overflow f32. */
LS_API LS_NODISCARD ls_status ls_optimizer_sum_squares(ls_optimizer *optimizer, const ls_float_array *arrays,
                                                       size_t count, double *each, double *total);
LS_API LS_NODISCARD ls_status ls_optimizer_all_finite(ls_optimizer *optimizer, const ls_float_array *arrays,
                                                      size_t count, bool *finite);

/* The state is the count of steps, the moments or momentum, and the master weights; the weights themselves
 * are yours to save. `size` is ls_optimizer_state_size(). Restoring refuses, as LS_ERR_FORMAT, a state that
 * is damaged or is from another kind of optimizer or other tensors. The layout may differ. */
LS_API size_t ls_optimizer_state_size(const ls_optimizer *optimizer);
LS_API LS_NODISCARD ls_status ls_optimizer_save(const ls_optimizer *optimizer, void *state, size_t size);
LS_API LS_NODISCARD ls_status ls_optimizer_restore(ls_optimizer *optimizer, const void *state, size_t size);

LS_END_DECLS

#endif
