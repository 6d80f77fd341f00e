/* A comparison, for people. */
#include "diff/comparison.h"
#include "diff/histogram.h"
#include "json_fields.h"
#include "output.h"
#include "parity/differences.h"

static void add_form(buffer *page, const json_t *side) {
    buffer_add_printable(page, text_at(side, "dtype"));
    buffer_add_string(page, " ");
    buffer_add_json(page, json_incref(json_object_get(side, "shape")));
}

static bool passes(const json_t *entry) {
    return has_status(entry, "identical") || has_status(entry, "close");
}

static void add_entry(buffer *page, const json_t *entry, bool with_histogram) {
    const json_t *a = json_object_get(entry, "a"), *b = json_object_get(entry, "b");
    const json_t *worst = json_object_get(json_object_get(entry, "worst"), "at");
    buffer_add_printable(page, text_at(entry, "name"));
    buffer_add_string(page, ": ");
    add_form(page, json_is_null(a) ? b : a);
    if (json_is_null(a) || json_is_null(b)) {
        buffer_printf(page, ", only in %s\n", json_is_null(b) ? "A" : "B");
        return;
    }
    if (has_status(entry, "shape") || !json_equal(json_object_get(a, "dtype"), json_object_get(b, "dtype"))) {
        buffer_add_string(page, " in A, but ");
        add_form(page, b);
        buffer_add_string(page, " in B");
    }
    if (has_status(entry, "identical") || !worst) {
        buffer_add_string(page, has_status(entry, "identical") ? ", identical\n" : "\n");
        return;
    }
    if (json_array_size(worst) > 1) {
        buffer_add_string(page, ", worst at ");
        buffer_add_json(page, json_incref((json_t *)worst));
    }
    buffer_printf(page, "\n  %s\n", text_at(entry, "message"));
    if (with_histogram && json_array_size(json_object_get(entry, "histogram")))
        histogram_draw(page, json_object_get(entry, "histogram"), "  ");
}

/* The one that gets a histogram in any case. */
static const json_t *find_notable(const json_t *comparison) {
    const json_t *entries = json_object_get(comparison, "tensors"), *notable = NULL;
    if (json_is_object(json_object_get(comparison, "first_divergence")))
        return json_object_get(comparison, "first_divergence");
    double largest = -1;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *error = json_object_get(entry, "largest_error");
        if (error && !has_status(entry, "identical") && passes(entry) == is_same(comparison) &&
            json_number_value(error) > largest) {
            largest = json_number_value(error);
            notable = entry;
        }
    }
    return notable;
}

static void add_runs(buffer *page, const json_t *runs) {
    const json_t *parting = json_object_get(runs, "parting"), *steps = json_object_get(runs, "steps");
    const char *path;
    json_t *values;
    bool defined_alike = true;
    json_object_foreach(json_object_get(runs, "differences"), path, values) {
        bool is_layout = strncmp(path, "layout.", strlen("layout.")) == 0;
        describe_difference(page, path, values);
        buffer_add_string(page, is_layout ? " (changes no result)\n" : "\n");
        defined_alike &= is_layout;
    }
    if (defined_alike)
        buffer_add_string(page, "The runs have the same recipe, model and data.\n");
    if (integer_at(steps, "a") != integer_at(steps, "b"))
        buffer_printf(page, "A has taken %" JSON_INTEGER_FORMAT " steps, and B %" JSON_INTEGER_FORMAT ".\n",
                      integer_at(steps, "a"), integer_at(steps, "b"));
    buffer line = {0};
    if (json_is_object(parting))
        buffer_printf(&line, "The runs part at step %" JSON_INTEGER_FORMAT ": %s is %s in A and %s in B.",
                      integer_at(parting, "step"), text_at(parting, "column"), text_at(parting, "a"),
                      text_at(parting, "b"));
    else
        buffer_add_string(&line, "No logged step shows a difference.");
    buffer_add_printable(page, line.data);
    buffer_add_string(page, "\n");
    buffer_free(&line);
}

static void add_divergence(buffer *page, const json_t *entry) {
    const char *a = text_at(json_object_get(entry, "a"), "ops"),
               *b = text_at(json_object_get(entry, "b"), "ops");
    buffer line = {0};
    buffer_printf(&line, "The first value to diverge is %s, from %s", text_at(entry, "name"), a);
    if (strcmp(a, b) != 0)
        buffer_printf(&line, " in A and from %s in B", b);
    buffer_add_printable(page, line.data);
    buffer_add_string(page, ".\n");
    buffer_free(&line);
}

static void add_totals(buffer *page, const json_t *comparison) {
    static const char *const words[][2] = {{"identical", "identical"},    {"close", "close"},
                                           {"differs", "different"},      {"shape", "of another shape"},
                                           {"dtype", "of another dtype"}, {"only_a", "only in A"},
                                           {"only_b", "only in B"}};
    size_t total = json_array_size(json_object_get(comparison, "tensors"));
    buffer_printf(page, "%s: %zu tensor%s", is_same(comparison) ? "Same" : "Different", total,
                  total == 1 ? "" : "s");
    for (size_t i = 0; i < COUNT(words); i++) {
        json_int_t count = integer_at(json_object_get(comparison, "counts"), words[i][0]);
        if (count)
            buffer_printf(page, ", %" JSON_INTEGER_FORMAT " %s", count, words[i][1]);
    }
    buffer_add_string(page, "\n");
}

void print_diff(const json_t *comparison, bool all) {
    const json_t *entries = json_object_get(comparison, "tensors"), *notable = find_notable(comparison);
    buffer page = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (all || entry == notable || !passes(entry))
            add_entry(&page, entry, all || entry == notable);
    }
    if (page.size)
        buffer_add_string(&page, "\n");
    if (json_is_object(json_object_get(comparison, "runs")))
        add_runs(&page, json_object_get(comparison, "runs"));
    if (json_is_object(json_object_get(comparison, "first_divergence")))
        add_divergence(&page, json_object_get(comparison, "first_divergence"));
    add_totals(&page, comparison);
    print_and_free(&page);
}
