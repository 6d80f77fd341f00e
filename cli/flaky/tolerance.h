/* A tolerance that a run exceeds no more often than a given rate. docs/flaky.md explains the method.
 *
 * Every candidate is atol = t knee, rtol = t. For each knee a run has one score: the least t that it passes.
 */
#ifndef CLI_FLAKY_TOLERANCE_H
#define CLI_FLAKY_TOLERANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KNEES = 49,    /* from 1e-12 to 1e12, two to a decade */
    OCTAVES = 256, /* of the expected values, from 2^-128 */
    FEWEST_TOLERANCE_RUNS = 40
};

typedef struct run_scores {
    double at[KNEES];
} run_scores;

/* What does not belong to one run. Call observations_init() first. */
typedef struct observations {
    double knees[KNEES];
    uint64_t octaves[OCTAVES];
} observations;

void observations_init(observations *seen);

/* The runs whose index this accepts choose the knee, and the rest then set t. */
static inline bool chooses_knee(size_t run) {
    return run % 4 == 0;
}

/* Adds one finite pair to a run's scores, which start at 0. */
void observe(observations *seen, size_t run, run_scores *scores, double actual, double expected);

typedef enum tolerance_basis {
    BASIS_OBSERVED,     /* the runs alone show the rate */
    BASIS_EXTRAPOLATED, /* from the tail of the scores */
    BASIS_LARGEST_SEEN  /* which is too flat or too thin to extrapolate */
} tolerance_basis;

typedef struct tolerance {
    double atol, rtol; /* rounded up to two digits */
    tolerance_basis basis;
    double proven_rate; /* what the runs alone show of it, with 95% confidence */
    double headroom;    /* how many times the largest error fits into it; NAN if there was none */
} tolerance;

/* There must be FEWEST_TOLERANCE_RUNS or more. `indices` has the index that each was observed with. */
tolerance propose_tolerance(const observations *seen, const run_scores *runs, const size_t *indices,
                            size_t count, double rate, double *scratch);

#endif
