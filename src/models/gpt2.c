/* GPT-2: pre-norm causal layers over learned positions. Its linear layers are stored as [in, out]. */
#include "models/pre_norm.h"

#include <math.h>

static const ls_pre_norm_names names = {
    .attention_norm = "ln_1",
    .qkv = {"attn.c_attn"},
    .attention_out = "attn.c_proj",
    .feed_forward_norm = "ln_2",
    .up = {"mlp.c_fc"},
    .down = "mlp.c_proj",
};

/* transformers takes the usual names for these sizes too, and prefers them. */
static const char *key_of(const ls_builder *b, const char *own, const char *usual) {
    return json_object_get(b->config, usual) ? usual : own;
}

static size_t layer_count(ls_builder *b) {
    return ls_config_size(b, key_of(b, "n_layer", "num_hidden_layers"), 12, LS_MAX_LAYERS);
}

static ls_pre_norm_stack read_stack(ls_builder *b, size_t width) {
    ls_config_require_flag(b, "add_cross_attention", false);
    ls_config_require_flag(b, "scale_attn_by_inverse_layer_idx", false);
    size_t heads = ls_config_heads(b, key_of(b, "n_head", "num_attention_heads"), 12, width);
    float dropout = ls_config_dropout(b, "resid_pdrop", 0.1);
    return (ls_pre_norm_stack){
        .names = &names,
        .layers = layer_count(b),
        .depth = width / heads,
        .intermediate = ls_config_size(b, "n_inner", 4 * width, LS_MAX_WIDTH),
        .attention = {.heads = heads,
                      .causal = true,
                      .scale = ls_config_flag(b, "scale_attn_weights", true) ? 0 : 1,
                      .dropout_rate = ls_config_dropout(b, "attn_pdrop", 0.1)},
        .activation = ls_config_activation(b, "activation_function", "gelu_new"),
        .norm = {LS_LAYER_NORM, ls_config_number(b, "layer_norm_epsilon", 1e-5)},
        .qkv_bias = true,
        .attention_out_bias = true,
        .feed_forward_bias = true,
        .stored_by_input = true,
        .attention_out_dropout = dropout,
        .output_dropout = dropout,
    };
}

static ls_encoder encode(ls_builder *b) {
    ls_graph *g = b->graph;
    ls_encoder e = {
        .width = ls_config_size(b, key_of(b, "n_embd", "hidden_size"), 768, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", 50257, LS_MAX_TABLE_ROWS),
        .positions =
            ls_config_size(b, key_of(b, "n_positions", "max_position_embeddings"), 1024, LS_MAX_TABLE_ROWS),
        .causal = true,
        .tied = ls_config_flag(b, "tie_word_embeddings", true),
    };
    ls_pre_norm_stack stack = read_stack(b, e.width);
    e.embeddings = ls_block_table(b, "transformer.", "wte", e.vocabulary, e.width);
    ls_value x = ls_lookup(g, ls_batch_input(g, LS_INPUT_TOKEN_IDS), e.embeddings, -1);
    x = ls_add(g, x,
               ls_block_embedding(b, LS_INPUT_POSITIONS, "transformer.", "wpe", e.positions, e.width, -1));
    x = ls_dropout(g, x, ls_config_dropout(b, "embd_pdrop", 0.1));
    x = ls_pre_norm_layers(b, x, "transformer.h.", &stack);
    e.hidden = ls_block_norm(b, x, "transformer.", "ln_f", stack.norm);
    return e;
}

/* The layers that add to the stream start smaller, so that its variance does not grow with the depth. */
static double deviation(ls_builder *b, const ls_parameter *parameter, size_t part) {
    double usual = ls_config_initializer_range(b);
    return strstr(parameter->names[part], ".c_proj.") ? usual / sqrt(2 * (double)layer_count(b)) : usual;
}

const ls_architecture ls_gpt2 = {
    .family = LS_DECODER,
    .model_type = "gpt2",
    .prefix = "transformer.",
    .class_stem = "GPT2",
    .language_class = "GPT2LMHeadModel",
    .encode = encode,
    .classify = ls_block_last_token_score,
    .next_token = ls_block_next_token,
    .deviation = deviation,
};
