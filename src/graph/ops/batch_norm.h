/* What a convolution needs to take over the BatchNorm after it. */
#ifndef LS_GRAPH_OPS_BATCH_NORM_H
#define LS_GRAPH_OPS_BATCH_NORM_H

#include "graph/ops.h"

#include <math.h>

enum {
    LS_BATCH_NORM_X,
    LS_BATCH_NORM_MOMENTS,
    LS_BATCH_NORM_GAMMA,
    LS_BATCH_NORM_BETA,
    LS_BATCH_NORM_MEAN,
    LS_BATCH_NORM_VARIANCE
};

extern const ls_op ls_op_batch_norm;

static inline float ls_inverse_deviation(float variance, float epsilon) {
    return 1 / sqrtf(variance + epsilon);
}

#endif
