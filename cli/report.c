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

void print_metrics(const ls_metrics *metrics) {
    buffer page = {0};
    int column = label_column_width(metrics);
    buffer_printf(&page, "%-*s  precision  recall      F1  samples\n", column, "label");
    for (size_t id = 0; ls_metrics_class(metrics, id); id++) {
        const ls_class_metrics *figures = ls_metrics_class(metrics, id);
        if (!took_part(figures))
            continue;
        int width = add_label(&page, figures->label);
        buffer_printf(&page, "%*s  %9.4f  %6.4f  %6.4f  %7" PRIu64 "\n", width < column ? column - width : 0,
                      "", figures->precision, figures->recall, figures->f1, figures->support);
    }

    double samples = ls_metrics_value(metrics, "samples"), accuracy = ls_metrics_value(metrics, "accuracy");
    buffer_printf(&page, "\naccuracy  %.4f (%.0f of %.0f)\nmacro F1  %.4f\nloss      %.4f\n", accuracy,
                  accuracy * samples, samples, ls_metrics_value(metrics, "f1"),
                  ls_metrics_value(metrics, "loss"));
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
    static const char *const names[] = {"loss", "accuracy", "f1"};
    json_t *object = json_object(), *classes = json_array();
    json_put(object, "samples", json_integer((json_int_t)ls_metrics_value(metrics, "samples")));
    for (size_t i = 0; i < COUNT(names); i++)
        json_put(object, names[i], json_figure(ls_metrics_value(metrics, names[i])));
    for (size_t id = 0; ls_metrics_class(metrics, id); id++)
        json_push(classes, class_to_json(ls_metrics_class(metrics, id)));
    json_put(object, "classes", classes);
    return object;
}

void print_json(json_t *object) {
    buffer line = {0};
    buffer_add_json(&line, object);
    buffer_add_string(&line, "\n");
    print_and_free(&line);
}
