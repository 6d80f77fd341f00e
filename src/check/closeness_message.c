/* A comparison's report as a sentence. No number in it is rounded to a value that would mislead. */
#include "check/closeness.h"
#include "core/status.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct figure {
    char text[32];
    double value; /* what the text reads back as */
} figure;

static figure to_digits(double value, int digits) {
    figure shown;
    snprintf(shown.text, sizeof shown.text, "%.*g", digits, value);
    shown.value = strtod(shown.text, NULL);
    return shown;
}

/* With enough digits to tell it from every other value of its type. */
static figure exactly(double value, ls_float_type type) {
    bool is_narrow = type == LS_FLOAT16 || type == LS_BFLOAT16;
    for (int digits = FLT_DIG;; digits++) {
        figure shown = to_digits(value, digits);
        if (is_narrow || digits == DBL_DECIMAL_DIG ||
            (type == LS_FLOAT32 ? (float)shown.value : shown.value) == value)
            return shown;
    }
}

/* To three digits. A nudge is below one unit of the third, and ten of them are above. */
static figure rounded_up(double value) {
    for (int nudges = 0; nudges <= 10; nudges++) {
        figure shown = to_digits(value * (1 + 0.0009 * nudges), 3);
        if (shown.value >= value && isfinite(shown.value))
            return shown;
    }
    return to_digits(value, DBL_DECIMAL_DIG);
}

static figure as_ratio(double ratio) {
    int digits = 4;
    while (ratio != 1 && to_digits(ratio, digits).value == 1)
        digits++;
    return to_digits(ratio, digits);
}

LS_PRINTF(2) static void say(ls_closeness *closeness, const char *format, ...) {
    size_t used = strlen(closeness->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(closeness->message + used, sizeof closeness->message - used, format, arguments);
    va_end(arguments);
}

static void say_verdict(ls_closeness *closeness) {
    const ls_closeness_report *report = &closeness->report;
    say(closeness, "%" PRIu64 " of %" PRIu64 " element%s differ%s ", report->failures, report->count,
        report->count == 1 ? "" : "s", report->failures == 1 ? "s" : "");
    if (closeness->options.mode == LS_CLOSE_TOLERANCE)
        say(closeness, "by more than atol = %s, rtol = %s", exactly(report->atol, LS_FLOAT64).text,
            exactly(report->rtol, LS_FLOAT64).text);
    else if (closeness->options.mode == LS_CLOSE_ULPS)
        say(closeness, "by more than ulps = %" PRIu64, closeness->options.ulps);
    else
        say(closeness, "bitwise");
    if (report->failures && report->first_index != report->worst_index)
        say(closeness, ", first at index %" PRIu64, report->first_index);
}

static void say_worst(ls_closeness *closeness) {
    const ls_closeness_report *report = &closeness->report;
    say(closeness, "; the worst is at index %" PRIu64 ": a = %s, b = %s", report->worst_index,
        exactly(report->worst_a, closeness->a_type).text, exactly(report->worst_b, closeness->b_type).text);
    if (isfinite(report->worst_ratio))
        say(closeness, ", %s times the tolerance", as_ratio(report->worst_ratio).text);
}

static void say_remedy(ls_closeness *closeness, const char *name, double smallest) {
    if (isinf(smallest))
        say(closeness, "no %s would pass", name);
    else
        say(closeness, "%s = %s would pass", name, rounded_up(smallest).text);
}

static void advise_tolerance(ls_closeness *closeness) {
    const ls_closeness_report *report = &closeness->report;
    if (report->near_zero == report->failures)
        say(closeness, "; every failure is near zero, so raise atol: ");
    else if (report->near_zero == 0)
        say(closeness, "; no failure is near zero, so raise rtol: ");
    else
        say(closeness,
            "; failures are both near zero (%" PRIu64 ") and away from it (%" PRIu64 "): ", report->near_zero,
            report->failures - report->near_zero);
    const char *const names[] = {"rtol", "atol"};
    const double smallest[] = {report->smallest_rtol, report->smallest_atol};
    bool first = report->near_zero > 0;
    say_remedy(closeness, names[first], smallest[first]);
    say(closeness, " (otherwise, ");
    say_remedy(closeness, names[!first], smallest[!first]);
    say(closeness, ")");
}

void ls_closeness_describe(ls_closeness *closeness) {
    ls_closeness_report *report = &closeness->report;
    report->message = closeness->message;
    closeness->message[0] = '\0';
    say_verdict(closeness);
    if (report->failures || report->worst_ratio > 0)
        say_worst(closeness);
    if (report->not_finite)
        say(closeness, "; no tolerance would pass the %" PRIu64 " with a NaN or an infinity",
            report->not_finite);
    else if (report->failures && closeness->options.mode == LS_CLOSE_TOLERANCE)
        advise_tolerance(closeness);
    else if (report->failures)
        say(closeness, "; ulps = %" PRIu64 " would pass", report->smallest_ulps);
}
