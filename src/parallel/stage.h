/* One stage of a pipeline: its device, the activations of its chunks in flight, and the running of a stint.
 */
#ifndef LS_PARALLEL_STAGE_H
#define LS_PARALLEL_STAGE_H

#include "data/samples.h"
#include "parallel/mirror.h"
#include "parallel/timetable.h"

/* Samples to send through a pipeline. */
typedef struct ls_pipeline_job {
    const ls_samples *samples;
    ls_range range; /* of whole groups */
    size_t unit;    /* samples in a group */
    size_t pooling_start;
    ls_pass pass; /* what all the chunks share */
    bool backward, whole_batch;
    float *rows;     /* receives the first output, if that has rows for the samples */
    ls_total *total; /* optional: the output that is a total is added to it */
} ls_pipeline_job;

/* How many rows of each kind some samples have. */
typedef struct ls_row_counts {
    size_t rows[LS_ROWS_KINDS];
} ls_row_counts;

/* The host memory through which one chunk's values pass from stage to stage. */
typedef struct ls_room {
    char *bytes;
    size_t capacity;
} ls_room;

/* What the stages share while they run a job. Only `stopping` and the rooms' contents change. */
typedef struct ls_flow {
    const ls_frame *home; /* has the weights, the flag that cancels, and any gathered rows */
    size_t sample_tokens; /* as ls_graph_sample_tokens() */
    ls_partition usual;
    ls_partition last; /* for a job's last chunk, if it has any stages */
    bool helping;      /* stages may run each other's deferred launches */

    ls_pipeline_job job;
    size_t chunks;
    size_t *bounds; /* [chunks + 1], among the job's samples */
    ls_room *rooms; /* chunk c has number c % window */
    size_t window;
    atomic_bool stopping;
} ls_flow;

ls_row_counts ls_flow_extent(const ls_flow *flow, ls_range chunks);

/* The size of a chunk's room. */
size_t ls_flow_room_bytes(const ls_flow *flow, ls_row_counts chunk);

/* Set index and device, and zero the rest. */
typedef struct ls_pipeline_stage {
    size_t index;
    ls_device *device;

    ls_weights weights; /* the home's, but for sums of its own where a later stage adds to the same ones */
    ls_mirror
        mirror;   /* zero unless it is on another GPU, and then has its own of every weight that it uses */
    bool fetched; /* for the running job */
    ls_frame *frames; /* chunk c has number c % in_flight */
    size_t in_flight;
    ls_frame deferring;
    ls_buffer *stash; /* what the deferred launches read: for each such value, all the job's rows */
    size_t stash_bytes;
    ls_operand *places;       /* there, for each value, of the chunks at hand */
    ls_launch_tally *tallies; /* for the timetable */
} ls_pipeline_stage;

/* Readies a stage for the flow's plans. The second undoes it, whether or not it succeeded. */
LS_NODISCARD ls_status ls_pipeline_stage_prepare(ls_pipeline_stage *stage, const ls_flow *flow,
                                                 size_t in_flight);
void ls_pipeline_stage_clear(ls_pipeline_stage *stage);

/* The memory of a job's activations, given its largest chunk; and making room for them. */
size_t ls_pipeline_stage_bytes(const ls_pipeline_stage *stage, const ls_flow *flow, ls_row_counts chunk,
                               ls_row_counts job);
LS_NODISCARD ls_status ls_pipeline_stage_reserve(ls_pipeline_stage *stage, const ls_flow *flow,
                                                 ls_row_counts chunk, ls_row_counts job);

/* Runs the owner's stint on the stage's device. It gives up between launches once the flow is stopping. */
LS_NODISCARD ls_status ls_pipeline_stage_run(ls_pipeline_stage *stage, const ls_pipeline_stage *owner,
                                             const ls_flow *flow, ls_stint stint);

/* The size of the sums that the stage has of its own; and, after every job, giving the home what the stage
 * has made, which clears those sums. */
size_t ls_pipeline_stage_own_sums(const ls_pipeline_stage *stage, const ls_flow *flow);
LS_NODISCARD ls_status ls_pipeline_stage_merge(ls_pipeline_stage *stage, const ls_flow *flow);

#endif
