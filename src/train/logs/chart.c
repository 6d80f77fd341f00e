/* Panels above one another share the axis of steps: the loss, each other metric, the learning rate. */
#include "train/logs/chart.h"

#include "core/memory.h"
#include "train/logs/axis.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* In pixels. */
enum {
    WIDTH = 880,
    LEFT = 84,
    RIGHT = WIDTH - 44,
    HEADER = 76,
    ABOVE_PANEL = 38,
    BELOW_PANEL = 30,
    EPOCH_ROW = 18,
    FOOTER = 30,
    LOSS_HEIGHT = 260,
    METRIC_HEIGHT = 112,
    RATE_HEIGHT = 72,
    MOST_DOTS = 60
};

/* Blue and orange stay apart in every common kind of colour blindness. */
#define INK "#1f2933"
#define MUTED "#616e7c"
#define GRID "#e9ecef"
#define RULE "#b8c1cb"
#define TRAINING "#1d5fb4"
#define TRAINING_FAINT "#b9d2f0"
#define VALIDATION "#d9690f"
#define VALIDATION_FAINT "#f7d9bf"
#define ALARM "#c0262d"
#define DASHED " stroke-dasharray='4 3'"

typedef struct canvas {
    ls_sink *sink;
    const ls_history *history;
    const ls_validation_record *kept; /* or NULL */
    double last_step;                 /* at the right edge */
    double top, bottom;               /* of the current panel */
    ls_axis axis;                     /* of its values */
} canvas;

static double x_of(const canvas *c, double step) {
    return LEFT + (RIGHT - LEFT) * step / c->last_step;
}

static double axis_top(const canvas *c) {
    return ls_axis_tick(&c->axis, c->axis.intervals);
}

/* What is off the scale stops at the edge. */
static double y_of(const canvas *c, double value) {
    double share = (value / c->axis.spacing - c->axis.first) / c->axis.intervals;
    return c->bottom - (c->bottom - c->top) * LS_MAX(0, LS_MIN(share, 1));
}

static void draw_text(const canvas *c, double x, double y, const char *anchor, const char *text) {
    ls_sink_print(c->sink, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor, text);
}

/* Upright or level, and on whole pixels. */
static void draw_rule(const canvas *c, double x, double y, char direction, double end, const char *colour,
                      const char *more) {
    ls_sink_print(c->sink, "<path d='M%.1f %.1f%c%.1f' stroke='%s'%s/>\n", floor(x) + 0.5, floor(y) + 0.5,
                  direction, floor(end) + 0.5, colour, more);
}

static void draw_dot(const canvas *c, double x, double y, const char *colour) {
    ls_sink_print(c->sink, "<circle cx='%.1f' cy='%.1f' r='3.5' fill='%s' stroke='#fff'/>\n", x, y, colour);
}

static void draw_ring(const canvas *c, double x, double y) {
    ls_sink_print(c->sink,
                  "<circle cx='%.1f' cy='%.1f' r='6' fill='none' stroke='" INK "' stroke-width='1.5'/>\n", x,
                  y);
}

static void draw_cross(const canvas *c, double x, double y) {
    ls_sink_print(c->sink, "<path d='M%.1f %.1fl6 6m0-6l-6 6' stroke='" ALARM "' stroke-width='1.5'/>\n",
                  x - 3, y - 3);
}

static void draw_arrowhead(const canvas *c, double x, double y, const char *colour) {
    ls_sink_print(c->sink, "<path d='M%.1f %.1fl4 7h-8z' fill='%s'/>\n", x, y - 3.5, colour);
}

/* The frame of a panel */

static size_t epochs_in(const ls_history *history, size_t steps) {
    return ls_ceil_div(steps, (size_t)history->steps_per_epoch);
}

/* A line where an epoch ends, and its name just before. Of many epochs, only round numbers are marked. */
static void draw_epochs(const canvas *c, bool named) {
    double length = (double)c->history->steps_per_epoch;
    if (!c->history->step_count || c->last_step <= length)
        return;
    size_t every = (size_t)ls_round_spacing(LS_MAX(1, c->last_step / length / 10));
    for (size_t epoch = every; (double)(epoch - every) * length < c->last_step; epoch += every) {
        double start = x_of(c, (double)(epoch - every) * length), end = x_of(c, (double)epoch * length);
        char name[48];
        snprintf(name, sizeof name, "epoch %s", ls_count_label(epoch).text);
        if (end <= RIGHT)
            draw_rule(c, end, c->top - (named ? EPOCH_ROW : 0), 'V', c->bottom, every == 1 ? "#d5dae0" : GRID,
                      "");
        if (named && every == 1 && LS_MIN(end, RIGHT) - start >= 56)
            draw_text(c, (start + LS_MIN(end, RIGHT)) / 2, c->top - 7, "middle", name);
        else if (named && every > 1 && end <= RIGHT)
            draw_text(c, end - 5, c->top - 7, "end", name);
    }
}

static void draw_axes(const canvas *c) {
    for (int i = 0; i <= c->axis.intervals; i++) {
        double y = y_of(c, ls_axis_tick(&c->axis, i));
        draw_rule(c, LEFT, y, 'H', RIGHT, i ? GRID : RULE, "");
        if (c->history->step_count)
            draw_text(c, LEFT - 10, y + 4, "end", ls_axis_label(&c->axis, i).text);
    }
    size_t spacing = (size_t)ls_round_spacing(LS_MAX(1, c->last_step / 9));
    for (size_t step = 0; (double)step <= c->last_step; step += spacing) {
        draw_rule(c, x_of(c, (double)step), c->bottom, 'V', c->bottom + 4, RULE, "");
        draw_text(c, x_of(c, (double)step), c->bottom + 18, "middle", ls_count_label(step).text);
    }
}

static void widen(double *low, double *high, const ls_curve *curve) {
    for (size_t i = 0; i < curve->count; i++) {
        *low = LS_MIN(*low, curve->bins[i].low);
        *high = LS_MAX(*high, curve->bins[i].high);
    }
}

/* Starts a panel below the last one, and returns the baseline of its title. */
static double start_panel(canvas *c, const char *title, const char *name, int height, ls_axis axis) {
    bool first = c->bottom == 0;
    double above = first ? HEADER : c->bottom + BELOW_PANEL, baseline = above + ABOVE_PANEL - 14;
    c->top = above + ABOVE_PANEL + (first ? EPOCH_ROW : 0);
    c->bottom = c->top + height;
    c->axis = axis;
    ls_sink_print(c->sink,
                  "<text x='%d' y='%.1f' font-size='14' font-weight='600' fill='" INK "'>%s%s</text>\n", LEFT,
                  baseline, title, name);
    draw_epochs(c, first);
    draw_axes(c);
    if (c->kept)
        draw_rule(c, x_of(c, (double)c->kept->step), c->top, 'V', c->bottom, MUTED, DASHED);
    return baseline;
}

/* Curves. Each is broken where it has no finite value. */

/* The end of the run of bins with finite values that starts at `index`. */
static size_t end_of_run(const ls_curve *curve, size_t index) {
    while (index < curve->count && curve->bins[index].finite)
        index++;
    return index;
}

static void put_point(const canvas *c, bool first, const ls_bin *bin, double value) {
    ls_sink_print(c->sink, "%c%.1f %.1f", first ? 'M' : 'L', x_of(c, ls_bin_step(bin)), y_of(c, value));
}

/* Out along the highs and back along the lows, which is a plain line while a bin holds one value. */
static void draw_extremes(const canvas *c, const ls_curve *curve, const char *colour) {
    ls_sink_print(c->sink, "<path fill='%s' stroke='%s' stroke-width='1.2' d='", colour, colour);
    for (size_t start = 0, end; start < curve->count; start = end + 1) {
        end = end_of_run(curve, start);
        for (size_t i = start; i < end; i++)
            put_point(c, i == start, &curve->bins[i], curve->bins[i].high);
        for (size_t i = end; i-- > start;)
            put_point(c, false, &curve->bins[i], curve->bins[i].low);
    }
    ls_sink_print(c->sink, "'/>\n");
}

static void draw_line(const canvas *c, const ls_curve *curve, const char *colour, bool smoothed) {
    ls_sink_print(c->sink, "<path fill='none' stroke='%s' stroke-width='2' d='", colour);
    for (size_t start = 0, end; start < curve->count; start = end + 1) {
        end = end_of_run(curve, start);
        for (size_t i = start; i < end; i++)
            put_point(c, i == start, &curve->bins[i],
                      smoothed ? ls_curve_trend(curve, i, axis_top(c)) : ls_bin_mean(&curve->bins[i]));
        if (end == start + 1) /* a lone point shows as its round caps */
            ls_sink_print(c->sink, "h.1");
    }
    ls_sink_print(c->sink, "'/>\n");
    if (curve->count == 1 && curve->bins[0].finite)
        draw_dot(c, x_of(c, ls_bin_step(&curve->bins[0])), y_of(c, curve->bins[0].sum), colour);
}

/* A row of crosses, no closer than they can be told apart. Returns whether there are any. */
static bool draw_non_finite(const canvas *c, const ls_curve *curve, double y) {
    double last = 0;
    for (const ls_bin *bin = curve->bins; bin < curve->bins + curve->count; bin++)
        if (bin->finite < bin->count && x_of(c, ls_bin_step(bin)) >= last + 9)
            draw_cross(c, last = x_of(c, ls_bin_step(bin)), y);
    return last > 0;
}

/* Returns the highest value that is off the scale, or 0. */
static double draw_spikes(const canvas *c, const ls_curve *curve, const char *colour) {
    double peak = 0;
    for (const ls_bin *bin = curve->bins; bin < curve->bins + curve->count; bin++) {
        if (bin->high > axis_top(c) + c->axis.spacing / 100) {
            draw_arrowhead(c, x_of(c, ls_bin_step(bin)), c->top, colour);
            peak = LS_MAX(peak, bin->high);
        }
    }
    return peak;
}

static void draw_validations(const canvas *c, const ls_curve *curve, size_t metric) {
    if (curve->merges)
        draw_extremes(c, curve, VALIDATION_FAINT);
    draw_line(c, curve, VALIDATION, false);
    for (size_t i = 0; curve->count <= MOST_DOTS && i < curve->count; i++)
        if (curve->bins[i].finite)
            draw_dot(c, x_of(c, ls_bin_step(&curve->bins[i])), y_of(c, curve->bins[i].sum), VALIDATION);
    if (c->kept && isfinite(c->kept->values[metric]))
        draw_ring(c, x_of(c, (double)c->kept->step), y_of(c, c->kept->values[metric]));
}

/* Panels */

/* Near enough for Helvetica at 12 pixels, and for the fonts that stand in for it. */
static double text_width(const char *text) {
    double width = 0;
    for (; *text; text++)
        width += strchr("il", *text) ? 2.7 : strchr(" ,.-frt", *text) ? 3.5 : *text == 'm' ? 10 : 6.6;
    return width;
}

/* The legend grows leftwards from *x. This places a label, and returns the centre for its symbol. */
static double add_to_legend(const canvas *c, double *x, double baseline, const char *label,
                            int symbol_width) {
    double start = *x - text_width(label), centre = start - 6 - symbol_width / 2.0;
    draw_text(c, start, baseline, "start", label);
    *x = start - symbol_width - 26;
    return centre;
}

static void add_line_to_legend(const canvas *c, double *x, double baseline, const char *label,
                               const char *colour) {
    ls_sink_print(c->sink, "<path d='M%.1f %.1fh14' stroke='%s' stroke-width='3'/>\n",
                  add_to_legend(c, x, baseline, label, 16) - 7, baseline - 4, colour);
}

static void draw_loss(canvas *c, const ls_curves *curves) {
    const ls_curve *training = &curves->loss, *validation = &curves->metrics[0];
    double low = INFINITY, high = -INFINITY;
    widen(&low, &high, training);
    widen(&low, &high, validation);
    double training_top = ls_curve_ceiling(training), validation_top = ls_curve_ceiling(validation);
    high = LS_MAX(training_top, validation_top);
    double baseline = start_panel(c, "Loss", "", LOSS_HEIGHT, ls_axis_around(low, high, 7));
    draw_extremes(c, training, TRAINING_FAINT);
    draw_line(c, training, TRAINING, true);
    draw_validations(c, validation, 0);
    double training_peak = draw_spikes(c, training, TRAINING),
           validation_peak = draw_spikes(c, validation, VALIDATION);
    double peak = LS_MAX(training_peak, validation_peak);
    bool crossed = draw_non_finite(c, training, c->top + 8);
    crossed |= draw_non_finite(c, validation, c->top + (crossed ? 20 : 8));

    double x = RIGHT;
    if (crossed)
        draw_cross(c, add_to_legend(c, &x, baseline, "not finite", 8), baseline - 4);
    if (peak > 0) {
        char label[48];
        snprintf(label, sizeof label, "spikes to %s", ls_value_label(peak).text);
        draw_arrowhead(c, add_to_legend(c, &x, baseline, label, 8), baseline - 4,
                       peak == training_peak ? TRAINING : VALIDATION);
    }
    if (c->kept)
        draw_ring(c, add_to_legend(c, &x, baseline, "best, kept", 12), baseline - 4);
    if (validation->count)
        add_line_to_legend(c, &x, baseline, "validation", VALIDATION);
    add_line_to_legend(c, &x, baseline, "smoothed", TRAINING);
    add_line_to_legend(c, &x, baseline, "training", TRAINING_FAINT);
    if (!training->count)
        draw_text(c, (LEFT + RIGHT) / 2.0, (c->top + c->bottom) / 2 + 4, "middle", "No steps yet");
}

static void draw_metric(canvas *c, const ls_curves *curves, size_t metric) {
    const ls_curve *curve = &curves->metrics[metric];
    double low = INFINITY, high = -INFINITY;
    widen(&low, &high, curve);
    double baseline = start_panel(c, "Validation ", c->history->metric_names[metric], METRIC_HEIGHT,
                                  ls_axis_around(low, high, 4));
    draw_validations(c, curve, metric);
    draw_non_finite(c, curve, c->top + 8);

    ls_label last = ls_value_label(c->history->validations[curves->cursor.validations - 1].values[metric]);
    char figures[96];
    if (c->kept)
        snprintf(figures, sizeof figures, "kept %s · last %s", ls_value_label(c->kept->values[metric]).text,
                 last.text);
    else
        snprintf(figures, sizeof figures, "last %s", last.text);
    draw_text(c, RIGHT, baseline, "end", figures);
}

static void draw_learning_rate(canvas *c, const ls_curve *curve) {
    double low = 0, high = 0;
    widen(&low, &high, curve);
    start_panel(c, "Learning rate", "", RATE_HEIGHT, ls_axis_around(low, high, 3));
    draw_line(c, curve, MUTED, false);
}

static void draw_header(const canvas *c) {
    const ls_history *history = c->history;
    size_t done = history->step_count, planned = LS_MAX((size_t)history->total_steps, done);
    ls_sink_print(c->sink,
                  "<text x='%d' y='42' font-size='20' font-weight='600' fill='" INK "'>Training run</text>\n",
                  LEFT);
    ls_sink_print(c->sink, "<text x='%d' y='64' font-size='13'>Step %s of %s", LEFT,
                  ls_count_label(done).text, ls_count_label(planned).text);
    if (done)
        ls_sink_print(c->sink, " · epoch %s of %s", ls_count_label(epochs_in(history, done)).text,
                      ls_count_label(epochs_in(history, planned)).text);
    if (c->kept)
        ls_sink_print(c->sink, " · weights kept from step %s, with validation loss %s",
                      ls_count_label((size_t)c->kept->step).text, ls_value_label(c->kept->values[0]).text);
    else if (history->validation_count)
        ls_sink_print(c->sink, " · last validation loss %s",
                      ls_value_label(history->validations[history->validation_count - 1].values[0]).text);
    ls_sink_print(c->sink, "</text>\n");
}

static const ls_validation_record *find_kept(const ls_history *history, size_t count) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (history->validations[middle].step < history->kept_step)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && history->validations[low].step == history->kept_step ? &history->validations[low]
                                                                               : NULL;
}

void ls_write_chart(ls_sink *sink, const ls_history *history, const ls_curves *curves) {
    size_t metrics = curves->cursor.validations ? ls_log_metric_count(history) : 0;
    int margins = ABOVE_PANEL + BELOW_PANEL;
    int height = HEADER + EPOCH_ROW + LOSS_HEIGHT + RATE_HEIGHT + 2 * margins + FOOTER +
                 (metrics ? (int)metrics - 1 : 0) * (METRIC_HEIGHT + margins);
    canvas c = {.sink = sink,
                .history = history,
                .kept = find_kept(history, curves->cursor.validations),
                .last_step = history->step_count ? (double)history->step_count
                                                 : (double)LS_MAX(history->total_steps, 1)};
    ls_sink_print(
        sink,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' role='img' "
        "font-family='Helvetica, Arial, sans-serif' font-size='12' fill='" MUTED "' "
        "stroke-linejoin='round' stroke-linecap='round'>\n"
        "<title>Loss, validation metrics and learning rate by step</title>\n"
        "<rect width='100%%' height='100%%' fill='#fff'/>\n",
        WIDTH, height, WIDTH, height);
    draw_header(&c);
    draw_loss(&c, curves);
    for (size_t metric = 1; metric < metrics; metric++)
        draw_metric(&c, curves, metric);
    draw_learning_rate(&c, &curves->learning_rate);
    draw_text(&c, (LEFT + RIGHT) / 2.0, c.bottom + 40, "middle", "Step");
    ls_sink_print(sink, "</svg>\n");
}
