/* From a batch to its gradient: forward and backward over each chunk, then the reduction of the exact sums.
 */
#ifndef LS_OPTIM_GRADIENTS_H
#define LS_OPTIM_GRADIENTS_H

#include "data/samples.h"
#include "optim/loss_scale.h"
#include "optim/table.h"
#include "parallel/pipeline.h"

/* Set the fields above the gap, zero the rest, and call ls_gradients_prepare(). */
typedef struct ls_gradients {
    ls_frame *frame;
    const ls_plan *plan; /* its first output is the total of the losses */
    ls_chunk_limits limits;
    ls_pipeline *pipeline; /* that cuts and runs the chunks, if they are not run in the frame */
    float max_norm;        /* 0: no clipping */
    ls_ranks *ranks;       /* that share each batch; NULL for one */

    ls_shards shards;
    ls_exchange *exchange; /* NULL without ranks */
    size_t *cuts;          /* of the latest batch, as ls_samples_divide() gives them */
    ls_heap heap;
    ls_tensor_table table;
    ls_operand squares; /* an ls_total for each tensor */
    ls_operand losses;  /* an ls_total of a batch's chunks but the last */
    ls_operand clip;    /* the factor, then the norm */
    uint32_t *largest;  /* for each parameter */
    int32_t *slots;     /* for each token id: see LS_VIEW_SLOTS */
    size_t vocabulary, used_slots;
    ls_buffer *gathered; /* for a loss over the whole batch: its rows, their gradient, and its total */
    size_t gathered_bytes;
    int grid_exponent; /* the latest step's, and the guess for the next */
    float loss, norm;  /* of the latest batch */
    ls_loss_scale scale;
    bool overflowed; /* the latest batch did, at this scale, and its step is to be skipped; its norm is given
                        as 0 */
} ls_gradients;

/* Which tensors are frozen is settled here. */
LS_NODISCARD ls_status ls_gradients_prepare(ls_gradients *gradients);
void ls_gradients_release(ls_gradients *gradients);

static inline bool ls_gradients_are_scaled(const ls_gradients *gradients) {
    return gradients->plan->graph.precision == LS_FLOAT16;
}

/* This rank's samples of the latest batch. */
static inline ls_range ls_gradients_share(const ls_gradients *gradients) {
    const size_t *cuts = gradients->cuts + ls_ranks_index(gradients->ranks);
    return (ls_range){cuts[0], cuts[1]};
}

/* Leaves the gradient of the batch's mean loss in each LS_VIEW_GRADIENT, and its clipping factor in `clip`.
 * It changes no weight, and a failure leaves nothing that could affect a later call. Each rank gives the
 * whole batch, and gets the gradient of its own rows. */
LS_NODISCARD ls_status ls_gradients_compute(ls_gradients *gradients, const ls_samples *batch,
                                            ls_random_key dropout_key);

#endif
