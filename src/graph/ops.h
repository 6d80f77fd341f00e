/* The ops, and the builders that models call. Shapes are [rows, width]. */
#ifndef LS_GRAPH_OPS_H
#define LS_GRAPH_OPS_H

#include "graph/op.h"

ls_value ls_batch_input(ls_graph *graph, ls_input input);

/* Features, targets or class weights. Fixed rows are one row. */
ls_value ls_float_input(ls_graph *graph, ls_input input, ls_rows rows, size_t width);

/* The rows of `table` that `indices` name. `padding_row`, unless -1, gets no gradient. */
ls_value ls_lookup(ls_graph *graph, ls_value indices, ls_value table, int64_t padding_row);

/* RoBERTa's and MPNet's positions: pad_id plus the count of the sample's tokens so far that are not pad_id. A
 * token that is gets pad_id. The greatest is pad_id plus the sample's length. */
ls_value ls_position_ids(ls_graph *graph, ls_value ids, int64_t pad_id);

/* BART's positions: rows of a table that start after `padding_row`. */
ls_value ls_positions_after(ls_graph *graph, ls_value positions, int64_t padding_row);

/* x weight^T + bias.  x: [rows, k]; weight: [n, k]; bias: n values, or none */
ls_value ls_linear(ls_graph *graph, ls_value x, ls_value weight, ls_value bias);

/* x weight + bias, for a weight that is stored as [k, n], like GPT-2's. */
ls_value ls_multiply_by(ls_graph *graph, ls_value x, ls_value weight, ls_value bias);

ls_value ls_add(ls_graph *graph, ls_value a, ls_value b);
ls_value ls_times(ls_graph *graph, ls_value x, float factor);
ls_value ls_activate(ls_graph *graph, ls_value x, ls_activation activation);
ls_value ls_dropout(ls_graph *graph, ls_value x, float rate);
ls_value ls_sigmoid(ls_graph *graph, ls_value x);

/* The activation of a row's first half, times its second half. */
ls_value ls_gate(ls_graph *graph, ls_value x, ls_activation activation);

/* beta may be none. */
ls_value ls_layer_norm(ls_graph *graph, ls_value x, ls_value gamma, ls_value beta, float epsilon);

/* x weight + bias, column by column: MobileBERT's NoNorm. bias may be none. */
ls_value ls_scale_shift(ls_graph *graph, ls_value x, ls_value weight, ls_value bias);

/* Two values' rows side by side. */
ls_value ls_join(ls_graph *graph, ls_value left, ls_value right);

/* The next, the current and the previous token's rows side by side, with zeros past a sample's ends. */
ls_value ls_trigrams(ls_graph *graph, ls_value x);

/* Rotary embeddings on the Q and K of qkv, [tokens, 3 hidden]. A head's element i pairs with i + depth / 2.
 * All calls with one depth and base share a table. */
ls_value ls_rotate(ls_graph *graph, ls_value qkv, size_t heads, float base);

typedef struct ls_rotary_options {
    size_t heads, key_heads; /* as in ls_attention_options */
    float base;
    ls_rotary_scaling scaling;
} ls_rotary_options;

ls_value ls_rotate_with(ls_graph *graph, ls_value qkv, ls_rotary_options options);

/* Multi-head attention within each sample.  qkv: [tokens, 3 hidden]; result: [tokens, hidden] */
ls_value ls_attention(ls_graph *graph, ls_value qkv, size_t heads, float dropout_rate);

/* Zero what is not wanted. */
typedef struct ls_attention_options {
    size_t heads;
    size_t key_heads; /* 0: as many. qkv is then [tokens, (heads + 2 key_heads) depth] */
    bool causal;      /* a query sees no later key, and the bias's buckets are all for earlier ones */
    float scale;      /* of the scores; 0: 1 / sqrt(depth) */
    float dropout_rate;
    size_t window;       /* a query sees only the keys that are fewer than this many positions away */
    ls_value bias;       /* a parameter, [buckets, heads], that is added to the scores by distance */
    size_t max_distance; /* over which the bias's buckets are spread */
} ls_attention_options;

/* qkv is token rows or source rows. */
ls_value ls_attend(ls_graph *graph, ls_value qkv, ls_attention_options options);

/* Each token attends to all of its sample's source, with no mask or bias.
 * q, result: [tokens, heads depth]; kv: [source tokens, 2 key_heads depth] */
ls_value ls_attend_to_source(ls_graph *graph, ls_value q, ls_value kv, ls_attention_options options);

/* These two turn token rows into sample rows. Pooling skips the tokens before `start`, which may be none,
 * and joins its modes' results side by side. */
ls_value ls_first_row(ls_graph *graph, ls_value x);
ls_value ls_pool_tokens(ls_graph *graph, ls_value x, ls_value start, ls_poolings poolings);

ls_value ls_unit_length(ls_graph *graph, ls_value x);
ls_value ls_softmax(ls_graph *graph, ls_value x);

enum {
    LS_NO_TARGET = -1 /* as a label: the row's loss and gradient are +0 */
};

/* Each row's loss.  logits: [rows, classes]; labels, result: [rows, 1] */
ls_value ls_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels);

/* The same with PyTorch's label smoothing and class weights.  class_weights: [1, classes], or none */
ls_value ls_weighted_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels, ls_value class_weights,
                                   float smoothing);

/* Each row's mean of the cross-entropies of sigmoid(logits).  result: [rows, 1] */
ls_value ls_binary_cross_entropy(ls_graph *graph, ls_value logits, ls_value targets);

/* Each row's mean of (x - targets)^2.  result: [rows, 1] */
ls_value ls_squared_error(ls_graph *graph, ls_value x, ls_value targets);

/* Sample rows that each hold an image: [height, width, channels]. Elementwise ops take `value` as it is. */
typedef struct ls_image {
    ls_value value;
    size_t height, width;
} ls_image;

/* filters: a parameter with a filter_height and a filter_width; bias: a value for each filter, or none */
ls_image ls_convolve(ls_graph *graph, ls_image x, ls_value filters, ls_value bias, size_t stride,
                     size_t padding);

/* The padding is at most half the window. It takes no part in a maximum, and counts as zeros in an average.
 */
ls_image ls_max_pool(ls_graph *graph, ls_image x, ls_window window);
ls_image ls_average_pool(ls_graph *graph, ls_image x, ls_window window);

/* The window of global pooling, whose result is a row of channels. */
static inline ls_window ls_whole_image(ls_image x) {
    return (ls_window){x.height, x.width, 1, 0};
}

typedef struct ls_batch_norm_parameters {
    ls_value gamma, beta, running_mean, running_variance; /* a value for each channel */
} ls_batch_norm_parameters;

/* x: sample rows of channels, or of images. Training uses each group's statistics, and notes them for the
 * update, which moves the running ones a share `momentum` of the way. */
ls_value ls_batch_norm(ls_graph *graph, ls_value x, ls_batch_norm_parameters parameters, float epsilon,
                       float momentum);

typedef struct ls_lstm_parameters {
    ls_value input_weight, hidden_weight; /* [4 hidden, inputs] and [4 hidden, hidden] */
    ls_value input_bias, hidden_bias;     /* 4 hidden values each, or none */
} ls_lstm_parameters;

/* One layer over each sample's tokens, from a zero state.  x: [tokens, inputs]; result: [tokens, hidden] */
ls_value ls_lstm(ls_graph *graph, ls_value x, ls_lstm_parameters parameters);

/* The ls_total of x's elements over the batch. */
ls_value ls_sum_total(ls_graph *graph, ls_value x);

/* `count` of x's columns, for the backward pass: it has no gradient itself. */
ls_value ls_columns(ls_graph *graph, ls_value x, size_t first, size_t count);

/* Adds, for each group, the sum over its rows of a (times b, if there is one) to a vector's exact sums.
 * An image counts as a row for each pixel. */
void ls_sum_columns(ls_graph *graph, ls_value a, ls_value b, ls_value parameter);

/* Adds each group's dy^T x to a matrix's exact sums. */
void ls_sum_products(ls_graph *graph, ls_value dy, ls_value x, ls_value parameter);

/* The ops that passes and the runtime name. Each one's file says what its operands are. */
extern const ls_op ls_op_input, ls_op_parameter, ls_op_dropout, ls_op_first_row, ls_op_loss_scale;
extern const ls_op ls_op_linear, ls_op_multiply, ls_op_attention, ls_op_cross_attention, ls_op_pack,
    ls_op_pack_filters, ls_op_update_statistic;

/* Every op that has a gradient; NULL ends the list. Tests walk it. */
extern const ls_op *const ls_differentiable_ops[];

#endif
