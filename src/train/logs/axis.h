/* Round-number axes and their labels. Nothing here uses libm's inexact functions, so a history has one chart
 * on every machine. */
#ifndef LS_TRAIN_LOGS_AXIS_H
#define LS_TRAIN_LOGS_AXIS_H

#include <stddef.h>

typedef struct ls_label {
    char text[32];
} ls_label;

/* Ticks at (first + i) * spacing, for i from 0 to `intervals`. */
typedef struct ls_axis {
    double first, spacing;
    int intervals;
} ls_axis;

/* The least of 1, 2 or 5 times a power of ten that reaches `least`, which is positive. */
double ls_round_spacing(double least);

/* An axis around [low, high] with about `intervals` intervals. If low > high there is nothing to show. */
ls_axis ls_axis_around(double low, double high, int intervals);

static inline double ls_axis_tick(const ls_axis *axis, int index) {
    return (axis->first + index) * axis->spacing;
}

ls_label ls_axis_label(const ls_axis *axis, int index);

/* 12,500 */
ls_label ls_count_label(size_t count);

/* Four significant digits. */
ls_label ls_value_label(double value);

#endif
