/* The chart: one SVG file that refers to nothing outside it. */
#ifndef LS_TRAIN_LOGS_CHART_H
#define LS_TRAIN_LOGS_CHART_H

#include "train/logs/curves.h"

/* `curves` is up to date with `history`. Needs the C locale. */
void ls_write_chart(ls_sink *sink, const ls_history *history, const ls_curves *curves);

#endif
