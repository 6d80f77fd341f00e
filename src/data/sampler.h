/* Which samples train, which are held out, and each epoch's global order. All three are functions of the
 * data, the settings and the epoch alone. */
#ifndef LS_DATA_SAMPLER_H
#define LS_DATA_SAMPLER_H

#include "core/ranks.h"
#include "core/warnings.h"
#include "data/samples.h"
#include "data/strata.h"

/* Set the fields above the gap, zero the rest, and call ls_sampler_prepare(). */
typedef struct ls_sampler {
    const char *name; /* NULL: the default. It becomes static, and "custom" for the caller's */
    ls_sampler_function *custom;
    void *user;
    uint64_t seed;
    size_t batch_size;
    size_t epoch_size;         /* 0: as many as train; it is filled in */
    const ls_samples *samples; /* must outlive the sampler */
    size_t classes;            /* 0 if the samples have no labels */
    ls_ranks *ranks;           /* that draw each epoch together; may be NULL */
    bool no_sharding; /* `custom` gives a rank its own indices, and the ranks take turns in the order */

    size_t *training, *held_out; /* indices of samples, in the order of the subset or else the data */
    size_t training_count, held_out_count;
    size_t *order; /* [epoch_size], for the epoch last drawn */

    const struct ls_sampler_kind *kind; /* the rest belongs to the kinds, in orders.c */
    ls_strata strata;                   /* of `training` */
    size_t *shuffled;                   /* the strata's members, each stratum in the order of one pass */
    uint64_t *passes;                   /* by stratum: that pass + 1, or 0 */
    size_t *turns;                      /* the strata that have members, in a seeded order */
    size_t turn_count;
    uint64_t *cumulative_weights; /* of `training` */
    struct ls_spread *spread;     /* in no_duplicates.c */
} ls_sampler;

/* What is needed only while preparing. */
typedef struct ls_selection {
    const ls_dataset *dataset; /* for weights and messages; NULL if the samples are not from one */
    const size_t *subset;      /* NULL: every sample */
    size_t subset_count;
    double held_out_fraction;
} ls_selection;

LS_NODISCARD ls_status ls_sampler_prepare(ls_sampler *sampler, const ls_selection *selection,
                                          ls_warnings *warnings);
void ls_sampler_release(ls_sampler *sampler);

/* Fills `order`, with the same indices on every rank, and allocates nothing. Epochs count from 0, and may be
 * drawn in any order. */
LS_NODISCARD ls_status ls_sampler_draw(ls_sampler *sampler, int64_t epoch);

#endif
