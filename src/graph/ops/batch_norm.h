/* What devices need to know of BatchNorm, and a convolution to take over the one after it. */
#ifndef LS_GRAPH_OPS_BATCH_NORM_H
#define LS_GRAPH_OPS_BATCH_NORM_H

#include "core/split.h"
#include "graph/ops.h"

#include <math.h>

enum {
    LS_BATCH_NORM_X,
    LS_BATCH_NORM_MOMENTS,
    LS_BATCH_NORM_GAMMA,
    LS_BATCH_NORM_BETA,
    LS_BATCH_NORM_MEAN,
    LS_BATCH_NORM_VARIANCE,
    LS_BATCH_NORM_DY = LS_BATCH_NORM_GAMMA + 1, /* the gradient has the first three, and then these */
    LS_BATCH_NORM_SUMS
};

/* The vectors, each with a value for every channel, in a row of moments and in a row of sums. */
enum {
    LS_MOMENT_MEAN,
    LS_MOMENT_INVERSE_DEVIATION,
    LS_MOMENT_UNBIASED_VARIANCE,
    LS_MOMENT_VECTORS
};
enum {
    LS_SUM_OF_DY,
    LS_SUM_OF_DY_Z,
    LS_SUM_VECTORS
};

/* The running statistics are frozen, and training uses them as inference does. */
#define LS_FROZEN_MOMENTUM (-1.0F)

static inline bool ls_has_frozen_statistics(const ls_node *node) {
    return node->attr.momentum == LS_FROZEN_MOMENTUM;
}

/* These are a chunk's groups, except that a last one of one sample joins the one before. */
static inline size_t ls_norm_groups(size_t samples, size_t group_size) {
    bool lone = samples % group_size == 1 && samples > 1;
    return ls_ceil_div(samples - lone, group_size);
}

static inline ls_range ls_norm_group(size_t samples, size_t group_size, size_t group) {
    bool last = group + 1 >= ls_norm_groups(samples, group_size);
    ls_range range = {group * group_size, last ? samples : (group + 1) * group_size};
    return range;
}

/* Fails if a group of the pass cannot have moments. */
LS_NODISCARD ls_status ls_check_norm_groups(const ls_node *moments, const ls_pass *pass);

extern const ls_op ls_op_batch_norm;

static inline float ls_inverse_deviation(float variance, float epsilon) {
    return 1 / sqrtf(variance + epsilon);
}

#endif
