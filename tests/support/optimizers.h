/* The optimizers in double precision, one element at a time, and a case of each of their forms. */
#ifndef LS_TEST_OPTIMIZERS_H
#define LS_TEST_OPTIMIZERS_H

#include "support/numbers.h"

#include <lockstep/optimizer.h>

typedef struct optimizer_case {
    const char *name;
    ls_optimizer_options options;
} optimizer_case;

enum {
    OPTIMIZER_CASES = 11
};

optimizer_case optimizer_case_at(size_t index);

/* The arrays are guarded. */
typedef struct oracle_tensor {
    size_t count;
    int steps;
    double *weights, *first, *second, *direction;
} oracle_tensor;

oracle_tensor oracle_tensor_of(const float *weights, size_t count);

void oracle_step(oracle_tensor *tensor, const optimizer_case *optimizer, const float *gradient,
                 double rescale, double rate, double decay);

/* Every weight is within what a rounding or two at each of the steps could add up to. */
void assert_follows_oracle(const float *weights, const oracle_tensor *tensor, const char *what);

#endif
