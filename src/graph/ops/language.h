/* What language models add to the products. */
#ifndef LS_GRAPH_OPS_LANGUAGE_H
#define LS_GRAPH_OPS_LANGUAGE_H

#include "graph/ops.h"

/* Each token's cross-entropy.  logits: a linear op's, [tokens, vocabulary]; targets, result: [tokens, 1] */
static inline ls_value ls_language_loss(ls_graph *graph, ls_value logits, ls_value targets) {
    return ls_cross_entropy(graph, logits, targets);
}

#endif
