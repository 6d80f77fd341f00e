/* T5: pre-norm layers with no biases, whose only sense of position is a table of relative biases for each
 * side. Version 1.1, which Flan-T5 is, gates its feed-forward blocks and has a head of its own. */
#include "models/pre_norm.h"

#include <math.h>

enum {
    MAX_POSITIONS = 1 << 14 /* relative positions have no end of their own */
};

/* The encoder or the decoder. */
typedef struct side {
    const char *name;
    ls_input ids;
    size_t layers;
    ls_value source; /* the encoder's result, if this is the decoder */
} side;

typedef struct sizes {
    size_t width, heads, depth, intermediate;
} sizes;

static sizes read_sizes(ls_builder *b) {
    sizes s = {.width = ls_config_size(b, "d_model", 512, LS_MAX_WIDTH)};
    s.heads = ls_config_heads(b, "num_heads", 8, 0);
    s.depth = ls_config_size(b, "d_kv", 64, LS_MAX_WIDTH / s.heads);
    s.intermediate = ls_config_size(b, "d_ff", 2048, LS_MAX_WIDTH);
    return s;
}

/* The name of an activation, perhaps after "gated-". transformers also saves what it made of that. */
static bool read_feed_forward(ls_builder *b, ls_activation *activation) {
    const char *kind = ls_config_text(b, "feed_forward_proj", "relu"), *prefix = "gated-";
    bool gated = strncmp(kind, prefix, strlen(prefix)) == 0;
    const char *name = strcmp(kind, "gated-gelu") == 0 ? "gelu_new" : gated ? kind + strlen(prefix) : kind;
    *activation = ls_config_activation(b, "dense_act_fn", name);
    return ls_config_flag(b, "is_gated_act", gated);
}

static void add_relative_bias(ls_builder *b, const side *of, ls_attention_options *attention) {
    size_t buckets = ls_config_size(b, "relative_attention_num_buckets", 32, MAX_POSITIONS);
    attention->max_distance = ls_config_size(b, "relative_attention_max_distance", 128, LS_MAX_TABLE_ROWS);
    if (buckets < 4 || buckets % 2 != 0 || attention->max_distance <= buckets / 2)
        ls_config_refuse(b, LS_ERR_FORMAT,
                         "relative_attention_num_buckets must be even, at least 4, and less than twice "
                         "relative_attention_max_distance");
    attention->bias = ls_block_table(b, ls_scope_format("%s.block.0.layer.0.SelfAttention.", of->name).text,
                                     "relative_attention_bias", buckets, attention->heads);
}

static ls_value attend_to_source(ls_builder *b, ls_value x, ls_value source, const char *scope,
                                 const ls_pre_norm_stack *s) {
    static const char *const kv[] = {"EncDecAttention.k", "EncDecAttention.v"};
    ls_attention_options options = {
        .heads = s->attention.heads, .scale = 1, .dropout_rate = s->attention.dropout_rate};
    size_t inner = options.heads * s->depth;
    ls_value y = ls_block_norm(b, x, scope, "layer_norm", s->norm);
    y = ls_block_linear(b, y, scope, "EncDecAttention.q", inner, false);
    y = ls_attend_to_source(b->graph, y, ls_block_stacked_linear(b, source, scope, kv, 2, inner, false),
                            options);
    y = ls_block_linear(b, y, scope, "EncDecAttention.o", ls_block_width(b, x), false);
    return ls_add(b->graph, ls_dropout(b->graph, y, s->attention_out_dropout), x);
}

static ls_scope scope_of(const side *of, size_t block, int part) {
    return ls_scope_format("%s.block.%zu.layer.%d.", of->name, block, part);
}

static ls_value stack(ls_builder *b, const ls_encoder *e, side of) {
    ls_graph *g = b->graph;
    ls_pre_norm_names names = {.attention_norm = "layer_norm",
                               .qkv = {"SelfAttention.q", "SelfAttention.k", "SelfAttention.v"},
                               .attention_out = "SelfAttention.o",
                               .feed_forward_norm = "layer_norm",
                               .up = {"DenseReluDense.wi"},
                               .down = "DenseReluDense.wo"};
    sizes size = read_sizes(b);
    float dropout = ls_config_dropout(b, "dropout_rate", 0.1);
    ls_pre_norm_stack s = {
        .names = &names,
        .depth = size.depth,
        .intermediate = size.intermediate,
        .attention = {.heads = size.heads, .causal = of.source != 0, .scale = 1, .dropout_rate = dropout},
        .norm = {LS_RMS_NORM, ls_config_number(b, "layer_norm_epsilon", 1e-6)},
        .attention_out_dropout = dropout,
        .activation_dropout = dropout,
        .output_dropout = dropout,
    };
    if (read_feed_forward(b, &s.activation)) {
        names.up[0] = "DenseReluDense.wi_0";
        names.up[1] = "DenseReluDense.wi_1";
    }
    add_relative_bias(b, &of, &s.attention);

    ls_value x = ls_dropout(g, ls_lookup(g, ls_batch_input(g, of.ids), e->embeddings, -1), dropout);
    for (size_t i = 0; i < of.layers; i++) {
        x = ls_pre_norm_attention(b, x, scope_of(&of, i, 0).text, &s);
        if (of.source)
            x = attend_to_source(b, x, of.source, scope_of(&of, i, 1).text, &s);
        x = ls_pre_norm_feed_forward(b, x, scope_of(&of, i, of.source ? 2 : 1).text, &s);
    }
    ls_block_end_layers(b, scope_of(&of, of.layers, 0).text, "layer_norm", e->width);
    return ls_dropout(g, ls_block_norm(b, x, of.name, ".final_layer_norm", s.norm), dropout);
}

/* Version 1.0 scales what the head reads, and 1.1 does not. transformers 4 tells them apart by whether the
 * head is tied. transformers 5 calls every head tied, and writes a key for the scaling. */
static bool scales_outputs(ls_builder *b) {
    return ls_config_flag(b, "scale_decoder_outputs", ls_config_flag(b, "tie_word_embeddings", true));
}

static bool is_tied(ls_builder *b) {
    if (!b->tensors || scales_outputs(b))
        return ls_config_flag(b, "tie_word_embeddings", true);
    return !ls_safetensors_find(b->tensors, "lm_head.weight");
}

static ls_encoder encode(ls_builder *b) {
    ls_encoder e = {
        .width = read_sizes(b).width,
        .vocabulary = ls_config_size(b, "vocab_size", 32128, LS_MAX_TABLE_ROWS),
        .positions = MAX_POSITIONS,
        .causal = true,
        .tied = is_tied(b),
    };
    e.embeddings = ls_block_table(b, "", "shared", e.vocabulary, e.width);
    size_t layers = ls_config_size(b, "num_layers", 6, LS_MAX_LAYERS);
    ls_value source = stack(b, &e, (side){"encoder", LS_INPUT_SOURCE_IDS, layers, 0});
    b->next_source_layer = b->next_layer;
    layers = ls_config_size(b, "num_decoder_layers", layers, LS_MAX_LAYERS);
    e.hidden = stack(b, &e, (side){"decoder", LS_INPUT_TOKEN_IDS, layers, source});
    return e;
}

static ls_value next_token(ls_builder *b, const ls_encoder *encoder) {
    ls_encoder e = *encoder;
    if (scales_outputs(b))
        e.hidden = ls_times(b->graph, e.hidden, (float)(1 / sqrt((double)e.width)));
    return ls_block_next_token(b, &e);
}

/* By the number of a matrix's inputs. The queries' also stands in for the scaling that the scores lack. */
static double deviation(ls_builder *b, const ls_parameter *parameter, size_t part) {
    const char *name = parameter->names[part];
    sizes size = read_sizes(b);
    size_t inputs = !strstr(name, ".block.")       ? 1
                    : strstr(name, "relative_")    ? size.width
                    : strstr(name, "Attention.q.") ? size.width * size.depth
                                                   : parameter->width;
    return ls_config_number(b, "initializer_factor", 1) / sqrt((double)inputs);
}

const ls_architecture ls_t5 = {
    .family = LS_ENCODER_DECODER,
    .model_type = "t5",
    .prefix = "",
    .class_stem = "T5",
    .language_class = "T5ForConditionalGeneration",
    .table_aliases =
        (const char *const[]){"encoder.embed_tokens.weight", "decoder.embed_tokens.weight", NULL},
    .encode = encode,
    .next_token = next_token,
    .deviation = deviation,
};
