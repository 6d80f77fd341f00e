/* An evaluation's result, for people and for programs. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "buffer.h"

#include <lockstep/metrics.h>

/* A table of any classes that occur or are predicted, and then the totals. `before` is NULL, or what
 * metrics_to_json() gave before tuning. */
void print_metrics(const ls_metrics *metrics, const json_t *before);

/* Adds "loss 0.1234, accuracy 56.78%" and so on. */
void add_metrics_line(buffer *out, const ls_metrics *metrics);

/* The caller owns the result. */
json_t *metrics_to_json(const ls_metrics *metrics);

/* JSON has no NaN or infinity: they become null. */
json_t *json_figure(double value);

/* Prints `object` as a line of standard output, and releases it. */
void print_json(json_t *object);

#endif
