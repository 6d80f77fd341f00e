/* Acting as one of several ranks. NULL is a process on its own, for which everything here does nothing.
 *
 * No failure may leave a rank waiting for another, and two rules see to that. After anything that can fail on
 * one rank alone, the next word between the ranks is an agreement. And every public call ends with
 * ls_ranks_conclude(). So a rank that fails just returns, and its conclusion meets the others' next
 * agreement.
 */
#ifndef LS_CORE_RANKS_H
#define LS_CORE_RANKS_H

#include "core/memory.h"
#include "core/transport.h"

#include <lockstep/ranks.h>

typedef struct ls_traffic {
    uint64_t bytes_sent;    /* a sum or a broadcast counts as what an ideal one sends */
    double seconds_waiting; /* in the transport, which includes its copying */
} ls_traffic;

struct ls_ranks {
    ls_transport *transport;
    size_t cores; /* this rank's share of its host's */
    size_t place; /* among its host's ranks */
    ls_traffic traffic;
    bool failed;    /* all have agreed that the running call did */
    char lost[256]; /* why the transport is of no more use; "" while it is */
    int64_t *sizes; /* for each rank: the bytes that it gave to the latest gather, which are in `gathered` */
    char *gathered;
    size_t gathered_capacity;
};

/* Every rank calls it. It takes over `transport`, even if it fails. */
LS_NODISCARD ls_status ls_ranks_adopt(ls_ranks **out, ls_transport *transport);

static inline bool ls_is_first_rank(const ls_ranks *ranks) {
    return ls_ranks_index(ranks) == 0;
}

static inline ls_traffic ls_ranks_traffic(const ls_ranks *ranks) {
    return ranks ? ranks->traffic : (ls_traffic){0};
}

enum {
    LS_BALLOT_WORDS = 4
};

typedef struct ls_ballot {
    int64_t words[LS_BALLOT_WORDS];
} ls_ballot;

/* If any rank gives a failure, all get one of those, with its message; a cancellation yields to any other.
 * Pass a failure on: until the call concludes, agreements say nothing more. */
LS_NODISCARD ls_status ls_ranks_agree(ls_ranks *ranks, ls_status status);

/* An agreement in which each word also becomes the largest that any rank has. */
LS_NODISCARD ls_status ls_ranks_vote(ls_ranks *ranks, ls_status status, ls_ballot *ballot);

/* An agreement that also finds whether all ranks have the same `value`. */
LS_NODISCARD ls_status ls_ranks_compare(ls_ranks *ranks, uint64_t value, bool *same);

/* The last agreement of a public call. */
ls_status ls_ranks_conclude(ls_ranks *ranks, ls_status status);

/* ls_ranks_gather() within a call. It begins with an agreement, and leaves the ranks' bytes end to end. */
LS_NODISCARD ls_status ls_ranks_collect(ls_ranks *ranks, ls_status status, const void *own, size_t bytes);

/* The rest move data, as in ls_transport. If that fails they do nothing, and the next agreement says so. */
void ls_ranks_combine(ls_ranks *ranks, int64_t *words, size_t count, ls_combination how);
void ls_ranks_broadcast(ls_ranks *ranks, void *data, size_t bytes, size_t from);

/* These four need ranks. */
void ls_ranks_send(ls_ranks *ranks, ls_transfer *transfer, const void *data, size_t bytes, size_t to);
void ls_ranks_receive(ls_ranks *ranks, ls_transfer *transfer, void *data, size_t bytes, size_t from);
bool ls_ranks_test(ls_ranks *ranks, ls_transfer *transfer);
void ls_ranks_wait(ls_ranks *ranks, ls_transfer *transfer);

#endif
