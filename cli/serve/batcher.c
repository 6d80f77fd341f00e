#include "serve/batcher.h"

#include "message.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct batcher {
    service *served;
    batcher_hooks hooks;
    batcher_totals totals;
    pthread_t thread;

    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t changed;
    request *first, **end;
    bool stopping;
};

void batcher_add(batcher *work, request *asked) {
    asked->next = NULL;
    pthread_mutex_lock(&work->lock);
    *work->end = asked;
    work->end = &asked->next;
    pthread_mutex_unlock(&work->lock);
    pthread_cond_signal(&work->changed);
}

static bool can_share_a_batch(const request *a, const request *b) {
    return a->endpoint == b->endpoint && !a->pairs == !b->pairs;
}

/* Waits for a request, and takes with it all that fit. Returns 0 when there will be no more. */
static size_t take_batch(batcher *work, request *batch[BLOCK_ROWS]) {
    pthread_mutex_lock(&work->lock);
    while (!work->first && !work->stopping)
        pthread_cond_wait(&work->changed, &work->lock);
    size_t count = 0, rows = 0;
    request **link = &work->first;
    for (request *each; (each = *link);) {
        if (count < BLOCK_ROWS && rows + next_input_count(each) <= BLOCK_ROWS &&
            (!count || can_share_a_batch(batch[0], each))) {
            rows += next_input_count(each);
            batch[count++] = each;
            *link = each->next;
        } else {
            link = &each->next;
        }
    }
    work->end = link;
    pthread_mutex_unlock(&work->lock);
    return count;
}

static size_t drop_abandoned(const batcher *work, request **batch, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (work->hooks.is_abandoned(batch[i])) {
            refuse(&batch[i]->reply, HTTP_BAD_REQUEST, NULL,
                   "the client closed its end of the connection before the answer");
            work->hooks.hand_back(batch[i]);
        } else {
            batch[kept++] = batch[i];
        }
    }
    return kept;
}

static void *run_batches(void *argument) {
    batcher *work = argument;
    request *batch[BLOCK_ROWS];
    for (size_t count; (count = take_batch(work, batch));) {
        count = drop_abandoned(work, batch, count);
        if (!count)
            continue;
        service_answer(work->served, batch, count);
        work->totals.batches++;
        for (size_t i = 0; i < count; i++) {
            work->totals.answered += batch[i]->reply.status == HTTP_OK;
            if (batch[i]->reply.status == HTTP_UNDECIDED)
                batcher_add(work, batch[i]); /* at the back, so that it does not hold up short ones */
            else
                work->hooks.hand_back(batch[i]);
        }
    }
    return NULL;
}

batcher *batcher_start(service *served, batcher_hooks hooks) {
    batcher *work = allocate(1, sizeof *work);
    *work = (batcher){served, hooks, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER,
                      .end = &work->first};
    int error = pthread_create(&work->thread, NULL, run_batches, work);
    if (error)
        fail(EXIT_TROUBLE, "cannot start a thread: %s", strerror(error));
    return work;
}

batcher_totals batcher_stop(batcher *work) {
    pthread_mutex_lock(&work->lock);
    work->stopping = true;
    pthread_mutex_unlock(&work->lock);
    pthread_cond_signal(&work->changed);
    pthread_join(work->thread, NULL);
    batcher_totals totals = work->totals;
    free(work);
    return totals;
}
