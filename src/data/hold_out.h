/* Setting aside a part of the training data for evaluation. */
#ifndef LS_DATA_HOLD_OUT_H
#define LS_DATA_HOLD_OUT_H

#include "data/sampler.h"

/* Moves `fraction` of the sampler's `training` to its `held_out`, keeping the order of both. Beyond that
 * list, only the samples, the classes and the seed matter. `name` is what messages call the data. */
LS_NODISCARD ls_status ls_hold_out(ls_sampler *sampler, double fraction, const char *name,
                                   ls_warnings *warnings);

#endif
