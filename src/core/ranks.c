#include "core/ranks.h"

#include "core/clock.h"
#include "core/cores.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_MESSAGE_BYTES = 1 << 30,
    VERSION_SIZE = 64
};

size_t ls_ranks_index(const ls_ranks *ranks) {
    return ranks ? ranks->transport->index : 0;
}

size_t ls_ranks_count(const ls_ranks *ranks) {
    return ranks ? ranks->transport->count : 1;
}

static void account(ls_ranks *ranks, double started, size_t bytes_sent, const char *failure) {
    ranks->traffic.seconds_waiting += ls_seconds(CLOCK_MONOTONIC) - started;
    ranks->traffic.bytes_sent += bytes_sent;
    if (failure)
        snprintf(ranks->lost, sizeof ranks->lost, "%s", failure);
}

/* Calls a function of the transport, unless that has failed before. */
#define CARRY(ranks, bytes_sent, function, ...)                                                              \
    do {                                                                                                     \
        double started = ls_seconds(CLOCK_MONOTONIC);                                                        \
        if (!*(ranks)->lost)                                                                                 \
            account(ranks, started, bytes_sent,                                                              \
                    (ranks)->transport->function((ranks)->transport, __VA_ARGS__));                          \
    } while (0)

void ls_ranks_combine(ls_ranks *ranks, int64_t *words, size_t count, ls_combination how) {
    for (size_t done = 0, piece; ranks && done < count; done += piece) {
        piece = LS_MIN(count - done, MAX_MESSAGE_BYTES / sizeof *words);
        size_t bytes = piece * sizeof *words;
        CARRY(ranks, 2 * (bytes - bytes / ls_ranks_count(ranks)), combine, words + done, piece, how);
    }
}

void ls_ranks_broadcast(ls_ranks *ranks, void *data, size_t bytes, size_t from) {
    for (size_t done = 0, piece; ranks && done < bytes; done += piece) {
        piece = LS_MIN(bytes - done, (size_t)MAX_MESSAGE_BYTES);
        CARRY(ranks, piece - piece / ls_ranks_count(ranks), broadcast, (char *)data + done, piece, from);
    }
}

void ls_ranks_send(ls_ranks *ranks, ls_transfer *transfer, const void *data, size_t bytes, size_t to) {
    CARRY(ranks, bytes, send, transfer, data, bytes, to);
}

void ls_ranks_receive(ls_ranks *ranks, ls_transfer *transfer, void *data, size_t bytes, size_t from) {
    CARRY(ranks, 0, receive, transfer, data, bytes, from);
}

bool ls_ranks_test(ls_ranks *ranks, ls_transfer *transfer) {
    bool over = true;
    CARRY(ranks, 0, test, transfer, &over);
    return over;
}

void ls_ranks_wait(ls_ranks *ranks, ls_transfer *transfer) {
    CARRY(ranks, 0, wait, transfer);
}

static ls_status fail_lost(const ls_ranks *ranks) {
    return ls_fail(LS_ERR_NETWORK, "rank %zu has lost the others: %s", ls_ranks_index(ranks), ranks->lost);
}

/* The message names its rank, unless all have failed and it is the first's. */
static ls_status share_failure(ls_ranks *ranks, ls_status status, size_t from, bool unanimous) {
    struct {
        ls_status status;
        char message[LS_MESSAGE_SIZE];
    } failure = {.status = status};
    snprintf(failure.message, sizeof failure.message, "%s", ls_last_error());
    ls_ranks_broadcast(ranks, &failure, sizeof failure, from);
    ranks->failed = true;
    if (*ranks->lost)
        return fail_lost(ranks);
    if ((unanimous && from == 0) || failure.status == LS_ERR_CANCELLED)
        return ls_fail(failure.status, "%s", failure.message);
    return ls_fail(failure.status, "rank %zu: %s", from, failure.message);
}

ls_status ls_ranks_vote(ls_ranks *ranks, ls_status status, ls_ballot *ballot) {
    if (!ranks)
        return status;
    if (ranks->failed)
        return status != LS_OK ? status : ls_fail(LS_ERR_INTERNAL, "the failure of a rank was not passed on");
    enum {
        URGENCY =
            LS_BALLOT_WORDS, /* highest for the lowest rank, among those with the worst kind of failure */
        SUCCEEDED,
        WORDS
    };
    size_t count = ls_ranks_count(ranks), gravity = status == LS_ERR_CANCELLED ? 1 : 2;
    int64_t words[WORDS];
    memcpy(words, ballot->words, sizeof ballot->words);
    words[URGENCY] = status == LS_OK ? 0 : (int64_t)(gravity * count - ls_ranks_index(ranks));
    words[SUCCEEDED] = status == LS_OK;
    ls_ranks_combine(ranks, words, WORDS, LS_COMBINE_MAX);
    memcpy(ballot->words, words, sizeof ballot->words);
    if (*ranks->lost)
        return fail_lost(ranks);
    if (words[URGENCY] == 0)
        return LS_OK;
    return share_failure(ranks, status, (2 * count - (size_t)words[URGENCY]) % count, !words[SUCCEEDED]);
}

ls_status ls_ranks_agree(ls_ranks *ranks, ls_status status) {
    return ls_ranks_vote(ranks, status, &(ls_ballot){0});
}

ls_status ls_ranks_compare(ls_ranks *ranks, uint64_t value, bool *same) {
    ls_ballot ballot = {{(int64_t)value, ~(int64_t)value}}; /* the largest, and the least */
    LS_TRY(ls_ranks_vote(ranks, LS_OK, &ballot));
    *same = ballot.words[0] == ~ballot.words[1];
    return LS_OK;
}

ls_status ls_ranks_conclude(ls_ranks *ranks, ls_status status) {
    status = ls_ranks_agree(ranks, status);
    if (ranks)
        ranks->failed = false;
    return status;
}

ls_status ls_ranks_collect(ls_ranks *ranks, ls_status status, const void *own, size_t bytes) {
    size_t count = ls_ranks_count(ranks), index = ls_ranks_index(ranks), total = 1;
    LS_TRY(ls_ranks_agree(ranks, status));
    for (size_t rank = 0; rank < count; rank++)
        ranks->sizes[rank] = rank == index ? (int64_t)bytes : 0;
    ls_ranks_combine(ranks, ranks->sizes, count, LS_COMBINE_SUM);
    for (size_t rank = 0; rank < count; rank++)
        total += (size_t)ranks->sizes[rank];
    LS_TRY(ls_ranks_agree(ranks, LS_RESERVE(ranks->gathered, ranks->gathered_capacity, total)));
    char *next = ranks->gathered;
    for (size_t rank = 0; rank < count; next += ranks->sizes[rank++]) {
        if (rank == index && bytes)
            memcpy(next, own, bytes);
        ls_ranks_broadcast(ranks, next, (size_t)ranks->sizes[rank], rank);
    }
    return *ranks->lost ? fail_lost(ranks) : LS_OK;
}

ls_status ls_ranks_gather(ls_ranks *ranks, ls_bytes own, ls_bytes *all) {
    LS_REQUIRE(all && (own.data || !own.size));
    *all = own;
    if (!ranks)
        return LS_OK;
    LS_TRY(ls_ranks_conclude(ranks, ls_ranks_collect(ranks, LS_OK, own.data, own.size)));
    const char *next = ranks->gathered;
    for (size_t rank = 0; rank < ls_ranks_count(ranks); next += ranks->sizes[rank++])
        all[rank] = (ls_bytes){next, (size_t)ranks->sizes[rank]};
    return LS_OK;
}

/* This and the agreement are the first words between ranks, so no release may change them. */
static ls_status compare_versions(ls_ranks *ranks) {
    char own[VERSION_SIZE] = "", first[VERSION_SIZE];
    snprintf(own, sizeof own, "%s (numerics %d)", ls_version(), ls_numerics_version());
    memcpy(first, own, sizeof own);
    ls_ranks_broadcast(ranks, first, sizeof first, 0);
    return strcmp(own, first) == 0
               ? LS_OK
               : ls_fail(LS_ERR_ARGUMENT, "it runs lockstep %s, but rank 0 runs %s", own, first);
}

static ls_status share_cores(ls_ranks *ranks, ls_status status) {
    ls_core_claim own = ls_claim_cores(ranks->transport->host);
    LS_TRY(ls_ranks_collect(ranks, status, &own, sizeof own));
    const ls_core_claim *claims = (const void *)ranks->gathered;
    ranks->cores = ls_share_of_cores(claims, ls_ranks_count(ranks), ls_ranks_index(ranks));
    for (size_t rank = 0; rank < ls_ranks_index(ranks); rank++)
        ranks->place += claims[rank].host == own.host;
    return LS_OK;
}

static void release(ls_ranks *ranks) {
    ranks->transport->release(ranks->transport);
    ls_free(ranks->sizes);
    ls_free(ranks->gathered);
}

ls_status ls_ranks_adopt(ls_ranks **out, ls_transport *transport) {
    ls_ranks ranks = {.transport = transport, .sizes = ls_alloc(transport->count, sizeof *ranks.sizes)};
    ls_ranks *kept = ls_alloc(1, sizeof *kept);
    ls_status status = compare_versions(&ranks);
    status = share_cores(&ranks, kept && ranks.sizes ? status : ls_fail_nomem());
    *out = status == LS_OK ? kept : NULL;
    if (*out) {
        **out = ranks;
    } else {
        release(&ranks);
        ls_free(kept);
    }
    return status;
}

void ls_ranks_free(ls_ranks *ranks) {
    if (ranks)
        release(ranks);
    ls_free(ranks);
}
