/* What an architecture is written with: its configuration, and the blocks that models share. */
#ifndef LS_MODELS_BUILDER_H
#define LS_MODELS_BUILDER_H

#include "formats/json.h"
#include "formats/safetensors.h"
#include "graph/ops.h"

typedef struct ls_image_size {
    size_t height, width;
} ls_image_size;

/* A bad setting fails the graph, like any other error in building it. */
typedef struct ls_builder {
    ls_graph *graph;
    const json_t *config;
    const char *folder, *file; /* of the configuration, for messages; a NULL file is config.json */
    double dropout;            /* overrides every rate, unless it is negative */
    ls_image_size image;       /* of an image model's input */
    bool sharing;            /* while it is set, a name that was declared before means that parameter again */
    ls_parameter next_layer; /* a tensor that one more layer would have */
    ls_parameter next_source_layer; /* the same for an encoder-decoder's encoder */
    const ls_safetensors *tensors;  /* the checkpoint, for what config.json leaves open; or NULL */
} ls_builder;

/* Each takes the default that transformers has for a key that is absent or null. */
size_t ls_config_size(ls_builder *b, const char *key, size_t fallback, size_t limit);
float ls_config_number(ls_builder *b, const char *key, double fallback);
float ls_config_dropout(ls_builder *b, const char *key, double fallback);
bool ls_config_flag(ls_builder *b, const char *key, bool fallback);
const char *ls_config_text(ls_builder *b, const char *key, const char *fallback);
ls_activation ls_config_activation(ls_builder *b, const char *key, const char *fallback);
double ls_config_initializer_range(ls_builder *b);

/* The pad token's row, which gets no gradient; -1 if the configuration says that there is none. */
int64_t ls_config_padding_row(ls_builder *b, int64_t fallback);

/* The number of attention heads, which must divide `width`. */
size_t ls_config_heads(ls_builder *b, const char *key, size_t fallback, size_t width);

/* These refuse a setting by name, unless it is absent or has the one value that is supported. */
void ls_config_require_flag(ls_builder *b, const char *key, bool supported);
void ls_config_require_text(ls_builder *b, const char *key, const char *supported);

/* Fails with "<folder>/config.json: <message>", unless the graph already has. */
LS_PRINTF(3) void ls_config_refuse(ls_builder *b, ls_status status, const char *format, ...);

enum {
    LS_MAX_WIDTH = 1 << 17,
    LS_MAX_TABLE_ROWS = 1 << 24,
    LS_MAX_LAYERS = 256
};

/* A block's tensors are called <scope><name>.weight and <scope><name>.bias. */
typedef struct ls_scope {
    char text[LS_MAX_NAME * 5 / 8];
} ls_scope;

LS_PRINTF(1) ls_scope ls_scope_format(const char *format, ...);

/* 0 once the graph has failed. */
size_t ls_block_width(const ls_builder *b, ls_value x);

/* A vector of ones or zeros, by its role; and a matrix. */
ls_value ls_block_vector(ls_builder *b, const char *scope, const char *name, ls_role role, size_t width);
ls_value ls_block_table(ls_builder *b, const char *scope, const char *name, size_t rows, size_t width);
ls_value ls_block_embedding(ls_builder *b, ls_input input, const char *scope, const char *name, size_t rows,
                            size_t width, int64_t padding_row);
ls_value ls_block_linear(ls_builder *b, ls_value x, const char *scope, const char *name, size_t width,
                         bool has_bias);

/* The same for a weight that is stored as [in, out]. */
ls_value ls_block_linear_by_input(ls_builder *b, ls_value x, const char *scope, const char *name,
                                  size_t width, bool has_bias);

/* Several linear layers of one input as one product, with their results side by side. */
ls_value ls_block_stacked_linear(ls_builder *b, ls_value x, const char *scope, const char *const *names,
                                 size_t parts, size_t width, bool has_bias);

/* Q, K and V as one product. K and V are each `keys` wide, which is at most `queries`. */
ls_value ls_block_qkv(ls_builder *b, ls_value x, const char *scope, const char *const names[3],
                      size_t queries, size_t keys, bool has_bias);

typedef enum ls_norm_kind {
    LS_LAYER_NORM,
    LS_LAYER_NORM_WITHOUT_BIAS,
    LS_RMS_NORM,
    LS_NO_NORM /* only the scale and the bias */
} ls_norm_kind;

typedef struct ls_norm {
    ls_norm_kind kind;
    float epsilon;
} ls_norm;

ls_value ls_block_norm(ls_builder *b, ls_value x, const char *scope, const char *name, ls_norm norm);

/* Names a norm of the first layer that the model does not have, so that loading can notice a surplus. */
void ls_block_end_layers(ls_builder *b, const char *scope, const char *norm_name, size_t width);

typedef struct ls_layer_names {
    const char *qkv[3], *attention_out, *attention_norm, *up, *down, *output_norm;
} ls_layer_names;

/* The settings of a stack of post-norm transformer layers. */
typedef struct ls_layer_stack {
    const ls_layer_names *names;
    size_t layers, intermediate;
    ls_attention_options attention;
    ls_activation activation;
    ls_norm norm;
    float attention_out_dropout, output_dropout;
} ls_layer_stack;

/* norm(dropout(linear(y)) + x), which ends each half of a layer. */
ls_value ls_block_rejoin(ls_builder *b, ls_value x, ls_value y, const char *scope, const char *linear_name,
                         const char *norm_name, ls_norm norm, float dropout);

/* A layer's second half, a whole layer, and all the layers, whose scopes are <scope><number>. */
ls_value ls_block_feed_forward(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack);
ls_value ls_block_layer(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack);
ls_value ls_block_layers(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack);

typedef struct ls_encoder {
    /* [tokens, width]. An encoder-decoder's are the decoder's, and an image model's are [samples, width]. */
    ls_value hidden;
    ls_value embeddings; /* the table of tokens, for a head that is tied to it */
    bool tied;           /* whether the next_token head is */
    bool causal;         /* only the last token has seen the whole text */
    size_t width, vocabulary;
    size_t positions; /* the most tokens that a sample may have */
    size_t segments;  /* the number of token types; 0 if the model ignores them */
    float dropout;    /* the rate of a head that has none of its own */
} ls_encoder;

/* tanh(linear(first token)) */
ls_value ls_block_pooler(ls_builder *b, const ls_encoder *encoder, const char *name);

/* The logits: by one layer on x, or by two layers on the first token. Dropout comes before each layer. */
ls_value ls_block_classifier(ls_builder *b, ls_value x, float dropout, size_t labels);
ls_value ls_block_dense_classifier(ls_builder *b, const ls_encoder *encoder, ls_activation activation,
                                   float dropout, size_t labels);

/* A decoder's heads: `score` on the last token; and `lm_head`, or the table of tokens if it is tied. */
ls_value ls_block_last_token_score(ls_builder *b, const ls_encoder *encoder, size_t labels);
ls_value ls_block_next_token(ls_builder *b, const ls_encoder *encoder);

typedef enum ls_family {
    LS_ENCODER,
    LS_DECODER,
    LS_ENCODER_DECODER,
    LS_VISION,
    LS_OWN /* a user's graph */
} ls_family;

typedef struct ls_architecture {
    ls_family family;
    const char *model_type;
    const char *prefix;         /* of the encoder's tensors, which a checkpoint without a head leaves off */
    const char *class_stem;     /* what transformers puts before Model, ForTokenClassification and the like */
    const char *language_class; /* transformers' class with the next_token head */
    /* Other names that a checkpoint may keep the table of tokens under; NULL ends them. Optional. */
    const char *const *table_aliases;
    ls_encoder (*encode)(ls_builder *b);
    /* The logits of each sample, and of each token. The layer that makes them is declared last.
     * These and the next are NULL where a model has no such head. */
    ls_value (*classify)(ls_builder *b, const ls_encoder *encoder, size_t labels);
    ls_value (*tag)(ls_builder *b, const ls_encoder *encoder, size_t labels);
    /* The logits of the token after each: always one linear op, which the LM loss may take over. */
    ls_value (*next_token)(ls_builder *b, const ls_encoder *encoder);
    /* The standard deviation of a fresh matrix. NULL means initializer_range. */
    double (*deviation)(ls_builder *b, const ls_parameter *parameter, size_t part);
} ls_architecture;

extern const ls_architecture ls_bart, ls_resnet, ls_t5, ls_vit, ls_albert, ls_bert, ls_distilbert, ls_electra,
    ls_gpt2, ls_llama, ls_qwen3, ls_mobilebert, ls_modernbert, ls_mpnet, ls_roberta, ls_xlm_roberta;

/* NULL ends the list. */
extern const ls_architecture *const ls_architectures[];

#endif
