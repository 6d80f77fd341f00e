/* Transformer layers that norm each half's input, and add its result to the stream as it is. */
#ifndef LS_MODELS_PRE_NORM_H
#define LS_MODELS_PRE_NORM_H

#include "models/builder.h"

typedef struct ls_pre_norm_names {
    const char *attention_norm, *qkv[3], *attention_out; /* one name in qkv: a tensor that holds all three */
    const char *feed_forward_norm, *up[2], *down;        /* two in up: the first gates the second */
} ls_pre_norm_names;

typedef struct ls_pre_norm_stack ls_pre_norm_stack;

/* What is done to Q and K before attention. */
typedef ls_value ls_pre_norm_preparation(ls_builder *b, ls_value qkv, const char *scope,
                                         const ls_pre_norm_stack *stack);

struct ls_pre_norm_stack {
    const ls_pre_norm_names *names;
    size_t layers, depth, intermediate; /* depth: the size of a head */
    ls_attention_options attention;
    ls_activation activation;
    ls_norm norm;
    bool qkv_bias, attention_out_bias, feed_forward_bias;
    bool stored_by_input; /* weights are [in, out] */
    float attention_out_dropout, activation_dropout, output_dropout;
    ls_pre_norm_preparation *prepare; /* may be NULL */
};

/* A layer's two halves, and all the layers, whose scopes are <scope><number>. */
ls_value ls_pre_norm_attention(ls_builder *b, ls_value x, const char *scope, const ls_pre_norm_stack *stack);
ls_value ls_pre_norm_feed_forward(ls_builder *b, ls_value x, const char *scope,
                                  const ls_pre_norm_stack *stack);
ls_value ls_pre_norm_layers(ls_builder *b, ls_value x, const char *scope, const ls_pre_norm_stack *stack);

#endif
