/* BART: post-norm layers over learned positions. One table serves the encoder, the decoder and the head. */
#include "models/builder.h"

#include <math.h>

enum {
    POSITION_PADDING_ROW = 1 /* positions start after it, whatever the pad token is */
};

/* The encoder or the decoder. */
typedef struct side {
    const char *name;
    ls_input ids, positions;
    ls_value source; /* the encoder's result, if this is the decoder */
} side;

typedef struct settings {
    ls_attention_options attention;
    size_t intermediate;
    ls_activation activation;
    float dropout, activation_dropout;
} settings;

static const ls_norm norm = {LS_LAYER_NORM, 1e-5F};

static ls_scope key_of(const side *of, const char *setting) {
    return ls_scope_format("%s_%s", of->name, setting);
}

static settings read_settings(ls_builder *b, const side *of, size_t width) {
    if (b->dropout != 0 && ls_config_number(b, key_of(of, "layerdrop").text, 0) > 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "%s is not supported in training; set it to 0",
                         key_of(of, "layerdrop").text);
    return (settings){
        .attention = {.heads = ls_config_heads(b, key_of(of, "attention_heads").text, 16, width),
                      .dropout_rate = ls_config_dropout(b, "attention_dropout", 0)},
        .intermediate = ls_config_size(b, key_of(of, "ffn_dim").text, 4096, LS_MAX_WIDTH),
        .activation = ls_config_activation(b, "activation_function", "gelu"),
        .dropout = ls_config_dropout(b, "dropout", 0.1),
        .activation_dropout = ls_config_dropout(b, "activation_dropout", 0),
    };
}

static ls_value layer(ls_builder *b, ls_value x, ls_value source, const char *scope, const settings *s) {
    static const char *const qkv[] = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
    static const char *const kv[] = {"encoder_attn.k_proj", "encoder_attn.v_proj"};
    ls_graph *g = b->graph;
    size_t width = ls_block_width(b, x);
    ls_attention_options own = s->attention;
    own.causal = source != 0;
    ls_value y = ls_attend(g, ls_block_stacked_linear(b, x, scope, qkv, 3, width, true), own);
    x = ls_block_rejoin(b, x, y, scope, "self_attn.out_proj", "self_attn_layer_norm", norm, s->dropout);
    if (source) {
        y = ls_block_linear(b, x, scope, "encoder_attn.q_proj", width, true);
        y = ls_attend_to_source(g, y, ls_block_stacked_linear(b, source, scope, kv, 2, width, true),
                                s->attention);
        x = ls_block_rejoin(b, x, y, scope, "encoder_attn.out_proj", "encoder_attn_layer_norm", norm,
                            s->dropout);
    }
    y = ls_activate(g, ls_block_linear(b, x, scope, "fc1", s->intermediate, true), s->activation);
    y = ls_dropout(g, y, s->activation_dropout);
    return ls_block_rejoin(b, x, y, scope, "fc2", "final_layer_norm", norm, s->dropout);
}

static ls_value embed(ls_builder *b, const ls_encoder *e, const side *of) {
    ls_graph *g = b->graph;
    ls_scope scope = ls_scope_format("model.%s.", of->name);
    ls_value x = ls_lookup(g, ls_batch_input(g, of->ids), e->embeddings, ls_config_padding_row(b, 1));
    if (ls_config_flag(b, "scale_embedding", false))
        x = ls_times(g, x, sqrtf((float)e->width));
    ls_value table =
        ls_block_table(b, scope.text, "embed_positions", POSITION_PADDING_ROW + 1 + e->positions, e->width);
    ls_value rows = ls_positions_after(g, ls_batch_input(g, of->positions), POSITION_PADDING_ROW);
    x = ls_add(g, x, ls_lookup(g, rows, table, -1));
    return ls_block_norm(b, x, scope.text, "layernorm_embedding", norm);
}

static ls_scope layer_scope(const side *of, size_t index) {
    return ls_scope_format("model.%s.layers.%zu.", of->name, index);
}

static ls_value stack(ls_builder *b, const ls_encoder *e, side of) {
    settings s = read_settings(b, &of, e->width);
    size_t layers = ls_config_size(b, key_of(&of, "layers").text, 12, LS_MAX_LAYERS);
    ls_value x = ls_dropout(b->graph, embed(b, e, &of), s.dropout);
    for (size_t i = 0; i < layers; i++)
        x = layer(b, x, of.source, layer_scope(&of, i).text, &s);
    ls_block_end_layers(b, layer_scope(&of, layers).text, "final_layer_norm", e->width);
    return x;
}

static ls_encoder encode(ls_builder *b) {
    ls_config_require_flag(b, "tie_word_embeddings", true);
    ls_encoder e = {
        .width = ls_config_size(b, "d_model", 1024, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", 50265, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", 1024, LS_MAX_TABLE_ROWS),
        .causal = true,
        .tied = true,
    };
    e.embeddings = ls_block_table(b, "model.", "shared", e.vocabulary, e.width);
    ls_value source = stack(b, &e, (side){"encoder", LS_INPUT_SOURCE_IDS, LS_INPUT_SOURCE_POSITIONS, 0});
    b->next_source_layer = b->next_layer;
    e.hidden = stack(b, &e, (side){"decoder", LS_INPUT_TOKEN_IDS, LS_INPUT_POSITIONS, source});
    return e;
}

/* The bias is stored as [1, vocabulary], is never trained, and may be absent. */
static ls_value next_token(ls_builder *b, const ls_encoder *e) {
    ls_parameter bias = {{"final_logits_bias"}, 1, 1, e->vocabulary, .role = LS_ROLE_MATRIX,
                         .frozen = {true}};
    bool stored = b->tensors && ls_safetensors_find(b->tensors, bias.names[0]);
    return ls_linear(b->graph, e->hidden, e->embeddings, stored ? ls_graph_declare(b->graph, &bias) : 0);
}

static double deviation(ls_builder *b, const ls_parameter *parameter, size_t part) {
    (void)parameter, (void)part;
    return ls_config_number(b, "init_std", 0.02);
}

const ls_architecture ls_bart = {
    .family = LS_ENCODER_DECODER,
    .model_type = "bart",
    .prefix = "model.",
    .class_stem = "Bart",
    .language_class = "BartForConditionalGeneration",
    .table_aliases =
        (const char *const[]){"model.decoder.embed_tokens.weight", "model.encoder.embed_tokens.weight", NULL},
    .encode = encode,
    .next_token = next_token,
    .deviation = deviation,
};
