#include "support/ranks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MESSAGE_BYTES = 2048
};

typedef struct message {
    struct message *next, *partner; /* in its queue; and its other end, once that has begun */
    void *data;
    size_t bytes;
    bool is_send, over;
} message;

/* A rank's part in a combination, or in a broadcast from `root`. */
typedef struct meeting {
    void *data;
    size_t bytes, root;
    int kind; /* -1 for a broadcast */
} meeting;

typedef struct network {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t count, stuck, gone; /* ranks: all, waiting since the last change, and finished */
    size_t changes, present, meetings;
    meeting parts[MOST_RANKS];
    message *unmatched[MOST_RANKS][MOST_RANKS]; /* by sender and receiver: all sends, or all receives */
    size_t open_messages;
    const char *failure;
    bool cut;
} network;

typedef struct member {
    ls_transport base;
    network *net;
    rank_function *function;
    void *user;
    pthread_t thread;
    ls_status status;
    char error[LS_MESSAGE_SIZE];
} member;

static network *enter(ls_transport *transport) {
    network *net = ((member *)transport)->net;
    pthread_mutex_lock(&net->lock);
    return net;
}

static const char *leave(network *net) {
    const char *failure = net->failure;
    pthread_mutex_unlock(&net->lock);
    return failure;
}

static void announce_change(network *net) {
    net->stuck = 0;
    net->changes++;
    pthread_cond_broadcast(&net->changed);
}

static void break_down(network *net, const char *failure) {
    net->failure = net->failure ? net->failure : failure;
    announce_change(net);
}

static void await_change(network *net) {
    size_t changes = net->changes;
    if (++net->stuck + net->gone == net->count)
        break_down(net, "the ranks would wait for ever");
    while (net->changes == changes)
        pthread_cond_wait(&net->changed, &net->lock);
}

static void hold_meeting(network *net) {
    const meeting *first = &net->parts[0], *source = &net->parts[first->root];
    for (const meeting *part = first + 1; part < first + net->count; part++) {
        if (part->bytes != first->bytes || part->root != first->root || part->kind != first->kind) {
            break_down(net, "the ranks are in different calls");
            return;
        }
        int64_t *result = first->data;
        const int64_t *words = part->data;
        for (size_t i = 0; first->kind >= 0 && i < first->bytes / sizeof *words; i++)
            result[i] = first->kind == LS_COMBINE_MAX ? LS_MAX(result[i], words[i])
                                                      : (int64_t)((uint64_t)result[i] + (uint64_t)words[i]);
    }
    for (const meeting *part = first; part < first + net->count; part++)
        if (part != source)
            memcpy(part->data, source->data, part->bytes);
    net->present = 0;
    net->meetings++;
    announce_change(net);
}

static const char *meet(ls_transport *transport, meeting part) {
    network *net = enter(transport);
    size_t meetings = net->meetings;
    net->parts[transport->index] = part;
    if (!net->failure && ++net->present == net->count)
        hold_meeting(net);
    while (net->meetings == meetings && !net->failure)
        await_change(net);
    return leave(net);
}

static const char *combine(ls_transport *transport, int64_t *words, size_t count, ls_combination how) {
    return meet(transport, (meeting){words, count * sizeof *words, 0, (int)how});
}

static const char *broadcast(ls_transport *transport, void *data, size_t bytes, size_t from) {
    return meet(transport, (meeting){data, bytes, from, -1});
}

static const char *begin(ls_transport *transport, ls_transfer *transfer, message made, size_t from,
                         size_t to) {
    network *net = enter(transport);
    message *own = malloc(sizeof *own), **queue = &net->unmatched[from][to];
    if (!own)
        abort();
    *own = made;
    transfer->handle = own;
    net->open_messages++;
    if (*queue && (*queue)->is_send != own->is_send) {
        own->partner = *queue;
        own->partner->partner = own;
        *queue = own->partner->next;
        announce_change(net);
    } else {
        while (*queue)
            queue = &(*queue)->next;
        *queue = own;
    }
    return leave(net);
}

static const char *begin_send(ls_transport *transport, ls_transfer *transfer, const void *data, size_t bytes,
                              size_t to) {
    return begin(transport, transfer, (message){.data = (void *)data, bytes, .is_send = true},
                 transport->index, to);
}

static const char *begin_receive(ls_transport *transport, ls_transfer *transfer, void *data, size_t bytes,
                                 size_t from) {
    return begin(transport, transfer, (message){.data = data, bytes}, from, transport->index);
}

static bool complete(network *net, message *own) {
    if (!own->over && own->partner && !net->failure) {
        const message *sent = own->is_send ? own : own->partner, *received = sent->partner;
        if (sent->bytes == received->bytes)
            memcpy(received->data, sent->data, sent->bytes);
        else
            break_down(net, "a message is not of the size that was expected");
        own->over = own->partner->over = true;
    }
    if (!own->over)
        return false;
    free(own);
    net->open_messages--;
    return true;
}

static const char *test(ls_transport *transport, ls_transfer *transfer, bool *over) {
    network *net = enter(transport);
    *over = complete(net, transfer->handle);
    return leave(net);
}

static const char *wait_for(ls_transport *transport, ls_transfer *transfer) {
    network *net = enter(transport);
    while (!complete(net, transfer->handle) && !net->failure)
        await_change(net);
    return leave(net);
}

static void release(ls_transport *transport) {
    network *net = enter(transport);
    net->gone++;
    announce_change(net);
    leave(net);
}

void cut_ranks_off(ls_ranks *ranks) {
    network *net = enter(ranks->transport);
    net->cut = true;
    break_down(net, "the wire is cut");
    leave(net);
}

static void *run_member(void *argument) {
    member *own = argument;
    ls_ranks *ranks;
    own->status = ls_ranks_adopt(&ranks, &own->base);
    if (own->status == LS_OK)
        own->status = own->function(ranks, own->user);
    snprintf(own->error, sizeof own->error, "%s", own->status == LS_OK ? "" : ls_last_error());
    ls_ranks_free(ranks);
    return NULL;
}

ls_status on_ranks(size_t count, rank_function *function, void *user) {
    network net = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .count = count};
    member members[MOST_RANKS];
    assert_in_range(count, 1, MOST_RANKS);
    for (size_t i = 0; i < count; i++) {
        members[i] = (member){{i, count, 0, MESSAGE_BYTES, combine, broadcast, begin_send, begin_receive,
                               test, wait_for, release},
                              &net,
                              function,
                              .user = user};
        assert_int_equal(pthread_create(&members[i].thread, NULL, run_member, &members[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(members[i].thread, NULL);
    if (!net.cut && (net.failure || net.open_messages))
        fail_msg("%s: %s", net.failure ? net.failure : "messages were left over", members[0].error);
    for (size_t i = 1; i < count; i++)
        if (members[i].status != members[0].status ||
            (!net.cut && strcmp(members[i].error, members[0].error) != 0))
            fail_msg("rank 0 ended with \"%s\", and rank %zu with \"%s\"", members[0].error, i,
                     members[i].error);
    return ls_fail(members[0].status, "%s", members[0].error);
}
