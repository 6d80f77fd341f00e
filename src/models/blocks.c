#include "models/builder.h"

#include <stdio.h>

static size_t width_of(const ls_builder *b, ls_value x) {
    return x ? b->graph->nodes[x].type.width : 0;
}

/* One parameter, with a part for each of `names`. */
static ls_value declare(ls_builder *b, const char *scope, const char *const *names, size_t parts,
                        ls_role role, size_t height, size_t width) {
    ls_parameter parameter = {.parts = parts, .part_height = height, .width = width, .role = role};
    for (size_t i = 0; i < parts; i++)
        snprintf(parameter.names[i], sizeof parameter.names[i], "%s%s.%s", scope, names[i],
                 role == LS_ROLE_BIAS ? "bias" : "weight");
    return ls_graph_parameter(b->graph, &parameter);
}

ls_value ls_block_embedding(ls_builder *b, ls_input input, const char *name, size_t rows, size_t width,
                            int64_t padding_row) {
    ls_value table = declare(b, "", &name, 1, LS_ROLE_MATRIX, rows, width);
    return ls_lookup(b->graph, ls_batch_input(b->graph, input), table, padding_row);
}

static ls_value stacked_linear(ls_builder *b, ls_value x, const char *scope, const char *const *names,
                               size_t parts, size_t width, bool has_bias) {
    ls_value weight = declare(b, scope, names, parts, LS_ROLE_MATRIX, width, width_of(b, x));
    ls_value bias = has_bias ? declare(b, scope, names, parts, LS_ROLE_BIAS, 1, width) : 0;
    return ls_linear(b->graph, x, weight, bias);
}

ls_value ls_block_linear(ls_builder *b, ls_value x, const char *scope, const char *name, size_t width,
                         bool has_bias) {
    return stacked_linear(b, x, scope, &name, 1, width, has_bias);
}

ls_value ls_block_norm(ls_builder *b, ls_value x, const char *scope, const char *name, float epsilon) {
    ls_value gamma = declare(b, scope, &name, 1, LS_ROLE_SCALE, 1, width_of(b, x));
    ls_value beta = declare(b, scope, &name, 1, LS_ROLE_BIAS, 1, width_of(b, x));
    return ls_layer_norm(b->graph, x, gamma, beta, epsilon);
}

static ls_value layer(ls_builder *b, ls_value x, const char *scope, const ls_layer_stack *stack) {
    ls_graph *g = b->graph;
    size_t width = width_of(b, x);
    ls_value y = stacked_linear(b, x, scope, stack->qkv, 3, width, true);
    y = ls_attention(g, y, stack->heads, stack->scores_dropout);
    y = ls_block_linear(b, y, scope, stack->attention_out, width, true);
    y = ls_dropout(g, y, stack->attention_out_dropout);
    x = ls_block_norm(b, ls_add(g, y, x), scope, stack->attention_norm, stack->epsilon);

    y = ls_block_linear(b, x, scope, stack->up, stack->intermediate, true);
    y = ls_block_linear(b, ls_activate(g, y, stack->activation), scope, stack->down, width, true);
    y = ls_dropout(g, y, stack->output_dropout);
    return ls_block_norm(b, ls_add(g, y, x), scope, stack->output_norm, stack->epsilon);
}

ls_value ls_block_layers(ls_builder *b, ls_value x, const ls_layer_stack *stack) {
    if (width_of(b, x) % stack->heads != 0)
        ls_config_refuse(b, LS_ERR_FORMAT, "a hidden size of %zu cannot be shared by %zu attention heads",
                         width_of(b, x), stack->heads);
    if (json_object_size(json_object_get(b->config, "pruned_heads")) > 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "pruned_heads is not supported");
    for (size_t i = 0; i < stack->layers; i++) {
        char scope[LS_MAX_NAME / 2];
        snprintf(scope, sizeof scope, "%s%zu.", stack->scope, i);
        x = layer(b, x, scope, stack);
    }
    b->next_layer =
        (ls_parameter){.parts = 1, .part_height = 1, .width = width_of(b, x), .role = LS_ROLE_SCALE};
    snprintf(b->next_layer.names[0], LS_MAX_NAME, "%s%zu.%s.weight", stack->scope, stack->layers,
             stack->output_norm);
    return x;
}
