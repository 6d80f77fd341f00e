/* The trials' result, for people. */
#include "flaky/trials.h"
#include "json_fields.h"
#include "message.h"
#include "output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LISTED_FAILURES = 20
};

static void add_failures(buffer *page, const json_t *failed) {
    size_t count = json_array_size(failed);
    for (size_t i = 0; i < count && i < LISTED_FAILURES; i++) {
        const json_t *entry = json_array_get(failed, i);
        buffer_printf(page, "  seed %.0f %s", number_at(entry, "seed"), text_at(entry, "message"));
        if (number_at(entry, "repeats") > 0)
            buffer_printf(page, "; failed again in %.0f of %.0f", number_at(entry, "repeats_failed"),
                          number_at(entry, "repeats"));
        buffer_add_string(page, "; ");
        buffer_add_printable(page, text_at(entry, "log"));
        buffer_add_string(page, "\n");
    }
    if (count > LISTED_FAILURES)
        buffer_printf(page, "  and %zu more, whose logs are beside those; --json lists them\n",
                      count - LISTED_FAILURES);
}

/* Line ends and tabs stay as they are, or a script in an argument would be another when it is pasted. */
static void add_command(buffer *page, const char *line) {
    while (*line) {
        size_t length = strcspn(line, "\n\t"), spacing = strspn(line + length, "\n\t");
        char *part = must_have(strndup(line, length));
        buffer_add_printable(page, part);
        buffer_add(page, line + length, spacing);
        free(part);
        line += length + spacing;
    }
}

static void add_cause(buffer *page, const json_t *result) {
    const json_t *failed = json_object_get(result, "failed");
    double repeats = 0, failed_again = 0;
    for (size_t i = 0; i < json_array_size(failed); i++) {
        repeats += number_at(json_array_get(failed, i), "repeats");
        failed_again += number_at(json_array_get(failed, i), "repeats_failed");
    }
    if (strcmp(text_at(result, "cause"), "always") == 0)
        buffer_add_string(
            page, "Every run failed, and so did every repeat: the command may be broken, not flaky.\n");
    else if (failed_again < repeats)
        buffer_printf(
            page,
            "The command is nondeterministic: failing seeds passed in %.0f of %.0f repeats, so fixing the "
            "seed will not mend it.\n",
            repeats - failed_again, repeats);
    else
        buffer_printf(
            page,
            "The failures follow the seed: all %.0f repeats failed again, which failures that ignore it "
            "would do with a chance of about %.1g.\n",
            repeats, pow(number_at(result, "rate"), repeats));
    buffer_add_string(page, "To repeat one: ");
    add_command(page, text_at(result, "repeat"));
    buffer_add_string(page, "\n");
}

static void add_tolerance(buffer *page, const json_t *tolerance) {
    const char *basis = text_at(tolerance, "basis");
    double rate = number_at(tolerance, "false_failure_rate");
    if (!basis) {
        buffer_printf(page, "\nNo tolerance is proposed: %s.\n", text_at(tolerance, "why_none"));
        return;
    }
    buffer_printf(page, "\nFrom the errors of %.0f runs: atol = %g, rtol = %g", number_at(tolerance, "runs"),
                  number_at(tolerance, "atol"), number_at(tolerance, "rtol"));
    if (strcmp(basis, "observed") == 0) {
        buffer_printf(page, ".\nThe runs show, with 95%% confidence, that it fails at most 1 run in %.0f.\n",
                      1 / rate);
        return;
    }
    if (strcmp(basis, "extrapolated") == 0)
        buffer_printf(
            page, ", %.3g times the largest error.\nThat it fails at most 1 run in %.0f is an extrapolation.",
            number_at(tolerance, "headroom"), 1 / rate);
    else
        buffer_add_string(page, ".\nThat only passes the largest error: too few differ to extrapolate from.");
    buffer_printf(page, " The runs alone show at most 1 in %.0f; -n %.0f would show 1 in %.0f.\n",
                  floor(1 / number_at(tolerance, "proven_rate")), ceil(4 / rate) + 4, 1 / rate);
}

void print_trials(const json_t *result) {
    const json_t *interval = json_object_get(result, "interval");
    double runs = number_at(result, "runs"), failures = number_at(result, "failures");
    buffer page = {0};
    if (failures > 0) {
        buffer_printf(&page, "%.0f of %.0f run%s failed: %.3g%% (95%% interval %.3g%% to %.3g%%).\n",
                      failures, runs, plural((uint64_t)runs), 100 * number_at(result, "rate"),
                      100 * json_number_value(json_array_get(interval, 0)),
                      100 * json_number_value(json_array_get(interval, 1)));
        add_failures(&page, json_object_get(result, "failed"));
        add_cause(&page, result);
    } else {
        buffer_printf(&page,
                      "No failure in %.0f run%s. That rules out a rate above %.3g%%, with 95%% confidence.\n",
                      runs, plural((uint64_t)runs), 100 * number_at(result, "upper_bound"));
    }
    if (json_is_object(json_object_get(result, "tolerance")))
        add_tolerance(&page, json_object_get(result, "tolerance"));
    print_and_free(&page);
}
