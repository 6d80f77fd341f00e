/* The loss over a vocabulary, whose logits are too many to keep. */
#ifndef LS_GRAPH_OPS_LANGUAGE_H
#define LS_GRAPH_OPS_LANGUAGE_H

#include "graph/ops.h"

/* Each token's cross-entropy.  logits: [tokens, vocabulary]; targets, result: [tokens, 1]
 * If a linear op makes the logits and nothing else reads them, a plan never holds them all. */
ls_value ls_language_loss(ls_graph *graph, ls_value logits, ls_value targets);

/* The same with PyTorch's label smoothing. */
ls_value ls_smoothed_language_loss(ls_graph *graph, ls_value logits, ls_value targets, float smoothing);

/* For scoring: each token's loss, then 1 if its target is the first of the likeliest tokens, or else 0. Its
 * logits are spared in the same way. */
ls_value ls_language_marks(ls_graph *graph, ls_value logits, ls_value targets);

extern const ls_op ls_op_language_loss, ls_op_language_marks;

/* One row of that loss, and the gradient of `factor` times it, which replaces the logits. */
float ls_token_loss(const ls_kernels *kernels, const float *logits, size_t words, int32_t target_id,
                    float smoothing);
void ls_token_loss_gradient(const ls_kernels *kernels, float *logits, size_t words, int32_t target_id,
                            float factor, float smoothing);

/* One row of the marks. */
void ls_token_marks(const ls_kernels *kernels, float marks[2], const float *logits, size_t words,
                    int32_t target_id);

/* What the compiler puts in place of the linear op and its loss. Both give the bits of that pair. */
typedef struct ls_language_head {
    ls_value x, targets;
    ls_value table, bias;     /* parameters; the bias may be none */
    ls_float_type table_type; /* of its packed copy, in scoring. For int8, x is quantized */
    bool trains_table, trains_bias;
    bool marks; /* in place of the losses */
    float smoothing;
} ls_language_head;

/* The losses, which have no gradient. */
ls_value ls_score_head(ls_graph *graph, ls_language_head head);

/* The losses, with the parameters' sums and the gradient of x as by-products. Those are for the pass's loss
 * scale, so autodiff must start from this very value, and it belongs to the backward program. */
ls_value ls_train_head(ls_graph *graph, ls_language_head head);

/* The most workspace that the graph's heads take, for a chunk of `tokens` whose groups have at most
 * `group_tokens` each. */
size_t ls_language_scratch_bytes(const ls_graph *graph, size_t tokens, size_t group_tokens);

#endif
