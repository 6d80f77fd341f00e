/* The ops, and the builders that models call. Shapes are [rows, width]. */
#ifndef LS_GRAPH_OPS_H
#define LS_GRAPH_OPS_H

#include "graph/op.h"

ls_value ls_batch_input(ls_graph *graph, ls_input input);

/* Features, targets or class weights. Fixed rows are one row. */
ls_value ls_float_input(ls_graph *graph, ls_input input, ls_rows rows, size_t width);

/* The rows of `table` that `indices` name. `padding_row`, unless -1, gets no gradient. */
ls_value ls_lookup(ls_graph *graph, ls_value indices, ls_value table, int64_t padding_row);

/* x weight^T + bias.  x: [rows, k]; weight: [n, k]; bias: n values, or none */
ls_value ls_linear(ls_graph *graph, ls_value x, ls_value weight, ls_value bias);

ls_value ls_add(ls_graph *graph, ls_value a, ls_value b);
ls_value ls_activate(ls_graph *graph, ls_value x, ls_activation activation);
ls_value ls_dropout(ls_graph *graph, ls_value x, float rate);
ls_value ls_layer_norm(ls_graph *graph, ls_value x, ls_value gamma, ls_value beta, float epsilon);

/* Multi-head attention within each sample.  qkv: [tokens, 3 hidden]; result: [tokens, hidden] */
ls_value ls_attention(ls_graph *graph, ls_value qkv, size_t heads, float dropout_rate);

/* These two turn token rows into sample rows. Pooling skips the tokens before `start`, which may be none,
 * and joins its modes' results side by side. */
ls_value ls_first_row(ls_graph *graph, ls_value x);
ls_value ls_pool_tokens(ls_graph *graph, ls_value x, ls_value start, ls_poolings poolings);

ls_value ls_unit_length(ls_graph *graph, ls_value x);
ls_value ls_softmax(ls_graph *graph, ls_value x);

/* Each row's loss.  logits: [rows, classes]; labels, result: [rows, 1] */
ls_value ls_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels);

/* The same with PyTorch's label smoothing and class weights.  class_weights: [1, classes], or none */
ls_value ls_weighted_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels, ls_value class_weights,
                                   float smoothing);

/* The ls_total of x's elements over the batch. */
ls_value ls_sum_total(ls_graph *graph, ls_value x);

/* Adds, for each group, the sum over its rows of a (times b, if there is one) to a vector's exact sums. */
void ls_sum_columns(ls_graph *graph, ls_value a, ls_value b, ls_value parameter);

/* The ops that passes and the runtime name. Each one's file says what its operands are. */
extern const ls_op ls_op_input, ls_op_parameter, ls_op_dropout, ls_op_first_row, ls_op_loss_scale;
extern const ls_op ls_op_pack;

/* Every op that has a gradient; NULL ends the list. Tests walk it. */
extern const ls_op *const ls_differentiable_ops[];

#endif
