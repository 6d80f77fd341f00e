#include "support/plans.h"

#include "models/builder.h"

enum {
    CLASSES = 77,
    TOKENS = 130,
    IDS = 5
};

ls_value build_bert(ls_graph *graph, bert_shape shape) {
    json_t *config = json_pack("{s:i, s:i, s:i, s:i, s:i}", "hidden_size", shape.width, "num_attention_heads",
                               shape.heads, "intermediate_size", shape.intermediate, "num_hidden_layers",
                               shape.layers, "vocab_size", shape.vocabulary);
    ls_builder b = {.graph = graph, .config = config, .folder = "", .dropout = LS_AUTO};
    ls_encoder encoder = ls_bert.encode(&b);
    ls_value logits = ls_bert.classify(&b, &encoder, CLASSES);
    json_decref(config);
    return ls_cross_entropy(graph, logits, ls_batch_input(graph, LS_INPUT_LABELS));
}

ls_plan training_plan(const ls_graph *graph, ls_value losses, bool recompute) {
    ls_plan plan;
    assert_ok(
        ls_compile(&plan, graph, &(ls_plan_options){{losses}, 1, losses, true, .recompute = recompute}));
    return plan;
}

size_t count_nodes(const ls_plan *plan, const char *name) {
    size_t count = 0;
    for (size_t v = 1; v < plan->graph.node_count; v++)
        count += strcmp(plan->graph.nodes[v].op->name, name) == 0;
    return count;
}

float *made_up_weight(const ls_graph *graph, size_t parameter) {
    const ls_parameter *p = &graph->parameters[parameter];
    float *values = random_floats(ls_parameter_size(p), parameter, 0.1);
    for (size_t i = 0; i < p->width && p->role == LS_ROLE_SCALE; i++)
        values[i] += 1;
    return values;
}

static ls_status read_weight(const void *user, size_t parameter, float *values) {
    const ls_graph *graph = user;
    memcpy(values, made_up_weight(graph, parameter),
           ls_parameter_size(&graph->parameters[parameter]) * sizeof *values);
    return LS_OK;
}

/* Each row of a sparse table keeps its own place in the sums. */
static void assign_slots(ls_device *device, const ls_weights *weights) {
    const int32_t slots[IDS] = {0, 1, 2, 3, 4};
    for (size_t i = 0; i < weights->count; i++)
        if (weights->list[i].sparse)
            assert_ok(device->upload(device, weights->list[i].views[LS_VIEW_SLOTS], slots, sizeof slots));
}

static void collect_sums(pass_result *result, ls_device *device, const ls_weights *weights) {
    assert_true(weights->count <= PASS_PARAMETERS);
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        if (!weight->contributors)
            continue;
        size_t bytes = ls_parameter_size(weight->parameter) * sizeof(int64_t);
        uint32_t largest;
        result->sums[i] = guarded(bytes);
        assert_ok(device->download(device, result->sums[i], weight->views[LS_VIEW_SUMS], bytes));
        assert_ok(device->download(device, &largest, weight->views[LS_VIEW_LARGEST], sizeof largest));
        result->overflowed |= largest >= LS_INFINITY_BITS;
    }
}

pass_result run_pass(const ls_plan *plan, float loss_scale, bool long_texts) {
    static const size_t offsets[][PASS_SAMPLES + 1] = {{0, 1, 2, 3, 4, 5}, {0, 3, 20, 21, 114, TOKENS}};
    const int32_t labels[PASS_SAMPLES] = {0, 1, 2, 1, 0};
    int32_t ids[TOKENS];
    for (size_t t = 0; t < TOKENS; t++)
        ids[t] = (int32_t)(t * 7 % IDS);
    ls_batch batch = {.samples = PASS_SAMPLES, .offsets = offsets[long_texts], .ids = ids, .labels = labels};
    ls_pass pass = {.group_size = 1,
                    .dropout_key = {{5, 6}},
                    .loss_scale = loss_scale,
                    .grid = ls_grid_of(LS_FINEST_GRID)};

    ls_weights weights;
    ls_frame frame = {.weights = &weights};
    pass_result result = {0};
    assert_ok(ls_cpu_device_create(&frame.device, ls_kernels_available(0), 2));
    assert_ok(ls_weights_load(&weights, frame.device, &plan->graph,
                              (ls_weight_source){.read = read_weight, .user = &plan->graph}));
    assign_slots(frame.device, &weights);
    assert_ok(ls_frame_forward(&frame, plan, &batch, pass));
    assert_ok(ls_frame_backward(&frame, false));
    assert_ok(ls_frame_output(&frame, 0, result.losses));
    collect_sums(&result, frame.device, &weights);
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    ls_weights_release(&weights);
    return result;
}
