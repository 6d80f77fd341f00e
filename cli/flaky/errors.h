/* The values that runs report in the file $LOCKSTEP_ERRORS: an actual and an expected one on each line. */
#ifndef CLI_FLAKY_ERRORS_H
#define CLI_FLAKY_ERRORS_H

#include "buffer.h"
#include "flaky/tolerance.h"

#define ERRORS_VARIABLE "LOCKSTEP_ERRORS"

/* Start it zeroed, and call observations_init() on `seen`. */
typedef struct reported_errors {
    observations seen;
    buffer scores, indices; /* of the runs that reported finite values */
    size_t not_finite;      /* runs with a NaN or an infinity on one side only */
    bool malformed;
} reported_errors;

/* Takes in the file of run number `run`, if it wrote one. Warns of the first malformed file. */
void errors_read(reported_errors *all, const char *path, size_t run, uint32_t seed);

/* The `tolerance` of flaky's result: null if nothing was reported. */
json_t *errors_conclude(const reported_errors *all, double rate);

void errors_free(reported_errors *all);

#endif
