#include "tasks/labels.h"

#include <stdlib.h>
#include <utf8proc.h>

#define SLIGHTLY "only in case, spacing, Unicode form or final punctuation"

enum {
    MAX_SIMILARITY_WARNINGS = 10,
    USUAL_CLASS_SIZE = 5
};

/* A string, and where it came from. Sorted lists of these stand in for hash tables. */
typedef struct entry {
    const char *text;
    size_t index;
} entry;

static int by_text(const void *a, const void *b) {
    return strcmp(((const entry *)a)->text, ((const entry *)b)->text);
}

static int by_text_then_index(const void *a, const void *b) {
    int order = by_text(a, b);
    return order ? order : ((const entry *)a)->index < ((const entry *)b)->index ? -1 : 1;
}

/* pandas writes 1 as 1.0 once a column has had a gap, so that is an integer too. */
static bool parse_integer(const char *text, int64_t *value) {
    const char *digits = text + (*text == '-' || *text == '+');
    size_t length = strspn(digits, "0123456789");
    *value = strtoll(text, NULL, 10);
    return length > 0 && length <= 18 && (!digits[length] || strcmp(digits + length, ".0") == 0);
}

static int by_number(const void *a, const void *b) {
    int64_t left = strtoll(((const entry *)a)->text, NULL, 10),
            right = strtoll(((const entry *)b)->text, NULL, 10);
    return left == right ? by_text(a, b) : left < right ? -1 : 1;
}

/* Finds ids by name or, where no name could be mistaken for one, by number. */
typedef struct finder {
    entry *sorted;
    size_t count;
    size_t numbered; /* ids below this may be given as numbers */
} finder;

static ls_status make_finder(finder *find, const ls_labels *labels) {
    *find = (finder){ls_alloc(labels->count, sizeof(entry)), labels->count, labels->kept};
    if (!find->sorted)
        return ls_fail_nomem();
    for (size_t id = 0; id < labels->count; id++) {
        int64_t unused;
        find->sorted[id] = (entry){labels->names[id], id};
        if (parse_integer(labels->names[id], &unused))
            find->numbered = 0;
    }
    qsort(find->sorted, find->count, sizeof(entry), by_text_then_index);
    return LS_OK;
}

static int32_t id_by_name(const finder *find, const char *label) {
    const entry *found = bsearch(&(entry){label, 0}, find->sorted, find->count, sizeof(entry), by_text);
    return found ? (int32_t)found->index : -1;
}

static int32_t id_by_number(const finder *find, const char *label) {
    int64_t id;
    return parse_integer(label, &id) && id >= 0 && (size_t)id < find->numbered ? (int32_t)id : -1;
}

/* The label without what SLIGHTLY names, or a final ".0". Release it with free(). NULL if memory runs out. */
static char *folded(const char *label) {
    char *text = (char *)utf8proc_NFKC_Casefold((const uint8_t *)label);
    if (!text)
        return NULL;
    char *to = text;
    for (const char *from = text; *from; from++)
        if (!strchr(" \t\r\n", *from))
            *to++ = *from;
    while (to > text + 1 && strchr(".,;", to[-1])) /* a mark alone is a label, among parts of speech */
        to--;
    *to = '\0';
    int64_t unused;
    if (parse_integer(text, &unused))
        text[strcspn(text, ".")] = '\0';
    return text;
}

static const char *similar_name(const ls_labels *labels, const char *label) {
    char *wanted = folded(label);
    const char *similar = NULL;
    for (size_t id = 0; wanted && !similar && id < labels->count; id++) {
        char *name = folded(labels->names[id]);
        if (name && strcmp(name, wanted) == 0)
            similar = labels->names[id];
        free(name);
    }
    free(wanted);
    return similar;
}

ls_status ls_labels_assign(const ls_labels *labels, const ls_dataset *dataset, const char *known_from,
                           int32_t *ids) {
    finder find;
    LS_TRY(make_finder(&find, labels));
    size_t i = 0;
    for (; i < dataset->label_count; i++) {
        ids[i] = id_by_name(&find, ls_dataset_label(dataset, i));
        if (ids[i] < 0 && (ids[i] = id_by_number(&find, ls_dataset_label(dataset, i))) < 0)
            break;
    }
    ls_free(find.sorted);
    if (i == dataset->label_count)
        return LS_OK;
    const char *label = ls_dataset_label(dataset, i), *similar = similar_name(labels, label);
    if (similar)
        return ls_fail(LS_ERR_FORMAT,
                       "%s: the label \"%.200s\" is not in %s; \"%.200s\" is, spelt differently",
                       ls_dataset_label_place(dataset, i).text, label, known_from, similar);
    return ls_fail(
        LS_ERR_FORMAT,
        "%s: the label \"%.200s\" is not in %s, whose %zu labels include \"%.200s\" and \"%.200s\"",
        ls_dataset_label_place(dataset, i).text, label, known_from, labels->count, labels->names[0],
        labels->names[labels->count - 1]);
}

ls_status ls_labels_add(ls_labels *labels, const char *name) {
    LS_TRY(LS_RESERVE(labels->names, labels->capacity, labels->count + 1));
    if (!(labels->names[labels->count] = ls_format("%s", name)))
        return ls_fail_nomem();
    labels->count++;
    return LS_OK;
}

void ls_labels_release(ls_labels *labels) {
    for (size_t id = 0; id < labels->count; id++)
        ls_free(labels->names[id]);
    ls_free(labels->names);
    *labels = (ls_labels){0};
}

ls_status ls_labels_of_model(ls_labels *labels, const ls_model *model) {
    for (size_t id = 0; id < model->label_count; id++)
        LS_TRY(ls_labels_add(labels, model->labels[id]));
    labels->kept = labels->count;
    return LS_OK;
}

/* Leaves each label once at the start of `entries`, in the order that new labels are numbered. Its index is
 * that of its sample, or SIZE_MAX if it has several. */
static size_t distinct_labels(entry *entries, const ls_dataset *dataset) {
    for (size_t i = 0; i < dataset->label_count; i++)
        entries[i] = (entry){ls_dataset_label(dataset, i), i};
    qsort(entries, dataset->label_count, sizeof *entries, by_text);
    size_t count = 0;
    bool numeric = true;
    for (size_t i = 0; i < dataset->label_count; i++) {
        int64_t unused;
        if (count == 0 || by_text(&entries[count - 1], &entries[i]) != 0)
            entries[count++] = entries[i];
        else
            entries[count - 1].index = SIZE_MAX;
        numeric = numeric && parse_integer(entries[i].text, &unused);
    }
    if (numeric)
        qsort(entries, count, sizeof *entries, by_number);
    return count;
}

ls_status ls_labels_count_used(const ls_labels *labels, const ls_dataset *dataset, size_t *count) {
    *count = 0;
    entry *used = ls_alloc(dataset->label_count, sizeof *used);
    if (!used)
        return ls_fail_nomem();
    finder find;
    ls_status status = make_finder(&find, labels);
    for (size_t i = status == LS_OK ? distinct_labels(used, dataset) : 0; i > 0; i--)
        *count += id_by_name(&find, used[i - 1].text) >= 0;
    ls_free(find.sorted);
    ls_free(used);
    return status;
}

static ls_status forget_labels(ls_labels *labels, const char *label, const char *file,
                               ls_warnings *warnings) {
    const char *similar = similar_name(labels, label);
    LS_TRY(similar
               ? ls_warn(warnings,
                         "%s has \"%.200s\" where the model has \"%.200s\", and uses none of its labels "
                         "exactly, so its last layer is replaced",
                         file, label, similar)
               : ls_warn(warnings, "%s uses none of the model's %zu labels, so its last layer is replaced",
                         file, labels->kept));
    ls_labels_release(labels);
    return LS_OK;
}

/* `find` is of the labels as they were at first. */
static ls_status merge(ls_labels *labels, const finder *find, const entry *used, size_t count,
                       const char *file, ls_warnings *warnings) {
    size_t named = 0, numbered = 0;
    for (size_t i = 0; i < count; i++) {
        named += id_by_name(find, used[i].text) >= 0;
        numbered += id_by_number(find, used[i].text) >= 0;
    }
    if (numbered == count)
        return ls_warn(warnings,
                       "the labels of %s are taken as ids of the model's own, so %s is \"%.200s\"; if they "
                       "mean something else, give --new-head",
                       file, used[0].text, labels->names[id_by_number(find, used[0].text)]);
    if (labels->kept && named == 0)
        LS_TRY(forget_labels(labels, used[0].text, file, warnings));
    else if (labels->kept && named < count)
        LS_TRY(ls_warn(warnings,
                       "%s adds %zu label%s to the model's %zu, which keep their ids; --new-head drops them",
                       file, count - named, count - named == 1 ? "" : "s", labels->kept));
    for (size_t i = 0; i < count; i++)
        if (named == 0 || id_by_name(find, used[i].text) < 0)
            LS_TRY(ls_labels_add(labels, used[i].text));
    return LS_OK;
}

/* Among classes that are otherwise well filled, a label with one sample is often a typo or a row of totals.
 */
static ls_status warn_of_strays(const entry *used, size_t count, const ls_dataset *train,
                                ls_warnings *warnings) {
    if (count > 10 && count > train->label_count / 2)
        return ls_warn(warnings, "%s has %zu different labels in %zu samples; is the label column right?",
                       train->name, count, train->label_count);
    size_t strays = 0, first = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        strays += used[i].index != SIZE_MAX;
        first = LS_MIN(first, used[i].index);
    }
    if (strays == 0 || train->label_count < USUAL_CLASS_SIZE * count)
        return LS_OK;
    return ls_warn(warnings, "%s: no other sample has the label \"%.200s\" (labels with one sample: %zu)",
                   ls_dataset_label_place(train, first).text, ls_dataset_label(train, first), strays);
}

static ls_status warn_of_similar(const ls_labels *labels, ls_warnings *warnings) {
    entry *keys = ls_alloc(labels->count, sizeof *keys);
    if (!keys)
        return ls_fail_nomem();
    ls_status status = LS_OK;
    for (size_t id = 0; id < labels->count; id++)
        if (!(keys[id] = (entry){folded(labels->names[id]), id}).text)
            status = ls_fail_nomem();
    if (status == LS_OK)
        qsort(keys, labels->count, sizeof *keys, by_text_then_index);
    size_t found = 0;
    for (size_t i = 1; i < labels->count && status == LS_OK; i++)
        if (by_text(&keys[i - 1], &keys[i]) == 0 && ++found <= MAX_SIMILARITY_WARNINGS)
            status = ls_warn(warnings,
                             "the labels \"%.200s\" and \"%.200s\" differ " SLIGHTLY ", and are "
                             "trained as two classes",
                             labels->names[keys[i - 1].index], labels->names[keys[i].index]);
    if (status == LS_OK && found > MAX_SIMILARITY_WARNINGS)
        status =
            ls_warn(warnings, "%zu more pairs of labels differ " SLIGHTLY, found - MAX_SIMILARITY_WARNINGS);
    for (size_t id = 0; id < labels->count; id++)
        free((char *)keys[id].text);
    ls_free(keys);
    return status;
}

ls_status ls_labels_merge(ls_labels *labels, const ls_dataset *train, ls_warnings *warnings) {
    entry *used = ls_alloc(train->label_count, sizeof *used);
    if (!used)
        return ls_fail_nomem();
    size_t count = distinct_labels(used, train);
    finder find;
    ls_status status = make_finder(&find, labels);
    if (status == LS_OK)
        status = merge(labels, &find, used, count, train->name, warnings);
    if (status == LS_OK)
        status = warn_of_strays(used, count, train, warnings);
    ls_free(find.sorted);
    ls_free(used);
    LS_TRY(status);
    if (labels->count < 2)
        return ls_fail(LS_ERR_FORMAT,
                       "every sample of %s has the label \"%.200s\"; a classifier needs at least two",
                       train->name, ls_dataset_label(train, 0));
    if (labels->count > LS_MAX_LABELS)
        return ls_fail(LS_ERR_FORMAT,
                       "%s has %zu different labels, and the limit is %d; is the label column right?",
                       train->name, count, LS_MAX_LABELS);
    return warn_of_similar(labels, warnings);
}
