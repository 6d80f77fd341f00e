/* The buckets of a relative position bias. Each is a run of distances: one apiece at first, and then runs
 * that grow geometrically, the last without end. Keys up to the query's own use the first half of a table's
 * rows, and later keys the second; where no query sees a later key, the earlier ones use them all. */
#ifndef LS_GRAPH_OPS_BUCKETS_H
#define LS_GRAPH_OPS_BUCKETS_H

#include "core/split.h"
#include "kernels/kernels.h"

typedef struct ls_buckets {
    size_t per_side;
    size_t *starts; /* [per_side + 1]: each bucket's least distance, and last the texts' greatest length */
    bool causal;
} ls_buckets;

/* For a table of `count` rows. The caller supplies the room for the starts. */
static inline ls_buckets ls_buckets_of(size_t count, bool causal) {
    return (ls_buckets){causal ? count : count / 2, NULL, causal};
}

/* Whether a table of `count` rows makes sense with this distance. */
bool ls_buckets_are_valid(size_t count, size_t max_distance);
bool ls_causal_buckets_are_valid(size_t count, size_t max_distance);

/* Fills in the starts for texts of up to `longest` tokens. None is past that. */
void ls_buckets_find(ls_buckets buckets, size_t max_distance, size_t longest);

/* Sets centre[key - query], for a text of `length`, from a table's column, whose entries lie `stride` apart.
 * Causal buckets write nothing past the centre. */
void ls_buckets_spread(ls_buckets buckets, float *centre, size_t length, const float *column, size_t stride);

/* The reverse, for one query: sets each entry of the column to the sum of its keys' values. `values` starts
 * at the first of `keys`, among which is the query's own. */
void ls_buckets_gather(ls_buckets buckets, const ls_kernels *kernels, float *column, size_t stride,
                       const float *values, ls_range keys, size_t query);

#endif
