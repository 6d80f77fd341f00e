/* Running a plan as stages, each on a device and threads of its own, with chunks flowing through them. */
#ifndef LS_PARALLEL_PIPELINE_H
#define LS_PARALLEL_PIPELINE_H

#include "parallel/balance.h"
#include "parallel/stage.h"
#include "parallel/trace.h"

#include <lockstep/layout.h>
#include <pthread.h>

typedef struct ls_pipeline {
    ls_layout *layout; /* its owner's */
    ls_balance balance;
    ls_trace trace;
    ls_pool *drivers; /* a thread for each stage */
    ls_pipeline_stage stages[LS_MAX_PIPELINE];
    const ls_plan *plan; /* that the stages are cut from; NULL for none */
    size_t most_chunks;
    ls_flow flow;

    pthread_mutex_t lock; /* for what follows, and the trace */
    pthread_cond_t changed;
    ls_timetable table;
    size_t finished; /* stages */
    ls_status failure;
    char message[LS_MESSAGE_SIZE];

    size_t activation_bytes;        /* the most that a job has needed */
    double seconds;                 /* in all jobs */
    double busy[LS_MAX_PIPELINE];   /* each stage's part of those, */
    double shares[LS_MAX_PIPELINE]; /* and that as a fraction */
} ls_pipeline;

/* *out is NULL if the resolved `layout` asks for no pipeline. Otherwise it must outlive the pipeline, which
 * keeps it up to date with what is chosen, and pointing to nothing of the caller's. Free *out even after a
 * failure. */
LS_NODISCARD ls_status ls_pipeline_create(ls_pipeline **out, ls_layout *layout, const ls_frame *home);
void ls_pipeline_free(ls_pipeline *pipeline);

/* Finds what the plan's blocks cost, on the first of `samples`, for chunks of about `chunk_samples`. */
LS_NODISCARD ls_status ls_pipeline_weigh(ls_pipeline *pipeline, const ls_plan *plan,
                                         const ls_samples *samples, size_t unit, size_t chunk_samples);

typedef struct ls_pipeline_shape {
    const ls_plan *plan;
    const ls_plan *last_plan; /* for a job's last chunk; NULL for the same */
    ls_order order;
    size_t chunks;
} ls_pipeline_shape;

/* Balances the stages by those costs, and makes their plans. It can be called again. */
LS_NODISCARD ls_status ls_pipeline_cut(ls_pipeline *pipeline, ls_pipeline_shape shape);

/* The most groups that a chunk gets, in any job of up to so many. */
size_t ls_pipeline_largest_chunk(const ls_pipeline *pipeline, size_t most_groups);

/* The memory of a job's activations, given its largest chunk; and making room for them ahead of time. */
size_t ls_pipeline_bytes(const ls_pipeline *pipeline, ls_row_counts chunk, ls_row_counts job);
LS_NODISCARD ls_status ls_pipeline_reserve(ls_pipeline *pipeline, ls_row_counts chunk, ls_row_counts job);

/* Afterwards, even if it fails, all that was summed is in the home's sums, and every stage's threads sleep.
 */
LS_NODISCARD ls_status ls_pipeline_run(ls_pipeline *pipeline, const ls_pipeline_job *job);

/* Runs a plan that does not train, which it first weighs and cuts unless it was the last to be. */
LS_NODISCARD ls_status ls_pipeline_infer(ls_pipeline *pipeline, const ls_plan *plan, ls_pipeline_job job);

#endif
