/* Where the logs of two training runs part. */
#ifndef CLI_DIFF_PARTING_H
#define CLI_DIFF_PARTING_H

#include <jansson.h>

/* The first step at which two runs' metrics.csv differ, in the steps that both have:
 * {"step": 3, "column": "loss", "a": "0.5", "b": "0.6"}. NULL if there is none, or a file is absent. */
json_t *find_parting(const char *run_a, const char *run_b);

#endif
