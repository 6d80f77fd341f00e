/* Every op's value against a double-precision oracle, and its gradient against the oracle's differences. */
#include "graph/ops.h"
#include "graph/ops/language.h"
#include "graph/ops/rms_norm.h"
#include "optim/gradients.h"
#include "support/numbers.h"
#include "support/oracle.h"

#include <math.h>

enum {
    VOCABULARY = 11,
    WIDTH = 18,
    CLASSES = 3,
    GROUP_SIZE = 2, /* of five samples, so the last is alone */
    MAX_PARAMETERS = 16,
    PROBES = 24 /* elements of each parameter that are differenced */
};

static ls_value matrix(ls_graph *g, size_t height, size_t width) {
    return ls_graph_parameter(g, &(ls_parameter){{"matrix"}, 1, height, width, .role = LS_ROLE_MATRIX});
}

static ls_value vector(ls_graph *g, size_t width) {
    return ls_graph_parameter(g, &(ls_parameter){{"vector"}, 1, 1, width, .role = LS_ROLE_BIAS});
}

/* A case turns x, [tokens, WIDTH], into token rows or sample rows of any width. */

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

static ls_value layer_case(ls_graph *g, ls_value x) {
    ls_value y = ls_linear(g, ls_attention(g, x, 3, 0.25F), matrix(g, WIDTH, WIDTH / 3), 0);
    return layer_norm_case(g, ls_add(g, ls_dropout(g, y, 0.2F), x));
}

static ls_value narrowed_layer_case(ls_graph *g, ls_value x) {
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

static ls_image image_of(ls_graph *g, ls_value x, size_t height, size_t width, size_t channels) {
    ls_value pooled = ls_pool_tokens(g, x, 0, (ls_poolings){1, {LS_POOL_MEAN}});
    return (ls_image){ls_linear(g, pooled, matrix(g, height * width * channels, WIDTH), 0), height, width};
}

static ls_image convolved(ls_graph *g, ls_image x, size_t count, ls_window window, bool has_bias) {
    size_t channels = g->nodes[x.value].type.width / (x.height * x.width);
    ls_value filters = ls_graph_parameter(g, &(ls_parameter){{"filters"},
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

static ls_value batch_normalised(ls_graph *g, ls_value x, size_t channels) {
    ls_batch_norm_parameters parameters = {.gamma = vector(g, channels)};
    parameters.beta = vector(g, channels);
    parameters.running_mean =
        ls_graph_parameter(g, &(ls_parameter){{"mean"}, 1, 1, channels, .role = LS_ROLE_RUNNING_MEAN});
    parameters.running_variance = ls_graph_parameter(
        g, &(ls_parameter){{"variance"}, 1, 1, channels, .role = LS_ROLE_RUNNING_VARIANCE});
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

typedef struct op_case {
    const char *name;
    ls_value (*build)(ls_graph *g, ls_value x);
    size_t longest; /* the length of one sample; past 256, sums span blocks */
} op_case;

static const op_case cases[] = {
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

/* Returns the losses. The classifier's weight is the last parameter. */
static ls_value build_graph(ls_graph *g, const op_case *c) {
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

static ls_samples make_samples(size_t longest) {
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

typedef struct parameter_values {
    const ls_graph *graph;
    double *of[MAX_PARAMETERS];
} parameter_values;

static ls_status read_values(const void *user, size_t parameter, float *values) {
    const parameter_values *all = user;
    for (size_t i = 0; i < ls_parameter_size(&all->graph->parameters[parameter]); i++)
        values[i] = (float)all->of[parameter][i];
    return LS_OK;
}

static float gradient_at(const ls_gradients *gradients, const ls_weight *weight, size_t index) {
    size_t width = weight->parameter->width;
    int64_t slot = weight->sparse ? gradients->slots[index / width] : (int64_t)(index / width);
    float value = 0;
    ls_device *device = gradients->frame->device;
    if (slot >= 0)
        assert_ok(device->download(
            device, &value,
            ls_operand_at(weight->views[LS_VIEW_GRADIENT], (slot * width + index % width) * sizeof value),
            sizeof value));
    return value;
}

static void value_and_gradient_match_the_oracle(void **state) {
    const op_case *c = *state;
    ls_graph graph = {0};
    ls_value losses = build_graph(&graph, c);
    parameter_values values = {.graph = &graph};
    for (size_t p = 0; p < graph.parameter_count; p++) {
        size_t size = ls_parameter_size(&graph.parameters[p]);
        const float *random = random_floats(size, p, 0.5);
        values.of[p] = guarded(size * sizeof(double));
        for (size_t i = 0; i < size; i++)
            values.of[p][i] = random[i];
    }

    ls_plan plan;
    ls_weights weights;
    ls_frame frame = {.weights = &weights};
    ls_samples samples = make_samples(c->longest);
    ls_batch batch = ls_samples_chunk(&samples, 0, (ls_chunk_limits){.unit = samples.count});
    ls_random_key key = {{5, 6}};
    ls_value total = ls_sum_total(&graph, losses);
    assert_ok(ls_compile(&plan, &graph, &(ls_plan_options){{total}, 1, losses, .fuse = true}));
    assert_ok(ls_cpu_device_create(&frame.device, ls_kernels_available(0), 2));
    assert_ok(ls_weights_load(&weights, frame.device, &plan.graph,
                              (ls_weight_source){.read = read_values, .user = &values}));
    ls_gradients gradients = {.frame = &frame, .plan = &plan, .limits = {GROUP_SIZE, SIZE_MAX, SIZE_MAX}};
    assert_ok(ls_gradients_prepare(&gradients));
    assert_ok(ls_gradients_compute(&gradients, &samples, key));
    assert_close(gradients.loss, oracle_grouped_loss(&graph, losses, values.of, &batch, key, GROUP_SIZE),
                 1e-5, "loss");

    double squares = 0;
    for (size_t p = 0; p < graph.parameter_count; p++) {
        if (ls_role_is_statistic(graph.parameters[p].role)) {
            assert_int_equal(weights.list[p].contributors, 0);
            continue;
        }
        size_t size = ls_parameter_size(&graph.parameters[p]);
        double seen = 0;
        for (size_t i = 0; i < size; i++)
            squares += pow(gradient_at(&gradients, &weights.list[p], i), 2);
        for (size_t probe = 0; probe < LS_MIN(size, (size_t)PROBES); probe++) {
            size_t i = probe * 101 % size;
            double *value = &values.of[p][i], original = *value, sides[2];
            for (int side = 0; side < 2; side++) {
                *value = original + (side ? 1e-6 : -1e-6);
                sides[side] = oracle_grouped_loss(&graph, losses, values.of, &batch, key, GROUP_SIZE);
            }
            *value = original;
            double wanted = (sides[1] - sides[0]) / 2e-6;
            assert_close(gradient_at(&gradients, &weights.list[p], i), wanted, 1e-6 + 1e-5 * fabs(wanted),
                         "gradient");
            seen = fmax(seen, fabs(wanted));
        }
        assert_true(seen > 1e-3); /* the tolerance has something to bite on */
    }
    assert_close(gradients.norm, sqrt(squares), 1e-6 * sqrt(squares), "norm");

    ls_gradients_release(&gradients);
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    ls_weights_release(&weights);
    ls_plan_release(&plan);
    ls_samples_release(&samples);
    ls_graph_release(&graph);
}

static void every_op_with_a_gradient_has_a_case(void **state) {
    (void)state;
    for (const ls_op *const *op = ls_differentiable_ops; *op; op++) {
        bool used = false;
        for (size_t c = 0; c < LS_COUNT(cases); c++) {
            ls_graph graph = {0};
            for (ls_value v = build_graph(&graph, &cases[c]); v > 0; v--)
                used = used || graph.nodes[v].op == *op;
            ls_graph_release(&graph);
        }
        if (!used)
            fail_msg("%s has no case", (*op)->name);
    }
}

static ls_plan compile_case(ls_value (*build)(ls_graph *, ls_value), bool fuse) {
    ls_graph graph = {0};
    ls_value losses = build_graph(&graph, &(op_case){.build = build});
    ls_plan plan;
    assert_ok(ls_compile(&plan, &graph, &(ls_plan_options){{losses}, 1, losses, .fuse = fuse}));
    ls_graph_release(&graph);
    return plan;
}

static void unread_rows_are_dropped_and_a_layers_tail_rides_on_its_product(void **state) {
    (void)state;
    ls_plan fused = compile_case(layer_case, true), plain = compile_case(narrowed_layer_case, false);
    for (size_t i = 0; i < plain.launch_count; i++) {
        const ls_node *node = &plain.graph.nodes[plain.launches[i].stages[0]];
        assert_int_equal(plain.launches[i].count, 1);
        assert_true(node->op->kind != LS_OP_PRODUCT || node->type.rows == LS_ROWS_SAMPLE);
    }
    const ls_plan_launch *tail = &fused.launches[fused.forward_launches - 3];
    const char *const stages[] = {"linear", "dropout", "add", "layer_norm"};
    assert_int_equal(tail->count, LS_COUNT(stages));
    for (size_t s = 0; s < LS_COUNT(stages); s++)
        assert_string_equal(fused.graph.nodes[tail->stages[s]].op->name, stages[s]);
    assert_false(fused.placements[tail->stages[0]].stored || fused.placements[tail->stages[1]].stored);
    ls_plan_release(&fused);
    ls_plan_release(&plain);
}

static void a_graph_refuses_to_mix_kinds_of_row(void **state) {
    (void)state;
    ls_graph g = {0};
    ls_value x = ls_lookup(&g, ls_batch_input(&g, LS_INPUT_TOKEN_IDS), matrix(&g, VOCABULARY, WIDTH), -1);
    assert_int_equal(ls_cross_entropy(&g, x, ls_batch_input(&g, LS_INPUT_LABELS)), 0);
    assert_fails(g.status, LS_ERR_INTERNAL, "cross_entropy would mix rows");
    ls_graph_release(&g);
}

int main(void) {
    struct CMUnitTest tests[3 + LS_COUNT(cases)] = {
        cmocka_unit_test(every_op_with_a_gradient_has_a_case),
        cmocka_unit_test(unread_rows_are_dropped_and_a_layers_tail_rides_on_its_product),
        cmocka_unit_test(a_graph_refuses_to_mix_kinds_of_row),
    };
    for (size_t c = 0; c < LS_COUNT(cases); c++)
        tests[3 + c] = (struct CMUnitTest){cases[c].name, value_and_gradient_match_the_oracle, NULL,
                                           release_guarded, (void *)&cases[c]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
