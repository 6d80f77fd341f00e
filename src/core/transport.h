/* What carries bytes between ranks. */
#ifndef LS_CORE_TRANSPORT_H
#define LS_CORE_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A message under way. Only the transport knows what it holds. */
typedef struct ls_transfer {
    void *handle;
} ls_transfer;

typedef enum ls_combination {
    LS_COMBINE_SUM,
    LS_COMBINE_MAX
} ls_combination;

/* Each function returns NULL, or why the other ranks cannot be reached. No size is over 1 GiB. */
typedef struct ls_transport ls_transport;
struct ls_transport {
    size_t index, count;
    size_t host;          /* the same number for the ranks of one machine */
    size_t message_bytes; /* the size that long transfers are best cut to */

    /* Every rank calls these two, in the same order, and they return with the result in place. */
    const char *(*combine)(ls_transport *transport, int64_t *words, size_t count, ls_combination how);
    const char *(*broadcast)(ls_transport *transport, void *data, size_t bytes, size_t from);

    /* These two return at once. Between two ranks, receives meet sends in the order in which each began. */
    const char *(*send)(ls_transport *transport, ls_transfer *transfer, const void *data, size_t bytes,
                        size_t to);
    const char *(*receive)(ls_transport *transport, ls_transfer *transfer, void *data, size_t bytes,
                           size_t from);

    /* Moves all transfers along, and says whether this one is over; if it is, it must not be asked about
     * again. */
    const char *(*test)(ls_transport *transport, ls_transfer *transfer, bool *over);
    const char *(*wait)(ls_transport *transport, ls_transfer *transfer);

    void (*release)(ls_transport *transport);
};

#endif
