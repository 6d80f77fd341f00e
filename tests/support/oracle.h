/* A second implementation of the forward ops, in double precision with libm, sharing no kernel. */
#ifndef LS_TEST_ORACLE_H
#define LS_TEST_ORACLE_H

#include "runtime/frame.h"

/* The mean of `losses` over the batch, for the graph as written, with dropout. The batch is one group. */
double oracle_loss(const ls_graph *graph, ls_value losses, double *const *parameters, const ls_batch *batch,
                   ls_random_key dropout_key);

/* The same where BatchNorm sees groups of `group_size`. */
double oracle_grouped_loss(const ls_graph *graph, ls_value losses, double *const *parameters,
                           const ls_batch *batch, ls_random_key dropout_key, size_t group_size);

#endif
