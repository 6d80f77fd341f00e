/* A survey's result, for people. */
#include "diff/comparison.h"
#include "json_fields.h"
#include "message.h"
#include "output.h"
#include "verify/survey.h"

static const char *name_of(const char *flags) {
    return *flags ? flags : "(defaults)";
}

static void add_row(buffer *page, const json_t *entry, bool is_first) {
    const char *status = text_at(entry, "status");
    buffer_printf(page, "%-11s",
                  is_first                       ? "reference"
                  : has_status(entry, "differs") ? "DIFFERENT"
                                                 : status);
    if (json_is_number(json_object_get(entry, "samples_per_second")))
        buffer_printf(page, " %10.1f", number_at(entry, "samples_per_second"));
    else
        buffer_printf(page, " %10s", "-");
    if (json_object_get(entry, "peak_bytes"))
        buffer_printf(page, " %9.0f  ", number_at(entry, "peak_bytes") / (1 << 20));
    else
        buffer_printf(page, " %9s  ", "-");
    buffer_add_printable(page, name_of(text_at(entry, "flags")));
    buffer_add_string(page, "\n");
}

static void add_difference(buffer *line, const json_t *entry) {
    const json_t *culprit = json_object_get(entry, "culprit"), *parting = json_object_get(entry, "parting");
    const json_t *tensor = json_object_get(entry, "tensor");
    if (json_is_object(culprit)) {
        const char *op = text_at(culprit, "op");
        buffer_printf(line, "the first to diverge %s %s, which make%s %s",
                      strchr(op, ',') ? "are the fused ops" : "is the op", op, strchr(op, ',') ? "" : "s",
                      text_at(culprit, "value"));
        if (json_object_get(culprit, "step"))
            buffer_printf(line, ", in step %.0f", number_at(culprit, "step"));
    } else if (json_is_object(parting)) {
        buffer_printf(line, "%s differs from step %.0f", text_at(parting, "column"),
                      number_at(parting, "step"));
    } else {
        buffer_add_string(line, "no op is named");
    }
    if (text_at(tensor, "message"))
        buffer_printf(line, ". In the result, %s: %s", text_at(tensor, "name"), text_at(tensor, "message"));
}

static void add_remark(buffer *page, const json_t *entry) {
    buffer line = {0};
    buffer_printf(&line, "%s: ", name_of(text_at(entry, "flags")));
    if (has_status(entry, "differs"))
        add_difference(&line, entry);
    else
        buffer_add_string(&line, text_at(entry, "message"));
    buffer_add_printable(page, line.data);
    buffer_add_string(page, "\n");
    buffer_free(&line);
}

static size_t count_with(const json_t *entries, const char *status) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(entries); i++)
        count += has_status(json_array_get(entries, i), status);
    return count;
}

void print_survey(const json_t *result) {
    const json_t *entries = json_object_get(result, "layouts");
    size_t total = json_array_size(entries), ran = total - count_with(entries, "unavailable");
    buffer page = {0};
    buffer_printf(&page, "%-11s %10s %9s  %s\n", "Bits", "Samples/s", "Peak MiB", "Layout");
    for (size_t i = 0; i < total; i++)
        add_row(&page, json_array_get(entries, i), i == 0);
    buffer_add_string(&page, "\n");
    for (size_t i = 0; i < total; i++)
        if (!has_status(json_array_get(entries, i), "same"))
            add_remark(&page, json_array_get(entries, i));

    const char *unit = json_object_get(result, "steps") ? "step" : "row";
    double extent = number_at(result, "steps") + number_at(result, "rows");
    if (is_same(result))
        buffer_printf(&page, "All %zu runs gave the same bits", ran);
    else
        buffer_printf(&page, "Of %zu runs, %zu gave other bits and %zu failed", ran,
                      count_with(entries, "differs"), count_with(entries, "failed"));
    buffer_printf(&page, ", over %.0f %s%s.\nFastest, by one run of each: ", extent, unit,
                  plural((uint64_t)extent));
    buffer_add_printable(&page, name_of(text_at(result, "fastest")));
    buffer_add_string(&page, "\n");
    print_and_free(&page);
}
