/* The public builders. */
#include "graph/draft.h"
#include "graph/ops/rms_norm.h"

#include <stdio.h>

#define LARGEST_SETTING 1e30F
#define SMALLEST_EPSILON 1e-30F
#define HIGHEST_DROPOUT 0.99F

enum {
    MAX_ELEMENTS = 1 << 30,
    LONGEST_NAME = 100
};

/* Parameters */

/* A slash would send the tensor to a file of its own, and the format reserves __metadata__. */
static bool is_name(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return length > 0 && length <= LONGEST_NAME && !name[length] && name[0] != '_';
}

static ls_tensor declare(ls_draft_call *call, const char *name, ls_parameter parameter) {
    ls_draft_size(call, parameter.part_height, "the height");
    ls_draft_size(call, parameter.width, "the width");
    name = name ? name : "";
    if (!ls_draft_require(
            call, is_name(name),
            "the name \"%.200s\" must be 1 to %d letters, digits, dots, dashes and underscores, "
            "and not start with an underscore",
            name, LONGEST_NAME))
        return 0;
    ls_graph *graph = &call->draft->graph;
    for (size_t i = 0; i < graph->parameter_count; i++)
        ls_draft_require(call, strcmp(graph->parameters[i].names[0], name) != 0,
                         "there is a parameter called %s already; to tie it, use its tensor again", name);
    if (!ls_draft_require(call, parameter.part_height * parameter.width <= MAX_ELEMENTS,
                          "%s has more than %d elements", name, MAX_ELEMENTS))
        return 0;
    ls_draft_note(call, name, strlen(name));
    parameter.parts = 1;
    snprintf(parameter.names[0], sizeof parameter.names[0], "%s", name);
    return ls_draft_end(call, ls_graph_declare(graph, &parameter));
}

ls_tensor ls_graph_matrix(ls_graph *graph, const char *name, size_t height, size_t width, float deviation) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_number(&call, deviation, 0, LARGEST_SETTING, "the deviation");
    call.result = (ls_draft_tensor){.kind = LS_TENSOR_MATRIX, .learns = true, .start = deviation};
    return declare(&call, name,
                   (ls_parameter){.part_height = height, .width = width, .role = LS_ROLE_MATRIX});
}

ls_tensor ls_graph_vector(ls_graph *graph, const char *name, size_t width, float value) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_number(&call, value, -LARGEST_SETTING, LARGEST_SETTING, "the value");
    call.result = (ls_draft_tensor){.kind = LS_TENSOR_VECTOR, .learns = true, .start = value};
    return declare(&call, name, (ls_parameter){.part_height = 1, .width = width, .role = LS_ROLE_BIAS});
}

/* A vector that has an element for each of `width` columns. */
static ls_value vector_of(ls_draft_call *call, ls_tensor tensor, size_t width, const char *what) {
    ls_draft_tensor vector = ls_draft_operand(call, tensor, LS_TENSOR_VECTOR, what);
    ls_draft_require(call, vector.width == width, "%s has %zu elements, but needs %zu", what, vector.width,
                     width);
    return vector.value;
}

/* Inputs */

ls_tensor ls_graph_embed_ids(ls_graph *graph, ls_tensor table) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor rows = ls_draft_operand(&call, table, LS_TENSOR_MATRIX, "the table");
    if (!ls_draft_is_sound(&call))
        return 0;
    ls_draft_inputs *inputs = &call.draft->inputs;
    ls_draft_require(&call, !inputs->feature_width, "the graph reads features, so it cannot read ids too");
    if (!ls_draft_require(&call, !inputs->vocabulary || inputs->vocabulary == rows.height,
                          "the table has %zu rows, but an earlier one for ids has %zu", rows.height,
                          inputs->vocabulary))
        return 0;
    inputs->vocabulary = rows.height;
    return ls_draft_end(&call, ls_lookup(graph, ls_batch_input(graph, LS_INPUT_TOKEN_IDS), rows.value, -1));
}

ls_tensor ls_graph_embed_positions(ls_graph *graph, ls_tensor table) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor rows = ls_draft_operand(&call, table, LS_TENSOR_MATRIX, "the table");
    if (!ls_draft_is_sound(&call))
        return 0;
    call.draft->inputs.longest = LS_MIN(call.draft->inputs.longest, rows.height);
    return ls_draft_end(&call, ls_lookup(graph, ls_batch_input(graph, LS_INPUT_POSITIONS), rows.value, -1));
}

ls_tensor ls_graph_features(ls_graph *graph, size_t width, bool per_token) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_size(&call, width, "the width");
    ls_draft_note(&call, &per_token, 1);
    if (!ls_draft_is_sound(&call))
        return 0;
    ls_draft_inputs *inputs = &call.draft->inputs;
    ls_draft_require(&call, !inputs->vocabulary, "the graph reads ids, so it cannot read features too");
    if (!ls_draft_require(&call, !inputs->feature_width,
                          "the graph has its features already; use their tensor again"))
        return 0;
    inputs->feature_width = width;
    inputs->features_per_token = per_token;
    ls_rows rows = per_token ? LS_ROWS_TOKEN : LS_ROWS_SAMPLE;
    return ls_draft_end(&call, ls_float_input(graph, LS_INPUT_FEATURES, rows, width));
}

/* Ops on each row */

static ls_draft_tensor rows_of(ls_draft_call *call, ls_tensor x) {
    return ls_draft_operand(call, x, LS_TENSOR_ROWS, "x");
}

ls_tensor ls_graph_linear(ls_graph *graph, ls_tensor x, ls_tensor weight, ls_tensor bias) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor in = rows_of(&call, x);
    ls_draft_tensor matrix = ls_draft_operand(&call, weight, LS_TENSOR_MATRIX, "the weight");
    ls_draft_require(&call, matrix.width == in.width,
                     "the weight is [%zu, %zu], but x is %zu wide, so it must be [outputs, %zu]",
                     matrix.height, matrix.width, in.width, in.width);
    ls_value shift = bias ? vector_of(&call, bias, matrix.height, "the bias") : 0;
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_linear(graph, in.value, matrix.value, shift))
                                    : 0;
}

ls_tensor ls_graph_add(ls_graph *graph, ls_tensor a, ls_tensor b) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor left = ls_draft_operand(&call, a, LS_TENSOR_ROWS, "a");
    ls_draft_tensor right = ls_draft_operand(&call, b, left.kind, "b");
    if (!ls_draft_require(&call, left.width == right.width, "a is %zu wide, and b %zu", left.width,
                          right.width))
        return 0;
    return ls_draft_end(&call, ls_add(graph, left.value, right.value));
}

ls_tensor ls_graph_join(ls_graph *graph, ls_tensor a, ls_tensor b) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor left = ls_draft_operand(&call, a, LS_TENSOR_ROWS, "a");
    ls_draft_tensor right = ls_draft_operand(&call, b, left.kind, "b");
    ls_draft_size(&call, left.width + right.width, "the result's width");
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_join(graph, left.value, right.value)) : 0;
}

ls_tensor ls_graph_scale(ls_graph *graph, ls_tensor x, float factor) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = rows_of(&call, x).value;
    ls_draft_number(&call, factor, -LARGEST_SETTING, LARGEST_SETTING, "the factor");
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_times(graph, in, factor)) : 0;
}

static ls_activation activation_of(ls_draft_call *call, const char *name) {
    static const char *const names[] = {[LS_GELU] = "gelu", [LS_GELU_TANH] = "gelu-tanh", [LS_RELU] = "relu",
                                        [LS_TANH] = "tanh", [LS_SIGMOID] = "sigmoid",     [LS_SILU] = "silu"};
    return (ls_activation)ls_draft_choice(call, name, names, LS_COUNT(names), "activation");
}

ls_tensor ls_graph_activate(ls_graph *graph, ls_tensor x, const char *activation) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = rows_of(&call, x).value;
    ls_activation chosen = activation_of(&call, activation);
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_activate(graph, in, chosen)) : 0;
}

ls_tensor ls_graph_gate(ls_graph *graph, ls_tensor x, const char *activation) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor in = rows_of(&call, x);
    ls_activation chosen = activation_of(&call, activation);
    if (!ls_draft_require(&call, in.width % 2 == 0, "x is %zu wide, so it has no halves", in.width))
        return 0;
    return ls_draft_end(&call, ls_gate(graph, in.value, chosen));
}

ls_tensor ls_graph_layer_norm(ls_graph *graph, ls_tensor x, ls_tensor weight, ls_tensor bias, float epsilon) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor in = rows_of(&call, x);
    ls_value gamma = vector_of(&call, weight, in.width, "the weight");
    ls_value beta = bias ? vector_of(&call, bias, in.width, "the bias") : 0;
    ls_draft_number(&call, epsilon, SMALLEST_EPSILON, 1, "epsilon");
    if (!ls_draft_is_sound(&call))
        return 0;
    return ls_draft_end(&call, ls_layer_norm(graph, in.value, gamma, beta, epsilon));
}

ls_tensor ls_graph_rms_norm(ls_graph *graph, ls_tensor x, ls_tensor weight, float epsilon) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_draft_tensor in = rows_of(&call, x);
    ls_value gamma = vector_of(&call, weight, in.width, "the weight");
    ls_draft_number(&call, epsilon, SMALLEST_EPSILON, 1, "epsilon");
    if (!ls_draft_is_sound(&call))
        return 0;
    return ls_draft_end(&call, ls_rms_norm(graph, in.value, gamma, 0, 1, epsilon));
}

ls_tensor ls_graph_softmax(ls_graph *graph, ls_tensor x) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = rows_of(&call, x).value;
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_softmax(graph, in)) : 0;
}

ls_tensor ls_graph_unit_length(ls_graph *graph, ls_tensor x) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = rows_of(&call, x).value;
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_unit_length(graph, in)) : 0;
}

ls_tensor ls_graph_dropout(ls_graph *graph, ls_tensor x, float rate) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = rows_of(&call, x).value;
    ls_draft_number(&call, rate, 0, HIGHEST_DROPOUT, "the rate");
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_dropout(graph, in, rate)) : 0;
}

/* Ops across a sample's tokens */

/* Each head's width must be a multiple of `unit`. */
static ls_value heads_of(ls_draft_call *call, ls_tensor qkv, size_t heads, size_t unit) {
    ls_draft_tensor in = ls_draft_operand(call, qkv, LS_TENSOR_TOKEN_ROWS, "qkv");
    ls_draft_size(call, heads, "the number of heads");
    size_t multiple = 3 * heads * unit;
    ls_draft_require(call, multiple && in.width % multiple == 0,
                     "qkv is %zu wide, but for %zu heads it must be a multiple of %zu", in.width, heads,
                     multiple);
    return in.value;
}

ls_tensor ls_graph_attention(ls_graph *graph, ls_tensor qkv, size_t heads, bool causal, float dropout) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = heads_of(&call, qkv, heads, 1);
    ls_draft_note(&call, &causal, 1);
    ls_draft_number(&call, dropout, 0, HIGHEST_DROPOUT, "the dropout rate");
    ls_attention_options options = {.heads = heads, .causal = causal, .dropout_rate = dropout};
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_attend(graph, in, options)) : 0;
}

ls_tensor ls_graph_rotary(ls_graph *graph, ls_tensor qkv, size_t heads, float base) {
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = heads_of(&call, qkv, heads, 2);
    ls_draft_number(&call, base, 1, LARGEST_SETTING, "the base");
    return ls_draft_is_sound(&call) ? ls_draft_end(&call, ls_rotate(graph, in, heads, base)) : 0;
}

ls_tensor ls_graph_pool(ls_graph *graph, ls_tensor x, const char *mode) {
    static const char *const names[] = {
        [LS_POOL_FIRST] = "first", [LS_POOL_MAX] = "max", [LS_POOL_MEAN] = "mean", [LS_POOL_LAST] = "last"};
    ls_draft_call call = ls_draft_begin(graph, __func__);
    ls_value in = ls_draft_operand(&call, x, LS_TENSOR_TOKEN_ROWS, "x").value;
    ls_pooling chosen = (ls_pooling)ls_draft_choice(&call, mode, names, LS_COUNT(names), "mode");
    if (!ls_draft_is_sound(&call))
        return 0;
    return ls_draft_end(&call, chosen == LS_POOL_FIRST
                                   ? ls_first_row(graph, in)
                                   : ls_pool_tokens(graph, in, 0, (ls_poolings){1, {chosen}}));
}

/* Losses */

static ls_tensor add_loss(ls_graph *graph, const char *name, ls_tensor operand, bool reads_labels,
                          ls_value (*loss)(ls_graph *, ls_value, ls_value)) {
    ls_draft_call call = ls_draft_begin(graph, name);
    ls_draft_tensor in = ls_draft_operand(&call, operand, LS_TENSOR_ROWS, "the operand");
    if (!ls_draft_is_sound(&call))
        return 0;
    bool per_token = in.kind == LS_TENSOR_TOKEN_ROWS;
    ls_value truth = reads_labels ? ls_batch_input(graph, per_token ? LS_INPUT_TAGS : LS_INPUT_LABELS)
                                  : ls_float_input(graph, LS_INPUT_TARGETS,
                                                   per_token ? LS_ROWS_TOKEN : LS_ROWS_SAMPLE, in.width);
    call.result.kind = LS_TENSOR_LOSS;
    return ls_draft_end(&call, loss(graph, in.value, truth));
}

ls_tensor ls_graph_cross_entropy(ls_graph *graph, ls_tensor logits) {
    return add_loss(graph, __func__, logits, true, ls_cross_entropy);
}

ls_tensor ls_graph_binary_cross_entropy(ls_graph *graph, ls_tensor logits) {
    return add_loss(graph, __func__, logits, false, ls_binary_cross_entropy);
}

ls_tensor ls_graph_squared_error(ls_graph *graph, ls_tensor x) {
    return add_loss(graph, __func__, x, false, ls_squared_error);
}
