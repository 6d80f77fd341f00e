#ifndef LS_GRAPH_OPS_RMS_NORM_H
#define LS_GRAPH_OPS_RMS_NORM_H

#include "graph/ops.h"

/* gamma x / sqrt(mean(x^2) + epsilon), for each of `heads` runs of gamma's size that start at `first_column`.
 * Other columns pass through. A plain RMSNorm is one head from column 0. */
ls_value ls_rms_norm(ls_graph *graph, ls_value x, ls_value gamma, size_t first_column, size_t heads,
                     float epsilon);

#endif
