/* Functions for schedules, losses and initialisation. libm's differ between versions; these never do. */
#ifndef LS_KERNELS_SCALAR_H
#define LS_KERNELS_SCALAR_H

#include "core/random.h"

/* For positive normal numbers; others are returned as NaN. */
double ls_log(double x);

/* cos(pi x), for x from 0 to 1. */
double ls_cos_pi(double x);

/* For x from -700 to 700; others are returned as NaN. */
double ls_exp(double x);

typedef struct ls_turn {
    double cos, sin;
} ls_turn;

/* For angles from 0 to 2^31 radians. */
ls_turn ls_cos_sin(double angle);

double ls_integer_power(double base, uint64_t exponent);

/* Draw number `index` from the standard normal distribution. */
double ls_random_normal(ls_random_key key, uint64_t index);

#endif
