/* An evaluation's result, for people and for programs. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "buffer.h"

#include <lockstep/metrics.h>

/* A table of the classes that occur or are predicted, and then the totals. */
void print_metrics(const ls_metrics *metrics);

/* The caller owns the result. */
json_t *metrics_to_json(const ls_metrics *metrics);

/* JSON has no NaN or infinity: they become null. */
json_t *json_figure(double value);

/* Prints `object` as a line of standard output, and releases it. */
void print_json(json_t *object);

#endif
