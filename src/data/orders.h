/* The kinds of sampler: how each one orders the samples that train. */
#ifndef LS_DATA_ORDERS_H
#define LS_DATA_ORDERS_H

#include "data/sampler.h"

typedef struct ls_sampler_kind {
    const char *name;
    /* Optional. It is called once `training` and `epoch_size` are known. */
    ls_status (*prepare)(ls_sampler *sampler, const ls_selection *selection);
    ls_status (*draw)(ls_sampler *sampler, uint64_t epoch);
    /* Optional. It warns of what the order cannot do, and may draw to find out. */
    ls_status (*review)(ls_sampler *sampler, const ls_selection *selection, ls_warnings *warnings);
} ls_sampler_kind;

extern const ls_sampler_kind ls_sampler_sequential, ls_sampler_random, ls_sampler_subset, ls_sampler_weighted,
    ls_sampler_balanced, ls_sampler_bucketed, ls_sampler_no_duplicates, ls_sampler_custom;

typedef struct ls_spread ls_spread;

/* Accepts NULL. */
void ls_spread_free(ls_spread *spread);

/* What messages call the data. */
static inline const char *ls_selection_name(const ls_selection *selection) {
    return selection->dataset ? selection->dataset->name : "the training data";
}

#endif
