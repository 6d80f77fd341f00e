#include "support/random_graph.h"

#include "graph/ops.h"
#include "graph/ops/add_to_columns.h"
#include "graph/ops/language.h"
#include "graph/ops/rms_norm.h"

enum {
    MAX_VALUES = 32,
    MOST_STEPS = 14,
    WIDEST_JOIN = 300
};

/* The values so far that have the latest kind of row. The last is the one to build on. */
typedef struct builder {
    ls_graph *g;
    dice *dice;
    ls_value values[MAX_VALUES];
    size_t count;
} builder;

size_t roll(dice *d, size_t sides) {
    return ls_random_bits(ls_random_key_for(d->seed, LS_RANDOM_INITIALISE, 0), d->thrown++, 0) % sides;
}

static bool one_in(const builder *b, size_t sides) {
    return roll(b->dice, sides) == 0;
}

static size_t width_of(const builder *b, ls_value x) {
    return b->g->nodes[x].type.width;
}

/* Tails of every length, whole vectors, and now and then more than a product's block or a task's columns. */
static size_t any_width(const builder *b) {
    if (one_in(b, 16))
        return one_in(b, 3) ? 790 : 272;
    return one_in(b, 2) ? 16 * (1 + roll(b->dice, 4)) : 2 + roll(b->dice, 50);
}

static ls_value declare(const builder *b, ls_parameter parameter) {
    parameter.parts = 1;
    parameter.frozen[0] = one_in(b, 5);
    return ls_graph_declare(b->g, &parameter);
}

/* Half of the time, one that is there already, if any fits. */
static ls_value parameter(const builder *b, ls_role role, size_t height, size_t width) {
    bool share = one_in(b, 2);
    for (ls_value v = 1; share && v < b->g->node_count; v++) {
        const ls_node *node = &b->g->nodes[v];
        if (node->op == &ls_op_parameter && node->type.height == height && node->type.width == width &&
            b->g->parameters[node->attr.parameter].role == role &&
            !b->g->parameters[node->attr.parameter].filter_height)
            return v;
    }
    return declare(b, (ls_parameter){{"tensor"}, .part_height = height, .width = width, .role = role});
}

static ls_value maybe_bias(const builder *b, size_t width) {
    return one_in(b, 4) ? 0 : parameter(b, LS_ROLE_BIAS, 1, width);
}

static ls_value project(const builder *b, ls_value x, size_t width) {
    ls_value bias = maybe_bias(b, width);
    if (one_in(b, 4))
        return ls_multiply_by(b->g, x, parameter(b, LS_ROLE_MATRIX, width_of(b, x), width), bias);
    return ls_linear(b->g, x, parameter(b, LS_ROLE_MATRIX, width, width_of(b, x)), bias);
}

static ls_value any_value(const builder *b) {
    return b->values[roll(b->dice, b->count)];
}

static ls_activation any_activation(const builder *b) {
    return (ls_activation)roll(b->dice, LS_ACTIVATION_COUNT);
}

/* Each step makes a value of the latest one. */

static ls_value product(const builder *b, ls_value x) {
    return project(b, x, one_in(b, 3) ? width_of(b, x) : any_width(b));
}

static ls_value elementwise(const builder *b, ls_value x) {
    switch (roll(b->dice, 5)) {
    case 0:
        return ls_dropout(b->g, x, 0.25F);
    case 1:
        return ls_times(b->g, x, 0.7F);
    case 2: {
        ls_value weight = parameter(b, LS_ROLE_SCALE, 1, width_of(b, x));
        return ls_scale_shift(b->g, x, weight, maybe_bias(b, width_of(b, x)));
    }
    default:
        return ls_activate(b->g, x, any_activation(b));
    }
}

static ls_value rowwise(const builder *b, ls_value x) {
    size_t width = width_of(b, x), choice = roll(b->dice, 6);
    if (choice == 0)
        return ls_softmax(b->g, x);
    if (choice == 1)
        return ls_unit_length(b->g, ls_sigmoid(b->g, x));
    if (choice == 2 && width % 2 == 0 && width > 2)
        return ls_gate(b->g, x, any_activation(b));
    ls_value gamma = parameter(b, LS_ROLE_SCALE, 1, width);
    return choice == 3 ? ls_rms_norm(b->g, x, gamma, 0, 1, 0.1F)
                       : ls_layer_norm(b->g, x, gamma, maybe_bias(b, width), 0.1F);
}

/* With any earlier value, x itself included. */
static ls_value residual(const builder *b, ls_value x) {
    ls_value other = any_value(b);
    if (width_of(b, other) != width_of(b, x))
        x = project(b, x, width_of(b, other));
    if (one_in(b, 3))
        other = elementwise(b, other);
    return one_in(b, 2) ? ls_add(b->g, x, other) : ls_add(b->g, other, x);
}

/* A branch that starts from an earlier value, so that the two are built in turn. */
static ls_value branch(const builder *b, ls_value x) {
    ls_value other = any_value(b);
    other = one_in(b, 2) ? product(b, other) : rowwise(b, other);
    x = elementwise(b, x);
    if (width_of(b, other) < width_of(b, x) && one_in(b, 2))
        return ls_add_to_columns(b->g, x, other, 1, 0.5F);
    return width_of(b, x) + width_of(b, other) <= WIDEST_JOIN ? ls_join(b->g, x, other) : x;
}

static ls_value across_tokens(const builder *b, ls_value x) {
    if (one_in(b, 6) && 3 * width_of(b, x) <= WIDEST_JOIN)
        return ls_trigrams(b->g, x);
    ls_attention_options options = {.key_heads = 1 + roll(b->dice, 2)};
    options.heads = options.key_heads * (1 + roll(b->dice, 2));
    options.causal = one_in(b, 3);
    options.window = one_in(b, 4) ? 5 : 0;
    options.dropout_rate = one_in(b, 2) ? 0.25F : 0;
    size_t depth = 2 * (1 + roll(b->dice, 10));
    ls_value qkv = project(b, x, (options.heads + 2 * options.key_heads) * depth);
    if (one_in(b, 3))
        qkv = ls_rotate_with(b->g, qkv, (ls_rotary_options){options.heads, options.key_heads, .base = 100});
    return ls_attend(b->g, qkv, options);
}

/* Starts a list of values from x, and returns its last. */
static ls_value take_steps(builder *b, ls_value x, size_t steps) {
    static ls_value (*const kinds[])(const builder *, ls_value) = {
        product, elementwise, elementwise, rowwise, rowwise, residual, residual, branch, across_tokens};
    bool tokens = b->g->nodes[x].type.rows == LS_ROWS_TOKEN;
    b->values[0] = x;
    for (b->count = 1; b->count <= steps; b->count++)
        b->values[b->count] = x = kinds[roll(b->dice, LS_COUNT(kinds) - !tokens)](b, x);
    return x;
}

static ls_value pool(const builder *b, ls_value x) {
    if (one_in(b, 2))
        return ls_first_row(b->g, x);
    ls_poolings poolings = {.count = 1 + roll(b->dice, 2)};
    for (size_t i = 0; i < poolings.count; i++)
        poolings.modes[i] = (ls_pooling)roll(b->dice, LS_MAX_POOLINGS);
    return ls_pool_tokens(b->g, x, 0, poolings);
}

static ls_image normed_convolution(const builder *b, ls_image x, size_t channels) {
    size_t taps = 9 * (width_of(b, x.value) / (x.height * x.width));
    ls_value filters = declare(
        b, (ls_parameter){
               {"filters"}, .part_height = channels, .width = taps, .filter_height = 3, .filter_width = 3});
    x = ls_convolve(b->g, x, filters, 0, 1, 1);
    ls_value vectors[4];
    const ls_role roles[] = {LS_ROLE_SCALE, LS_ROLE_BIAS, LS_ROLE_RUNNING_MEAN, LS_ROLE_RUNNING_VARIANCE};
    for (size_t i = 0; i < LS_COUNT(roles); i++)
        vectors[i] =
            declare(b, (ls_parameter){{"norm"}, .part_height = 1, .width = channels, .role = roles[i]});
    x.value =
        ls_batch_norm(b->g, x.value,
                      (ls_batch_norm_parameters){vectors[0], vectors[1], vectors[2], vectors[3]}, 0.1F, 0.1F);
    return x;
}

static ls_value look_at_image(const builder *b) {
    size_t channels = 2 + roll(b->dice, 18);
    ls_image x = {ls_float_input(b->g, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, RANDOM_FEATURES), 4, 5};
    x = normed_convolution(b, x, channels);
    ls_image y = normed_convolution(b, x, channels);
    if (one_in(b, 2))
        y.value = ls_add(b->g, y.value, x.value);
    y.value = ls_activate(b->g, y.value, one_in(b, 3) ? LS_TANH : LS_RELU);
    return ls_average_pool(b->g, y, ls_whole_image(y)).value;
}

random_graph random_graph_build(dice *d) {
    random_graph made = {0};
    builder b = {&made.graph, d, .count = 0};
    ls_value table = parameter(&b, LS_ROLE_MATRIX, RANDOM_IDS, any_width(&b));
    ls_value x = ls_lookup(b.g, ls_batch_input(b.g, LS_INPUT_TOKEN_IDS), table, -1);
    x = take_steps(&b, x, 2 + roll(d, MOST_STEPS));
    if (one_in(&b, 4)) {
        made.inner = any_value(&b);
        ls_value logits = project(&b, x, RANDOM_IDS);
        made.losses = ls_language_loss(b.g, logits, ls_batch_input(b.g, LS_INPUT_TAGS));
        return made;
    }
    made.inner = one_in(&b, 3) ? any_value(&b) : 0; /* which keeps all of its rows */
    x = pool(&b, x);
    if (one_in(&b, 4))
        x = ls_join(b.g, x, look_at_image(&b));
    x = take_steps(&b, x, roll(d, MOST_STEPS / 2));
    made.inner = made.inner ? made.inner : any_value(&b);
    ls_value logits = project(&b, x, RANDOM_IDS);
    made.losses = ls_cross_entropy(b.g, logits, ls_batch_input(b.g, LS_INPUT_LABELS));
    return made;
}
