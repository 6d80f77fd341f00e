#include "parity/summary.h"

#include "message.h"
#include "output.h"
#include "parity/differences.h"
#include "progress.h"
#include "report.h"

#include <math.h>
#include <stdlib.h>

static const char *const quantity_names[QUANTITIES] = {"time", "memory"};
static const char *const verdict_names[QUANTITIES][4] = {{"inconclusive", "same", "slower", "faster"},
                                                         {"inconclusive", "same", "larger", "smaller"}};

typedef struct finding {
    double medians[SIDES], ratio;
    interval range;
    double margin;
    const char *verdict; /* NULL without a margin */
} finding;

static finding find(const comparison *work, quantity which) {
    finding found = {.ratio = median_of(work->ratios[which], work->count),
                     .range = comparison_interval(work, which),
                     .margin = which == TIME ? work->plan.margin : work->plan.memory_margin};
    if (!isnan(found.margin))
        found.verdict = verdict_names[which][judge(found.range, found.margin)];
    double *sorted = allocate(work->count, sizeof *sorted);
    for (side each = 0; each < SIDES; each++) {
        for (size_t i = 0; i < work->count; i++)
            insert_sorted(sorted, i, work->pairs[i].figures[each][which]);
        found.medians[each] = median_of(sorted, work->count);
    }
    free(sorted);
    return found;
}

static void add_figure(buffer *page, quantity which, double figure) {
    if (which == MEMORY)
        buffer_printf(page, "%9.2f MiB", figure / (1 << 20));
    else if (figure < 1)
        buffer_printf(page, "%9.3f ms ", figure * 1e3);
    else
        buffer_printf(page, "%9.3f s  ", figure);
}

static void add_table(buffer *page, const comparison *work) {
    buffer_printf(page, "%15s%13s%14s  %g%% interval\n", "A", "B", "B/A", 100 * work->plan.confidence);
    for (quantity which = 0; which < QUANTITIES; which++) {
        finding found = find(work, which);
        buffer_printf(page, "%-6s", quantity_names[which]);
        add_figure(page, which, found.medians[SIDE_A]);
        add_figure(page, which, found.medians[SIDE_B]);
        buffer_printf(page, "%10.4f  ", found.ratio);
        if (isfinite(found.range.high))
            buffer_printf(page, "%.4f to %.4f", found.range.low, found.range.high);
        else
            buffer_add_string(page, "too few pairs   ");
        if (found.verdict)
            buffer_printf(page, "  %s (margin %g%%)", found.verdict, 100 * found.margin);
        buffer_add_string(page, "\n");
    }
    buffer_add_string(page, "\n");
}

void print_comparison(const comparison *work) {
    buffer page = {0};
    json_t *differences = work->differences;
    for (void *at = json_object_iter(differences); at; at = json_object_iter_next(differences, at)) {
        describe_difference(&page, json_object_iter_key(at), json_object_iter_value(at));
        buffer_add_string(&page, "\n");
    }
    if (page.size)
        buffer_add_string(&page, "\n");
    if (work->count)
        add_table(&page, work);
    buffer_printf(&page, "%s, after %zu pair%s in %s\n", verdict_names[TIME][comparison_verdict(work)],
                  work->count, plural(work->count), format_duration(work->seconds).text);
    print_and_free(&page);
}

static json_t *finding_to_json(const finding *found, bool is_recorded) {
    json_t *object = json_object();
    json_put(object, "a", json_figure(found->medians[SIDE_A]));
    json_put(object, "b", json_figure(found->medians[SIDE_B]));
    json_put(object, "interval",
             isfinite(found->range.high) ? json_pack("[f, f]", found->range.low, found->range.high)
                                         : json_null());
    json_put(object, "margin", json_figure(found->margin));
    json_put(object, "verdict", found->verdict ? json_string(found->verdict) : json_null());
    json_put(object, "recorded", json_boolean(is_recorded));
    return object;
}

static json_t *run_to_json(const double figures[QUANTITIES]) {
    return json_pack("{s:f, s:f}", "seconds", figures[TIME], "peak_bytes", figures[MEMORY]);
}

json_t *comparison_to_json(const comparison *work) {
    finding time = find(work, TIME), memory = find(work, MEMORY);
    json_t *object = json_object(), *pairs = json_array();
    json_put(object, "verdict", json_string(verdict_names[TIME][comparison_verdict(work)]));
    json_put(object, "time_ratio", json_figure(time.ratio));
    json_put(object, "memory_ratio", json_figure(memory.ratio));
    json_put(object, "time", finding_to_json(&time, work->given->recorded_time));
    json_put(object, "memory", finding_to_json(&memory, work->given->recorded_memory));
    json_put(object, "confidence", json_real(work->plan.confidence));
    json_put(object, "differences", work->differences ? json_incref(work->differences) : json_null());
    json_put(object, "seconds", json_real(work->seconds));
    for (size_t i = 0; i < work->count; i++) {
        const pair *each = &work->pairs[i];
        json_push(pairs,
                  json_pack("{s:s, s:o, s:o}", "first", each->first == SIDE_A ? "a" : "b", "a",
                            run_to_json(each->figures[SIDE_A]), "b", run_to_json(each->figures[SIDE_B])));
    }
    json_put(object, "pairs", pairs);
    return object;
}

void explain_inconclusive(const comparison *work) {
    const char *limit = work->out_of_time               ? "--max-time"
                        : work->plan.stops_when_decided ? "--max-pairs"
                                                        : "--pairs";
    size_t fewest = fewest_pairs(work->plan.confidence);
    if (work->count < fewest)
        note("A verdict needs at least %zu pairs, and %s allowed %zu", fewest, limit, work->count);
    else
        note("An interval still spans its margin: raise %s, or widen the margin", limit);
}
