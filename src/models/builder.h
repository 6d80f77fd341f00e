/* What an architecture is written with: its configuration, and the blocks that models share. */
#ifndef LS_MODELS_BUILDER_H
#define LS_MODELS_BUILDER_H

#include "formats/json.h"
#include "graph/ops.h"

/* A bad setting fails the graph, like any other error in building it. */
typedef struct ls_builder {
    ls_graph *graph;
    const json_t *config;
    const char *folder;      /* of config.json, for messages */
    double dropout;          /* overrides every rate, unless it is negative */
    ls_parameter next_layer; /* set by a stack of layers: a tensor that one more would have */
} ls_builder;

/* Each takes the default that transformers has for a key that is absent or null. */
size_t ls_config_size(ls_builder *b, const char *key, size_t fallback, size_t limit);
float ls_config_number(ls_builder *b, const char *key, double fallback);
float ls_config_dropout(ls_builder *b, const char *key, double fallback);
ls_activation ls_config_activation(ls_builder *b, const char *key);

/* Fails with "<folder>/config.json: <message>", unless the graph already has. */
LS_PRINTF(3) void ls_config_refuse(ls_builder *b, ls_status status, const char *format, ...);

enum {
    LS_MAX_WIDTH = 1 << 17,
    LS_MAX_TABLE_ROWS = 1 << 24,
    LS_MAX_LAYERS = 256
};

/* A block's tensors are called <scope><name>.weight and <scope><name>.bias. */
ls_value ls_block_embedding(ls_builder *b, ls_input input, const char *name, size_t rows, size_t width,
                            int64_t padding_row);
ls_value ls_block_linear(ls_builder *b, ls_value x, const char *scope, const char *name, size_t width,
                         bool has_bias);
ls_value ls_block_norm(ls_builder *b, ls_value x, const char *scope, const char *name, float epsilon);

/* A stack of post-norm transformer layers, whose scopes are <scope><number>. */
typedef struct ls_layer_stack {
    const char *scope;
    const char *qkv[3], *attention_out, *attention_norm, *up, *down, *output_norm;
    size_t layers, heads, intermediate;
    ls_activation activation;
    float epsilon;
    float scores_dropout, attention_out_dropout, output_dropout;
} ls_layer_stack;

ls_value ls_block_layers(ls_builder *b, ls_value x, const ls_layer_stack *stack);

/* The pad token's row, which gets no gradient; -1 if there is none. */
int64_t ls_config_padding_row(ls_builder *b);

typedef struct ls_encoder {
    ls_value hidden; /* [tokens, width] */
    size_t width, vocabulary;
    size_t positions; /* the most tokens that a sample may have */
    size_t segments;  /* the number of token types; 0 if the model ignores them */
} ls_encoder;

typedef struct ls_architecture {
    const char *model_type;
    const char *prefix;     /* of the encoder's tensors, which a checkpoint without a head leaves off */
    const char *class_stem; /* what transformers puts before Model, ForTokenClassification and the like */
    const char *classifier_class;
    ls_encoder (*encode)(ls_builder *b);
    /* The logits of each sample, and of each token. The layer that makes them is declared last. */
    ls_value (*classify)(ls_builder *b, const ls_encoder *encoder, size_t labels);
    ls_value (*tag)(ls_builder *b, const ls_encoder *encoder, size_t labels);
} ls_architecture;

extern const ls_architecture ls_bert, ls_distilbert;

#endif
