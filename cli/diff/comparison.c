#include "diff/comparison.h"

#include "diff/pair.h"
#include "diff/parting.h"
#include "diff/side.h"
#include "json_fields.h"
#include "message.h"
#include "parity/differences.h"
#include "progress.h"

#include <stdlib.h>

static json_t *steps_of(const side *run) {
    return json_object_get(json_object_get(run->record, "result"), "steps");
}

static json_t *compare_runs(const side *a, const side *b, const char *a_path, const char *b_path) {
    if (!a->record || !b->record)
        return json_null();
    json_t *differences = must_have(json_object());
    find_differences(differences, a->record, b->record);
    return json_pack("{so s{sO? sO?} so?}", "differences", differences, "steps", "a", steps_of(a), "b",
                     steps_of(b), "parting", find_parting(a_path, b_path));
}

typedef struct match {
    const tensor *a, *b;
} match;

static size_t match_by_name(match *matches, const side *a, const side *b) {
    if ((a->is_array || b->is_array) && a->count == 1 && b->count == 1) {
        matches[0] = (match){a->tensors, b->tensors};
        return 1;
    }
    size_t count = 0;
    for (size_t i = 0, j = 0; i < a->count || j < b->count; count++) {
        int order = i == a->count ? 1 : j == b->count ? -1 : strcmp(a->tensors[i].name, b->tensors[j].name);
        matches[count] = (match){order <= 0 ? &a->tensors[i++] : NULL, order >= 0 ? &b->tensors[j++] : NULL};
    }
    return count;
}

/* A's order, and then what only B has. */
static int by_order_of_computing(const void *left, const void *right) {
    const match *x = left, *y = right;
    if (!x->a != !y->a)
        return x->a ? -1 : 1;
    const tensor *first = x->a ? x->a : x->b, *second = y->a ? y->a : y->b;
    if (first->order != second->order)
        return first->order < second->order ? -1 : 1;
    return strcmp(first->name, second->name);
}

static json_t *compare_all(const side *a, const side *b, const ls_closeness_options *options) {
    match *matches = allocate(a->count + b->count, sizeof *matches);
    size_t count = match_by_name(matches, a, b);
    if (a->is_dump && b->is_dump)
        qsort(matches, count, sizeof *matches, by_order_of_computing);
    json_t *entries = must_have(json_array());
    progress meter = progress_start();
    for (size_t i = 0; i < count; i++) {
        if (progress_is_due(&meter))
            progress_show(&meter, "Comparing", (double)i / (double)count, "tensors");
        json_push(entries, compare_pair(matches[i].a, matches[i].b, options));
    }
    progress_clear();
    free(matches);
    return entries;
}

static json_t *count_statuses(const json_t *entries) {
    static const char *const statuses[] = {"identical", "close",  "differs", "shape",
                                           "dtype",     "only_a", "only_b"};
    json_t *counts = must_have(json_object());
    for (size_t s = 0; s < COUNT(statuses); s++) {
        json_int_t count = 0;
        for (size_t i = 0; i < json_array_size(entries); i++)
            count += has_status(json_array_get(entries, i), statuses[s]);
        json_put(counts, statuses[s], json_integer(count));
    }
    return counts;
}

static size_t count_of(const json_t *counts, const char *status) {
    return (size_t)json_integer_value(json_object_get(counts, status));
}

/* Past the input, a shape may differ only because one side dropped rows that nobody reads. */
static json_t *first_divergence(const json_t *entries) {
    json_t *reshaped = json_null(), *entry;
    size_t index;
    json_array_foreach(entries, index, entry) {
        if (has_status(entry, "differs") || has_status(entry, "dtype") ||
            (has_status(entry, "shape") && index == 0))
            return json_incref(entry);
        if (has_status(entry, "shape") && json_is_null(reshaped))
            reshaped = entry;
    }
    return json_incref(reshaped);
}

static bool share_a_result(const json_t *entries) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *ops = text_at(json_object_get(entry, "a"), "ops");
        if (ops && strcmp(ops, "tokenizer") != 0 && !has_status(entry, "only_a"))
            return true;
    }
    return false;
}

json_t *compare_paths(const char *a_path, const char *b_path, const ls_closeness_options *options) {
    ls_closeness_options bitwise;
    ls_closeness_options_init(&bitwise, sizeof bitwise);
    bitwise.mode = LS_CLOSE_BITWISE;
    side a = side_open(a_path), b = side_open(b_path);
    json_t *runs = compare_runs(&a, &b, a_path, b_path);
    json_t *entries = compare_all(&a, &b, options ? options : &bitwise), *counts = count_statuses(entries);

    /* Two programs, or two layouts, seldom keep all the same values. But equal inputs prove nothing. */
    bool dumps = a.is_dump && b.is_dump;
    size_t passed = count_of(counts, "identical") + count_of(counts, "close");
    size_t excused =
        dumps && share_a_result(entries) ? count_of(counts, "only_a") + count_of(counts, "only_b") : 0;
    json_t *comparison =
        json_pack("{sb sb so so so so}", "same", passed + excused == json_array_size(entries), "dumps", dumps,
                  "counts", counts, "first_divergence", dumps ? first_divergence(entries) : json_null(),
                  "runs", runs, "tensors", entries);
    side_close(&a);
    side_close(&b);
    return must_have(comparison);
}
