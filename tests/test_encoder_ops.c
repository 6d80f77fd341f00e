/* What test_ops cannot show of the encoders' ops: their exact definitions, and that no layout moves a bit. */
#include "graph/ops.h"
#include "graph/ops/buckets.h"
#include "support/oracle.h"
#include "support/plans.h"

#include <math.h>

enum {
    VOCABULARY = 7,
    PAD = 1,
    WIDTH = 40,
    HEADS = 2,
    CLASSES = 19,
    LAYERS = 3,
    SAMPLES = 5,
    GROUP_SIZE = 2,
    LONGEST = 600,
    TOKENS = LONGEST + 71,
    MAX_PARAMETERS = 48
};

static const size_t offsets[SAMPLES + 1] = {0, 1, 18, 18 + LONGEST, 21 + LONGEST, TOKENS};

/* Parameters of one name hold the same values. */
static ls_value parameter(ls_graph *g, char name, size_t height, size_t width) {
    return ls_graph_declare(
        g, &(ls_parameter){{{name}}, 1, height, width, .role = height > 1 ? LS_ROLE_MATRIX : LS_ROLE_BIAS});
}

static float *values_of(const ls_parameter *p) {
    return random_floats(ls_parameter_size(p), (uint64_t)p->names[0][0], p->part_height > 1 ? 0.15 : 0.7);
}

static ls_status read_weight(const void *user, size_t index, float *values) {
    const ls_parameter *p = &((const ls_graph *)user)->parameters[index];
    memcpy(values, values_of(p), ls_parameter_size(p) * sizeof *values);
    return LS_OK;
}

static ls_batch make_batch(void) {
    int32_t *ids = guarded(sizeof *ids * 3 * TOKENS), *segments = ids + TOKENS, *tags = segments + TOKENS;
    float *targets = guarded(sizeof *targets * SAMPLES * CLASSES);
    for (size_t t = 0; t < TOKENS; t++) {
        uint64_t bits = ls_random_bits((ls_random_key){{1, 2}}, t, 0);
        ids[t] = (int32_t)(bits % VOCABULARY);
        segments[t] = (int32_t)(bits >> 20 & 1);
        tags[t] = bits >> 30 & 3 ? (int32_t)((bits >> 40) % CLASSES) : -1;
    }
    for (size_t i = 0; i < (size_t)SAMPLES * CLASSES; i++)
        targets[i] = i % 3 == 0;
    return (ls_batch){SAMPLES, offsets, ids, .targets = targets, .segments = segments, .tags = tags};
}

typedef struct layout {
    size_t table, threads, chunk; /* a chunk of 0 is the whole batch */
    bool fuse, recompute;
} layout;

typedef struct outcome {
    float *output;
    size_t count;
    int64_t *sums[MAX_PARAMETERS]; /* NULL for a parameter that has none */
} outcome;

/* With `train`, the output is also the losses. */
static outcome run(const ls_graph *graph, ls_value output, bool train, const ls_batch *batch, layout how) {
    ls_plan plan;
    ls_weights weights;
    ls_frame frame = {.weights = &weights};
    assert_ok(ls_compile(
        &plan, graph,
        &(ls_plan_options){{output}, 1, train ? output : 0, how.fuse, .recompute = how.recompute}));
    assert_ok(ls_cpu_device_create(&frame.device, ls_kernels_available(how.table), how.threads));
    ls_device *device = frame.device;
    assert_ok(ls_weights_load(&weights, device, &plan.graph,
                              (ls_weight_source){.read = read_weight, .user = graph}));
    const int32_t slots[VOCABULARY] = {0, 1, 2, 3, 4, 5, 6};
    for (size_t i = 0; i < weights.count; i++)
        if (weights.list[i].sparse)
            assert_ok(device->upload(device, weights.list[i].views[LS_VIEW_SLOTS], slots, sizeof slots));

    ls_type type = graph->nodes[output].type;
    outcome result = {.output = guarded(ls_batch_tokens(batch) * type.width * sizeof(float))};
    ls_pass pass = {.group_size = GROUP_SIZE,
                    .dropout_key = {{5, 6}},
                    .loss_scale = 0x1p-6F,
                    .grid = ls_grid_of(LS_FINEST_GRID)};
    for (ls_batch chunk = *batch; pass.first_sample < batch->samples; pass.first_sample += chunk.samples) {
        chunk.samples = LS_MIN(batch->samples - pass.first_sample, how.chunk ? how.chunk : SIZE_MAX);
        chunk.offsets = batch->offsets + pass.first_sample;
        chunk.targets = batch->targets ? batch->targets + pass.first_sample * CLASSES : NULL;
        assert_ok(ls_frame_forward(&frame, &plan, &chunk, pass));
        assert_ok(ls_frame_backward(&frame, false));
        assert_ok(ls_frame_output(&frame, 0, result.output + result.count));
        result.count += ls_row_count(&frame.pass, type) * type.width;
    }
    assert_true(weights.count <= MAX_PARAMETERS);
    for (size_t i = 0; i < weights.count; i++) {
        if (!weights.list[i].contributors)
            continue;
        size_t bytes = ls_parameter_size(&graph->parameters[i]) * sizeof(int64_t);
        uint32_t largest;
        result.sums[i] = guarded(bytes);
        assert_ok(device->download(device, result.sums[i], weights.list[i].views[LS_VIEW_SUMS], bytes));
        assert_ok(device->download(device, &largest, weights.list[i].views[LS_VIEW_LARGEST], sizeof largest));
        assert_in_range(largest, 1, ls_float_bits(127));
    }
    ls_device_free(device);
    ls_frame_release(&frame);
    ls_weights_release(&weights);
    ls_plan_release(&plan);
    return result;
}

static const layout plain = {.threads = 1};

typedef struct layer {
    ls_value qk, v, bias, out, scale, shift, wide, narrow, gamma;
} layer;

static layer declare_layer(ls_graph *g) {
    const size_t width = WIDTH, inner = 400; /* twice this is more than one block of a product's columns */
    layer l = {.qk = parameter(g, 'q', 2 * width, width)};
    l.v = parameter(g, 'v', width, width);
    l.bias = parameter(g, 'b', 32, HEADS);
    l.out = parameter(g, 'o', width, width);
    l.scale = parameter(g, 's', 1, width);
    l.shift = parameter(g, 'h', 1, width);
    l.wide = parameter(g, 'w', 2 * inner, width);
    l.narrow = parameter(g, 'n', width, inner);
    l.gamma = parameter(g, 'g', 1, width);
    return l;
}

static ls_value apply_layer(ls_graph *g, ls_value x, const layer *l, size_t window) {
    ls_value qk = ls_linear(g, x, l->qk, 0), qkv = ls_join(g, qk, ls_linear(g, x, l->v, 0));
    ls_value y = ls_attend(
        g, ls_rotate(g, qkv, HEADS, 10000),
        (ls_attention_options){
            .heads = HEADS, .dropout_rate = 0.1F, .window = window, .bias = l->bias, .max_distance = 128});
    x = ls_scale_shift(g, ls_add(g, ls_linear(g, y, l->out, 0), x), l->scale, l->shift);
    y = ls_linear(g, ls_gate(g, ls_linear(g, x, l->wide, 0), LS_GELU), l->narrow, 0);
    return ls_layer_norm(g, ls_add(g, ls_dropout(g, y, 0.1F), x), l->gamma, 0, 1e-5F);
}

static ls_value encode(ls_graph *g, bool shared) {
    ls_value ids = ls_batch_input(g, LS_INPUT_TOKEN_IDS);
    ls_value x = ls_trigrams(g, ls_lookup(g, ids, parameter(g, 'T', VOCABULARY, 5), PAD));
    x = ls_linear(g, x, parameter(g, 'E', WIDTH, 15), 0);
    ls_value table = parameter(g, 'P', LONGEST + PAD + 1, WIDTH);
    x = ls_add(g, x, ls_lookup(g, ls_position_ids(g, ids, PAD), table, PAD));
    table = parameter(g, 'S', 2, WIDTH);
    x = ls_add(g, x, ls_lookup(g, ls_batch_input(g, LS_INPUT_SEGMENTS), table, -1));
    layer l = declare_layer(g);
    for (size_t i = 0; i < LAYERS; i++) {
        if (i > 0 && !shared)
            l = declare_layer(g);
        x = apply_layer(g, x, &l, i == 1 ? 0 : 21);
    }
    return x;
}

static ls_value multi_label_losses(ls_graph *g, ls_value x) {
    ls_value logits = ls_linear(g, ls_first_row(g, x), parameter(g, 'C', CLASSES, WIDTH), 0);
    return ls_binary_cross_entropy(g, logits, ls_float_input(g, LS_INPUT_TARGETS, LS_ROWS_SAMPLE, CLASSES));
}

static ls_value tag_losses(ls_graph *g, ls_value x) {
    ls_value logits = ls_linear(g, x, parameter(g, 'C', CLASSES, WIDTH), 0);
    return ls_cross_entropy(g, logits, ls_batch_input(g, LS_INPUT_TAGS));
}

static void assert_same_outcome(const ls_graph *g, const outcome *got, const outcome *wanted) {
    assert_same_bits(got->output, wanted->output, wanted->count, "output\n");
    for (size_t p = 0; p < g->parameter_count; p++) {
        assert_int_equal(got->sums[p] == NULL, g->parameters[p].frozen[0]);
        if (got->sums[p])
            assert_memory_equal(got->sums[p], wanted->sums[p],
                                ls_parameter_size(&g->parameters[p]) * sizeof(int64_t));
    }
}

static void no_layout_moves_a_bit(void **state) {
    for (int variant = 0; variant < 2; variant++) {
        ls_batch batch = make_batch();
        ls_graph g = {.precision = variant ? LS_BFLOAT16 : LS_FLOAT32};
        ls_value losses = (variant ? tag_losses : multi_label_losses)(&g, encode(&g, true));
        outcome wanted = run(&g, losses, true, &batch, plain);
        const layout layouts[] = {{0, 3, 0, true, false}, {0, 2, 4, false, true}, {0, 1, 2, true, true}};
        for (size_t i = 0; i < LS_COUNT(layouts); i++) {
            outcome got = run(&g, losses, true, &batch, layouts[i]);
            assert_same_outcome(&g, &got, &wanted);
        }
        for (size_t table = 1; !variant && ls_kernels_available(table); table++) {
            outcome got = run(&g, losses, true, &batch, (layout){table, 2, 2, true, false});
            assert_same_outcome(&g, &got, &wanted);
        }
        ls_graph_release(&g);
        release_guarded(state);
    }
}

static void a_shared_layers_sums_are_exactly_those_of_its_uses(void **state) {
    (void)state;
    ls_batch batch = make_batch();
    ls_graph tied = {0}, untied = {0};
    const layout how = {0, 2, 0, true, true};
    outcome whole = run(&tied, multi_label_losses(&tied, encode(&tied, true)), true, &batch, how);
    outcome parts = run(&untied, multi_label_losses(&untied, encode(&untied, false)), true, &batch, how);
    for (size_t p = 0; p < tied.parameter_count; p++) {
        size_t size = ls_parameter_size(&tied.parameters[p]);
        int64_t *sums = guarded(size * sizeof *sums);
        for (size_t use = 0; use < untied.parameter_count; use++)
            for (size_t i = 0;
                 i < size && untied.parameters[use].names[0][0] == tied.parameters[p].names[0][0]; i++)
                sums[i] += parts.sums[use][i];
        assert_memory_equal(whole.sums[p], sums, size * sizeof *sums);
    }
    ls_graph_release(&tied);
    ls_graph_release(&untied);
}

static void freezing_some_parameters_leaves_the_others_sums(void **state) {
    (void)state;
    ls_batch batch = make_batch();
    ls_graph g = {0};
    ls_value losses = multi_label_losses(&g, encode(&g, true));
    outcome wanted = run(&g, losses, true, &batch, plain);
    for (size_t p = 0; p < g.parameter_count; p++)
        g.parameters[p].frozen[0] = strchr("TEPSbs", g.parameters[p].names[0][0]) != NULL;
    outcome got = run(&g, losses, true, &batch, (layout){0, 2, 2, true, true});
    assert_same_outcome(&g, &got, &wanted);
    ls_graph_release(&g);
}

static void a_narrowed_encoder_gives_the_whole_ones_first_rows(void **state) {
    (void)state;
    ls_batch batch = make_batch();
    ls_graph g = {0};
    ls_value x = encode(&g, true), first = ls_first_row(&g, x);
    outcome whole = run(&g, x, false, &batch, plain), narrowed = run(&g, first, false, &batch, plain);
    for (size_t s = 0; s < SAMPLES; s++)
        assert_same_bits(narrowed.output + s * WIDTH, whole.output + offsets[s] * WIDTH, WIDTH,
                         "sample %zu\n", s);
    ls_graph_release(&g);
}

static void all_layers_read_one_rotary_table(void **state) {
    (void)state;
    ls_graph g = {0};
    ls_plan plan = training_plan(&g, tag_losses(&g, encode(&g, false)), false);
    assert_int_equal(count_nodes(&plan, "rotate"), LAYERS);
    assert_int_equal(count_nodes(&plan, "rotary_table"), 1);
    ls_plan_release(&plan);
    ls_graph_release(&g);
}

static void position_ids_count_the_tokens_that_are_not_padding(void **state) {
    (void)state;
    const int32_t ids[] = {0, 5, PAD, 6, 2, PAD, PAD, 4}, wanted[] = {2, 3, PAD, 4, 5, PAD, PAD, 2};
    ls_graph g = {0};
    ls_value positions = ls_position_ids(&g, ls_batch_input(&g, LS_INPUT_TOKEN_IDS), PAD);
    outcome got = run(&g, positions, false, &(ls_batch){2, (size_t[]){0, 5, 8}, .ids = ids}, plain);
    assert_memory_equal(got.output, wanted, sizeof wanted);
    ls_graph_release(&g);
}

/* The least distance in each bucket, from transformers' relative_position_bucket(). */
static void buckets_start_where_pytorchs_do(void **state) {
    (void)state;
    static const struct {
        size_t per_side, max_distance, starts[32];
    } recorded[] = {
        {16, 128, {0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91}},
        {16, 64, {0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 14, 18, 23, 30, 39, 50}},
        {8, 128, {0, 1, 2, 3, 4, 10, 23, 54}},
        {4, 20, {0, 1, 2, 7}},
        {32, 128, {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                   16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113}},
        {32, 256, {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,  12,  13,  14,  15,
                   16, 20, 23, 27, 32, 39, 46, 54, 64, 77, 91, 108, 128, 153, 182, 216}},
    };
    for (size_t i = 0; i < LS_COUNT(recorded); i++) {
        size_t starts[33];
        ls_buckets_find((ls_buckets){recorded[i].per_side, starts, false}, recorded[i].max_distance, 20000);
        assert_memory_equal(starts, recorded[i].starts, recorded[i].per_side * sizeof *starts);
    }
}

/* A frequency that is one ULP out would turn the last token's first pairs by 0.0002 radians or more. */
static void rotary_angles_are_f32s_at_every_position(void **state) {
    (void)state;
    const size_t length = 8192, depth = 64, half = depth / 2, width = 3 * depth;
    float *x = guarded(length * width * sizeof *x);
    for (size_t i = 0; i < length * width; i++)
        x[i] = i % depth < half;
    const float bases[] = {10000, 160000};
    for (size_t b = 0; b < LS_COUNT(bases); b++) {
        ls_graph g = {0};
        ls_value y = ls_rotate(&g, ls_float_input(&g, LS_INPUT_FEATURES, LS_ROWS_TOKEN, width), 1, bases[b]);
        outcome got = run(&g, y, false, &(ls_batch){1, (size_t[]){0, length}, .features = x}, plain);
        for (size_t i = 0; i < half; i++) {
            float frequency = 1 / (float)pow(bases[b], (double)i / (double)half);
            for (size_t t = 0; t < length; t++) {
                double angle = (float)t * frequency;
                assert_close(got.output[t * width + i], cos(angle), 0x1p-24, "cosine");
                assert_close(got.output[t * width + depth + half + i], sin(angle), 0x1p-24, "sine");
            }
        }
        ls_graph_release(&g);
    }
}

/* Each query's softmax over the whole text, and then a product in blocks of 256 from the text's start. */
static void a_window_keeps_the_lanes_and_blocks_of_the_whole_text(void **state) {
    (void)state;
    const size_t depth = 20, width = 3 * depth, windows[] = {1, 2, 65, 300, LONGEST - 1, LONGEST};
    const float *x = random_floats(LONGEST * width, 1, 1);
    for (size_t w = 0; w < LS_COUNT(windows); w++) {
        ls_graph g = {0};
        ls_value y = ls_attend(&g, ls_float_input(&g, LS_INPUT_FEATURES, LS_ROWS_TOKEN, width),
                               (ls_attention_options){.heads = 1, .window = windows[w]});
        outcome got = run(&g, y, false, &(ls_batch){1, (size_t[]){0, LONGEST}, .features = x}, plain);
        for (size_t query = 0; query < LONGEST; query += 7) {
            float p[LONGEST];
            for (size_t key = 0; key < LONGEST; key++) {
                p[key] = LS_MAX(key, query) - LS_MIN(key, query) < windows[w] ? 0 : -INFINITY;
                for (size_t i = 0; i < depth; i++)
                    p[key] = fmaf(x[query * width + i], x[key * width + depth + i], p[key]);
            }
            ls_kernels_available(0)->softmax(p, p, 1, LONGEST, LONGEST, 1 / sqrtf((float)depth));
            for (size_t i = 0; i < depth; i++) {
                float blocks[3] = {0};
                for (size_t key = 0; key < LONGEST; key++)
                    blocks[key / LS_BLOCK] =
                        fmaf(p[key], x[key * width + 2 * depth + i], blocks[key / LS_BLOCK]);
                float wanted = blocks[0] + blocks[1] + blocks[2];
                assert_same_bits(got.output + query * depth + i, &wanted, 1, "window %zu, query %zu\n",
                                 windows[w], query);
            }
        }
        ls_graph_release(&g);
    }
}

static outcome attend_causally(const float *x, size_t width, size_t length, size_t window) {
    ls_graph g = {0};
    ls_value qkv = ls_float_input(&g, LS_INPUT_FEATURES, LS_ROWS_TOKEN, width);
    qkv = ls_rotate_with(&g, qkv, (ls_rotary_options){4, 2, .base = 10000});
    ls_attention_options options = {
        4, 2, true, .window = window, .bias = parameter(&g, 'b', 32, 4), .max_distance = 128};
    outcome got = run(&g, ls_attend(&g, qkv, options), false,
                      &(ls_batch){1, (size_t[]){0, length}, .features = x}, plain);
    ls_graph_release(&g);
    return got;
}

static void a_causal_rows_bits_do_not_depend_on_later_tokens(void **state) {
    (void)state;
    const size_t width = 48, lengths[] = {1, 15, 33, 256, 257, 530};
    const float *x = random_floats(LONGEST * width, 1, 1);
    for (size_t window = 0; window <= 70; window += 70) {
        outcome whole = attend_causally(x, width, LONGEST, window);
        for (size_t i = 0; i < LS_COUNT(lengths); i++) {
            outcome part = attend_causally(x, width, lengths[i], window);
            assert_same_bits(part.output, whole.output, part.count, "window %zu, length %zu\n", window,
                             lengths[i]);
        }
    }
}

/* Some numbers of threads would cut the heads that share keys. */
static void heads_that_share_keys_add_their_gradients_in_one_order(void **state) {
    (void)state;
    ls_batch batch = make_batch();
    ls_graph g = {0};
    ls_value ids = ls_batch_input(&g, LS_INPUT_TOKEN_IDS);
    ls_value x = ls_lookup(&g, ids, parameter(&g, 'T', VOCABULARY, 70), PAD);
    x = ls_attend(&g, x, (ls_attention_options){10, 2, true, .dropout_rate = 0.1F});
    ls_value losses = tag_losses(&g, ls_linear(&g, x, parameter(&g, 'o', WIDTH, 50), 0));
    outcome wanted = run(&g, losses, true, &batch, plain);
    for (size_t threads = 2; threads <= 3; threads++) {
        outcome got = run(&g, losses, true, &batch, (layout){0, threads, threads % 2 * 2, true, true});
        assert_same_outcome(&g, &got, &wanted);
    }
    ls_graph_release(&g);
}

static void the_heads_losses_match_the_oracle(void **state) {
    (void)state;
    ls_batch batch = make_batch();
    for (int tagging = 0; tagging < 2; tagging++) {
        ls_graph g = {0};
        ls_value segments = ls_batch_input(&g, LS_INPUT_SEGMENTS);
        ls_value x = ls_lookup(&g, segments, parameter(&g, 'S', 2, WIDTH), -1);
        ls_value losses = (tagging ? tag_losses : multi_label_losses)(&g, x);
        outcome got = run(&g, losses, true, &batch, (layout){0, 1, 2, true, false});
        double *values[2], mean = 0, count = (double)got.count;
        for (size_t p = 0; p < 2; p++) {
            const float *floats = values_of(&g.parameters[p]);
            values[p] = guarded(ls_parameter_size(&g.parameters[p]) * sizeof(double));
            for (size_t i = 0; i < ls_parameter_size(&g.parameters[p]); i++)
                values[p][i] = floats[i];
        }
        for (size_t i = 0; i < got.count; i++)
            mean += got.output[i] / count;
        ls_random_key key = {{5, 6}};
        assert_close(mean, oracle_loss(&g, losses, values, &batch, key), 1e-6, "loss");
        for (size_t i = 0; i < (size_t)2 * WIDTH; i += 9) {
            values[0][i] += 1e-5;
            double above = oracle_loss(&g, losses, values, &batch, key);
            values[0][i] -= 2e-5;
            double wanted = (above - oracle_loss(&g, losses, values, &batch, key)) / 2e-5;
            values[0][i] += 1e-5;
            assert_close(ldexp((double)got.sums[0][i], LS_FINEST_GRID + 6) / count, wanted, 1e-7, "gradient");
        }
        ls_graph_release(&g);
    }
}

static void a_tag_of_minus_one_is_no_target_even_when_weighted_and_smoothed(void **state) {
    (void)state;
    const int32_t ids[] = {2, 3, 4}, tags[] = {-1, 5, -1};
    ls_batch batch = {1, (size_t[]){0, 3}, ids, .class_weights = random_floats(CLASSES, 1, 1), .tags = tags};
    ls_graph g = {0};
    ls_value x = ls_batch_input(&g, LS_INPUT_TOKEN_IDS), truth = ls_batch_input(&g, LS_INPUT_TAGS);
    x = ls_lookup(&g, x, parameter(&g, 'T', VOCABULARY, CLASSES), -1);
    ls_value weights = ls_float_input(&g, LS_INPUT_CLASS_WEIGHTS, LS_ROWS_FIXED, CLASSES);
    outcome got = run(&g, ls_weighted_cross_entropy(&g, x, truth, weights, 0.1F), true, &batch, plain);
    for (size_t t = 0; t < LS_COUNT(tags); t++) {
        assert_int_equal(ls_float_bits(got.output[t]) == 0, tags[t] < 0);
        for (size_t c = 0; c < CLASSES; c++)
            assert_true(got.sums[0] && (got.sums[0][(size_t)ids[t] * CLASSES + c] == 0) == (tags[t] < 0));
    }
    ls_graph_release(&g);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_layout_moves_a_bit),
        cmocka_unit_test(a_shared_layers_sums_are_exactly_those_of_its_uses),
        cmocka_unit_test(freezing_some_parameters_leaves_the_others_sums),
        cmocka_unit_test(a_narrowed_encoder_gives_the_whole_ones_first_rows),
        cmocka_unit_test(all_layers_read_one_rotary_table),
        cmocka_unit_test(position_ids_count_the_tokens_that_are_not_padding),
        cmocka_unit_test(buckets_start_where_pytorchs_do),
        cmocka_unit_test(rotary_angles_are_f32s_at_every_position),
        cmocka_unit_test(a_window_keeps_the_lanes_and_blocks_of_the_whole_text),
        cmocka_unit_test(a_causal_rows_bits_do_not_depend_on_later_tokens),
        cmocka_unit_test(heads_that_share_keys_add_their_gradients_in_one_order),
        cmocka_unit_test(the_heads_losses_match_the_oracle),
        cmocka_unit_test(a_tag_of_minus_one_is_no_target_even_when_weighted_and_smoothed),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
