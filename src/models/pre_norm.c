#include "models/pre_norm.h"

static ls_value linear(ls_builder *b, ls_value x, const char *scope, const char *name, size_t width,
                       bool has_bias, const ls_pre_norm_stack *stack) {
    return (stack->stored_by_input ? ls_block_linear_by_input : ls_block_linear)(b, x, scope, name, width,
                                                                                 has_bias);
}

ls_value ls_pre_norm_attention(ls_builder *b, ls_value x, const char *scope, const ls_pre_norm_stack *stack) {
    const ls_pre_norm_names *names = stack->names;
    size_t queries = stack->attention.heads * stack->depth;
    size_t keys = stack->attention.key_heads ? stack->attention.key_heads * stack->depth : queries;
    ls_value y = ls_block_norm(b, x, scope, names->attention_norm, stack->norm);
    y = names->qkv[1] ? ls_block_qkv(b, y, scope, names->qkv, queries, keys, stack->qkv_bias)
                      : linear(b, y, scope, names->qkv[0], queries + 2 * keys, stack->qkv_bias, stack);
    if (stack->prepare)
        y = stack->prepare(b, y, scope, stack);
    y = ls_attend(b->graph, y, stack->attention);
    y = linear(b, y, scope, names->attention_out, ls_block_width(b, x), stack->attention_out_bias, stack);
    return ls_add(b->graph, ls_dropout(b->graph, y, stack->attention_out_dropout), x);
}

ls_value ls_pre_norm_feed_forward(ls_builder *b, ls_value x, const char *scope,
                                  const ls_pre_norm_stack *stack) {
    const ls_pre_norm_names *names = stack->names;
    bool has_bias = stack->feed_forward_bias;
    ls_value y = ls_block_norm(b, x, scope, names->feed_forward_norm, stack->norm);
    if (names->up[1]) {
        y = ls_block_stacked_linear(b, y, scope, names->up, 2, stack->intermediate, has_bias);
        y = ls_gate(b->graph, y, stack->activation);
    } else {
        y = linear(b, y, scope, names->up[0], stack->intermediate, has_bias, stack);
        y = ls_activate(b->graph, y, stack->activation);
    }
    y = ls_dropout(b->graph, y, stack->activation_dropout);
    y = linear(b, y, scope, names->down, ls_block_width(b, x), has_bias, stack);
    return ls_add(b->graph, ls_dropout(b->graph, y, stack->output_dropout), x);
}

ls_value ls_pre_norm_layers(ls_builder *b, ls_value x, const char *scope, const ls_pre_norm_stack *stack) {
    for (size_t i = 0; i < stack->layers; i++) {
        ls_scope own = ls_scope_format("%s%zu.", scope, i);
        x = ls_pre_norm_feed_forward(b, ls_pre_norm_attention(b, x, own.text, stack), own.text, stack);
    }
    ls_block_end_layers(b, ls_scope_format("%s%zu.", scope, stack->layers).text, stack->names->attention_norm,
                        ls_block_width(b, x));
    return x;
}
