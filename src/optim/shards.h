/* Which rank owns each row of each parameter. A row's owner adds up its sums, keeps its optimizer state and
 * updates it. This follows from the parameters and the number of ranks alone, so no layout can change it. */
#ifndef LS_OPTIM_SHARDS_H
#define LS_OPTIM_SHARDS_H

#include "core/ranks.h"
#include "core/split.h"
#include "runtime/weights.h"

/* Consecutive elements that have one owner and travel as one message. */
typedef struct ls_parcel {
    size_t parameter, owner;
    size_t first, count;
} ls_parcel;

typedef struct ls_shards {
    ls_range *rows;     /* for each parameter, this rank's: all of them, unless it is sharded */
    ls_parcel *parcels; /* of all ranks, from the last parameter to the first, as the backward pass goes */
    size_t parcel_count, parcel_capacity;
    size_t parcel_size; /* the most elements in one */
} ls_shards;

/* Every rank updates a sparse table whole. Its gradient is a few rows, but its update moves all that ever had
 * one, so sending those would cost far more. */
static inline bool ls_is_sharded(const ls_ranks *ranks, const ls_weight *weight) {
    return ls_ranks_count(ranks) > 1 && weight->contributors && !weight->sparse;
}

/* Release *shards with ls_shards_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_shards_assign(ls_shards *shards, const ls_ranks *ranks, const ls_weights *weights);
void ls_shards_release(ls_shards *shards);

#endif
