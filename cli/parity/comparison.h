/* Runs pairs until there is a verdict or the budget is spent. */
#ifndef CLI_PARITY_COMPARISON_H
#define CLI_PARITY_COMPARISON_H

#include "parity/plan.h"
#include "parity/ratios.h"
#include "parity/run.h"

typedef struct pair {
    double figures[SIDES][QUANTITIES];
    side first;
} pair;

typedef struct comparison {
    const parity_settings *given;
    parity_plan plan;
    pair *pairs; /* in the order run, without the warm-up */
    size_t count, capacity;
    double *ratios[QUANTITIES]; /* B/A, ascending */
    json_t *differences;        /* as find_differences() makes them; NULL unless both sides have settings */
    bool out_of_time;
    double seconds;
} comparison;

comparison compare_commands(const parity_settings *given);
void comparison_free(comparison *work);

interval comparison_interval(const comparison *work, quantity which);
verdict comparison_verdict(const comparison *work);

#endif
