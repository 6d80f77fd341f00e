/* Every op's value against a double-precision oracle, and its gradient against the oracle's differences. */
#include "optim/gradients.h"
#include "support/numbers.h"
#include "support/op_cases.h"
#include "support/oracle.h"

#include <math.h>

enum {
    MAX_PARAMETERS = 16,
    PROBES = 24 /* elements of each parameter that are differenced */
};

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
    ls_value losses = case_graph(&graph, c);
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
    ls_samples samples = case_samples(c->longest);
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
        for (size_t c = 0; c < op_case_count; c++) {
            ls_graph graph = {0};
            for (ls_value v = case_graph(&graph, &op_cases[c]); v > 0; v--)
                used = used || graph.nodes[v].op == *op;
            ls_graph_release(&graph);
        }
        if (!used)
            fail_msg("%s has no case", (*op)->name);
    }
}

static ls_plan compile_case(ls_value (*build)(ls_graph *, ls_value), bool fuse) {
    ls_graph graph = {0};
    ls_value losses = case_graph(&graph, &(op_case){.build = build});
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
    struct CMUnitTest tests[100] = {
        cmocka_unit_test(every_op_with_a_gradient_has_a_case),
        cmocka_unit_test(unread_rows_are_dropped_and_a_layers_tail_rides_on_its_product),
        cmocka_unit_test(a_graph_refuses_to_mix_kinds_of_row),
    };
    assert_true(3 + op_case_count <= LS_COUNT(tests));
    for (size_t c = 0; c < op_case_count; c++)
        tests[3 + c] = (struct CMUnitTest){op_cases[c].name, value_and_gradient_match_the_oracle, NULL,
                                           release_guarded, (void *)&op_cases[c]};
    return _cmocka_run_group_tests("tests", tests, 3 + op_case_count, NULL, NULL);
}
