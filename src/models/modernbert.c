/* ModernBERT: pre-norm layers with rotary positions and gated feed-forward blocks. Most see only a window. */
#include "models/builder.h"

typedef struct settings {
    size_t width, heads, intermediate;
    size_t reach; /* of a window, to either side */
    float global_theta, local_theta;
    ls_activation activation;
    ls_norm norm;
    bool attention_bias, mlp_bias;
    float attention_dropout, mlp_dropout;
} settings;

static ls_norm read_norm(ls_builder *b) {
    return (ls_norm){ls_config_flag(b, "norm_bias", false) ? LS_LAYER_NORM : LS_LAYER_NORM_WITHOUT_BIAS,
                     ls_config_number(b, "norm_eps", 1e-5)};
}

/* rope_parameters overrides the older keys. */
static float read_theta(ls_builder *b, const char *layer_type, const char *old_key, double fallback) {
    if (json_object_size(json_object_get(b->config, "rope_scaling")) > 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "rope_scaling is not supported");
    ls_builder rope = *b;
    rope.config = json_object_get(json_object_get(b->config, "rope_parameters"), layer_type);
    ls_config_require_text(&rope, "rope_type", "default");
    ls_config_require_text(&rope, "type", "default");
    float theta = ls_config_number(&rope, "rope_theta", ls_config_number(b, old_key, fallback));
    if (theta < 1)
        ls_config_refuse(b, LS_ERR_FORMAT, "the rope_theta of %s must be at least 1", layer_type);
    return theta;
}

static settings read_settings(ls_builder *b, size_t width) {
    settings s = {
        .width = width,
        .heads = ls_config_heads(b, "num_attention_heads", 12, width),
        .intermediate = ls_config_size(b, "intermediate_size", 1152, LS_MAX_WIDTH),
        .reach = ls_config_size(b, "local_attention", 128, LS_MAX_TABLE_ROWS) / 2,
        .global_theta = read_theta(b, "full_attention", "global_rope_theta", 160000),
        .local_theta = read_theta(b, "sliding_attention", "local_rope_theta", 10000),
        .activation = ls_config_activation(b, "hidden_activation", "gelu"),
        .norm = read_norm(b),
        .attention_bias = ls_config_flag(b, "attention_bias", false),
        .mlp_bias = ls_config_flag(b, "mlp_bias", false),
        .attention_dropout = ls_config_dropout(b, "attention_dropout", 0),
        .mlp_dropout = ls_config_dropout(b, "mlp_dropout", 0),
    };
    if (width / s.heads % 2 != 0)
        ls_config_refuse(b, LS_ERR_FORMAT, "rotary positions need heads of an even size, not %zu",
                         width / s.heads);
    return s;
}

static bool is_global(ls_builder *b, size_t index) {
    const json_t *types = json_object_get(b->config, "layer_types");
    if (!types || json_is_null(types))
        return index % ls_config_size(b, "global_attn_every_n_layers", 3, LS_MAX_TABLE_ROWS) == 0;
    const char *type = json_string_value(json_array_get(types, index));
    bool global = type && strcmp(type, "full_attention") == 0;
    if (!global && (!type || strcmp(type, "sliding_attention") != 0))
        ls_config_refuse(b, LS_ERR_UNSUPPORTED,
                         "layer_types must say full_attention or sliding_attention for layer %zu", index);
    return global;
}

static ls_scope layer_scope(size_t index) {
    return ls_scope_format("model.layers.%zu.", index);
}

static ls_value layer(ls_builder *b, ls_value x, size_t index, const settings *s) {
    ls_graph *g = b->graph;
    ls_scope scope = layer_scope(index);
    bool global = is_global(b, index);
    ls_value y =
        index ? ls_block_norm(b, x, scope.text, "attn_norm", s->norm) : x; /* the embeddings are normed */
    y = ls_block_linear(b, y, scope.text, "attn.Wqkv", 3 * s->width, s->attention_bias);
    y = ls_rotate(g, y, s->heads, global ? s->global_theta : s->local_theta);
    y = ls_attend(g, y,
                  (ls_attention_options){.heads = s->heads,
                                         .dropout_rate = s->attention_dropout,
                                         .window = global ? 0 : s->reach + 1});
    y = ls_block_linear(b, y, scope.text, "attn.Wo", s->width, s->attention_bias);
    x = ls_add(g, ls_dropout(g, y, s->attention_dropout), x);

    y = ls_block_norm(b, x, scope.text, "mlp_norm", s->norm);
    y = ls_block_linear(b, y, scope.text, "mlp.Wi", 2 * s->intermediate, s->mlp_bias);
    y = ls_dropout(g, ls_gate(g, y, s->activation), s->mlp_dropout);
    return ls_add(g, ls_block_linear(b, y, scope.text, "mlp.Wo", s->width, s->mlp_bias), x);
}

static ls_encoder encode(ls_builder *b) {
    ls_encoder e = {
        .width = ls_config_size(b, "hidden_size", 768, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", 50368, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", 8192, LS_MAX_TABLE_ROWS),
        .dropout = ls_config_dropout(b, "classifier_dropout", 0),
    };
    settings s = read_settings(b, e.width);
    size_t layers = ls_config_size(b, "num_hidden_layers", 22, LS_MAX_LAYERS);

    ls_value x = ls_block_embedding(b, LS_INPUT_TOKEN_IDS, "model.embeddings.", "tok_embeddings",
                                    e.vocabulary, e.width, ls_config_padding_row(b, 50283));
    x = ls_block_norm(b, x, "model.embeddings.", "norm", s.norm);
    x = ls_dropout(b->graph, x, ls_config_dropout(b, "embedding_dropout", 0));
    for (size_t i = 0; i < layers; i++)
        x = layer(b, x, i, &s);
    ls_block_end_layers(b, layer_scope(layers).text, "mlp_norm", e.width);
    e.hidden = ls_block_norm(b, x, "model.", "final_norm", s.norm);
    return e;
}

/* A masked language model has all of this but the last layer, and lends it. */
static ls_value head(ls_builder *b, ls_value x, const ls_encoder *encoder, size_t labels) {
    x = ls_block_linear(b, x, "head.", "dense", encoder->width, ls_config_flag(b, "classifier_bias", false));
    x = ls_activate(b->graph, x, ls_config_activation(b, "classifier_activation", "gelu"));
    x = ls_block_norm(b, x, "head.", "norm", read_norm(b));
    return ls_block_classifier(b, x, encoder->dropout, labels);
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    const char *pooling = ls_config_text(b, "classifier_pooling", "cls");
    bool mean = strcmp(pooling, "mean") == 0;
    if (!mean && strcmp(pooling, "cls") != 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED,
                         "classifier_pooling \"%s\" is not supported; cls and mean are", pooling);
    ls_value x = mean ? ls_pool_tokens(b->graph, encoder->hidden, 0, (ls_poolings){1, {LS_POOL_MEAN}})
                      : ls_first_row(b->graph, encoder->hidden);
    return head(b, x, encoder, labels);
}

static ls_value tag(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return head(b, encoder->hidden, encoder, labels);
}

const ls_architecture ls_modernbert = {
    .model_type = "modernbert",
    .prefix = "model.",
    .class_stem = "ModernBert",
    .encode = encode,
    .classify = classify,
    .tag = tag,
};
