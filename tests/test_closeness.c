/* The closeness check: its verdicts, and that its advice is right. */
#include "core/random.h"
#include "kernels/narrow.h"
#include "support/test.h"

#include <fenv.h>
#include <float.h>
#include <lockstep/closeness.h>
#include <math.h>
#include <stdlib.h>

#define DOUBLES(...) ((const double[]){__VA_ARGS__})
#define assert_says(report, words)                                                                           \
    do {                                                                                                     \
        if (!strstr((report)->message, words))                                                               \
            fail_msg("no \"%s\" in: %s", words, (report)->message);                                          \
    } while (0)

static ls_closeness *latest;

static int release_latest(void **state) {
    (void)state;
    ls_closeness_free(latest);
    latest = NULL;
    return 0;
}

static ls_closeness_options within(double atol, double rtol) {
    ls_closeness_options options;
    ls_closeness_options_init(&options, sizeof options);
    options.atol = atol;
    options.rtol = rtol;
    return options;
}

static ls_closeness_options in_mode(ls_closeness_mode mode, uint64_t ulps) {
    ls_closeness_options options = within(LS_AUTO, LS_AUTO);
    options.mode = mode;
    options.ulps = ulps;
    return options;
}

/* Valid until the next call. */
static const ls_closeness_report *compare(const void *a, const void *b, size_t count, ls_float_type type,
                                          ls_closeness_options options) {
    release_latest(NULL);
    assert_ok(ls_closeness_create(&latest, type, type, &options));
    assert_ok(ls_closeness_add(latest, a, b, count));
    const ls_closeness_report *report = ls_closeness_result(latest);
    if (report->failures)
        assert_fails(ls_check_close(a, b, count, type, &options), LS_ERR_NUMERIC, report->message);
    else
        assert_ok(ls_check_close(a, b, count, type, &options));
    return report;
}

static bool passes(const double *a, const double *b, size_t count, double atol, double rtol) {
    ls_closeness_options options = within(atol, rtol);
    ls_status status = ls_check_close(a, b, count, LS_FLOAT64, &options);
    assert_true(status == LS_OK || status == LS_ERR_NUMERIC);
    return status == LS_OK;
}

static void mxnets_flaky_failure_gets_its_ratio_and_the_advice_to_raise_atol(void **state) {
    (void)state;
    const uint16_t a[] = {ls_to_f16(50), ls_to_f16(-0.203125F)}, b[] = {ls_to_f16(50), ls_to_f16(-0.204346F)};
    const ls_closeness_report *report = compare(a, b, 2, LS_FLOAT16, within(1e-3, 1e-3));
    assert_string_equal(
        report->message,
        "1 of 2 elements differs by more than atol = 0.001, rtol = 0.001; the worst is at index 1: "
        "a = -0.203125, b = -0.204346, 1.014 times the tolerance; every failure is near zero, so "
        "raise atol: atol = 0.00102 would pass (otherwise, rtol = 0.00109 would pass)");
    report = compare(DOUBLES(-0.203125), DOUBLES(-0.204346), 1, LS_FLOAT64, within(1e-3, 1e-3));
    assert_true(fabs(report->worst_ratio - 1.014) < 5e-4);
    assert_int_equal(report->near_zero, 1);
}

static void advice_follows_where_the_failures_are(void **state) {
    (void)state;
    const double a[] = {5, 101, 0.5}, b[] = {5, 100, 0};
    assert_says(compare(a, b, 2, LS_FLOAT64, within(1e-3, 1e-3)), "so raise rtol: rtol = 0.00999");
    const ls_closeness_report *report = compare(a, b, 3, LS_FLOAT64, within(1e-3, 1e-3));
    assert_says(report, "first at index 1; the worst is at index 2: a = 0.5, b = 0, 500 times");
    assert_says(report, "near zero (1) and away from it (1)");
    assert_says(report, "no rtol would pass");
    assert_says(compare(DOUBLES(1.000001), DOUBLES(0), 1, LS_FLOAT64, within(1, 0)), "1.000001 times");
    assert_int_equal(compare(a, b, 3, LS_FLOAT64, within(0, 0))->worst_index, 1);
}

static void defaults_are_pytorchs_for_the_less_precise_type(void **state) {
    (void)state;
    const struct {
        ls_float_type a, b;
        double atol, rtol;
    } cases[] = {{LS_FLOAT32, LS_FLOAT32, 1e-5, 1.3e-6},
                 {LS_BFLOAT16, LS_BFLOAT16, 1e-5, 1.6e-2},
                 {LS_FLOAT64, LS_FLOAT64, 1e-7, 1e-7},
                 {LS_FLOAT16, LS_FLOAT64, 1e-5, 1e-3}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        release_latest(NULL);
        assert_ok(ls_closeness_create(&latest, cases[i].a, cases[i].b, NULL));
        const ls_closeness_report *report = ls_closeness_result(latest);
        assert_true(report->atol == cases[i].atol && report->rtol == cases[i].rtol && !report->failures);
    }
    assert_ok(ls_closeness_add(latest, (uint16_t[]){0x3C00, 0x4000}, DOUBLES(1.0009, 2.003), 2));
    assert_says(ls_closeness_result(latest), "1 of 2 elements differs");
    assert_says(ls_closeness_result(latest), "index 1: a = 2, b = 2.003");
}

static double uniform(uint64_t trial, uint32_t draw) {
    return (double)ls_random_bits((ls_random_key){{3, 4}}, trial, draw) * 0x1p-64;
}

/* The number in "NAME = ... would pass", which follows the tolerance that was given. */
static double advised(const char *message, const char *name) {
    return strtod(strstr(strstr(message, "the worst"), name) + strlen(name), NULL);
}

static void the_smallest_tolerances_pass_as_given_and_as_printed_and_nothing_less_does(void **state) {
    (void)state;
    enum {
        COUNT = 12
    };
    for (uint64_t trial = 0; trial < 3000; trial++) {
        double a[COUNT], b[COUNT], scale = pow(10, 580 * uniform(trial, 0) - 290),
                                   error = pow(10, -12 * uniform(trial, 1));
        double atol = scale * error * uniform(trial, 2) * (double)(trial % 3 > 0),
               rtol = error * uniform(trial, 3);
        size_t failures = 0;
        for (uint32_t i = 0; i < COUNT; i++) {
            b[i] = scale * (uniform(trial, 4 + 2 * i) - 0.5);
            a[i] = b[i] + scale * error * (i ? 2 * uniform(trial, 5 + 2 * i) - 1 : 2);
            failures += fabs(a[i] - b[i]) > atol + rtol * fabs(b[i]);
        }
        const ls_closeness_report *report = compare(a, b, COUNT, LS_FLOAT64, within(atol, rtol));
        assert_int_equal(report->failures, failures);
        assert_true(passes(a, b, COUNT, report->smallest_atol, rtol));
        assert_true(passes(a, b, COUNT, atol, report->smallest_rtol));
        assert_false(passes(a, b, COUNT, nextafter(report->smallest_atol, 0), rtol));
        assert_false(passes(a, b, COUNT, atol, nextafter(report->smallest_rtol, 0)));
        double printed_atol = advised(report->message, "atol = "),
               printed_rtol = advised(report->message, "rtol = ");
        assert_true(passes(a, b, COUNT, printed_atol, rtol) && printed_atol < 1.011 * report->smallest_atol);
        assert_true(passes(a, b, COUNT, atol, printed_rtol) && printed_rtol < 1.011 * report->smallest_rtol);
    }
}

static void the_ends_of_the_range_neither_overflow_nor_vanish(void **state) {
    (void)state;
    const ls_closeness_report *report =
        compare(DOUBLES(DBL_MAX), DOUBLES(-DBL_MAX), 1, LS_FLOAT64, within(0, 1.5));
    assert_true(report->failures == 1 && report->smallest_rtol == 2);
    report = compare(DOUBLES(DBL_TRUE_MIN), DOUBLES(0), 1, LS_FLOAT64, within(0, 1));
    assert_true(report->smallest_atol == DBL_TRUE_MIN && advised(report->message, "atol = ") == DBL_TRUE_MIN);
    report = compare(DOUBLES(DBL_MAX), DOUBLES(0), 1, LS_FLOAT64, within(0, 0));
    assert_true(advised(report->message, "atol = ") == DBL_MAX);
}

static void an_infinity_is_close_only_to_itself_and_a_nan_only_on_request(void **state) {
    (void)state;
    const float a[] = {INFINITY, -0.0F, NAN, INFINITY, FLT_MAX, NAN},
                b[] = {INFINITY, 0, -NAN, -INFINITY, INFINITY, 1};
    ls_closeness_options loosest[] = {within(DBL_MAX, DBL_MAX), in_mode(LS_CLOSE_ULPS, UINT64_MAX)};
    for (size_t i = 0; i < 2 * LS_COUNT(loosest); i++) {
        loosest[i / 2].equal_nan = i % 2;
        const ls_closeness_report *report = compare(a, b, LS_COUNT(a), LS_FLOAT32, loosest[i / 2]);
        assert_int_equal(report->failures, 4 - i % 2);
        assert_int_equal(report->not_finite, report->failures);
        assert_int_equal(report->worst_index, 2 + i % 2);
        assert_true(isinf(report->smallest_atol) && isinf(report->worst_ratio));
        assert_says(report, "no tolerance would pass");
    }
    assert_int_equal(compare(a, a, LS_COUNT(a), LS_FLOAT32, in_mode(LS_CLOSE_BITWISE, 0))->failures, 0);
    assert_int_equal(compare(a, b, LS_COUNT(a), LS_FLOAT32, in_mode(LS_CLOSE_BITWISE, 9))->failures, 5);
}

static void ulps_count_the_values_between_even_across_zero(void **state) {
    (void)state;
    const float starts[] = {-3 * FLT_TRUE_MIN, 0.9999999F, -2.0000002F, 1e30F};
    for (size_t i = 0; i < LS_COUNT(starts); i++) {
        float moved = starts[i];
        for (uint64_t steps = 0; steps < 8; steps++) {
            const ls_closeness_report *report =
                compare(&moved, &starts[i], 1, LS_FLOAT32, in_mode(LS_CLOSE_ULPS, 4));
            assert_int_equal(report->smallest_ulps, steps);
            assert_int_equal(report->failures, steps > 4);
            assert_true(report->worst_ratio == (double)steps / 4);
            moved = nextafterf(moved, INFINITY);
        }
    }
    const uint16_t a[] = {0x3F80, 0x8002}, b[] = {0x3F81, 0x0001};
    assert_says(compare(a, b, 2, LS_BFLOAT16, in_mode(LS_CLOSE_ULPS, 1)), "ulps = 3 would pass");
    assert_says(compare(a, b, 1, LS_BFLOAT16, in_mode(LS_CLOSE_BITWISE, 1)), "a = 1, b = 1.00781");
    assert_int_equal(
        compare(DOUBLES(DBL_MAX), DOUBLES(-DBL_MAX), 1, LS_FLOAT64, in_mode(LS_CLOSE_ULPS, 0))->smallest_ulps,
        2 * ls_double_bits(DBL_MAX));
}

static void pieces_alignment_and_the_callers_rounding_change_nothing(void **state) {
    (void)state;
    enum {
        COUNT = 1000
    };
    float a[COUNT], b[COUNT];
    char unaligned[1 + sizeof a];
    for (size_t i = 0; i < COUNT; i++) {
        b[i] = (float)(uniform(i, 0) - 0.5);
        a[i] = b[i] + (float)(1e-3 * uniform(i, 1));
    }
    memcpy(unaligned + 1, a, sizeof a);
    ls_closeness_options options = within(1e-4, 1e-3);
    const ls_closeness_report *whole = compare(a, b, COUNT, LS_FLOAT32, options);
    assert_in_range(whole->near_zero, 1, whole->failures - 1);
    ls_closeness *pieces;
    assert_ok(ls_closeness_create(&pieces, LS_FLOAT32, LS_FLOAT32, &options));
    fesetround(FE_UPWARD);
    for (size_t first = 0, size = 0; first < COUNT; first += size++)
        assert_ok(ls_closeness_add(pieces, unaligned + 1 + first * sizeof *a, b + first,
                                   LS_MIN(size, COUNT - first)));
    const ls_closeness_report *joined = ls_closeness_result(pieces);
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_string_equal(joined->message, whole->message);
    assert_true(joined->smallest_atol == whole->smallest_atol &&
                joined->smallest_rtol == whole->smallest_rtol && joined->worst_ratio == whole->worst_ratio);
    ls_closeness_free(pieces);
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    ls_closeness_options negative = within(-0.5, 0), not_finite = within(0, NAN),
                         bitwise = in_mode(LS_CLOSE_BITWISE, 0), unknown = in_mode((ls_closeness_mode)3, 0);
    assert_fails(ls_check_close(NULL, NULL, 0, LS_FLOAT32, &negative), LS_ERR_ARGUMENT, "atol is -0.5");
    assert_fails(ls_check_close(NULL, NULL, 0, LS_FLOAT32, &not_finite), LS_ERR_ARGUMENT, "rtol is");
    assert_fails(ls_check_close(NULL, NULL, 0, LS_FLOAT32, &unknown), LS_ERR_ARGUMENT, "mode");
    assert_fails(ls_check_close(NULL, NULL, 0, (ls_float_type)4, NULL), LS_ERR_ARGUMENT, "type");
    assert_fails(ls_check_close(NULL, NULL, 1, LS_FLOAT32, NULL), LS_ERR_ARGUMENT, "ls_check_close");
    assert_fails(ls_closeness_create(&latest, LS_FLOAT16, LS_BFLOAT16, &bitwise), LS_ERR_ARGUMENT,
                 "different types");
    assert_null(latest);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(mxnets_flaky_failure_gets_its_ratio_and_the_advice_to_raise_atol,
                                  release_latest),
        cmocka_unit_test_teardown(advice_follows_where_the_failures_are, release_latest),
        cmocka_unit_test_teardown(defaults_are_pytorchs_for_the_less_precise_type, release_latest),
        cmocka_unit_test_teardown(the_smallest_tolerances_pass_as_given_and_as_printed_and_nothing_less_does,
                                  release_latest),
        cmocka_unit_test_teardown(the_ends_of_the_range_neither_overflow_nor_vanish, release_latest),
        cmocka_unit_test_teardown(an_infinity_is_close_only_to_itself_and_a_nan_only_on_request,
                                  release_latest),
        cmocka_unit_test_teardown(ulps_count_the_values_between_even_across_zero, release_latest),
        cmocka_unit_test_teardown(pieces_alignment_and_the_callers_rounding_change_nothing, release_latest),
        cmocka_unit_test_teardown(bad_arguments_are_refused, release_latest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
