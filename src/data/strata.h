/* Lists of indices: sorting one into strata by a small key, and shuffling. */
#ifndef LS_DATA_STRATA_H
#define LS_DATA_STRATA_H

#include "core/random.h"
#include "core/status.h"

/* Zero it to start. */
typedef struct ls_strata {
    size_t *members; /* by key, and then in the order given */
    size_t *starts;  /* [count + 1] */
    size_t count;    /* the largest key + 1; a stratum may be empty */
} ls_strata;

typedef size_t ls_key_function(const void *user, size_t item);

/* Takes time and memory in proportion to the number of items plus the largest key. NULL items are 0, 1, 2 and
 * so on. */
LS_NODISCARD ls_status ls_strata_build(ls_strata *strata, const size_t *items, size_t count,
                                       ls_key_function *key_of, const void *user);
void ls_strata_release(ls_strata *strata);

static inline size_t ls_stratum_size(const ls_strata *strata, size_t key) {
    return strata->starts[key + 1] - strata->starts[key];
}

typedef ls_text ls_bytes_function(const void *user, size_t item);

/* Numbers the items, of which there are under 2^32, as they first appear. Those with equal bytes get one
 * number. */
LS_NODISCARD ls_status ls_number_distinct(size_t *numbers, size_t *distinct, size_t count,
                                          ls_bytes_function *bytes_of, const void *user);

/* Writes `from` in a random order. `from` may be `to`, or NULL for 0, 1, 2 and so on.
 * Each `stream` of a key gives an order of its own. */
void ls_shuffle(size_t *to, const size_t *from, size_t count, ls_random_key key, uint32_t stream);

#endif
