/* What the CPU skips or joins for speed, against the long way round. */
#include "graph/ops.h"
#include "kernels/product.h"
#include "support/models.h"
#include "tasks/context.h"

#include <math.h>

enum {
    ADDS = 1,
    SCALES = 2,
    RECTIFIES = 4,
    OVERWRITES_ADDEND = 8,
    ALL_STEPS = 16
};

static void check_finish(const ls_kernels *kernels, size_t m, size_t k, size_t n, unsigned steps) {
    float *addend = random_floats(m * n, 1, 9), *wanted = guarded(m * n * sizeof(float));
    const float *scale = random_floats(n, 2, 1), *shift = random_floats(n, 3, 1);
    ls_packed b = {guarded(ls_packed_size(k, n) * sizeof(float)), k, n, {0}};
    ls_pack(kernels, b, random_floats(k * n, 4, 1), n, 0, k);
    ls_product_block block = {.m = m,
                              .n = n,
                              .a = random_floats(m * k, 5, 1),
                              .a_row = k,
                              .a_step = 1,
                              .c = wanted,
                              .c_row = n,
                              .bias = random_floats(n, 6, 1)};
    ls_multiply(kernels, block, b, 0);
    for (size_t i = 0; i < m * n; i++) {
        float value = steps & ADDS ? wanted[i] + addend[i] : wanted[i];
        value = steps & SCALES ? fmaf(value, scale[i % n], shift[i % n]) : value;
        wanted[i] = steps & RECTIFIES && value < 0 ? 0 : value;
    }

    block.c = random_floats(m * n, 7, 1);
    block.finish = &(ls_product_finish){.addend = steps & ADDS ? addend : NULL,
                                        .scale = steps & SCALES ? scale : NULL,
                                        .shift = steps & SCALES ? shift : NULL,
                                        .rectify = steps & RECTIFIES,
                                        .out = steps & OVERWRITES_ADDEND ? addend : block.c,
                                        .addend_row = n,
                                        .out_row = n};
    ls_multiply(kernels, block, b, 0);
    assert_same_bits(block.finish->out, wanted, m * n, "%s, %zu x %zu x %zu, steps %u\n", kernels->name, m, k,
                     n, steps);
    release_guarded(NULL);
}

static void a_finished_product_has_the_bits_of_its_steps_in_turn(void **state) {
    (void)state;
    const ls_kernels *kernels;
    for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++)
        for (unsigned steps = 0; steps < ALL_STEPS; steps++)
            for (size_t m = 1; m <= 13; m += 1 + m / 4) {
                check_finish(kernels, m, 9, 85, steps);
                check_finish(kernels, m, 260, 21, steps);
            }
}

static void check_scores(const ls_kernels *kernels, size_t rows, size_t n, size_t seen) {
    size_t stride = ls_round_up(n, LS_LANES);
    float *scores = random_floats(rows * stride, n, 20), *wanted = guarded(rows * stride * sizeof(float));
    for (size_t row = 0; row < rows; row++) {
        size_t own = LS_MIN(seen + row, n);
        kernels->softmax(wanted + row * stride, scores + row * stride, 1, stride, own, 0.3F);
        kernels->fill(scores + row * stride + own, NAN, stride - own);
    }
    kernels->softmax_scores(scores, rows, stride, n, seen, 0.3F);
    assert_same_bits(scores, wanted, rows * stride, "%s, %zu of %zu\n", kernels->name, seen, n);
    release_guarded(NULL);
}

static void scores_that_a_query_does_not_see_take_no_part_in_its_softmax(void **state) {
    (void)state;
    const ls_kernels *kernels;
    for (size_t isa = 0; (kernels = ls_kernels_available(isa)); isa++)
        for (size_t n = 1; n <= 3 * LS_LANES + 1; n++) {
            check_scores(kernels, 19, n, 1 + n / 3);
            check_scores(kernels, 3, n, n);
        }
}

static ls_device real;
static size_t packings, allocations;

static ls_status counted_launch(ls_device *device, const ls_launch *launch) {
    packings += strncmp(launch->stages[0].node->op->name, "pack", strlen("pack")) == 0;
    return real.launch(device, launch);
}

static ls_status counted_allocation(ls_device *device, ls_buffer **out, size_t bytes, bool dense) {
    allocations++;
    return real.allocate(device, out, bytes, dense);
}

static void a_warm_call_packs_no_weight_and_takes_no_buffer(void **state) {
    (void)state;
    ls_model *model = load_fixture("bert-embedder");
    ls_context *context;
    assert_ok(ls_context_create(&context, model, NULL));
    real = *context->frame.device;
    context->frame.device->launch = counted_launch;
    context->frame.device->allocate = counted_allocation;
    const ls_text texts[] = {text_of("a first text, which is the longer"), text_of("another")};
    float *embeddings = guarded(LS_COUNT(texts) * ls_model_embedding_size(model) * sizeof(float));

    assert_ok(ls_embed(context, texts, 2, NULL, embeddings));
    assert_true(packings > 0 && allocations > 0);
    packings = allocations = 0;
    assert_ok(ls_embed(context, texts, 2, NULL, embeddings));
    assert_ok(ls_embed(context, texts + 1, 1, NULL, embeddings));
    assert_int_equal(packings, 0);
    assert_int_equal(allocations, 0);
    ls_context_free(context);
    ls_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_finished_product_has_the_bits_of_its_steps_in_turn),
        cmocka_unit_test(scores_that_a_query_does_not_see_take_no_part_in_its_softmax),
        cmocka_unit_test_teardown(a_warm_call_packs_no_weight_and_takes_no_buffer, release_guarded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
