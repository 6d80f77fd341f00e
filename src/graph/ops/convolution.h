#ifndef LS_GRAPH_OPS_CONVOLUTION_H
#define LS_GRAPH_OPS_CONVOLUTION_H

#include "graph/ops.h"

/* A convolution has the first three. Outside training a pass may add the rest, and the op then finishes each
 * block while it is in the cache: BatchNorm by running statistics, the residual if there is one, and a ReLU
 * if that is its attr.activation. */
enum {
    LS_CONVOLUTION_X,
    LS_CONVOLUTION_FILTERS,
    LS_CONVOLUTION_BIAS,
    LS_CONVOLUTION_GAMMA,
    LS_CONVOLUTION_BETA,
    LS_CONVOLUTION_MEAN,
    LS_CONVOLUTION_VARIANCE,
    LS_CONVOLUTION_RESIDUAL
};

extern const ls_op ls_op_convolution;

#endif
