/* A command, run on many seeds. */
#ifndef CLI_FLAKY_TRIALS_H
#define CLI_FLAKY_TRIALS_H

#include "buffer.h"
#include "check_settings.h"

/* Returns the object that `flaky --json` prints. */
json_t *run_trials(const flaky_settings *given);

/* The same, for people. */
void print_trials(const json_t *result);

#endif
