#include "check/closeness.h"

#include "core/float_env.h"
#include "core/memory.h"
#include "core/options.h"
#include "kernels/narrow.h"

#include <math.h>

/* The tolerances are those of torch.testing.assert_close. */
static const struct {
    size_t size;
    double atol, rtol;
} types[] = {
    [LS_FLOAT32] = {4, 1e-5, 1.3e-6},
    [LS_BFLOAT16] = {2, 1e-5, 1.6e-2},
    [LS_FLOAT16] = {2, 1e-5, 1e-3},
    [LS_FLOAT64] = {8, 1e-7, 1e-7},
};

static const ls_closeness_options default_options = {
    .size = sizeof default_options, .atol = LS_AUTO, .rtol = LS_AUTO, .ulps = 1};

void ls_closeness_options_init(ls_closeness_options *options, size_t size) {
    ls_options_init(options, size, &default_options, sizeof default_options);
}

typedef struct element {
    uint64_t bits;
    double value;
} element;

static double double_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static element element_at(const void *array, ls_float_type type, size_t index) {
    const char *bytes = (const char *)array + index * types[type].size;
    if (type == LS_FLOAT64) {
        uint64_t bits;
        memcpy(&bits, bytes, sizeof bits);
        return (element){bits, double_from_bits(bits)};
    }
    if (type == LS_FLOAT32) {
        uint32_t bits;
        memcpy(&bits, bytes, sizeof bits);
        return (element){bits, ls_float_from_bits(bits)};
    }
    uint16_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return (element){bits, type == LS_FLOAT16 ? ls_from_f16(bits) : ls_from_bf16(bits)};
}

/* |a - b| and |b|, both times `scale`, which is 1 unless the difference would overflow. */
typedef struct gap {
    double difference, magnitude, scale;
} gap;

static gap gap_between(double a, double b) {
    double scale = isinf(a - b) ? 0.5 : 1;
    return (gap){fabs(a * scale - b * scale), fabs(b * scale), scale};
}

static double allowance(gap g, double atol, double rtol) {
    return atol * g.scale + rtol * g.magnitude;
}

/* Raises *tolerance, which is *atol or *rtol, to the smallest double that passes, or to infinity. Solving the
 * inequality would round; bisecting the doubles with the check's own arithmetic cannot be off. */
static void raise_to_pass(double *tolerance, gap g, const double *atol, const double *rtol) {
    if (isinf(*tolerance) || g.difference <= allowance(g, *atol, *rtol))
        return;
    uint64_t failing = ls_double_bits(*tolerance), passing = ls_double_bits(INFINITY);
    while (passing - failing > 1) {
        uint64_t middle = failing + (passing - failing) / 2;
        *tolerance = double_from_bits(middle);
        if (g.difference <= allowance(g, *atol, *rtol))
            passing = middle;
        else
            failing = middle;
    }
    *tolerance = double_from_bits(passing);
}

static double ratio_of(double distance, double allowed) {
    return allowed > 0 ? distance / allowed : INFINITY;
}

static ls_deviation judge_by_tolerance(ls_closeness_report *report, double a, double b) {
    if (a == b)
        return (ls_deviation){0};
    gap g = gap_between(a, b);
    raise_to_pass(&report->smallest_atol, g, &report->smallest_atol, &report->rtol);
    raise_to_pass(&report->smallest_rtol, g, &report->atol, &report->smallest_rtol);
    double allowed = allowance(g, report->atol, report->rtol);
    bool fails = g.difference > allowed;
    report->near_zero += fails && (report->atol > report->rtol * fabs(b) || b == 0);
    return (ls_deviation){fails, ratio_of(g.difference, allowed), fabs(a - b)};
}

static ls_deviation judge_by_ulps(ls_closeness *closeness, uint64_t a, uint64_t b) {
    uint64_t sign = (uint64_t)1 << (8 * types[closeness->a_type].size - 1), x = a & ~sign, y = b & ~sign;
    uint64_t steps = (a ^ b) & sign ? x + y : LS_MAX(x, y) - LS_MIN(x, y);
    closeness->report.smallest_ulps = LS_MAX(closeness->report.smallest_ulps, steps);
    if (closeness->options.mode == LS_CLOSE_BITWISE)
        return (ls_deviation){a != b, a != b ? INFINITY : 0, (double)steps};
    uint64_t allowed = closeness->options.ulps;
    return (ls_deviation){steps > allowed, steps ? ratio_of((double)steps, (double)allowed) : 0,
                          (double)steps};
}

static ls_deviation judge_not_finite(ls_closeness *closeness, element a, element b) {
    const ls_closeness_options *options = &closeness->options;
    ls_closeness_report *report = &closeness->report;
    if (options->mode == LS_CLOSE_BITWISE
            ? a.bits == b.bits
            : a.value == b.value || (options->equal_nan && isnan(a.value) && isnan(b.value)))
        return (ls_deviation){0};
    report->not_finite++;
    report->smallest_atol = report->smallest_rtol = INFINITY;
    report->smallest_ulps = UINT64_MAX;
    return (ls_deviation){true, INFINITY, INFINITY};
}

static bool is_worse(ls_deviation a, ls_deviation b) {
    if (a.fails != b.fails)
        return a.fails;
    return a.ratio != b.ratio ? a.ratio > b.ratio : a.distance > b.distance;
}

static void compare_element(ls_closeness *closeness, element a, element b) {
    ls_closeness_report *report = &closeness->report;
    ls_deviation deviation;
    if (!isfinite(a.value) || !isfinite(b.value))
        deviation = judge_not_finite(closeness, a, b);
    else if (closeness->options.mode == LS_CLOSE_TOLERANCE)
        deviation = judge_by_tolerance(report, a.value, b.value);
    else
        deviation = judge_by_ulps(closeness, a.bits, b.bits);

    if (deviation.fails && report->failures++ == 0)
        report->first_index = report->count;
    if (report->count == 0 || is_worse(deviation, closeness->worst)) {
        closeness->worst = deviation;
        report->worst_index = report->count;
        report->worst_a = a.value;
        report->worst_b = b.value;
        report->worst_ratio = deviation.ratio;
    }
    report->count++;
}

static ls_status choose_tolerance(double *tolerance, const char *name, double given, double by_type) {
    if (given != LS_AUTO && !(isfinite(given) && given >= 0))
        return ls_fail(LS_ERR_ARGUMENT, "%s is %g, but it must be finite and not negative", name, given);
    *tolerance = given == LS_AUTO ? by_type : given;
    return LS_OK;
}

static ls_status start(ls_closeness *closeness, ls_float_type a, ls_float_type b,
                       const ls_closeness_options *given) {
    *closeness = (ls_closeness){.options = default_options, .a_type = a, .b_type = b};
    ls_closeness_options *options = &closeness->options;
    LS_TRY(ls_options_read(options, sizeof *options, given, "ls_closeness_options"));
    if ((size_t)a >= LS_COUNT(types) || (size_t)b >= LS_COUNT(types))
        return ls_fail(LS_ERR_ARGUMENT, "an array's type must be an ls_float_type");
    if ((size_t)options->mode > LS_CLOSE_BITWISE)
        return ls_fail(LS_ERR_ARGUMENT, "the mode must be an ls_closeness_mode");
    if (a != b && options->mode != LS_CLOSE_TOLERANCE)
        return ls_fail(LS_ERR_ARGUMENT, "arrays of different types can be compared only by tolerance");
    LS_TRY(choose_tolerance(&closeness->report.atol, "atol", options->atol,
                            LS_MAX(types[a].atol, types[b].atol)));
    return choose_tolerance(&closeness->report.rtol, "rtol", options->rtol,
                            LS_MAX(types[a].rtol, types[b].rtol));
}

ls_status ls_closeness_create(ls_closeness **out, ls_float_type a_type, ls_float_type b_type,
                              const ls_closeness_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    ls_closeness started;
    LS_TRY(start(&started, a_type, b_type, options));
    if (!(*out = ls_alloc(1, sizeof **out)))
        return ls_fail_nomem();
    **out = started;
    return LS_OK;
}

void ls_closeness_free(ls_closeness *closeness) {
    ls_free(closeness);
}

ls_status ls_closeness_add(ls_closeness *closeness, const void *a, const void *b, size_t count) {
    LS_REQUIRE(closeness && ((a && b) || !count));
    fenv_t callers = ls_float_env_enter();
    for (size_t i = 0; i < count; i++)
        compare_element(closeness, element_at(a, closeness->a_type, i), element_at(b, closeness->b_type, i));
    return ls_float_env_leave(&callers, LS_OK);
}

const ls_closeness_report *ls_closeness_result(ls_closeness *closeness) {
    fenv_t callers = ls_float_env_enter();
    ls_closeness_describe(closeness);
    ls_float_env_leave(&callers, LS_OK);
    return &closeness->report;
}

ls_status ls_check_close(const void *a, const void *b, size_t count, ls_float_type type,
                         const ls_closeness_options *options) {
    LS_REQUIRE((a && b) || !count);
    ls_closeness closeness;
    LS_TRY(start(&closeness, type, type, options));
    if (closeness.options.mode == LS_CLOSE_BITWISE && count && memcmp(a, b, count * types[type].size) == 0)
        return LS_OK;
    LS_TRY(ls_closeness_add(&closeness, a, b, count));
    if (closeness.report.failures)
        return ls_fail(LS_ERR_NUMERIC, "%s", ls_closeness_result(&closeness)->message);
    return LS_OK;
}
