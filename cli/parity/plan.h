/* A comparison's margins and budget, from its flags. */
#ifndef CLI_PARITY_PLAN_H
#define CLI_PARITY_PLAN_H

#include "parity/settings.h"

typedef struct parity_plan {
    double margin, memory_margin; /* the second is NaN if memory is only reported */
    double confidence;
    double max_seconds; /* may be infinite */
    size_t max_pairs;
    bool stops_when_decided;
} parity_plan;

/* Ends the command if a flag's value makes no sense. */
parity_plan plan_comparison(const parity_settings *given);

#endif
