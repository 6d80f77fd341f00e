/* Llama: pre-norm causal layers with RMSNorm, rotary positions, shared keys and gated feed-forward blocks. */
#include "models/llama.h"

static const ls_pre_norm_names names = {
    .attention_norm = "input_layernorm",
    .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
    .attention_out = "self_attn.o_proj",
    .feed_forward_norm = "post_attention_layernorm",
    .up = {"mlp.gate_proj", "mlp.up_proj"},
    .down = "mlp.down_proj",
};

static ls_rotary_scaling read_scaling(ls_builder *rope) {
    const char *type = ls_config_text(rope, "rope_type", ls_config_text(rope, "type", "default"));
    if (strcmp(type, "default") == 0)
        return (ls_rotary_scaling){0};
    if (strcmp(type, "llama3") != 0)
        ls_config_refuse(rope, LS_ERR_UNSUPPORTED,
                         "rope_type \"%s\" is not supported; default and llama3 are", type);
    ls_rotary_scaling s = {ls_config_number(rope, "factor", 0), ls_config_number(rope, "low_freq_factor", 0),
                           ls_config_number(rope, "high_freq_factor", 0),
                           ls_config_number(rope, "original_max_position_embeddings", 0)};
    if (s.factor < 1 || s.low_frequency_factor <= 0 || s.high_frequency_factor <= s.low_frequency_factor ||
        s.original_positions < 1)
        ls_config_refuse(
            rope, LS_ERR_FORMAT,
            "rope_type \"llama3\" needs a factor and original_max_position_embeddings of at least 1, "
            "and 0 < low_freq_factor < high_freq_factor");
    return s;
}

/* Older files have rope_theta and rope_scaling where newer ones have rope_parameters. */
ls_value ls_llama_rotate(ls_builder *b, ls_value qkv, const char *scope, const ls_pre_norm_stack *stack) {
    (void)scope;
    ls_builder rope = *b;
    rope.config = json_object_get(b->config, "rope_scaling");
    if (json_object_size(rope.config) == 0)
        rope.config = json_object_get(b->config, "rope_parameters");
    float theta = ls_config_number(&rope, "rope_theta", ls_config_number(b, "rope_theta", 10000));
    if (theta < 1)
        ls_config_refuse(b, LS_ERR_FORMAT, "rope_theta must be at least 1");
    if (ls_config_number(&rope, "partial_rotary_factor", ls_config_number(b, "partial_rotary_factor", 1)) !=
        1)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "partial_rotary_factor is not supported");
    if (stack->depth % 2 != 0)
        ls_config_refuse(b, LS_ERR_FORMAT, "rotary positions need heads of an even size, not %zu",
                         stack->depth);
    ls_rotary_options options = {stack->attention.heads, stack->attention.key_heads, theta,
                                 read_scaling(&rope)};
    return ls_rotate_with(b->graph, qkv, options);
}

static ls_pre_norm_stack read_stack(ls_builder *b, const ls_llama_defaults *usual, size_t width) {
    size_t heads = ls_config_size(b, "num_attention_heads", 32, LS_MAX_WIDTH);
    bool derived = !usual->key_heads || json_is_null(json_object_get(b->config, "num_key_value_heads"));
    size_t key_heads =
        ls_config_size(b, "num_key_value_heads", derived ? heads : usual->key_heads, LS_MAX_WIDTH);
    if (heads % key_heads != 0)
        ls_config_refuse(b, LS_ERR_FORMAT, "num_key_value_heads is %zu, which does not divide the %zu heads",
                         key_heads, heads);
    size_t depth = usual->depth ? usual->depth : width / ls_config_heads(b, "num_attention_heads", 32, width);
    bool attention_bias = ls_config_flag(b, "attention_bias", false);
    return (ls_pre_norm_stack){
        .names = &names,
        .layers = ls_config_size(b, "num_hidden_layers", 32, LS_MAX_LAYERS),
        .depth = ls_config_size(b, "head_dim", depth, LS_MAX_WIDTH / heads),
        .intermediate = ls_config_size(b, "intermediate_size", usual->intermediate, LS_MAX_WIDTH),
        .attention = {.heads = heads,
                      .key_heads = key_heads,
                      .causal = true,
                      .dropout_rate = ls_config_dropout(b, "attention_dropout", 0)},
        .activation = ls_config_activation(b, "hidden_act", "silu"),
        .norm = {LS_RMS_NORM, ls_config_number(b, "rms_norm_eps", 1e-6)},
        .qkv_bias = attention_bias,
        .attention_out_bias = attention_bias,
        .feed_forward_bias = ls_config_flag(b, "mlp_bias", false),
    };
}

ls_encoder ls_llama_encode(ls_builder *b, const ls_llama_defaults *usual, ls_pre_norm_preparation *prepare) {
    ls_config_require_flag(b, "is_causal", true);
    ls_config_require_flag(b, "use_bidirectional_attention", false);
    ls_encoder e = {
        .width = ls_config_size(b, "hidden_size", 4096, LS_MAX_WIDTH),
        .vocabulary = ls_config_size(b, "vocab_size", usual->vocabulary, LS_MAX_TABLE_ROWS),
        .positions = ls_config_size(b, "max_position_embeddings", usual->positions, LS_MAX_TABLE_ROWS),
        .causal = true,
        .tied = ls_config_flag(b, "tie_word_embeddings", false),
    };
    ls_pre_norm_stack stack = read_stack(b, usual, e.width);
    stack.prepare = prepare;
    e.embeddings = ls_block_table(b, "model.", "embed_tokens", e.vocabulary, e.width);
    ls_value x = ls_lookup(b->graph, ls_batch_input(b->graph, LS_INPUT_TOKEN_IDS), e.embeddings,
                           ls_config_padding_row(b, -1));
    e.hidden =
        ls_block_norm(b, ls_pre_norm_layers(b, x, "model.layers.", &stack), "model.", "norm", stack.norm);
    return e;
}

static ls_encoder encode(ls_builder *b) {
    static const ls_llama_defaults usual = {.vocabulary = 32000, .intermediate = 11008, .positions = 2048};
    return ls_llama_encode(b, &usual, ls_llama_rotate);
}

const ls_architecture ls_llama = {
    .family = LS_DECODER,
    .model_type = "llama",
    .prefix = "model.",
    .class_stem = "Llama",
    .language_class = "LlamaForCausalLM",
    .encode = encode,
    .classify = ls_block_last_token_score,
    .next_token = ls_block_next_token,
};
