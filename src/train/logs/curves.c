#include "train/logs/curves.h"

#include "core/memory.h"

#include <float.h>
#include <math.h>

enum {
    TREND_REACH = 32, /* the trend looks this fraction of the run each way */
    SPIKE_SHARE = 50, /* at most one bin in so many is a spike, */
    SPIKE_FACTOR = 4  /* and the highest is this many times any other bin */
};

static void absorb(ls_bin *bin, const ls_bin *next) {
    bin->last_step = next->last_step;
    bin->count += next->count;
    bin->finite += next->finite;
    bin->low = LS_MIN(bin->low, next->low);
    bin->high = LS_MAX(bin->high, next->high);
    bin->sum += next->sum;
}

static void add_value(ls_curve *curve, size_t step, double value) {
    /* Within a float's range, no sum or difference of the chart's can overflow. */
    ls_bin bin = fabs(value) <= FLT_MAX ? (ls_bin){step, step, 1, 1, value, value, value}
                                        : (ls_bin){step, step, 1, 0, INFINITY, -INFINITY, 0};
    if (curve->count && curve->bins[curve->count - 1].count < (size_t)1 << curve->merges) {
        absorb(&curve->bins[curve->count - 1], &bin);
        return;
    }
    if (curve->count == LS_CURVE_BINS) {
        curve->count /= 2;
        curve->merges++;
        for (size_t i = 0; i < curve->count; i++) {
            curve->bins[i] = curve->bins[2 * i];
            absorb(&curve->bins[i], &curve->bins[2 * i + 1]);
        }
    }
    curve->bins[curve->count++] = bin;
}

void ls_curves_update(ls_curves *curves, const ls_history *history) {
    ls_log_cursor *at = &curves->cursor;
    size_t metrics = ls_log_metric_count(history);
    while (at->steps < history->step_count) {
        const ls_step_record *record = &history->steps[at->steps];
        const ls_validation_record *validation = ls_log_advance(at, history);
        add_value(&curves->loss, at->steps, record->loss);
        add_value(&curves->learning_rate, at->steps, record->learning_rate);
        for (size_t i = 0; validation && i < metrics; i++)
            add_value(&curves->metrics[i], at->steps, validation->values[i]);
    }
}

/* A line fitted to the neighbours, the nearer weighing more. Unlike a moving average it does not lag, and
 * does not flatten at the ends. */
double ls_curve_trend(const ls_curve *curve, size_t index, double ceiling) {
    size_t reach = curve->count / TREND_REACH + 3;
    double w = 0, wx = 0, wy = 0, wxx = 0, wxy = 0, low = INFINITY, high = -INFINITY;
    for (size_t i = index > reach ? index - reach : 0; i < LS_MIN(index + reach + 1, curve->count); i++) {
        const ls_bin *bin = &curve->bins[i];
        if (!bin->finite)
            continue;
        double x = (double)i - (double)index, y = LS_MIN(ls_bin_mean(bin), ceiling);
        double weight = ((double)reach + 1 - fabs(x)) * (double)bin->finite;
        w += weight;
        wx += weight * x;
        wy += weight * y;
        wxx += weight * x * x;
        wxy += weight * x * y;
        low = LS_MIN(low, y);
        high = LS_MAX(high, y);
    }
    double spread = w * wxx - wx * wx;
    double fitted = spread > 0 ? (wy * wxx - wx * wxy) / spread : wy / w;
    return LS_MAX(low, LS_MIN(fitted, high));
}

double ls_curve_ceiling(const ls_curve *curve) {
    double highest[LS_CURVE_BINS / SPIKE_SHARE + 2]; /* descending */
    for (size_t rank = 0; rank < LS_COUNT(highest); rank++)
        highest[rank] = -INFINITY;
    for (size_t i = 0; i < curve->count; i++) {
        double value = curve->bins[i].high;
        for (size_t rank = 0; rank < LS_COUNT(highest); rank++) {
            double lesser = LS_MIN(value, highest[rank]);
            highest[rank] = LS_MAX(value, highest[rank]);
            value = lesser;
        }
    }
    /* The first steps of a run are high by nature, and are no spike. */
    double start = curve->count ? curve->bins[0].high : 0;
    double usual = LS_MAX(highest[curve->count / SPIKE_SHARE + 1], start);
    return usual > 0 && highest[0] > SPIKE_FACTOR * usual ? 1.2 * usual : highest[0];
}
