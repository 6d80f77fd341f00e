/* What the chart draws: each series of a history, condensed to a fixed size as it grows. */
#ifndef LS_TRAIN_LOGS_CURVES_H
#define LS_TRAIN_LOGS_CURVES_H

#include "train/logs/records.h"

enum {
    LS_CURVE_BINS = 640 /* even, and about the plot's width in pixels */
};

/* Consecutive values. The extremes keep a spike of one step in sight. */
typedef struct ls_bin {
    size_t first_step, last_step;
    size_t count, finite; /* the rest describes the finite values */
    double low, high, sum;
} ls_bin;

/* When the bins are full, they merge in pairs. */
typedef struct ls_curve {
    size_t count;
    unsigned merges;
    ls_bin bins[LS_CURVE_BINS];
} ls_curve;

/* All zeros is empty. */
typedef struct ls_curves {
    ls_log_cursor cursor;
    ls_curve loss, learning_rate, metrics[LS_MAX_METRICS];
} ls_curves;

/* Takes in what is new in `history`. The result does not depend on how often this is called. */
void ls_curves_update(ls_curves *curves, const ls_history *history);

static inline double ls_bin_step(const ls_bin *bin) {
    return ((double)bin->first_step + (double)bin->last_step) / 2;
}

static inline double ls_bin_mean(const ls_bin *bin) {
    return bin->sum / (double)bin->finite;
}

/* The trend at a bin that has a finite value. Bins count as no higher than `ceiling`. */
double ls_curve_trend(const ls_curve *curve, size_t index, double ceiling);

/* The highest value, unless a few spikes would flatten the rest: then a level just above the rest. */
double ls_curve_ceiling(const ls_curve *curve);

#endif
