/* Row kernels: their definitions, and the errors that docs/numerics.md states. */
#include "kernels/kernels.h"
#include "kernels/scalar.h"
#include "support/numbers.h"

#include <Random123/philox.h>
#include <float.h>
#include <math.h>

static const ls_dropout_mask mask = {{{11, 22}},  .site = 3,          .sample = 4,
                                     .stream = 5, .threshold = 20000, .scale = 1.5F};

static void a_row_reduction_has_sixteen_lanes_and_one_tree(void **state) {
    (void)state;
    const float *a = random_floats(100, 1, 1), *b = random_floats(100, 2, 1);
    for (size_t n = 0; n <= 100; n++) {
        float lanes[16] = {0};
        for (size_t i = 0; i < n; i++)
            lanes[i % 16] = fmaf(a[i], b[i], lanes[i % 16]);
        for (size_t half = 8; half; half /= 2)
            for (size_t i = 0; i < half; i++)
                lanes[i] += lanes[i + half];
        float got = ls_kernels_available(0)->dot(a, b, n);
        assert_same_bits(&got, lanes, 1, "n = %zu\n", n);
    }
}

static void dropout_bits_are_random123s(void **state) {
    (void)state;
    enum {
        FIRST = 1000,
        COUNT = 2500
    };
    const float *x = random_floats(COUNT, 1, 1);
    float got[COUNT], wanted[COUNT];
    for (uint32_t i = 0, e = FIRST; i < COUNT; i++, e++) {
        philox4x32_ctr_t counter = {{e / 128 * 16 + e % 32 / 2, mask.stream, mask.sample, mask.site}};
        uint32_t word = philox4x32(counter, ((philox4x32_key_t){{11, 22}})).v[e % 128 / 32];
        wanted[i] = (e % 2 ? word >> 16 : word & 0xFFFF) < mask.threshold ? 0 : x[i] * mask.scale;
    }
    ls_kernels_available(0)->dropout(got, x, COUNT, &mask, FIRST);
    assert_same_bits(got, wanted, COUNT, "dropout\n");
}

static double gelu(double x) {
    return x * erfc(-x / M_SQRT2) / 2;
}

static double gelu_tanh(double x) {
    return x / (1 + exp(-2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double ulp_of(double value) {
    return ldexp(1, ilogb(fmax(fabs(value), FLT_MIN)) - 23);
}

/* Walks the floats of either sign from 2^-20 to 64. Errors are in ULPs of `floor` or the result, if larger.
 */
static void check_activation(ls_activation activation, double (*exact)(double), double floor, double bound) {
    const ls_kernels *kernels = ls_kernels_available(0);
    double worst = 0, worst_slope = 0;
    for (uint32_t bits = ls_float_bits(0x1p-20F); bits < ls_float_bits(64); bits += 499) {
        const float x[] = {ls_float_from_bits(bits), -ls_float_from_bits(bits)}, ones[] = {1, 1};
        float y[2], slope[2];
        kernels->activate[activation](y, x, 2);
        kernels->activate_grad[activation](slope, ones, x, 2);
        for (size_t i = 0; i < 2; i++) {
            double wanted = exact(x[i]);
            worst = fmax(worst, fabs(y[i] - wanted) / ulp_of(fmax(fabs(wanted), floor)));
            worst_slope =
                fmax(worst_slope, fabs(slope[i] - (exact(x[i] + 1e-5) - exact(x[i] - 1e-5)) / 2e-5));
            assert_true(isfinite(y[i]) && isfinite(slope[i]));
        }
    }
    print_message("activation %d: %.2f ULP; slope within %.2g\n", activation, worst, worst_slope);
    assert_true(worst <= bound);
    assert_true(worst_slope <= 2e-7);
}

static void activations_keep_their_stated_errors(void **state) {
    (void)state;
    check_activation(LS_TANH, tanh, 0, 2);
    check_activation(LS_GELU, gelu, 0.5, 2);
    check_activation(LS_GELU_TANH, gelu_tanh, 0.5, 2);
    check_activation(LS_SIGMOID, sigmoid, 0x1p-30, 3);
    check_activation(LS_SILU, silu, 0.5, 3);
}

static void activations_pass_nan_on(void **state) {
    (void)state;
    for (size_t isa = 0; ls_kernels_available(isa); isa++) {
        for (size_t f = 0; f < LS_ACTIVATION_COUNT; f++) {
            float x[] = {NAN, 1e30F, -1e30F};
            ls_kernels_available(isa)->activate[f](x, x, LS_COUNT(x));
            assert_true(isnan(x[0]));
            assert_true(x[1] == (f == LS_TANH || f == LS_SIGMOID ? 1 : 1e30F) &&
                        x[2] == (f == LS_TANH ? -1 : 0));
        }
    }
}

static void max_pooling_passes_nan_on_and_gives_a_tie_to_the_first_pixel(void **state) {
    (void)state;
    const ls_patch patch = {.rows = 2, .columns = 2, .channels = 2, .row_stride = 4};
    const float x[] = {1, 0, 5, NAN, 5, 9, 5, 3}, tied[] = {1, 0, 5, 0, 5, 0, 5, 0}, dy[] = {2, 3};
    for (size_t isa = 0; ls_kernels_available(isa); isa++) {
        float y[2], dx[8] = {0};
        ls_kernels_available(isa)->patch_maximum(y, x, &patch);
        assert_true(y[0] == 5 && isnan(y[1]));
        ls_kernels_available(isa)->patch_maximum_grad(dx, dy, tied, &patch);
        assert_same_bits(dx, ((const float[]){0, 3, 2, 0, 0, 0, 0, 0}), LS_COUNT(dx), "table %zu\n", isa);
    }
}

static void exp_keeps_its_stated_error(void **state) {
    (void)state;
    /* Beside a 0, the softmax of x is exp(x) / (1 + exp(x)), with two more roundings than exp's own. */
    double worst = 0;
    for (uint32_t bits = ls_float_bits(0x1p-20F); bits <= ls_float_bits(44); bits += 499) {
        float x[] = {0, -ls_float_from_bits(bits)}, y[2];
        ls_kernels_available(0)->softmax(y, x, 1, 2, 2, 1);
        double wanted = y[0] * exp((double)x[1]);
        worst = fmax(worst, fabs(y[1] - wanted) / ulp_of(wanted));
    }
    print_message("exp and one product: %.2f ULP\n", worst);
    assert_true(worst <= 1.5);
    float far[] = {0, -44.5F, -INFINITY};
    ls_kernels_available(0)->softmax(far, far, 1, 3, 3, 1);
    assert_true(far[0] == 1 && far[1] == 0 && far[2] == 0);
}

static void the_logistic_loss_is_accurate_however_sure_the_logit(void **state) {
    (void)state;
    double worst = 0;
    for (uint32_t bits = ls_float_bits(0x1p-20F); bits <= ls_float_bits(1e30F); bits += 4999) {
        for (int side = 0; side < 4; side++) {
            float size = ls_float_from_bits(bits), x = side & 1 ? size : -size, target = side & 2 ? 1 : 0;
            double wanted = ((x > 0) == (target > 0) ? 0 : size) + log1p(exp(-(double)size));
            double got = ls_kernels_available(0)->logistic_loss(&x, &target, 1);
            assert_true(isfinite(got));
            worst = fmax(worst, fabs(got - wanted) / ulp_of(fmax(wanted, 0x1p-30)));
        }
    }
    print_message("logistic loss: %.2f ULP\n", worst);
    assert_true(worst <= 4);
}

static void scalar_functions_agree_with_libm(void **state) {
    (void)state;
    for (int i = 1; i <= 20000; i++) {
        double x = exp((i - 10000) * (i % 2 ? 0.05 : 1e-4)), turn = i / 20000.0;
        assert_close(ls_log(x), log(x), 2 * DBL_EPSILON * fabs(log(x)), "log");
        assert_close(ls_cos_pi(turn), cos(M_PI * turn), 3 * DBL_EPSILON, "cos");
        assert_close(ls_exp((i - 10000) * 0.0699) / exp((i - 10000) * 0.0699), 1, 2 * DBL_EPSILON, "exp");
        double angle = (i - 1) * (i % 2 ? 0.001 : 99991.7);
        assert_close(ls_cos_sin(angle).cos, cos(angle), 2 * DBL_EPSILON, "cos of an angle");
        assert_close(ls_cos_sin(angle).sin, sin(angle), 2 * DBL_EPSILON, "sin of an angle");
        assert_close(ls_integer_power(0.999, i) / pow(0.999, i), 1, 1e-12, "power");
    }
    assert_true(isnan(ls_log(0)) && isnan(ls_log(NAN)));
}

static void normal_draws_have_normal_moments(void **state) {
    (void)state;
    enum {
        COUNT = 100000
    };
    const float *x = random_floats(COUNT, 1, 1);
    const double wanted[] = {0, 1, 0, 3}, variance[] = {1, 2, 15, 96};
    for (int power = 1; power <= 4; power++) {
        double sum = 0;
        for (size_t i = 0; i < COUNT; i++)
            sum += pow(x[i], power);
        assert_close(sum / COUNT, wanted[power - 1], 5 * sqrt(variance[power - 1] / COUNT), "moment");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_reduction_has_sixteen_lanes_and_one_tree),
        cmocka_unit_test(dropout_bits_are_random123s),
        cmocka_unit_test(activations_keep_their_stated_errors),
        cmocka_unit_test(activations_pass_nan_on),
        cmocka_unit_test(max_pooling_passes_nan_on_and_gives_a_tie_to_the_first_pixel),
        cmocka_unit_test(exp_keeps_its_stated_error),
        cmocka_unit_test(the_logistic_loss_is_accurate_however_sure_the_logit),
        cmocka_unit_test(scalar_functions_agree_with_libm),
        cmocka_unit_test(normal_draws_have_normal_moments),
    };
    return cmocka_run_group_tests(tests, NULL, release_guarded);
}
