/* A graph's parameters on a device, outside any plan, with the views of them that its ops ask for. */
#ifndef LS_RUNTIME_WEIGHTS_H
#define LS_RUNTIME_WEIGHTS_H

#include "runtime/heap.h"

typedef struct ls_weight {
    const ls_parameter *parameter;
    ls_operand views[LS_VIEW_COUNT];
    size_t contributors;     /* nodes that add to its sums */
    bool sparse;             /* a table that only token ids index: its sums and gradient hold a step's rows */
    bool direct;             /* its one contributor can write the gradient itself, given the whole batch */
    ls_float_type precision; /* that its packed copies are rounded to, if they are f32 */
    ls_float_type types[LS_VIEW_PACKED_TRANSPOSED + 1]; /* that the first views are kept in */
    float momentum;                                     /* of a running statistic */
} ls_weight;

typedef struct ls_weights {
    ls_weight *list; /* in the order of the graph's parameters */
    size_t count;
    ls_operand largest; /* every LS_VIEW_LARGEST: uint32 [count] */
    ls_heap heap;
} ls_weights;

typedef struct ls_weight_source {
    ls_status (*read)(const void *user, size_t parameter, float *values);
    /* The values in memory that outlives the weights, or NULL. Optional. */
    const float *(*view)(const void *user, size_t parameter);
    const void *user;
} ls_weight_source;

/* If `graph`, which must outlive the weights, has been differentiated, they are trainable.
 * Release *weights with ls_weights_release(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_weights_load(ls_weights *weights, ls_device *device, const ls_graph *graph,
                                       ls_weight_source source);
void ls_weights_release(ls_weights *weights);

size_t ls_view_bytes(const ls_weight *weight, ls_view view);

/* Forgets what an earlier pass over a batch noted beside the sums. */
LS_NODISCARD ls_status ls_weights_begin_attempt(const ls_weights *weights, ls_device *device);

/* Call it once after each optimizer step that was not skipped. It moves the running statistics, unless they
 * are frozen, towards those of the latest attempt, and refreshes the packed copies of filters. */
LS_NODISCARD ls_status ls_weights_finish_update(const ls_weights *weights, ls_device *device);

/* Launches a state op, given its operands in `stage`, over `height` rows of a parameter. */
LS_NODISCARD ls_status ls_launch_on_weight(ls_device *device, const ls_pass *pass, const ls_op *op,
                                           const ls_weight *weight, size_t height, ls_stage stage);

/* Refreshes the packed copies from `values`. */
LS_NODISCARD ls_status ls_weight_pack(ls_device *device, const ls_weight *weight, ls_operand values);

#endif
