/* Qwen3: Llama, with each head's query and key normed before they are rotated. */
#include "graph/ops/rms_norm.h"
#include "models/llama.h"

static ls_value norm_and_rotate(ls_builder *b, ls_value qkv, const char *scope,
                                const ls_pre_norm_stack *stack) {
    size_t heads = stack->attention.heads, depth = stack->depth;
    ls_value query_scale = ls_block_vector(b, scope, "self_attn.q_norm", LS_ROLE_SCALE, depth);
    ls_value key_scale = ls_block_vector(b, scope, "self_attn.k_norm", LS_ROLE_SCALE, depth);
    qkv = ls_rms_norm(b->graph, qkv, query_scale, 0, heads, stack->norm.epsilon);
    qkv =
        ls_rms_norm(b->graph, qkv, key_scale, heads * depth, stack->attention.key_heads, stack->norm.epsilon);
    return ls_llama_rotate(b, qkv, scope, stack);
}

static ls_encoder encode(ls_builder *b) {
    static const ls_llama_defaults usual = {
        .vocabulary = 151936, .intermediate = 22016, .positions = 32768, .depth = 128, .key_heads = 32};
    ls_config_require_flag(b, "use_sliding_window", false);
    ls_config_require_flag(b, "mlp_bias", false);
    return ls_llama_encode(b, &usual, norm_and_rotate);
}

const ls_architecture ls_qwen3 = {
    .family = LS_DECODER,
    .model_type = "qwen3",
    .prefix = "model.",
    .class_stem = "Qwen3",
    .language_class = "Qwen3ForCausalLM",
    .encode = encode,
    .classify = ls_block_last_token_score,
    .next_token = ls_block_next_token,
};
