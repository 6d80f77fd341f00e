#include "tasks/scoring.h"

#include <math.h>
#include <stdlib.h>

static ls_status create(ls_metrics **out, const char *const *names, char *const *classes,
                        size_t class_count) {
    ls_metrics *metrics = *out = ls_alloc(1, sizeof *metrics + class_count * sizeof(ls_class_tally));
    if (!metrics)
        return ls_fail_nomem();
    *metrics = (ls_metrics){.names = names, .class_count = class_count};
    for (size_t id = 0; id < class_count; id++)
        if (!(metrics->classes[id].figures.label = ls_format("%s", classes[id])))
            return ls_fail_nomem();
    return LS_OK;
}

ls_status ls_metrics_extend(ls_metrics **metrics, const char *const *names, size_t samples,
                            char *const *classes, size_t class_count) {
    if (!*metrics)
        LS_TRY(create(metrics, names, classes, class_count));
    (*metrics)->samples += samples;
    return LS_OK;
}

ls_status ls_metrics_keep_if(ls_status status, ls_metrics **metrics) {
    if (status != LS_OK) {
        ls_metrics_free(*metrics);
        *metrics = NULL;
    }
    return status;
}

void ls_metrics_free(ls_metrics *metrics) {
    if (!metrics)
        return;
    for (size_t id = 0; id < metrics->class_count; id++)
        ls_free((char *)metrics->classes[id].figures.label);
    ls_free(metrics->predicted.values);
    ls_free(metrics->wanted.values);
    ls_free(metrics);
}

const char *ls_metrics_name(const ls_metrics *metrics, size_t index) {
    if (!metrics)
        return NULL;
    const char *const *name = metrics->names;
    for (; *name && index > 0; index--)
        name++;
    return *name;
}

double ls_metrics_value(const ls_metrics *metrics, const char *name) {
    if (!metrics || !name)
        return NAN;
    for (size_t i = 0; metrics->names[i]; i++)
        if (strcmp(name, metrics->names[i]) == 0)
            return metrics->values[i];
    return strcmp(name, "samples") == 0 ? (double)metrics->samples : NAN;
}

const ls_class_metrics *ls_metrics_class(const ls_metrics *metrics, size_t id) {
    return metrics && id < metrics->class_count ? &metrics->classes[id].figures : NULL;
}

static void fill_ratios(ls_class_metrics *figures, uint64_t correct) {
    figures->precision = ls_ratio(correct, figures->predicted);
    figures->recall = ls_ratio(correct, figures->support);
    figures->f1 = ls_ratio(2 * correct, figures->predicted + figures->support);
}

ls_class_summary ls_metrics_summarise_classes(ls_metrics *metrics) {
    ls_class_summary summary = {0};
    uint64_t correct = 0, present = 0;
    for (ls_class_tally *tally = metrics->classes; tally < metrics->classes + metrics->class_count; tally++) {
        fill_ratios(&tally->figures, tally->correct);
        correct += tally->correct;
        summary.pooled.predicted += tally->figures.predicted;
        summary.pooled.support += tally->figures.support;
        present += tally->figures.predicted + tally->figures.support > 0;
        summary.macro_f1 += tally->figures.f1;
    }
    fill_ratios(&summary.pooled, correct);
    summary.macro_f1 /= (double)LS_MAX(present, 1);
    return summary;
}

typedef struct point {
    double axis[2];
    size_t index;
} point;

static double pearson_of(const point *points, size_t count) {
    double mean[2] = {0}, squares[2] = {0}, product = 0;
    for (size_t i = 0; i < 2 * count; i++)
        mean[i % 2] += points[i / 2].axis[i % 2];
    for (size_t i = 0; i < count; i++) {
        double x = points[i].axis[0] - mean[0] / (double)count,
               y = points[i].axis[1] - mean[1] / (double)count;
        squares[0] += x * x;
        squares[1] += y * y;
        product += x * y;
    }
    return squares[0] > 0 && squares[1] > 0 ? product / sqrt(squares[0] * squares[1]) : NAN;
}

static int by_first_axis(const void *left, const void *right) {
    const point *a = left, *b = right;
    return a->axis[0] != b->axis[0] ? (a->axis[0] < b->axis[0] ? -1 : 1) : (a->index < b->index ? -1 : 1);
}

/* Replaces the first axis with its ranks, and swaps the two. */
static void rank_and_swap(point *points, size_t count) {
    qsort(points, count, sizeof *points, by_first_axis);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && points[end].axis[0] == points[first].axis[0])
            end++;
        for (size_t i = first; i < end; i++)
            points[i] = (point){{points[i].axis[1], (double)(first + end) / 2}, points[i].index};
    }
}

ls_status ls_correlate(const float *a, const float *b, size_t count, double *spearman, double *pearson) {
    point *points = ls_alloc(count, sizeof *points);
    if (!points)
        return ls_fail_nomem();
    for (size_t i = 0; i < count; i++)
        points[i] = (point){{a[i], b[i]}, i};
    *pearson = pearson_of(points, count);
    rank_and_swap(points, count);
    rank_and_swap(points, count);
    *spearman = pearson_of(points, count);
    ls_free(points);
    return LS_OK;
}
