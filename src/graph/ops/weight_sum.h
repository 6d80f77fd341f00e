/* A matrix's gradient on the host: dy^T x for each group, summed exactly. */
#ifndef LS_GRAPH_OPS_WEIGHT_SUM_H
#define LS_GRAPH_OPS_WEIGHT_SUM_H

#include "core/split.h"
#include "graph/host.h"

typedef struct ls_weight_sum {
    ls_range groups; /* of the chunk */
    ls_rows rows;
    size_t m, n;
    const float *dy; /* [the groups' rows, m] */
    size_t dy_row;
    const float *x;  /* [the groups' rows, n] */
    int64_t *sums;   /* [m, n]: it adds to this or, if it is NULL, */
    float *gradient; /* writes this */
    void *largest;
} ls_weight_sum;

/* The workspace for a sum over at most `rows` of the chunk's rows: its shared bytes, and each thread's. */
size_t ls_weight_sum_shared_bytes(const ls_host *host, size_t rows, size_t n);
size_t ls_weight_sum_thread_bytes(const ls_host *host, size_t rows);

/* `shared` is aligned as a panel is. */
void ls_weight_sum_run(const ls_host *host, const ls_weight_sum *sum, void *shared);

/* Whether the node adds the product of its first two inputs, over their rows, to a matrix's sums. */
bool ls_is_weight_sum(const ls_node *node);

#endif
