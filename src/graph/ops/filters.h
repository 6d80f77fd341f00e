/* A convolution's filters. They are saved as [channels, height, width], and multiplied with channels last. */
#ifndef LS_GRAPH_OPS_FILTERS_H
#define LS_GRAPH_OPS_FILTERS_H

#include "graph/graph.h"

/* Adds each group's gradient to the exact sums of the filters of `convolution`. */
void ls_sum_filters(ls_graph *graph, const ls_node *convolution, ls_value dy);

#endif
