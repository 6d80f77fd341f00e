/* What the kernels of the language heads and of the losses on cosines are given. Each has a block a row. */
#ifndef LS_DEVICE_CUDA_OPS_LOSSES_H
#define LS_DEVICE_CUDA_OPS_LOSSES_H

#include "graph/ops/similarity.h"

typedef enum ls_verdict {
    LS_VERDICT_LOSS,
    LS_VERDICT_MARKS,
    LS_VERDICT_GRADIENT /* and the loss; it replaces the logits */
} ls_verdict;

typedef struct ls_cuda_logits {
    ls_verdict verdict;
    float *logits, *results;
    const int32_t *targets;
    size_t logits_row, results_row;
    unsigned words;
    float smoothing, loss_scale;
} ls_cuda_logits;

typedef struct ls_cuda_pairs {
    const float *x, *targets, *dy; /* without dy, the losses are made */
    float *out;
    unsigned width;
} ls_cuda_pairs;

typedef struct ls_cuda_cosines {
    float *cosines; /* [queries, documents] */
    unsigned documents;
    float scale;

    /* In training. The gradient replaces the cosines, and `turned` is its transpose. */
    float *turned, *losses;
    unsigned documents_each;
    float loss_scale;

    /* In a search. */
    const uint32_t *starts, *relevant;
    ls_search_result *results;
} ls_cuda_cosines;

#endif
