/* The thread that runs the model. Requests that arrive during one batch make up the next. */
#ifndef CLI_SERVE_BATCHER_H
#define CLI_SERVE_BATCHER_H

#include "serve/service.h"

typedef struct batcher batcher;

/* Both are called on the batcher's thread. */
typedef struct batcher_hooks {
    bool (*is_abandoned)(const request *asked); /* by its client, so that no work is spent on it */
    void (*hand_back)(request *asked);          /* once its reply has a status */
} batcher_hooks;

typedef struct batcher_totals {
    uint64_t answered, batches;
} batcher_totals;

batcher *batcher_start(service *served, batcher_hooks hooks);

/* The request is the batcher's until it is handed back. */
void batcher_add(batcher *work, request *asked);

/* Answers what is waiting, and frees the batcher. */
batcher_totals batcher_stop(batcher *work);

#endif
