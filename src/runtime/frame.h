/* The activations of one chunk in flight, and the running of a plan's programs over them. */
#ifndef LS_RUNTIME_FRAME_H
#define LS_RUNTIME_FRAME_H

#include "compile/plan.h"
#include "runtime/weights.h"

#include <stdatomic.h>

/* Features that are too large to keep, such as images, and are made for each chunk. */
typedef struct ls_feature_maker {
    /* Writes a row for each of the pass's samples, which `items` name. */
    ls_status (*make)(const void *user, const int32_t *items, const ls_pass *pass, bool training,
                      ls_pool *pool, float *rows);
    const void *user;
} ls_feature_maker;

/* Samples' tokens end to end, with no padding. Every sample has at least one. */
typedef struct ls_batch {
    size_t samples;
    const size_t *offsets; /* [samples + 1], into ids */
    const int32_t *ids;    /* if the plan reads them */
    const int32_t *labels; /* [samples], likewise */
    size_t pooling_start;
    const float *features, *targets, *class_weights; /* likewise; from the first sample's */
    const int32_t *segments, *tags;                  /* indexed like ids. NULL segments are all 0 */
    const int32_t *pooling_starts;                   /* [samples]; NULL if all are pooling_start */
    const size_t *source_offsets; /* like offsets, into source_ids; NULL if samples have no source */
    const int32_t *source_ids;
    const int32_t *first_positions; /* [samples]; NULL if all are 0. Earlier tokens are in a cache */
    const ls_feature_maker *maker;  /* instead of features. Each sample's one id is then its item */
} ls_batch;

static inline size_t ls_batch_tokens(const ls_batch *batch) {
    return batch->offsets[batch->samples] - batch->offsets[0];
}

static inline size_t ls_batch_source_tokens(const ls_batch *batch) {
    return batch->source_offsets ? batch->source_offsets[batch->samples] - batch->source_offsets[0] : 0;
}

struct ls_frame;

/* Looks at a frame once its chunk is loaded, and after each launch. `done` launches of the plan are behind.
 */
typedef struct ls_observer ls_observer;
struct ls_observer {
    ls_status (*look)(ls_observer *observer, const struct ls_frame *frame, size_t done);
    void (*release)(ls_observer *observer);
};

/* Set device, weights and, if wanted, cancelled; zero the rest. */
typedef struct ls_frame {
    ls_device *device;
    const ls_weights *weights;
    atomic_bool *cancelled;                /* looked at, and cleared, between launches */
    ls_operand batch_rows, batch_gradient; /* if the plan gathers: a row for each of the global batch's */
    ls_operand state[LS_STATES];           /* if the plan declares any */
    const ls_operand *elsewhere; /* optional: for each value, a place outside the arena, or no buffer */
    ls_observer *observer;       /* optional; the frame releases it */

    const ls_plan *plan;
    ls_pass pass;
    ls_buffer *arena; /* offsets, then a region for each kind of row */
    size_t arena_bytes;
    size_t region_start[LS_ROWS_KINDS], region_rows[LS_ROWS_KINDS];
    int32_t *staging;
    size_t staging_capacity;
} ls_frame;

/* The activations' size for a chunk. Here and below, `tokens` bounds the source's too. */
size_t ls_frame_bytes(const ls_plan *plan, size_t samples, size_t tokens);

/* Makes room for any chunk up to this size, so that running one allocates nothing. */
LS_NODISCARD ls_status ls_frame_reserve(ls_frame *frame, const ls_plan *plan, size_t samples, size_t tokens);

/* Uploads a chunk. The counts in `pass` are taken from it. */
LS_NODISCARD ls_status ls_frame_load(ls_frame *frame, const ls_plan *plan, const ls_batch *chunk,
                                     ls_pass pass);

/* The same, and then runs the forward program. */
LS_NODISCARD ls_status ls_frame_forward(ls_frame *frame, const ls_plan *plan, const ls_batch *chunk,
                                        ls_pass pass);

/* Adds the chunk's contributions to the sums. If it is the whole batch, direct weights get their gradient. */
LS_NODISCARD ls_status ls_frame_backward(ls_frame *frame, bool whole_batch);

/* Runs launches [begin, end) of the plan, for a caller that has work between those of the backward program.
 */
LS_NODISCARD ls_status ls_frame_run(ls_frame *frame, size_t begin, size_t end, bool whole_batch);

/* Where a value of the loaded chunk is; no buffer if it is not stored. */
ls_operand ls_frame_place(const ls_frame *frame, ls_value value);

/* Downloads all the rows of the plan's output number `index`. */
LS_NODISCARD ls_status ls_frame_output(const ls_frame *frame, size_t index, void *to);

LS_NODISCARD ls_status ls_frame_check_cancelled(const ls_frame *frame);

void ls_frame_release(ls_frame *frame);

#endif
