/* What freezing, recomputation and reduced precision do to a plan: its work, its memory and its gradients. */
#include "graph/ops.h"
#include "kernels/narrow.h"
#include "support/plans.h"

#include <math.h>

static const bert_shape bert_base = {768, 12, 3072, 12, 30522}, minilm = {384, 12, 1536, 6, 30522};
/* Odd widths end in half a word, and the widest takes two of a product's blocks. */
static const bert_shape small = {21, 3, 779, 3, 5};

typedef struct variant {
    ls_float_type precision;
    bool recompute;
    const char *frozen[3]; /* parts of names */
} variant;

static ls_plan bert_plan(bert_shape shape, variant how) {
    ls_graph graph = {.precision = how.precision};
    ls_value losses = build_bert(&graph, shape);
    for (ls_parameter *p = graph.parameters; p < graph.parameters + graph.parameter_count; p++)
        for (size_t part = 0; part < p->parts; part++)
            for (size_t i = 0; i < LS_COUNT(how.frozen) && how.frozen[i]; i++)
                p->frozen[part] |= strstr(p->names[part], how.frozen[i]) != NULL;
    ls_plan plan = training_plan(&graph, losses, how.recompute);
    ls_graph_release(&graph);
    return plan;
}

static double bytes_of(bert_shape shape, variant how, size_t samples, size_t length) {
    ls_plan plan = bert_plan(shape, how);
    size_t bytes = ls_frame_bytes(&plan, samples, samples * length);
    ls_plan_release(&plan);
    return (double)bytes;
}

/* Returns how many parameters have sums under `how`. */
static size_t assert_same_gradients(variant how) {
    ls_plan plain = bert_plan(small, (variant){.precision = how.precision}), plan = bert_plan(small, how);
    pass_result wanted = run_pass(&plain, 1, true), got = run_pass(&plan, 1, true);
    assert_same_bits(got.losses, wanted.losses, PASS_SAMPLES, "losses\n");
    size_t trained = 0;
    for (size_t i = 0; i < plan.graph.parameter_count; i++) {
        const ls_parameter *p = &plan.graph.parameters[i];
        assert_int_equal(!got.sums[i], p->frozen[0] && p->frozen[p->parts - 1]);
        if (got.sums[i])
            assert_memory_equal(got.sums[i], wanted.sums[i], ls_parameter_size(p) * sizeof(int64_t));
        trained += got.sums[i] != NULL;
    }
    ls_plan_release(&plain);
    ls_plan_release(&plan);
    return trained;
}

static void freezing_and_recomputing_leave_the_other_gradients_as_they_are(void **state) {
    (void)state;
    const struct {
        variant how;
        size_t trained;
    } cases[] = {
        {{.frozen = {NULL}}, 45},
        {{.frozen = {"embeddings", "layer.0."}}, 28},
        {{.frozen = {"layer.1.", "LayerNorm"}}, 23},
        {{.frozen = {"query"}}, 45}, /* one part of three */
        {{.frozen = {"weight"}}, 21},
        {{.frozen = {"bert."}}, 2},
        {{.frozen = {""}}, 0},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        variant how = cases[i].how;
        for (int setting = 0; setting < 4; setting++) {
            how.recompute = setting % 2;
            how.precision = setting / 2 ? LS_BFLOAT16 : LS_FLOAT32;
            assert_int_equal(assert_same_gradients(how), cases[i].trained);
        }
    }
}

static void frozen_lower_layers_have_no_backward_pass_and_keep_nothing(void **state) {
    (void)state;
    variant how = {.frozen = {"embeddings", "layer.0.", "layer.1."}};
    ls_plan plan = bert_plan(minilm, how);
    assert_int_equal(count_nodes(&plan, "lookup_sum"), 0);
    assert_int_equal(count_nodes(&plan, "attention_grad"), 4);
    assert_int_equal(count_nodes(&plan, "weight_sum"), 4 * 4 + 2);
    assert_int_equal(count_nodes(&plan, "linear_grad"), 4 * 4 + 2 - 1);
    ls_plan_release(&plan);
    bert_shape four_layers = minilm;
    four_layers.layers = 4;
    assert_true(bytes_of(minilm, how, 32, 14) < 1.05 * bytes_of(four_layers, (variant){0}, 32, 14));
}

static ls_value matrix(ls_graph *g, size_t height, size_t width) {
    return ls_graph_declare(g, &(ls_parameter){{"matrix"}, 1, height, width, .role = LS_ROLE_MATRIX});
}

static ls_value vector(ls_graph *g, size_t width) {
    return ls_graph_declare(g, &(ls_parameter){{"vector"}, 1, 1, width, .role = LS_ROLE_BIAS});
}

static void inputs_get_no_gradient_and_a_forward_sum_runs_once(void **state) {
    (void)state;
    ls_graph g = {0};
    ls_value x = ls_linear(&g, ls_float_input(&g, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, 4), matrix(&g, 9, 4), 0);
    ls_sum_columns(&g, x, 0, vector(&g, 9)); /* as a running statistic, which no optimizer updates */
    g.parameters[1].frozen[0] = true;
    ls_value losses = ls_linear(&g, ls_activate(&g, x, LS_RELU), matrix(&g, 1, 9), 0);
    for (int recompute = 0; recompute < 2; recompute++) {
        ls_plan plan = training_plan(&g, losses, recompute);
        assert_int_equal(count_nodes(&plan, "linear"), 2 + recompute);
        assert_int_equal(count_nodes(&plan, "linear_grad"), 1);
        assert_int_equal(count_nodes(&plan, "column_sum"), 1);
        ls_plan_release(&plan);
    }
    ls_graph_release(&g);
}

/* Of the products, for each token. */
static double multiply_adds(const ls_plan *plan) {
    double total = 0;
    for (const ls_node *n = plan->graph.nodes + 1; n < plan->graph.nodes + plan->graph.node_count; n++) {
        size_t other = n->op->kind == LS_OP_PRODUCT             ? n->type.width
                       : strcmp(n->op->name, "weight_sum") == 0 ? n->in_type[1].width
                                                                : 0;
        total += n->in_type[0].rows == LS_ROWS_TOKEN ? (double)(n->in_type[0].width * other) : 0;
    }
    return total;
}

static void recomputing_bert_base_takes_a_third_of_the_memory_and_a_fifth_more_products(void **state) {
    (void)state;
    ls_plan plain = bert_plan(bert_base, (variant){0}),
            lean = bert_plan(bert_base, (variant){.recompute = true});
    double before = (double)ls_frame_bytes(&plain, 8, 4096), after = (double)ls_frame_bytes(&lean, 8, 4096);
    double work = multiply_adds(&lean) / multiply_adds(&plain);
    print_message("BERT-base, 8 x 512: %.1f MiB, or %.1f MiB with %.3f times the products\n", before / 0x1p20,
                  after / 0x1p20, work);
    assert_true(before >= 3 * after);
    assert_true(work <= 1.2);
    assert_int_equal(count_nodes(&lean, "attention"), 12);
    ls_plan_release(&plain);
    ls_plan_release(&lean);
}

static void reduced_precision_takes_two_fifths_off_the_activations(void **state) {
    (void)state;
    for (int recompute = 0; recompute < 2; recompute++) {
        double wide = bytes_of(minilm, (variant){.recompute = recompute}, 32, 14);
        for (ls_float_type precision = LS_BFLOAT16; precision <= LS_FLOAT16; precision++) {
            double narrow =
                bytes_of(minilm, (variant){.precision = precision, .recompute = recompute}, 32, 14);
            print_message("MiniLM, 32 x 14%s: %.2f MiB, or %.2f MiB in 16 bits\n",
                          recompute ? ", recomputed" : "", wide / 0x1p20, narrow / 0x1p20);
            assert_true(narrow <= (recompute ? 1 : 0.6) * wide);
        }
    }
}

static float rounded(float x, ls_float_type type) {
    return type == LS_BFLOAT16 ? ls_from_bf16(ls_to_bf16(x)) : ls_from_f16(ls_to_f16(x));
}

static int64_t on_grid(float x) {
    return llrint(ldexp(x, -LS_FINEST_GRID));
}

/* With one column everywhere, the rule can be followed by hand. */
static void roundings_are_where_the_rule_puts_them(void **state) {
    (void)state;
    for (ls_float_type type = LS_BFLOAT16; type <= LS_FLOAT16; type++) {
        ls_graph g = {.precision = type};
        ls_value table = matrix(&g, 5, 1), first = matrix(&g, 1, 1), bias = vector(&g, 1);
        ls_value in = ls_lookup(&g, ls_batch_input(&g, LS_INPUT_TOKEN_IDS), table, -1);
        ls_value sum = ls_add(&g, ls_add(&g, ls_linear(&g, in, first, bias), in), in);
        ls_plan plan = training_plan(&g, ls_linear(&g, sum, matrix(&g, 1, 1), 0), false);
        pass_result got = run_pass(&plan, 0.3F, false);

        float w1 = rounded(*made_up_weight(&g, 1), type), w2 = rounded(*made_up_weight(&g, 3), type);
        float ds = rounded(0.3F * w2, type), dx = rounded(ds + ds + ds * w1, type);
        int64_t dw1 = 0, dw2 = 0;
        for (size_t t = 0; t < PASS_SAMPLES; t++) {
            size_t id = t * 7 % 5;
            float x = rounded(made_up_weight(&g, 0)[id], type);
            float h = rounded(x * w1 + *made_up_weight(&g, 2), type), s = rounded(h + x + x, type);
            assert_true(got.losses[t] == s * w2);
            assert_int_equal(got.sums[0][id], on_grid(dx));
            dw1 += on_grid(ds * x);
            dw2 += on_grid(0.3F * s);
        }
        assert_int_equal(*got.sums[1], dw1);
        assert_int_equal(*got.sums[2], PASS_SAMPLES * on_grid(ds));
        assert_int_equal(*got.sums[3], dw2);
        ls_plan_release(&plan);
        ls_graph_release(&g);
    }
}

static pass_result small_pass(ls_float_type precision, float loss_scale) {
    ls_plan plan = bert_plan(small, (variant){.precision = precision});
    pass_result result = run_pass(&plan, loss_scale, true);
    ls_plan_release(&plan);
    return result;
}

static void reduced_gradients_are_near_those_of_f32_and_not_equal(void **state) {
    (void)state;
    const double spacing[] = {[LS_BFLOAT16] = 0x1p-7, [LS_FLOAT16] = 0x1p-10}; /* at 1 */
    ls_plan plan = bert_plan(small, (variant){0});
    pass_result wanted = run_pass(&plan, 4, true);
    for (ls_float_type precision = LS_BFLOAT16; precision <= LS_FLOAT16; precision++) {
        pass_result got = small_pass(precision, 4);
        for (size_t s = 0; s < PASS_SAMPLES; s++)
            assert_close(got.losses[s], wanted.losses[s], spacing[precision], "loss");
        for (size_t p = 0; p < plan.graph.parameter_count; p++) {
            double error = 0, size = 0;
            for (size_t i = 0; i < ls_parameter_size(&plan.graph.parameters[p]); i++) {
                error += pow((double)(got.sums[p][i] - wanted.sums[p][i]), 2);
                size += pow((double)wanted.sums[p][i], 2);
            }
            assert_true(error > 0);
            assert_close(sqrt(error / size), 0, 4 * spacing[precision], plan.graph.parameters[p].names[0]);
        }
    }
    ls_plan_release(&plan);
}

static void f16_gradients_overflow_and_vanish_where_bf16_gradients_do_not(void **state) {
    (void)state;
    assert_true(small_pass(LS_FLOAT16, 0x1p24F).overflowed);
    assert_false(small_pass(LS_FLOAT16, 0x1p8F).overflowed);
    assert_false(small_pass(LS_BFLOAT16, 0x1p24F).overflowed);
    assert_int_equal(*small_pass(LS_FLOAT16, 0x1p-28F).sums[1], 0);
    assert_int_not_equal(*small_pass(LS_BFLOAT16, 0x1p-28F).sums[1], 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(freezing_and_recomputing_leave_the_other_gradients_as_they_are,
                                  release_guarded),
        cmocka_unit_test(frozen_lower_layers_have_no_backward_pass_and_keep_nothing),
        cmocka_unit_test(inputs_get_no_gradient_and_a_forward_sum_runs_once),
        cmocka_unit_test(recomputing_bert_base_takes_a_third_of_the_memory_and_a_fifth_more_products),
        cmocka_unit_test(reduced_precision_takes_two_fifths_off_the_activations),
        cmocka_unit_test(roundings_are_where_the_rule_puts_them),
        cmocka_unit_test(reduced_gradients_are_near_those_of_f32_and_not_equal),
        cmocka_unit_test(f16_gradients_overflow_and_vanish_where_bf16_gradients_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
