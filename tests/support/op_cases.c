#include "support/op_cases.h"

#include "graph/ops/language.h"
#include "graph/ops/rms_norm.h"
#include "support/test.h"

ls_value matrix(ls_graph *g, size_t height, size_t width) {
    return ls_graph_declare(g, &(ls_parameter){{"matrix"}, 1, height, width, .role = LS_ROLE_MATRIX});
}

ls_value vector(ls_graph *g, size_t width) {
    return ls_graph_declare(g, &(ls_parameter){{"vector"}, 1, 1, width, .role = LS_ROLE_BIAS});
}

static ls_value lookup_case(ls_graph *g, ls_value x) {
    return ls_add(g, x, ls_lookup(g, ls_batch_input(g, LS_INPUT_POSITIONS), matrix(g, 300, WIDTH), -1));
}

static ls_value linear_case(ls_graph *g, ls_value x) {
    return ls_linear(g, ls_linear(g, x, matrix(g, 21, WIDTH), vector(g, 21)), matrix(g, 5, 21), 0);
}

static ls_value shared_weight_case(ls_graph *g, ls_value x) {
    ls_value weight = matrix(g, WIDTH, WIDTH), bias = vector(g, WIDTH);
    return ls_add(g, ls_linear(g, ls_linear(g, x, weight, bias), weight, bias), x);
}

static ls_value tied_table_case(ls_graph *g, ls_value x) {
    return ls_linear(g, x, g->nodes[x].in[1], 0);
}

static ls_value activations_case(ls_graph *g, ls_value x) {
    ls_value sum = x;
    for (int activation = 0; activation < LS_ACTIVATION_COUNT; activation++)
        sum = ls_add(g, sum, ls_activate(g, x, (ls_activation)activation));
    return sum;
}

static ls_value dropout_case(ls_graph *g, ls_value x) {
    return ls_dropout(g, ls_dropout(g, x, 0.3F), 0.1F);
}

static ls_value layer_norm_case(ls_graph *g, ls_value x) {
    return ls_layer_norm(g, x, vector(g, WIDTH), vector(g, WIDTH), 1e-3F);
}

static ls_value rms_norm_case(ls_graph *g, ls_value x) {
    x = ls_rms_norm(g, x, vector(g, WIDTH), 0, 1, 1e-3F);
    return ls_rms_norm(g, x, vector(g, 5), 2, 3, 1e-2F);
}

static ls_value language_loss_case(ls_graph *g, ls_value x) {
    return ls_language_loss(g, ls_linear(g, x, matrix(g, VOCABULARY, WIDTH), 0), g->nodes[x].in[0]);
}

static ls_value attention_case(ls_graph *g, ls_value x) {
    return ls_attention(g, x, 2, 0);
}

static ls_value attention_dropout_case(ls_graph *g, ls_value x) {
    return ls_attention(g, x, 2, 0.25F);
}

ls_value layer_case(ls_graph *g, ls_value x) {
    ls_value y = ls_linear(g, ls_attention(g, x, 3, 0.25F), matrix(g, WIDTH, WIDTH / 3), 0);
    return layer_norm_case(g, ls_add(g, ls_dropout(g, y, 0.2F), x));
}

ls_value narrowed_layer_case(ls_graph *g, ls_value x) {
    return ls_first_row(g, layer_case(g, x));
}

static ls_value unbiased_norm_case(ls_graph *g, ls_value x) {
    return ls_layer_norm(g, x, vector(g, WIDTH), 0, 1e-3F);
}

/* Wide enough that the product's tasks each take a piece of a row. */
static ls_value scale_shift_case(ls_graph *g, ls_value x) {
    const size_t width = 790;
    ls_value weight = vector(g, width), bias = vector(g, width);
    x = ls_linear(g, ls_scale_shift(g, x, vector(g, WIDTH), 0), matrix(g, width, WIDTH), 0);
    return ls_unit_length(g, ls_first_row(g, ls_scale_shift(g, x, weight, bias)));
}

static ls_value gate_case(ls_graph *g, ls_value x) {
    return ls_gate(g, ls_linear(g, x, matrix(g, 38, WIDTH), 0), LS_GELU);
}

static ls_value join_case(ls_graph *g, ls_value x) {
    return ls_join(g, ls_linear(g, x, matrix(g, 5, WIDTH), 0), x);
}

static ls_value position_ids_case(ls_graph *g, ls_value x) {
    ls_value positions = ls_position_ids(g, g->nodes[x].in[0], 1);
    return ls_add(g, x, ls_lookup(g, positions, matrix(g, 22, WIDTH), -1));
}

static ls_value scaled_positions_case(ls_graph *g, ls_value x) {
    ls_value positions = ls_positions_after(g, ls_batch_input(g, LS_INPUT_POSITIONS), 1);
    return ls_add(g, ls_times(g, x, 1.7F), ls_lookup(g, positions, matrix(g, 22, WIDTH), -1));
}

static ls_value rotate_case(ls_graph *g, ls_value x) {
    return ls_rotate(g, ls_linear(g, x, matrix(g, 204, WIDTH), 0), 2, 100); /* 17 pairs a head */
}

static ls_value narrowed_rotate_case(ls_graph *g, ls_value x) {
    return ls_first_row(g, ls_rotate(g, ls_attention(g, ls_join(g, x, x), 1, 0), 1, 100));
}

static ls_value window_case(ls_graph *g, ls_value x) {
    return ls_attend(g, x, (ls_attention_options){.heads = 2, .dropout_rate = 0.25F, .window = 19});
}

static ls_value biased(ls_graph *g, ls_value x, ls_value bias, size_t window) {
    return ls_attend(
        g, x,
        (ls_attention_options){
            .heads = 2, .dropout_rate = 0.1F, .window = window, .bias = bias, .max_distance = 20});
}

static ls_value shared_bias_case(ls_graph *g, ls_value x) {
    ls_value bias = matrix(g, 12, 2);
    return biased(g, ls_trigrams(g, biased(g, x, bias, 0)), bias, 0);
}

static ls_value biased_window_case(ls_graph *g, ls_value x) {
    return biased(g, x, matrix(g, 12, 2), 15);
}

static ls_value narrowed_biased_window_case(ls_graph *g, ls_value x) {
    return ls_first_row(g, biased_window_case(g, x));
}

static ls_value multiply_case(ls_graph *g, ls_value x) {
    ls_value weight = matrix(g, WIDTH, 21);
    x = ls_multiply_by(g, x, weight, vector(g, 21));
    return ls_multiply_by(g, x, matrix(g, 21, 5), 0);
}

static ls_value causal_case(ls_graph *g, ls_value x) {
    return ls_attend(
        g, x, (ls_attention_options){.heads = 4, .key_heads = 1, .causal = true, .dropout_rate = 0.25F});
}

static ls_value grouped_case(ls_graph *g, ls_value x) {
    x = ls_linear(g, x, matrix(g, 80, WIDTH), 0);
    x = ls_rotate_with(g, x, (ls_rotary_options){6, 2, 100, {8, 1, 4, 32}}); /* a pair in each band */
    return ls_attend(g, x, (ls_attention_options){.heads = 6, .key_heads = 2, .scale = 0.3F});
}

static ls_value causal_bias_case(ls_graph *g, ls_value x) {
    ls_attention_options options = {
        .heads = 2, .causal = true, .scale = 1, .window = 45, .bias = matrix(g, 7, 2), .max_distance = 20};
    return ls_attend(g, x, options);
}

static ls_value cross_attention_case(ls_graph *g, ls_value x) {
    ls_value source = ls_lookup(g, ls_batch_input(g, LS_INPUT_SOURCE_IDS), g->nodes[x].in[1], -1);
    source = ls_dropout(g, biased(g, source, matrix(g, 12, 2), 0), 0.1F);
    return ls_attend_to_source(g, x, ls_linear(g, source, matrix(g, WIDTH, WIDTH / 3), 0),
                               (ls_attention_options){.heads = 2, .key_heads = 1, .dropout_rate = 0.25F});
}

static ls_value binary_cross_entropy_case(ls_graph *g, ls_value x) {
    x = ls_first_row(g, x);
    ls_value logits = ls_linear(g, x, matrix(g, 3, WIDTH), 0);
    return ls_binary_cross_entropy(g, logits, ls_sigmoid(g, ls_linear(g, x, matrix(g, 3, WIDTH), 0)));
}

static ls_value pool_case(ls_graph *g, ls_value x) {
    ls_poolings all = {6,
                       {LS_POOL_LAST, LS_POOL_MAX, LS_POOL_FIRST, LS_POOL_MEAN_SQRT_LENGTH,
                        LS_POOL_WEIGHTED_MEAN, LS_POOL_MEAN}};
    return ls_pool_tokens(g, x, ls_batch_input(g, LS_INPUT_POOLING_START), all);
}

static ls_value lstm_case(ls_graph *g, ls_value x) {
    const size_t hidden = 17, gates = 4 * hidden;
    ls_lstm_parameters parameters = {.input_weight = matrix(g, gates, WIDTH)};
    parameters.hidden_weight = matrix(g, gates, hidden);
    parameters.input_bias = vector(g, gates);
    parameters.hidden_bias = vector(g, gates);
    return ls_lstm(g, x, parameters);
}

static ls_value squared_error_case(ls_graph *g, ls_value x) {
    return ls_squared_error(g, x, ls_activate(g, ls_linear(g, x, matrix(g, WIDTH, WIDTH), 0), LS_TANH));
}

ls_image image_of(ls_graph *g, ls_value x, size_t height, size_t width, size_t channels) {
    ls_value pooled = ls_pool_tokens(g, x, 0, (ls_poolings){1, {LS_POOL_MEAN}});
    return (ls_image){ls_linear(g, pooled, matrix(g, height * width * channels, WIDTH), 0), height, width};
}

ls_image convolved(ls_graph *g, ls_image x, size_t count, ls_window window, bool has_bias) {
    size_t channels = g->nodes[x.value].type.width / (x.height * x.width);
    ls_value filters = ls_graph_declare(g, &(ls_parameter){{"filters"},
                                                           1,
                                                           count,
                                                           channels * window.height * window.width,
                                                           .filter_height = window.height,
                                                           .filter_width = window.width});
    return ls_convolve(g, x, filters, has_bias ? vector(g, count) : 0, window.stride, window.padding);
}

static ls_value convolution_case(ls_graph *g, ls_value x) {
    return convolved(g, image_of(g, x, 5, 6, 3), 7, (ls_window){3, 2, 2, 1}, true).value;
}

static ls_value pointwise_convolution_case(ls_graph *g, ls_value x) {
    ls_image y = convolved(g, image_of(g, x, 3, 4, 5), 4, (ls_window){1, 1, 1, 0}, true);
    return convolved(g, y, 3, (ls_window){1, 1, 2, 2}, false).value; /* some windows hold only padding */
}

static ls_value max_pool_case(ls_graph *g, ls_value x) {
    return ls_max_pool(g, image_of(g, x, 4, 5, 17), (ls_window){3, 3, 2, 1}).value;
}

static ls_value average_pool_case(ls_graph *g, ls_value x) {
    ls_image y = ls_average_pool(g, image_of(g, x, 4, 5, 17), (ls_window){2, 3, 1, 1});
    return ls_average_pool(g, y, ls_whole_image(y)).value;
}

ls_value batch_normalised(ls_graph *g, ls_value x, size_t channels) {
    ls_batch_norm_parameters parameters = {.gamma = vector(g, channels)};
    parameters.beta = vector(g, channels);
    parameters.running_mean =
        ls_graph_declare(g, &(ls_parameter){{"mean"}, 1, 1, channels, .role = LS_ROLE_RUNNING_MEAN});
    parameters.running_variance =
        ls_graph_declare(g, &(ls_parameter){{"variance"}, 1, 1, channels, .role = LS_ROLE_RUNNING_VARIANCE});
    return ls_batch_norm(g, x, parameters, 0.1F, 0.1F);
}

static ls_value feature_norm_case(ls_graph *g, ls_value x) {
    return batch_normalised(g, image_of(g, x, 1, 1, 35).value, 35);
}

static ls_value image_norm_case(ls_graph *g, ls_value x) {
    ls_image y = image_of(g, x, 9, 10, 2); /* the joined group's sums span blocks */
    y.value = ls_activate(g, batch_normalised(g, y.value, 2), LS_TANH);
    return ls_average_pool(g, y, (ls_window){3, 3, 3, 0}).value;
}

const op_case op_cases[] = {
    {"lookup", lookup_case, 290},
    {"linear", linear_case, 290},
    {"shared weight", shared_weight_case, 20},
    {"tied table", tied_table_case, 20},
    {"activations", activations_case, 20},
    {"dropout", dropout_case, 20},
    {"layer norm", layer_norm_case, 20},
    {"rms norm", rms_norm_case, 20},
    {"language loss", language_loss_case, 20},
    {"attention", attention_case, 260},
    {"attention with dropout", attention_dropout_case, 53},
    {"first row", ls_first_row, 20},
    {"layer", layer_case, 20},
    {"narrowed layer", narrowed_layer_case, 20},
    {"layer norm without a bias", unbiased_norm_case, 20},
    {"scale and shift", scale_shift_case, 3},
    {"gate", gate_case, 20},
    {"join", join_case, 20},
    {"trigrams", ls_trigrams, 1},
    {"position ids", position_ids_case, 20},
    {"scaled, with later positions", scaled_positions_case, 20},
    {"rotate", rotate_case, 20},
    {"narrowed rotate", narrowed_rotate_case, 20},
    {"window", window_case, 300},
    {"shared bias", shared_bias_case, 53},
    {"biased window", biased_window_case, 300},
    {"narrowed biased window", narrowed_biased_window_case, 53},
    {"weight stored by input", multiply_case, 20},
    {"causal", causal_case, 260},
    {"grouped and stretched", grouped_case, 20},
    {"causal bias", causal_bias_case, 300},
    {"cross-attention", cross_attention_case, 260},
    {"binary cross-entropy", binary_cross_entropy_case, 20},
    {"pool", pool_case, 20},
    {"softmax", ls_softmax, 20},
    {"unit length", ls_unit_length, 20},
    {"lstm", lstm_case, 20},
    {"squared error", squared_error_case, 20},
    {"convolution", convolution_case, 20},
    {"pointwise convolution", pointwise_convolution_case, 20},
    {"max pool", max_pool_case, 20},
    {"average pool", average_pool_case, 20},
    {"batch norm of features", feature_norm_case, 20},
    {"batch norm of images", image_norm_case, 20},
};

const size_t op_case_count = LS_COUNT(op_cases);

ls_value case_graph(ls_graph *g, const op_case *c) {
    ls_value x = ls_lookup(g, ls_batch_input(g, LS_INPUT_TOKEN_IDS), matrix(g, VOCABULARY, WIDTH), -1);
    ls_value y = c->build(g, x);
    if (g->nodes[y].type.rows == LS_ROWS_TOKEN)
        y = ls_pool_tokens(g, y, 0, (ls_poolings){1, {LS_POOL_WEIGHTED_MEAN}});
    size_t width = g->nodes[y].type.width;
    ls_value logits = ls_linear(g, y, matrix(g, CLASSES, width), 0);
    ls_value losses = ls_cross_entropy(g, logits, ls_batch_input(g, LS_INPUT_LABELS));
    assert_ok(g->status);
    return losses;
}

ls_samples case_samples(size_t longest) {
    const size_t lengths[] = {2, 17, longest, 5, 16};
    const size_t source_lengths[] = {1, 40, 19, longest, 3};
    ls_samples samples = {0};
    assert_ok(ls_samples_reserve(&samples, LS_COUNT(lengths), longest + 40));
    int32_t source[304];
    for (size_t t = 0; t < LS_COUNT(source); t++)
        source[t] = (int32_t)(t * t % (VOCABULARY - 1));
    for (size_t s = 0; s < LS_COUNT(lengths); s++) {
        samples.count++;
        assert_ok(ls_samples_set_source(&samples, source + s, source_lengths[s]));
        for (size_t t = 0; t < lengths[s]; t++) /* the last row of the table is never used */
            samples.tokens.ids[samples.tokens.count++] =
                (int32_t)(ls_random_bits((ls_random_key){{s, 0}}, t, 0) % (VOCABULARY - 1));
        samples.offsets[s + 1] = samples.tokens.count;
        samples.labels[s] = (int32_t)(s % CLASSES);
    }
    return samples;
}
