#include "report.h"

#include "output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <utf8proc.h>

enum {
    WIDEST_LABEL = 48 /* A longer one pushes its own row out of line, and not the whole table. */
};

/* Adds `label`, and returns the columns that it takes on a terminal. */
static int add_label(buffer *out, const char *label) {
    size_t at = out->size;
    buffer_add_printable(out, label);
    int width = 0;
    while (at < out->size) {
        int32_t character;
        at += (size_t)utf8proc_iterate((const uint8_t *)out->data + at, -1, &character);
        width += utf8proc_charwidth(character);
    }
    return width;
}

static bool took_part(const ls_class_metrics *figures) {
    return figures->support || figures->predicted;
}

static bool has_metric(const ls_metrics *metrics, const char *name) {
    for (size_t i = 0; ls_metrics_name(metrics, i); i++)
        if (strcmp(ls_metrics_name(metrics, i), name) == 0)
            return true;
    return false;
}

/* Only tagging has a precision over all classes. */
static bool counts_entities(const ls_metrics *metrics) {
    return has_metric(metrics, "precision");
}

typedef struct metric_style {
    const char *name, *title;
    bool is_share; /* and so a percentage in a line of progress */
} metric_style;

static metric_style style_of(const char *name) {
    static const metric_style styles[] = {
        {"accuracy", "accuracy", true},   {"f1", "F1", true},         {"micro_f1", "micro F1", true},
        {"precision", "precision", true}, {"recall", "recall", true}, {"spearman", "Spearman", false},
        {"pearson", "Pearson", false},    {"mrr", "MRR", false},      {"ndcg@10", "nDCG@10", false},
    };
    for (size_t i = 0; i < COUNT(styles); i++)
        if (strcmp(styles[i].name, name) == 0)
            return styles[i];
    return (metric_style){name, name, false};
}

void add_metrics_line(buffer *out, const ls_metrics *metrics) {
    for (size_t i = 0; ls_metrics_name(metrics, i); i++) {
        metric_style style = style_of(ls_metrics_name(metrics, i));
        double value = ls_metrics_value(metrics, style.name);
        buffer_printf(out, "%s%s ", i ? ", " : "", style.title);
        if (isnan(value))
            buffer_add_string(out, "undefined");
        else
            buffer_printf(out, style.is_share ? "%.2f%%" : "%.4f", style.is_share ? 100 * value : value);
    }
}

static int label_column_width(const ls_metrics *metrics) {
    buffer scratch = {0};
    int widest = (int)strlen("label");
    for (size_t id = 0; ls_metrics_class(metrics, id); id++) {
        const ls_class_metrics *figures = ls_metrics_class(metrics, id);
        int width = took_part(figures) ? add_label(&scratch, figures->label) : 0;
        if (width > widest && width <= WIDEST_LABEL)
            widest = width;
    }
    buffer_free(&scratch);
    return widest;
}

static void add_classes(buffer *page, const ls_metrics *metrics) {
    int column = label_column_width(metrics);
    buffer_printf(page, "%-*s  precision  recall      F1 %8s\n", column, "label",
                  counts_entities(metrics) ? "entities" : "samples");
    for (size_t id = 0; ls_metrics_class(metrics, id); id++) {
        const ls_class_metrics *figures = ls_metrics_class(metrics, id);
        if (!took_part(figures))
            continue;
        int width = add_label(page, figures->label);
        buffer_printf(page, "%*s  %9.4f  %6.4f  %6.4f  %7" PRIu64 "\n", width < column ? column - width : 0,
                      "", figures->precision, figures->recall, figures->f1, figures->support);
    }
    buffer_add_string(page, "\n");
}

static const char *table_title(const ls_metrics *metrics, const char *name) {
    return strcmp(name, "f1") == 0 && !counts_entities(metrics) ? "macro F1" : style_of(name).title;
}

static void add_total(buffer *page, const ls_metrics *metrics, const char *name, int width,
                      const json_t *before) {
    double value = ls_metrics_value(metrics, name), samples = ls_metrics_value(metrics, "samples");
    buffer_printf(page, "%-*s  ", width, table_title(metrics, name));
    buffer_printf(page, isnan(value) ? "undefined" : "%.4f", value);
    if (strcmp(name, "accuracy") == 0 && !counts_entities(metrics))
        buffer_printf(page, " (%.0f of %.0f)", value * samples, samples);
    if (json_is_real(json_object_get(before, name)))
        buffer_printf(page, " (%.4f before tuning)", json_real_value(json_object_get(before, name)));
    buffer_add_string(page, "\n");
}

void print_metrics(const ls_metrics *metrics, const json_t *before) {
    buffer page = {0};
    if (ls_metrics_class(metrics, 0))
        add_classes(&page, metrics);
    size_t count = 0, width = 0;
    for (; ls_metrics_name(metrics, count); count++) {
        size_t size = strlen(table_title(metrics, ls_metrics_name(metrics, count)));
        width = size > width ? size : width;
    }
    for (size_t i = 1; i <= count; i++) /* the loss last */
        add_total(&page, metrics, ls_metrics_name(metrics, i % count), (int)width, before);
    print_and_free(&page);
}

json_t *json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *class_to_json(const ls_class_metrics *figures) {
    json_t *object = json_object();
    json_put(object, "label", json_string(figures->label));
    json_put(object, "precision", json_figure(figures->precision));
    json_put(object, "recall", json_figure(figures->recall));
    json_put(object, "f1", json_figure(figures->f1));
    json_put(object, "support", json_integer((json_int_t)figures->support));
    json_put(object, "predicted", json_integer((json_int_t)figures->predicted));
    return object;
}

json_t *metrics_to_json(const ls_metrics *metrics) {
    json_t *object = json_object(), *classes = json_array();
    json_put(object, "samples", json_integer((json_int_t)ls_metrics_value(metrics, "samples")));
    for (size_t i = 0; ls_metrics_name(metrics, i); i++)
        json_put(object, ls_metrics_name(metrics, i),
                 json_figure(ls_metrics_value(metrics, ls_metrics_name(metrics, i))));
    for (size_t id = 0; ls_metrics_class(metrics, id); id++)
        json_push(classes, class_to_json(ls_metrics_class(metrics, id)));
    if (json_array_size(classes))
        json_put(object, "classes", json_incref(classes));
    json_decref(classes);
    return object;
}

void print_json(json_t *object) {
    buffer line = {0};
    buffer_add_json(&line, object);
    buffer_add_string(&line, "\n");
    print_and_free(&line);
}
