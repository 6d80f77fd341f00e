#include "models/builder.h"

#include "graph/ops/rms_norm.h"

#include <stdarg.h>
#include <stdio.h>

ls_scope ls_scope_format(const char *format, ...) {
    ls_scope scope;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(scope.text, sizeof scope.text, format, arguments);
    va_end(arguments);
    return scope;
}

size_t ls_block_width(const ls_builder *b, ls_value x) {
    return x ? b->graph->nodes[x].type.width : 0;
}

/* One parameter, with a part for each of `names`. */
static ls_parameter describe(const char *scope, const char *const *names, size_t parts, ls_role role,
                             size_t height, size_t width) {
    ls_parameter parameter = {.parts = parts, .part_height = height, .width = width, .role = role};
    for (size_t i = 0; i < parts; i++)
        snprintf(parameter.names[i], sizeof parameter.names[i], "%s%s.%s", scope, names[i],
                 role == LS_ROLE_BIAS ? "bias" : "weight");
    return parameter;
}

static ls_value declare(ls_builder *b, ls_parameter parameter) {
    const ls_graph *g = b->graph;
    for (ls_value v = 1; b->sharing && g->status == LS_OK && v < g->node_count; v++)
        if (g->nodes[v].op == &ls_op_parameter &&
            strcmp(g->parameters[g->nodes[v].attr.parameter].names[0], parameter.names[0]) == 0)
            return v;
    return ls_graph_declare(b->graph, &parameter);
}

ls_value ls_block_vector(ls_builder *b, const char *scope, const char *name, ls_role role, size_t width) {
    return declare(b, describe(scope, &name, 1, role, 1, width));
}

ls_value ls_block_table(ls_builder *b, const char *scope, const char *name, size_t rows, size_t width) {
    return declare(b, describe(scope, &name, 1, LS_ROLE_MATRIX, rows, width));
}

ls_value ls_block_embedding(ls_builder *b, ls_input input, const char *scope, const char *name, size_t rows,
                            size_t width, int64_t padding_row) {
    ls_value table = ls_block_table(b, scope, name, rows, width);
    return ls_lookup(b->graph, ls_batch_input(b->graph, input), table, padding_row);
}

ls_value ls_block_stacked_linear(ls_builder *b, ls_value x, const char *scope, const char *const *names,
                                 size_t parts, size_t width, bool has_bias) {
    ls_value weight = declare(b, describe(scope, names, parts, LS_ROLE_MATRIX, width, ls_block_width(b, x)));
    ls_value bias = has_bias ? declare(b, describe(scope, names, parts, LS_ROLE_BIAS, 1, width)) : 0;
    return ls_linear(b->graph, x, weight, bias);
}

ls_value ls_block_linear(ls_builder *b, ls_value x, const char *scope, const char *name, size_t width,
                         bool has_bias) {
    return ls_block_stacked_linear(b, x, scope, &name, 1, width, has_bias);
}

ls_value ls_block_linear_by_input(ls_builder *b, ls_value x, const char *scope, const char *name,
                                  size_t width, bool has_bias) {
    ls_value weight = ls_block_table(b, scope, name, ls_block_width(b, x), width);
    ls_value bias = has_bias ? ls_block_vector(b, scope, name, LS_ROLE_BIAS, width) : 0;
    return ls_multiply_by(b->graph, x, weight, bias);
}

ls_value ls_block_qkv(ls_builder *b, ls_value x, const char *scope, const char *const names[3],
                      size_t queries, size_t keys, bool has_bias) {
    if (queries == keys)
        return ls_block_stacked_linear(b, x, scope, names, 3, keys, has_bias);
    if (has_bias)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED,
                         "attention_bias is not supported where heads share their keys and values");
    ls_parameter weight = describe(scope, names, 3, LS_ROLE_MATRIX, keys, ls_block_width(b, x));
    weight.extra_rows = queries - keys;
    return ls_linear(b->graph, x, declare(b, weight), 0);
}

ls_value ls_block_norm(ls_builder *b, ls_value x, const char *scope, const char *name, ls_norm norm) {
    size_t width = ls_block_width(b, x);
    ls_value gamma = ls_block_vector(b, scope, name, LS_ROLE_SCALE, width), beta = 0;
    if (norm.kind == LS_RMS_NORM)
        return ls_rms_norm(b->graph, x, gamma, 0, 1, norm.epsilon);
    if (norm.kind != LS_LAYER_NORM_WITHOUT_BIAS)
        beta = ls_block_vector(b, scope, name, LS_ROLE_BIAS, width);
    return norm.kind == LS_NO_NORM ? ls_scale_shift(b->graph, x, gamma, beta)
                                   : ls_layer_norm(b->graph, x, gamma, beta, norm.epsilon);
}

void ls_block_end_layers(ls_builder *b, const char *scope, const char *norm_name, size_t width) {
    b->next_layer = describe(scope, &norm_name, 1, LS_ROLE_SCALE, 1, width);
}

ls_value ls_block_rejoin(ls_builder *b, ls_value x, ls_value y, const char *scope, const char *linear_name,
                         const char *norm_name, ls_norm norm, float dropout) {
    y = ls_dropout(b->graph, ls_block_linear(b, y, scope, linear_name, ls_block_width(b, x), true), dropout);
    return ls_block_norm(b, ls_add(b->graph, y, x), scope, norm_name, norm);
}

ls_value ls_block_feed_forward(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack) {
    const ls_layer_names *names = stack->names;
    ls_value y = ls_block_linear(b, x, scope, names->up, stack->intermediate, true);
    y = ls_activate(b->graph, y, stack->activation);
    return ls_block_rejoin(b, x, y, scope, names->down, names->output_norm, stack->norm,
                           stack->output_dropout);
}

ls_value ls_block_layer(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack) {
    const ls_layer_names *names = stack->names;
    ls_value y = ls_block_stacked_linear(b, x, scope, names->qkv, 3, ls_block_width(b, x), true);
    y = ls_attend(b->graph, y, stack->attention);
    x = ls_block_rejoin(b, x, y, scope, names->attention_out, names->attention_norm, stack->norm,
                        stack->attention_out_dropout);
    return ls_block_feed_forward(b, x, scope, stack);
}

ls_value ls_block_layers(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack) {
    for (size_t i = 0; i < stack->layers; i++)
        x = ls_block_layer(b, x, ls_scope_format("%s%zu.", scope, i).text, stack);
    ls_block_end_layers(b, ls_scope_format("%s%zu.", scope, stack->layers).text, stack->names->output_norm,
                        ls_block_width(b, x));
    return x;
}

ls_value ls_block_pooler(ls_builder *b, const ls_encoder *encoder, const char *name) {
    ls_value x = ls_first_row(b->graph, encoder->hidden);
    return ls_activate(b->graph, ls_block_linear(b, x, "", name, encoder->width, true), LS_TANH);
}

ls_value ls_block_classifier(ls_builder *b, ls_value x, float dropout, size_t labels) {
    return ls_block_linear(b, ls_dropout(b->graph, x, dropout), "", "classifier", labels, true);
}

ls_value ls_block_dense_classifier(ls_builder *b, const ls_encoder *encoder, ls_activation activation,
                                   float dropout, size_t labels) {
    ls_value x = ls_dropout(b->graph, ls_first_row(b->graph, encoder->hidden), dropout);
    x = ls_activate(b->graph, ls_block_linear(b, x, "classifier.", "dense", encoder->width, true),
                    activation);
    return ls_block_linear(b, ls_dropout(b->graph, x, dropout), "classifier.", "out_proj", labels, true);
}

ls_value ls_block_last_token_score(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    ls_value x = ls_pool_tokens(b->graph, encoder->hidden, 0, (ls_poolings){1, {LS_POOL_LAST}});
    return ls_block_linear(b, x, "", "score", labels, false);
}

ls_value ls_block_next_token(ls_builder *b, const ls_encoder *encoder) {
    return encoder->tied ? ls_linear(b->graph, encoder->hidden, encoder->embeddings, 0)
                         : ls_block_linear(b, encoder->hidden, "", "lm_head", encoder->vocabulary, false);
}
