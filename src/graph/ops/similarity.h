/* Losses on the cosines between embeddings, and searching by them. Every row here has unit length. */
#ifndef LS_GRAPH_OPS_SIMILARITY_H
#define LS_GRAPH_OPS_SIMILARITY_H

#include "graph/op.h"

/* Rows 2i and 2i + 1 are a pair. The first's loss is (cosine - its target)^2, and the second's is 0.
 * targets, result: [samples, 1] */
ls_value ls_cosine_loss(ls_graph *graph, ls_value x, ls_value targets);

/* The loss of ranking each query's positive among all the global batch's documents. No chunk can know it, so
 * the result is zeros: the forward program only gathers x, and the backward one starts from its own rows of
 * the gradient. Between the two, whoever runs them launches ls_op_ranking_loss. */
ls_value ls_ranking_loss(ls_graph *graph, ls_value x, float scale);

/* The two ends of that. The frame supplies in[1], which has a row for each of the global batch's. The first
 * has the scale in attr.limit. */
extern const ls_op ls_op_gather_rows, ls_op_own_rows;

/* type: [texts, width], where each sample is attr.columns rows: a query, its positive, and any negatives.
 * attr.limit scales the cosines.  in: the rows, and an ls_total that receives the sum of the queries' losses.
 * out: that sum's gradient, times the pass's loss scale */
extern const ls_op ls_op_ranking_loss;

enum {
    LS_SEARCH_DEPTH = 10
};

typedef struct ls_search_result {
    float loss; /* -log of the share that the softmax over all documents gives the relevant ones */
    /* Of the best relevant documents, from 1; 0 past the last. They lose every tie with the others. */
    uint32_t ranks[LS_SEARCH_DEPTH];
} ls_search_result;

/* type: [texts, width], of which the first attr.columns are queries and the rest documents. attr.limit is the
 * loss's scale.  in: the rows; uint32 [queries + 1], where each query's part of the next starts; uint32, the
 * distinct relevant documents, at least one a query.  out: an ls_search_result for each query */
extern const ls_op ls_op_search;

#endif
