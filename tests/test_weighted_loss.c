/* Cross-entropy with class weights and label smoothing, through a compiled plan. The logits are the rows of a
 * table, one for each sample, so the table's gradient is theirs. */
#include "graph/ops.h"
#include "optim/gradients.h"
#include "support/numbers.h"

#include <math.h>

enum {
    MOST_LOGITS = 512
};

typedef struct problem {
    size_t rows, classes;
    const float *logits, *weights;
    const int32_t *labels;
    float smoothing;
} problem;

typedef struct result {
    float loss, gradient[MOST_LOGITS];
} result;

typedef struct layout {
    size_t isa, threads, micro_batch;
    bool fuse;
} layout;

static const layout usual = {0, 1, SIZE_MAX, true};

static ls_status read_logits(const void *user, size_t parameter, float *values) {
    (void)parameter;
    const problem *p = user;
    memcpy(values, p->logits, p->rows * p->classes * sizeof *values);
    return LS_OK;
}

static ls_plan compile(const problem *p, bool fuse) {
    ls_graph g = {0};
    ls_value table =
        ls_graph_declare(&g, &(ls_parameter){{"logits"}, 1, p->rows, p->classes, .role = LS_ROLE_MATRIX});
    ls_value logits = ls_first_row(&g, ls_lookup(&g, ls_batch_input(&g, LS_INPUT_TOKEN_IDS), table, -1));
    ls_value weights = p->weights ? ls_float_input(&g, LS_INPUT_CLASS_WEIGHTS, LS_ROWS_FIXED, p->classes) : 0;
    ls_value losses =
        ls_weighted_cross_entropy(&g, logits, ls_batch_input(&g, LS_INPUT_LABELS), weights, p->smoothing);
    ls_plan_options options = {
        .outputs = {ls_sum_total(&g, losses)}, .output_count = 1, .losses = losses, .fuse = fuse};
    ls_plan plan;
    assert_ok(ls_compile(&plan, &g, &options));
    ls_graph_release(&g);
    return plan;
}

static result solve(const problem *p, layout how) {
    ls_samples samples = {.class_weights = p->weights};
    assert_ok(ls_samples_reserve(&samples, p->rows, p->rows));
    for (size_t s = 0; s < p->rows; s++) {
        samples.tokens.ids[samples.tokens.count++] = (int32_t)s;
        samples.labels[s] = p->labels[s];
        samples.offsets[++samples.count] = s + 1;
    }
    ls_plan plan = compile(p, how.fuse);
    ls_weights weights;
    ls_frame frame = {.weights = &weights};
    assert_ok(ls_cpu_device_create(&frame.device, ls_kernels_available(how.isa), how.threads));
    assert_ok(ls_weights_load(&weights, frame.device, &plan.graph,
                              (ls_weight_source){.read = read_logits, .user = p}));
    ls_gradients gradients = {.frame = &frame, .plan = &plan, .limits = {2, how.micro_batch, SIZE_MAX}};
    assert_ok(ls_gradients_prepare(&gradients));
    assert_ok(ls_gradients_compute(&gradients, &samples, (ls_random_key){{0, 0}}));
    result found = {.loss = gradients.loss};
    assert_ok(frame.device->download(frame.device, found.gradient, weights.list[0].views[LS_VIEW_GRADIENT],
                                     p->rows * p->classes * sizeof(float)));
    ls_gradients_release(&gradients);
    ls_device_free(frame.device);
    ls_frame_release(&frame);
    ls_weights_release(&weights);
    ls_plan_release(&plan);
    ls_samples_release(&samples);
    return found;
}

/* The mean loss in double precision, with `nudge` added to logit number `nudged`. */
static double oracle(const problem *p, size_t nudged, double nudge) {
    double total = 0, total_weight = 0;
    for (size_t row = 0; row < p->rows; row++) {
        double x[MOST_LOGITS], sum = 0;
        for (size_t c = 0; c < p->classes; c++) {
            x[c] = p->logits[row * p->classes + c] + (row * p->classes + c == nudged ? nudge : 0);
            sum += exp(x[c]);
        }
        for (size_t c = 0; c < p->classes; c++) {
            bool is_label = (int32_t)c == p->labels[row];
            double weight = p->weights ? p->weights[c] : 1, smoothing = p->smoothing;
            total -=
                weight * (is_label * (1 - smoothing) + smoothing / (double)p->classes) * log(exp(x[c]) / sum);
            total_weight += is_label * weight;
        }
    }
    return total / total_weight;
}

static problem random_problem(size_t classes, bool weighted, float smoothing) {
    const size_t rows = 7;
    float *weights = random_floats(classes, 2, 1);
    int32_t *labels = guarded(rows * sizeof *labels);
    for (size_t c = 0; c < classes; c++)
        weights[c] = c == 1 ? 0 : 0.25F + fabsf(weights[c]);
    for (size_t row = 0; row < rows; row++)
        labels[row] = (int32_t)(row * row % classes);
    return (problem){rows,   classes,  random_floats(rows * classes, 1, 3), weighted ? weights : NULL,
                     labels, smoothing};
}

static void value_and_gradient_match_float64_and_its_differences(void **state) {
    (void)state;
    const size_t widths[] = {1, 2, 15, 16, 17, 50};
    const float smoothings[] = {0, 0.1F, 1};
    for (size_t i = 0; i < LS_COUNT(widths) * 6; i++) {
        problem p = random_problem(widths[i / 6], i % 2, smoothings[i % 3]);
        result found = solve(&p, usual);
        double loss = oracle(&p, 0, 0);
        assert_close(found.loss, loss, 5e-7 * (1 + loss), "loss");
        for (size_t at = 0; at < p.rows * p.classes; at++)
            assert_close(found.gradient[at], (oracle(&p, at, 1e-5) - oracle(&p, at, -1e-5)) / 2e-5, 2e-7,
                         "gradient");
    }
}

/* From torch.nn.functional.cross_entropy(logits, labels, weight, label_smoothing=...) in PyTorch 2.16. */
static void value_and_gradient_match_pytorch(void **state) {
    (void)state;
    const float logits[] = {0.5F, -1.25F, 2, 0, 3, 1, -2, 0.25F, -0.75F, -0.5F, 0.125F, 4};
    const float weights[] = {0.5F, 2, 0, 1.25F};
    const int32_t labels[] = {1, 2, 3};
    const struct {
        bool weighted;
        float smoothing;
        double loss, gradient[LS_COUNT(logits)];
    } recorded[] = {
        {true,
         0.125F,
         2.23836708,
         {0.0869393274, -0.54174912, 0.411181629, 0.0436281487, 0.0250908602, -0.0151844397, 0.000201454837,
          -0.0101078805, -0.00170962233, -0.015252769, 0.0074318843, 0.00953049678}},
        {false,
         0.125F,
         2.90201855,
         {0.0428145044, -0.29283312, 0.228148907, 0.0218696725, 0.265978843, 0.0269894022, -0.300220966,
          0.00725270901, -0.00764506031, -0.00685785338, -0.00376792811, 0.0182708316}},
        {true,
         0.0F,
         2.2211206,
         {0.0982729495, -0.598307371, 0.440428823, 0.0596055612, 0, 0, -0, 0, 0.00319800782, 0.00410632323,
          0.00767162209, -0.014975965}},
        {true,
         1.0F,
         2.35909367,
         {0.00760390377, -0.145841181, 0.206450999, -0.068213746, 0.200726882, -0.121475518, 0.0016116387,
          -0.0808630437, -0.0360630341, -0.150766417, 0.00575371645, 0.181075722}},
    };
    for (size_t i = 0; i < LS_COUNT(recorded); i++) {
        problem p = {3, 4, logits, recorded[i].weighted ? weights : NULL, labels, recorded[i].smoothing};
        result found = solve(&p, usual);
        assert_close(found.loss, recorded[i].loss, 1e-6, "loss");
        for (size_t at = 0; at < LS_COUNT(logits); at++)
            assert_close(found.gradient[at], recorded[i].gradient[at], 2e-7, "gradient");
    }
}

static void assert_same_result(const result *got, const result *wanted) {
    assert_same_bits(&got->loss, &wanted->loss, 1, "loss");
    assert_same_bits(got->gradient, wanted->gradient, MOST_LOGITS, "gradient");
}

static void every_layout_gives_the_same_bits(void **state) {
    (void)state;
    problem p = random_problem(37, true, 0.1F);
    result wanted = solve(&p, usual);
    for (size_t isa = 0; ls_kernels_available(isa); isa++)
        for (size_t micro_batch = 2; micro_batch <= 4; micro_batch += 2) {
            result got = solve(&p, (layout){isa, 3, micro_batch, micro_batch == 2});
            assert_same_result(&got, &wanted);
        }
}

static void weights_of_one_give_the_bits_of_no_weights(void **state) {
    (void)state;
    const float ones[] = {1, 1, 1, 1, 1};
    for (int smoothed = 0; smoothed < 2; smoothed++) {
        problem p = random_problem(LS_COUNT(ones), false, smoothed ? 0.1F : 0);
        result wanted = solve(&p, usual);
        p.weights = ones;
        result got = solve(&p, usual);
        assert_same_result(&got, &wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(value_and_gradient_match_float64_and_its_differences, release_guarded),
        cmocka_unit_test_teardown(value_and_gradient_match_pytorch, release_guarded),
        cmocka_unit_test_teardown(every_layout_gives_the_same_bits, release_guarded),
        cmocka_unit_test_teardown(weights_of_one_give_the_bits_of_no_weights, release_guarded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
