/* Dividing a batch among ranks. */
#ifndef LS_DATA_SHARES_H
#define LS_DATA_SHARES_H

#include "data/samples.h"

/* Rank r gets the samples from cuts[r] to cuts[r + 1]: whole groups of `unit`, perhaps none, such that the
 * most tokens on any rank are as few as they can be. Shares are consecutive, so that each can be one chunk;
 * that leaves the fullest less than one group above the mean. */
void ls_samples_divide(const ls_samples *batch, size_t unit, size_t ranks, size_t *cuts);

/* The first `count` of the samples, for cutting into chunks. It points into them. */
static inline ls_samples ls_samples_up_to(const ls_samples *samples, size_t count) {
    ls_samples first = *samples;
    first.count = count;
    return first;
}

#endif
