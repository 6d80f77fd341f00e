/* softmax(scale Q K^T + bias) V for one head of one sample. Every kind of attention comes here, so a query's
 * result has the same bits whichever queries it is with, and whether or not the keys were cached. */
#ifndef LS_GRAPH_OPS_ATTENTION_HEAD_H
#define LS_GRAPH_OPS_ATTENTION_HEAD_H

#include "graph/graph.h"
#include "graph/ops/buckets.h"
#include "kernels/product.h"

/* An attention node's inputs. A row holds attr.heads queries, then attr.key_heads keys, then as many values.
 * Attention to the source has the last two in an input of their own. */
enum {
    LS_ATTENTION_Q,
    LS_ATTENTION_BIAS,
    LS_ATTENTION_KV
};

static inline size_t ls_attention_depth(const ls_node *node) {
    size_t beside = node->in[LS_ATTENTION_KV] ? 0 : 2 * node->attr.key_heads;
    return node->in_type[LS_ATTENTION_Q].width / (node->attr.heads + beside);
}

/* Where a head's operands lie before they are packed. */
typedef struct ls_head_operands {
    const float *q, *k, *v;
    size_t queries, keys, kv_row;
} ls_head_operands;

typedef struct ls_head {
    const ls_kernels *kernels;
    const float *q; /* the first query */
    size_t q_row, depth;
    ls_range queries; /* their positions */
    size_t length;    /* of the keys, whose positions start at 0 */
    /* [depth, n] and [n, depth], where n is at least the length. The keys' last panel is read whole. */
    ls_packed keys_transposed, values;
    size_t window; /* 0: none */
    bool causal;
    float scale;
    const float *bias; /* indexed by key - query, as ls_buckets_spread() leaves it; or NULL */
    ls_dropout_mask mask;
    ls_head_operands next; /* of the head that follows, to prefetch; or zeros */
} ls_head;

/* A head with an attention node's settings, and no dropout. The caller adds the operands. */
ls_head ls_head_of(const ls_kernels *kernels, const ls_attributes *attr, size_t depth);

/* How many floats of scratch a head needs that has at most `longest` keys and as many queries. */
size_t ls_head_forward_scratch(size_t longest, size_t window);
size_t ls_head_backward_scratch(size_t longest, size_t window, size_t depth);

/* result: [queries, depth] */
void ls_head_forward(const ls_head *head, float *result, size_t result_row, float *scratch);

typedef struct ls_head_gradients {
    const float *dy;
    size_t dy_row;
    ls_packed keys, values_transposed;
    float *q, *k, *v; /* q, or both k and v, may be NULL */
    size_t row;       /* of those three and the bias */
    bool accumulate;  /* k and v hold an earlier head's gradients, to add to */
    float *bias;      /* the head's column of a table for each query */
    size_t bias_step; /* from one bucket to the next */
    ls_buckets buckets;
} ls_head_gradients;

/* The queries start at position 0. The head's `values` are not read. */
void ls_head_backward(const ls_head *head, const ls_head_gradients *d, float *scratch);

#endif
