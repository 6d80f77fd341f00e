/* What ranks send each other in a step. Sums go to their rows' owners while the backward pass still runs, and
 * the updated rows come back. On the CPU the transport is given the device's own addresses, so nothing is
 * copied on the way. A GPU's arrays have shadows in the host's memory. */
#ifndef LS_OPTIM_EXCHANGE_H
#define LS_OPTIM_EXCHANGE_H

#include "optim/shards.h"
#include "runtime/frame.h"

/* Where a parameter's views are, as the transport needs them. */
typedef struct ls_exchanged_weight {
    int64_t *sums, *totals;
    float *values;
    size_t ready; /* so many of the plan's launches make its sums final */
} ls_exchanged_weight;

/* Set the fields above the gap, zero the rest, and call ls_exchange_prepare(). */
typedef struct ls_exchange {
    ls_ranks *ranks; /* not NULL */
    ls_frame *frame;
    const ls_shards *shards;

    ls_heap heap;
    ls_operand address; /* room for one */
    ls_exchanged_weight *weights;
    size_t *own, own_count; /* this rank's parcels */
    ls_transfer *transfers; /* one for each other parcel, and then one for each copy of an own one */
    size_t window;          /* so many arrivals can be under way, */
    ls_operand inbox;       /* each to a parcel's room here */
    int64_t *inbox_address;
    char *shadows, *spare; /* for a GPU: of the weights and the inbox, and of any other array */
    size_t shadow_bytes, shadow_used, spare_capacity;

    /* This attempt's progress. An arrival is another rank's sums for an own parcel. */
    size_t sent, delivered;  /* parcels */
    size_t awaited, arrived; /* arrivals */
} ls_exchange;

LS_NODISCARD ls_status ls_exchange_prepare(ls_exchange *exchange);
void ls_exchange_release(ls_exchange *exchange);

/* ls_frame_backward() for the last chunk of this rank's share: it sends each parameter's sums once they are
 * final, and adds those that arrive. It never waits. */
LS_NODISCARD ls_status ls_exchange_backward(ls_exchange *exchange);

/* Every rank calls it in each attempt, even one that failed or had no chunk. Afterwards a row's sums are
 * those of all ranks on its owner, and clear elsewhere. The first `sparse_rows` of a sparse table's are whole
 * on every rank, and so are the totals of running statistics. */
LS_NODISCARD ls_status ls_exchange_finish(ls_exchange *exchange, size_t sparse_rows);

/* `rows` has `bytes_each` for each sample of a batch. Rank r has those from cuts[r] to cuts[r + 1], and gets
 * the rest. */
LS_NODISCARD ls_status ls_exchange_rows(ls_exchange *exchange, ls_operand rows, size_t bytes_each,
                                        const size_t *cuts);

/* `totals` has `bytes_each` of int64 words for each tensor, over this rank's rows. They become those of all
 * rows. */
LS_NODISCARD ls_status ls_exchange_totals(ls_exchange *exchange, ls_operand totals, size_t bytes_each);

/* Gives every rank all the updated rows, and refreshes the packed copies of sharded parameters. */
LS_NODISCARD ls_status ls_exchange_weights(ls_exchange *exchange);

/* Gives every rank the first `floats` of the first rank's values of a parameter. */
void ls_exchange_from_first(const ls_exchange *exchange, size_t parameter, size_t floats);

/* `array` is f32, shaped as a sharded parameter, and each rank has its own rows of it. The first rank
 * receives the others' part of `elements`, in `to`, which has room for all of those. */
LS_NODISCARD ls_status ls_exchange_gather(ls_exchange *exchange, size_t parameter, ls_operand array,
                                          ls_range elements, float *to);

#endif
