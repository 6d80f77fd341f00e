/* Tiny versions of an LSTM regressor, an MLP and a CNN: against PyTorch, and under different layouts. */
#include "graph/ops.h"
#include "optim/updater.h"
#include "support/numbers.h"
#include "support/oracle.h"

#include <math.h>

/* These, the pattern and the models are also in tools/record_layers.py. */
enum {
    SAMPLES = 13,
    LENGTH = 6,
    CLASSES = 4,
    FEATURE_STREAM = 100,
    TARGET_STREAM = 101
};

enum {
    GROUP_SIZE = 4, /* so the last sample is alone */
    MLP_INPUTS = 9,
    MLP_WIDTH = 21,
    MAX_PARAMETERS = 12,
    MAX_STATE = 4096,
    STEPS = 50
};

static float pattern(size_t stream, size_t index) {
    return (float)(0.5 * sin((double)stream + 0.37 * (double)index * (double)index));
}

static ls_value declare(ls_graph *g, ls_role role, size_t height, size_t width) {
    return ls_graph_declare(g, &(ls_parameter){{"tensor"}, 1, height, width, .role = role});
}

static ls_value dense(ls_graph *g, ls_value x, size_t width) {
    ls_value weight = declare(g, LS_ROLE_MATRIX, width, g->nodes[x].type.width);
    return ls_linear(g, x, weight, declare(g, LS_ROLE_BIAS, 1, width));
}

static ls_value normalise(ls_graph *g, ls_value x, size_t channels) {
    ls_batch_norm_parameters parameters = {.gamma = declare(g, LS_ROLE_SCALE, 1, channels)};
    parameters.beta = declare(g, LS_ROLE_BIAS, 1, channels);
    parameters.running_mean = declare(g, LS_ROLE_RUNNING_MEAN, 1, channels);
    parameters.running_variance = declare(g, LS_ROLE_RUNNING_VARIANCE, 1, channels);
    return ls_batch_norm(g, x, parameters, 1e-5F, 0.1F);
}

static ls_value filters(ls_graph *g, size_t count, size_t channels, size_t height, size_t width) {
    return ls_graph_declare(g, &(ls_parameter){{"filters"},
                                               1,
                                               count,
                                               channels * height * width,
                                               .filter_height = height,
                                               .filter_width = width});
}

static ls_value classify(ls_graph *g, ls_value x) {
    ls_value logits = dense(g, x, CLASSES);
    return ls_cross_entropy(g, logits, ls_batch_input(g, LS_INPUT_LABELS));
}

static ls_value lstm(ls_graph *g, ls_value x, float dropout) {
    const size_t hidden = 19, gates = 4 * hidden;
    ls_lstm_parameters parameters = {.input_weight = declare(g, LS_ROLE_MATRIX, gates, 3)};
    parameters.hidden_weight = declare(g, LS_ROLE_MATRIX, gates, hidden);
    parameters.input_bias = declare(g, LS_ROLE_BIAS, 1, gates);
    parameters.hidden_bias = declare(g, LS_ROLE_BIAS, 1, gates);
    ls_value y = dense(g, ls_dropout(g, ls_lstm(g, x, parameters), dropout), 2);
    return ls_squared_error(g, y, ls_float_input(g, LS_INPUT_TARGETS, LS_ROWS_TOKEN, 2));
}

static ls_value mlp(ls_graph *g, ls_value x, float dropout) {
    x = normalise(g, ls_activate(g, dense(g, x, MLP_WIDTH), LS_TANH), MLP_WIDTH);
    return classify(g, ls_dropout(g, x, dropout));
}

static ls_value cnn(ls_graph *g, ls_value pixels, float dropout) {
    ls_image x = ls_convolve(g, (ls_image){pixels, 7, 9}, filters(g, 5, 3, 3, 2), 0, 1, 1);
    x.value = ls_activate(g, normalise(g, x.value, 5), LS_RELU);
    x = ls_max_pool(g, x, (ls_window){3, 3, 2, 1});
    ls_value second = filters(g, 18, 5, 3, 3);
    x = ls_convolve(g, x, second, declare(g, LS_ROLE_BIAS, 1, 18), 2, 1);
    x.value = ls_dropout(g, ls_activate(g, x.value, LS_TANH), dropout);
    x = ls_average_pool(g, x, (ls_window){2, 2, 1, 1});
    return classify(g, ls_average_pool(g, x, ls_whole_image(x)).value);
}

typedef struct model {
    const char *name;
    ls_value (*build)(ls_graph *g, ls_value features, float dropout);
    size_t features, targets; /* with targets, both are per token */
} model;

static const model models[] = {{"lstm", lstm, 3, 2}, {"mlp", mlp, MLP_INPUTS, 0}, {"cnn", cnn, 7 * 9 * 3, 0}};
static const model *const the_mlp = &models[1];

typedef struct settings {
    size_t group_size;
    size_t threads, micro_batch, isa; /* the last counts from the fastest table, and stops at the slowest */
    float dropout;
    ls_float_type precision;
    bool ragged; /* sequences differ in length */
    bool fuse, recompute;
} settings;

typedef struct run {
    ls_graph graph;
    ls_value losses, total;
    ls_samples samples;
    ls_plan plan;
    ls_weights weights;
    ls_frame frame;
    ls_gradients gradients;
    ls_updater updater;
    ls_parameter_rates rates[MAX_PARAMETERS];
} run;

static ls_status read_pattern(const void *user, size_t index, float *values) {
    const ls_parameter *parameter = &((const ls_graph *)user)->parameters[index];
    for (size_t i = 0; i < ls_parameter_size(parameter); i++)
        values[i] =
            ls_role_is_statistic(parameter->role) ? ls_role_fresh_value(parameter->role) : pattern(index, i);
    return LS_OK;
}

static void make_samples(ls_samples *samples, const model *m, bool ragged) {
    bool per_token = m->targets > 0;
    *samples = (ls_samples){.features = {m->features, .per_token = per_token},
                            .targets = {m->targets, .per_token = per_token}};
    for (size_t s = 0; s < SAMPLES; s++) {
        assert_ok(ls_samples_add_features(samples,
                                          !per_token ? 1
                                          : ragged   ? 1 + s * 5 % 9
                                                     : LENGTH,
                                          NULL, NULL));
        if (!per_token)
            samples->labels[s] = (int32_t)(s % CLASSES);
    }
    for (size_t i = 0; i < samples->tokens.count * m->features; i++)
        samples->features.values[i] = pattern(FEATURE_STREAM, i);
    for (size_t i = 0; i < samples->tokens.count * m->targets; i++)
        samples->targets.values[i] = pattern(TARGET_STREAM, i);
}

static void start(run *r, const model *m, settings s) {
    *r = (run){.graph.precision = s.precision, .frame.weights = &r->weights};
    make_samples(&r->samples, m, s.ragged);
    ls_rows rows = m->targets ? LS_ROWS_TOKEN : LS_ROWS_SAMPLE;
    r->losses =
        m->build(&r->graph, ls_float_input(&r->graph, LS_INPUT_FEATURES, rows, m->features), s.dropout);
    r->total = ls_sum_total(&r->graph, r->losses);
    assert_ok(
        ls_compile(&r->plan, &r->graph,
                   &(ls_plan_options){{r->total}, 1, r->losses, .fuse = s.fuse, .recompute = s.recompute}));
    while (!ls_kernels_available(s.isa))
        s.isa--;
    assert_ok(ls_cpu_device_create(&r->frame.device, ls_kernels_available(s.isa), LS_MAX(s.threads, 1)));
    assert_ok(ls_weights_load(&r->weights, r->frame.device, &r->plan.graph,
                              (ls_weight_source){.read = read_pattern, .user = &r->graph}));
    ls_chunk_limits limits = {s.group_size, s.micro_batch ? s.micro_batch : SIZE_MAX, SIZE_MAX};
    r->samples.join_lone_sample = ls_graph_couples_samples(&r->plan.graph);
    r->gradients = (ls_gradients){.frame = &r->frame, .plan = &r->plan, .limits = limits, .max_norm = 1};
    assert_ok(ls_gradients_prepare(&r->gradients));
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        r->rates[i] = (ls_parameter_rates){{0.02}, {0.01}};
    r->updater = (ls_updater){.gradients = &r->gradients, .rates = r->rates, .fuse = s.fuse};
    assert_ok(ls_update_rule_choose(&r->updater.rule, "adamw", NULL));
    assert_ok(ls_updater_prepare(&r->updater));
}

static void finish(run *r) {
    ls_updater_release(&r->updater);
    ls_gradients_release(&r->gradients);
    ls_device_free(r->frame.device);
    ls_frame_release(&r->frame);
    ls_weights_release(&r->weights);
    ls_plan_release(&r->plan);
    ls_samples_release(&r->samples);
    ls_graph_release(&r->graph);
}

/* Downloads the running statistics, or all the parameters, end to end, and returns how many floats they are.
 */
static size_t download(const run *r, float *to, bool only_statistics) {
    size_t count = 0;
    for (const ls_weight *weight = r->weights.list; weight < r->weights.list + r->weights.count; weight++) {
        size_t size = ls_parameter_size(weight->parameter);
        if (only_statistics && !ls_role_is_statistic(weight->parameter->role))
            continue;
        assert_true(count + size <= MAX_STATE);
        assert_ok(r->frame.device->download(r->frame.device, to + count, weight->views[LS_VIEW_VALUE],
                                            size * sizeof *to));
        count += size;
    }
    return count;
}

static void compute(run *r, const ls_samples *batch, size_t step) {
    assert_ok(ls_gradients_compute(&r->gradients, batch, ls_random_key_for(1, LS_RANDOM_DROPOUT, step)));
}

static double inference_loss(run *r, size_t chunk_samples) {
    ls_plan plan;
    ls_total total = {0}, part;
    assert_ok(ls_compile(&plan, &r->graph, &(ls_plan_options){{r->total}, 1, .fuse = true}));
    assert_false(ls_graph_couples_samples(&plan.graph));
    for (size_t first = 0; first < SAMPLES; first += chunk_samples) {
        ls_batch chunk = ls_samples_chunk(&r->samples, first, (ls_chunk_limits){.unit = chunk_samples});
        assert_ok(ls_frame_forward(&r->frame, &plan, &chunk, (ls_pass){0}));
        assert_ok(ls_frame_output(&r->frame, 0, &part));
        ls_total_merge(&total, &part);
    }
    ls_plan_release(&plan);
    return ls_total_value(&total) / ls_samples_target_weight(&r->samples);
}

/* The oracle's loss at the run's current weights. */
static double oracle_loss_now(const run *r, size_t step) {
    float state[MAX_STATE];
    double values[MAX_STATE], *parameters[MAX_PARAMETERS], *next = values;
    for (size_t i = download(r, state, false); i-- > 0;)
        values[i] = state[i];
    for (size_t p = 0; p < r->graph.parameter_count; next += ls_parameter_size(&r->graph.parameters[p++]))
        parameters[p] = next;
    ls_batch batch = ls_samples_chunk(&r->samples, 0, (ls_chunk_limits){.unit = SAMPLES});
    return oracle_grouped_loss(&r->graph, r->losses, parameters, &batch,
                               ls_random_key_for(1, LS_RANDOM_DROPOUT, step), r->gradients.limits.unit);
}

static void check_shapes(const ls_graph *graph, const json_t *shapes) {
    assert_int_equal(graph->parameter_count, json_array_size(shapes));
    for (size_t p = 0; p < graph->parameter_count; p++) {
        size_t shape[LS_MAX_PARAMETER_RANK], rank = ls_parameter_shape(&graph->parameters[p], 0, shape);
        assert_int_equal(rank, json_array_size(json_array_get(shapes, p)));
        for (size_t axis = 0; axis < rank; axis++)
            assert_int_equal(shape[axis],
                             json_integer_value(json_array_get(json_array_get(shapes, p), axis)));
    }
}

static void the_oracle_and_the_ops_follow_pytorchs_conventions(void **state) {
    (void)state;
    json_t *all = json_load_file(LS_FIXTURES "/layers.json", 0, NULL);
    for (const model *m = models; m < models + LS_COUNT(models); m++) {
        const json_t *recorded = json_object_get(all, m->name),
                     *statistics = json_object_get(recorded, "statistics");
        double loss = json_number_value(json_object_get(recorded, "training_loss"));
        run r;
        start(&r, m, (settings){.group_size = SAMPLES, .fuse = true});
        check_shapes(&r.graph, json_object_get(recorded, "shapes"));
        assert_close(oracle_loss_now(&r, 0), loss, 1e-9, "the oracle's loss");
        compute(&r, &r.samples, 0);
        assert_close(r.gradients.loss, loss, 1e-6, "loss");

        float got[MAX_STATE];
        assert_ok(ls_weights_finish_update(&r.weights, r.frame.device));
        assert_int_equal(download(&r, got, true), json_array_size(statistics));
        for (size_t i = 0; i < json_array_size(statistics); i++)
            assert_close(got[i], json_number_value(json_array_get(statistics, i)), 2e-7,
                         "a running statistic");
        assert_close(inference_loss(&r, SAMPLES),
                     json_number_value(json_object_get(recorded, "inference_loss")), 1e-6,
                     "the loss at inference");
        assert_true(inference_loss(&r, 1) == inference_loss(&r, SAMPLES));
        finish(&r);
    }
    json_decref(all);
}

/* What the MLP's BatchNorm is given before any update. */
static double mlp_activation(size_t sample, size_t unit) {
    double sum = pattern(1, unit);
    for (size_t i = 0; i < MLP_INPUTS; i++)
        sum += (double)pattern(FEATURE_STREAM, sample * MLP_INPUTS + i) * pattern(0, unit * MLP_INPUTS + i);
    return tanh(sum);
}

static void running_statistics_follow_the_groups_and_only_the_update_moves_them(void **state) {
    (void)state;
    run r;
    float got[MAX_STATE];
    start(&r, the_mlp, (settings){.group_size = GROUP_SIZE, .micro_batch = GROUP_SIZE});
    ls_samples discarded = {0};
    assert_ok(ls_samples_gather(&discarded, &r.samples, (const size_t[]){3, 1, 4}, 3));
    compute(&r, &discarded, 0);
    ls_samples_release(&discarded);
    compute(&r, &r.samples, 0);
    assert_int_equal(download(&r, got, true), 2 * MLP_WIDTH);
    for (size_t unit = 0; unit < MLP_WIDTH; unit++)
        assert_true(got[unit] == 0 && got[MLP_WIDTH + unit] == 1);

    assert_ok(ls_weights_finish_update(&r.weights, r.frame.device));
    download(&r, got, true);
    const size_t bounds[] = {0, 4, 8, SAMPLES};
    for (size_t unit = 0; unit < MLP_WIDTH; unit++) {
        double mean = 0, variance = 0;
        for (size_t group = 0; group + 1 < LS_COUNT(bounds); group++) {
            double sum = 0, squares = 0, n = (double)(bounds[group + 1] - bounds[group]);
            for (size_t sample = bounds[group]; sample < bounds[group + 1]; sample++) {
                sum += mlp_activation(sample, unit);
                squares += pow(mlp_activation(sample, unit), 2);
            }
            mean += sum / SAMPLES;
            variance += (squares - sum * sum / n) / (n - 1) * n / SAMPLES;
        }
        assert_close(got[unit], 0.1 * mean, 2e-7, "the running mean");
        assert_close(got[MLP_WIDTH + unit], 0.9 + 0.1 * variance, 2e-7, "the running variance");
    }
    finish(&r);
}

static void a_batch_of_one_value_leaves_the_running_statistics_alone(void **state) {
    (void)state;
    run r;
    float before[MAX_STATE], after[MAX_STATE];
    start(&r, the_mlp, (settings){.group_size = GROUP_SIZE});
    size_t count = download(&r, before, true);
    r.samples.count = r.samples.tokens.count = 1;
    compute(&r, &r.samples, 0);
    assert_ok(ls_weights_finish_update(&r.weights, r.frame.device));
    download(&r, after, true);
    assert_same_bits(after, before, count, "the running statistics\n");
    finish(&r);
}

static void batch_norm_refuses_groups_that_it_cannot_honour(void **state) {
    (void)state;
    run r;
    start(&r, the_mlp, (settings){.group_size = GROUP_SIZE, .micro_batch = GROUP_SIZE});
    r.samples.join_lone_sample = false;
    assert_fails(ls_gradients_compute(&r.gradients, &r.samples, (ls_random_key){{0}}), LS_ERR_INTERNAL,
                 "lone last");
    r.gradients.limits.unit = 1;
    assert_fails(ls_gradients_compute(&r.gradients, &r.samples, (ls_random_key){{0}}), LS_ERR_ARGUMENT,
                 "group size");
    finish(&r);
}

/* Leaves each step's loss and then the parameters in `result`, and returns how many floats they are. */
static size_t train(const model *m, settings s, float *result) {
    run r;
    start(&r, m, s);
    ls_samples batch = {.join_lone_sample = r.samples.join_lone_sample};
    for (size_t step = 0; step < STEPS; step++) {
        size_t order[SAMPLES];
        for (size_t i = 0; i < SAMPLES; i++)
            order[i] = (i * (1 + step % 12) + step) % SAMPLES;
        assert_ok(ls_samples_gather(&batch, &r.samples, order, SAMPLES - step % 3));
        compute(&r, &batch, step);
        result[step] = r.gradients.loss;
        assert_ok(ls_updater_step(&r.updater, 1));
        assert_ok(ls_weights_finish_update(&r.weights, r.frame.device));
    }
    if (s.precision == LS_FLOAT32) { /* the packed copies have kept up with the weights */
        compute(&r, &r.samples, STEPS);
        assert_close(r.gradients.loss, oracle_loss_now(&r, STEPS), 1e-5, "the trained loss");
    }
    size_t count = STEPS + download(&r, result + STEPS, false);
    ls_samples_release(&batch);
    finish(&r);
    return count;
}

static void check_layouts(const model *m, ls_float_type precision) {
    static const settings layouts[] = {
        {.threads = 1, .fuse = true},
        {.threads = 3, .fuse = true, .micro_batch = 8},
        {.threads = 2, .micro_batch = 4, .isa = 1},
        {.threads = 1, .fuse = true, .recompute = true, .isa = 2},
    };
    float wanted[STEPS + MAX_STATE], got[STEPS + MAX_STATE];
    for (size_t i = 0; i < LS_COUNT(layouts); i++) {
        settings s = layouts[i];
        s.group_size = GROUP_SIZE;
        s.dropout = 0.1F;
        s.ragged = true;
        s.precision = precision;
        size_t count = train(m, s, i ? got : wanted);
        if (i)
            assert_same_bits(got, wanted, count, "%s, precision %d, layout %zu\n", m->name, precision, i);
    }
    assert_true(wanted[STEPS - 1] < wanted[0]);
}

static void fifty_steps_give_the_same_bits_under_every_layout(void **state) {
    (void)state;
    for (const model *m = models; m < models + LS_COUNT(models); m++) {
        check_layouts(m, LS_FLOAT32);
        check_layouts(m, LS_BFLOAT16);
    }
}

static void gathering_keeps_each_samples_rows(void **state) {
    (void)state;
    ls_samples from, to = {0};
    make_samples(&from, &models[0], true);
    const size_t order[] = {7, 0, 7, 12};
    assert_ok(ls_samples_gather(&to, &from, order, LS_COUNT(order)));
    size_t tokens = 0;
    for (size_t i = 0; i < LS_COUNT(order); i++) {
        ls_batch got = ls_samples_chunk(&to, i, (ls_chunk_limits){.unit = 1});
        size_t first = from.offsets[order[i]], length = from.offsets[order[i] + 1] - first;
        assert_true(ls_batch_tokens(&got) == length && !got.ids && !got.labels);
        assert_same_bits(got.features, from.features.values + 3 * first, 3 * length, "features\n");
        assert_same_bits(got.targets, from.targets.values + 2 * first, 2 * length, "targets\n");
        tokens += length;
    }
    assert_true(ls_samples_target_weight(&to) == (double)tokens);
    ls_samples_release(&from);
    ls_samples_release(&to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oracle_and_the_ops_follow_pytorchs_conventions),
        cmocka_unit_test(running_statistics_follow_the_groups_and_only_the_update_moves_them),
        cmocka_unit_test(a_batch_of_one_value_leaves_the_running_statistics_alone),
        cmocka_unit_test(batch_norm_refuses_groups_that_it_cannot_honour),
        cmocka_unit_test(fifty_steps_give_the_same_bits_under_every_layout),
        cmocka_unit_test(gathering_keeps_each_samples_rows),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
