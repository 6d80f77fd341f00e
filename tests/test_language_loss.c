/* The language loss, which never holds all its logits, against the plain linear op and cross-entropy. */
#include "graph/ops/language.h"
#include "support/plans.h"

enum {
    MAX_SAMPLES = 12,
    MAX_TOKENS = 2500
};

typedef struct head_case {
    size_t words, width, group_size;
    size_t lengths[MAX_SAMPLES]; /* 0 ends them */
    bool untied, bias, frozen_table, frozen_bias, smoothed;
} head_case;

typedef ls_value loss_builder(ls_graph *graph, ls_value logits, ls_value targets);

static ls_value declare(ls_graph *graph, size_t height, size_t width, bool frozen) {
    ls_role role = height > 1 ? LS_ROLE_MATRIX : LS_ROLE_BIAS;
    return ls_graph_declare(
        graph,
        &(ls_parameter){.parts = 1, .part_height = height, .width = width, .role = role, .frozen = {frozen}});
}

/* The table is indexed by segments, which keeps its sums dense even if the head has one of its own. */
static ls_value build(ls_graph *graph, const head_case *c, loss_builder *loss) {
    ls_value table = declare(graph, c->words, c->width, c->frozen_table);
    ls_value x = ls_lookup(graph, ls_batch_input(graph, LS_INPUT_SEGMENTS), table, -1);
    for (int layer = 0; layer < 2; layer++) {
        x = ls_linear(graph, x, declare(graph, c->width, c->width, false), 0);
        x = ls_activate(graph, x, LS_GELU);
    }
    if (c->untied)
        table = declare(graph, c->words, c->width, c->frozen_table);
    ls_value logits = ls_linear(graph, x, table, c->bias ? declare(graph, 1, c->words, c->frozen_bias) : 0);
    return loss(graph, logits, ls_batch_input(graph, LS_INPUT_TAGS));
}

static ls_status read_weight(const void *graph, size_t parameter, float *values) {
    memcpy(values, made_up_weight(graph, parameter),
           ls_parameter_size(&((const ls_graph *)graph)->parameters[parameter]) * sizeof *values);
    return LS_OK;
}

typedef struct runner {
    ls_graph graph;
    ls_plan training, scoring;
    ls_weights weights;
    ls_frame frame;
} runner;

typedef struct how {
    ls_float_type precision;
    size_t threads;
    bool recompute, lean;
} how;

static void start(runner *r, const head_case *c, loss_builder *loss, how h) {
    *r = (runner){.graph.precision = h.precision, .frame.weights = &r->weights};
    ls_value losses = build(&r->graph, c, loss);
    ls_plan_options options = {.outputs = {losses},
                               .output_count = 1,
                               .fuse = h.threads > 1,
                               .recompute = h.recompute,
                               .lean = h.lean};
    assert_ok(ls_compile(&r->scoring, &r->graph, &options));
    options.losses = losses;
    assert_ok(ls_compile(&r->training, &r->graph, &options));
    assert_ok(ls_cpu_device_create(&r->frame.device, ls_kernels_available(0), h.threads));
    assert_ok(ls_weights_load(&r->weights, r->frame.device, &r->training.graph,
                              (ls_weight_source){.read = read_weight, .user = &r->graph}));
}

static void stop(runner *r) {
    ls_device_free(r->frame.device);
    ls_frame_release(&r->frame);
    ls_weights_release(&r->weights);
    ls_plan_release(&r->training);
    ls_plan_release(&r->scoring);
    ls_graph_release(&r->graph);
}

/* Returns the number of tokens, of which every seventh has no target. */
static size_t run(runner *r, const ls_plan *plan, const head_case *c, float losses[MAX_TOKENS]) {
    size_t offsets[MAX_SAMPLES + 1] = {0};
    int32_t ids[MAX_TOKENS], targets[MAX_TOKENS];
    ls_batch batch = {.offsets = offsets, .segments = ids, .tags = targets};
    for (; batch.samples < MAX_SAMPLES && c->lengths[batch.samples]; batch.samples++)
        offsets[batch.samples + 1] = offsets[batch.samples] + c->lengths[batch.samples];
    size_t tokens = offsets[batch.samples];
    assert_true(tokens <= MAX_TOKENS);
    for (size_t t = 0; t < tokens; t++) {
        ids[t] = (int32_t)(t * t % c->words);
        targets[t] = t % 7 == 3 ? LS_NO_TARGET : (int32_t)((c->words - 1) * (t + 1) % c->words);
    }
    ls_pass pass = {.group_size = c->group_size, .loss_scale = 0.3F, .grid = ls_grid_of(LS_FINEST_GRID)};
    assert_ok(ls_frame_forward(&r->frame, plan, &batch, pass));
    assert_ok(ls_frame_backward(&r->frame, false));
    assert_ok(ls_frame_output(&r->frame, 0, losses));
    return tokens;
}

static void *downloaded(const runner *r, size_t parameter, ls_view view, size_t bytes) {
    void *values = guarded(bytes);
    ls_device *device = r->frame.device;
    assert_ok(device->download(device, values, r->weights.list[parameter].views[view], bytes));
    return values;
}

static void assert_same_sums(const runner *got, const runner *wanted) {
    for (size_t i = 0; i < wanted->weights.count; i++) {
        assert_int_equal(got->weights.list[i].contributors, wanted->weights.list[i].contributors);
        if (!wanted->weights.list[i].contributors)
            continue;
        size_t bytes = ls_parameter_size(&wanted->graph.parameters[i]) * sizeof(int64_t);
        assert_memory_equal(downloaded(got, i, LS_VIEW_SUMS, bytes),
                            downloaded(wanted, i, LS_VIEW_SUMS, bytes), bytes);
        const uint32_t *largest = downloaded(wanted, i, LS_VIEW_LARGEST, sizeof *largest);
        assert_in_range(*largest, 1, LS_INFINITY_BITS - 1);
        assert_memory_equal(downloaded(got, i, LS_VIEW_LARGEST, sizeof *largest), largest, sizeof *largest);
    }
}

static ls_value plain_smoothed(ls_graph *graph, ls_value logits, ls_value targets) {
    return ls_weighted_cross_entropy(graph, logits, targets, 0, 0.1F);
}

static ls_value smoothed(ls_graph *graph, ls_value logits, ls_value targets) {
    return ls_smoothed_language_loss(graph, logits, targets, 0.1F);
}

static void assert_as_the_plain_pair(const head_case *c, how h) {
    runner plain, head;
    start(&plain, c, c->smoothed ? plain_smoothed : ls_cross_entropy, (how){h.precision, 1, false, false});
    start(&head, c, c->smoothed ? smoothed : ls_language_loss, h);
    assert_int_equal(count_nodes(&head.training, "train_head"), 1);
    assert_int_equal(count_nodes(&head.scoring, "score_head"), 1);

    float wanted[MAX_TOKENS], got[MAX_TOKENS];
    size_t tokens = run(&plain, &plain.training, c, wanted);
    run(&head, &head.training, c, got);
    assert_same_bits(got, wanted, tokens, "training losses\n");
    assert_same_sums(&head, &plain);

    /* With the trainer's weights, and with weights that have the packed table. */
    run(&head, &head.scoring, c, got);
    assert_same_bits(got, wanted, tokens, "scores\n");
    head.frame.weights = &plain.weights;
    if (!h.lean)
        run(&head, &head.scoring, c, got);
    assert_same_bits(got, wanted, tokens, "scores by the packed table\n");
    stop(&plain);
    stop(&head);
}

static void the_head_has_the_bits_of_the_plain_pair(void **state) {
    (void)state;
    const head_case cases[] = {
        {5, 3, 1, .lengths = {1}},
        {301, 32, 1, .lengths = {128, 128, 128, 128, 128, 128, 77}},
        {301, 21, 4, {3, 90, 17, 200, 1, 1, 2, 1, 250, 33}, .bias = true},
        {100, 16, 2, {270, 250, 5, 9, 40}, .untied = true, .bias = true}, /* a group just over a span */
        {100, 19, 2, {7, 8, 700, 611, 512, 512, 20}, .bias = true},       /* groups that spans cut */
        {100, 16, 1, {600, 30}, .bias = true, .frozen_table = true},
        {100, 16, 1, {600, 30}, .untied = true, .bias = true, .frozen_bias = true},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        for (ls_float_type precision = LS_FLOAT32; precision <= LS_FLOAT16; precision++) {
            assert_as_the_plain_pair(&cases[i], (how){precision, 1, true, false});
            assert_as_the_plain_pair(&cases[i], (how){precision, 3, i % 2, true});
        }
}

static void a_table_of_several_slabs_has_them_too(void **state) {
    (void)state;
    const head_case wide = {2600, 400, 2, {9, 2, 8}, .bias = true};
    assert_as_the_plain_pair(&wide, (how){LS_FLOAT32, 2, false, true});
    assert_as_the_plain_pair(&wide, (how){LS_BFLOAT16, 1, false, false});
}

static void smoothing_has_them_too(void **state) {
    (void)state;
    const head_case c = {301, 16, 2, {30, 2, 8}, .bias = true, .smoothed = true};
    assert_as_the_plain_pair(&c, (how){LS_FLOAT32, 2, false, false});
}

static void memory_for_logits_does_not_grow_with_the_batch(void **state) {
    (void)state;
    const head_case c = {.words = 50257, .width = 16};
    ls_graph graph = {0};
    ls_value losses = build(&graph, &c, ls_language_loss);
    for (int training = 0; training < 2; training++) {
        ls_plan plan;
        ls_plan_options options = {.outputs = {losses}, .output_count = 1, .losses = training ? losses : 0};
        assert_ok(ls_compile(&plan, &graph, &options));
        assert_true(plan.region_width[LS_ROWS_TOKEN] < 16 * c.width);
        assert_true(ls_language_scratch_bytes(&plan.graph, 1 << 20, 128) < 540 * c.words * sizeof(float));
        assert_true(ls_language_scratch_bytes(&plan.graph, 1 << 20, 1 << 20) < 560 * c.words * sizeof(float));
        ls_plan_release(&plan);
    }
    ls_graph_release(&graph);
}

static void logits_that_have_another_reader_are_kept(void **state) {
    (void)state;
    ls_graph graph = {0};
    ls_value losses = build(&graph, &(head_case){.words = 40, .width = 8}, ls_language_loss);
    ls_plan plan;
    ls_plan_options options = {.outputs = {losses, graph.nodes[losses].in[0]}, .output_count = 2};
    assert_ok(ls_compile(&plan, &graph, &options));
    assert_int_equal(count_nodes(&plan, "language_loss"), 1);
    assert_int_equal(plan.graph.nodes[plan.outputs[1]].type.width, 40);
    ls_plan_release(&plan);
    ls_graph_release(&graph);
}

static void a_lean_plan_keeps_no_packed_copy_and_fewer_activations(void **state) {
    (void)state;
    const head_case c = {.words = 64, .width = 32};
    runner usual, lean;
    start(&usual, &c, ls_language_loss, (how){LS_FLOAT32, 2, false, false});
    start(&lean, &c, ls_language_loss, (how){LS_FLOAT32, 2, false, true});
    for (const ls_weight *w = lean.weights.list; w < lean.weights.list + lean.weights.count; w++)
        assert_true(!w->views[LS_VIEW_PACKED].buffer && !w->views[LS_VIEW_PACKED_TRANSPOSED].buffer);
    assert_true(lean.training.region_width[LS_ROWS_TOKEN] < usual.training.region_width[LS_ROWS_TOKEN]);
    assert_int_equal(count_nodes(&lean.training, "linear"), count_nodes(&usual.training, "linear"));
    stop(&usual);
    stop(&lean);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_head_has_the_bits_of_the_plain_pair),
        cmocka_unit_test(a_table_of_several_slabs_has_them_too),
        cmocka_unit_test(smoothing_has_them_too),
        cmocka_unit_test(memory_for_logits_does_not_grow_with_the_batch),
        cmocka_unit_test(logits_that_have_another_reader_are_kept),
        cmocka_unit_test(a_lean_plan_keeps_no_packed_copy_and_fewer_activations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
