/* A stage on another GPU than the home's cannot reach the home's memory. It has a mirror of all that its
 * plans read or add to: the first is fetched before a job, and the second handed over after it. */
#ifndef LS_PARALLEL_MIRROR_H
#define LS_PARALLEL_MIRROR_H

#include "core/split.h"
#include "runtime/frame.h"

/* Set the fields above the gap, and zero the rest. */
typedef struct ls_mirror {
    const ls_frame *home;
    ls_device *device;
    ls_weights *weights; /* a copy of the home's list, whose views are replaced */

    bool filled; /* the weights that never change have been fetched */
    ls_heap home_heap;
    ls_operand inbox; /* on the home's GPU, for sums on their way */
    size_t inbox_bytes;
    uint32_t *largest; /* the home's, then the mirror's */
    size_t row_bytes;  /* of a sample's gathered row; 0 if the stage gathers none */
    ls_buffer *gathered;
    size_t gathered_bytes;
    ls_operand batch_rows, batch_gradient;
} ls_mirror;

/* What a job does. */
typedef struct ls_mirror_job {
    ls_range samples; /* of the global batch */
    bool backward, whole_batch;
} ls_mirror_job;

/* Makes room for what a graph uses. */
LS_NODISCARD ls_status ls_mirror_add(ls_mirror *mirror, const ls_graph *graph);
void ls_mirror_release(ls_mirror *mirror);

/* The home's device is at rest during the first, and the mirror's during the second. */
LS_NODISCARD ls_status ls_mirror_fetch(ls_mirror *mirror, ls_mirror_job job);
LS_NODISCARD ls_status ls_mirror_hand_over(ls_mirror *mirror, ls_mirror_job job);

#endif
