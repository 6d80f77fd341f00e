/* Functions for schedules, losses and initialisation. libm's differ between versions; these never do.
 * The inline ones are a GPU's too. */
#ifndef LS_KERNELS_SCALAR_H
#define LS_KERNELS_SCALAR_H

#include "core/random.h"
#include "kernels/exact.h"

#include <float.h>
#include <math.h>

/* For positive normal numbers; others are returned as NaN. */
static inline double ls_log(double x) {
    if (!(x >= DBL_MIN && x < ls_power_of_two(1023)))
        return NAN;
    int exponent = (int)(ls_double_bits(x) >> 52) - 1023;
    double m = x * ls_power_of_two(-exponent);
    if (m > M_SQRT2) {
        m /= 2;
        exponent++;
    }
    /* log m = 2 atanh s, and |s| < 0.172. */
    double s = (m - 1) / (m + 1), series = 0;
    for (int term = 23; term >= 3; term -= 2)
        series = (series + 1.0 / term) * (s * s);
    return fma((double)exponent, M_LN2, fma(2 * s, series, 2 * s));
}

/* cos(pi x), for x from 0 to 1. */
double ls_cos_pi(double x);

/* What M_LN2 and M_PI_2 lack. */
#define LS_LN2_REST 0x1.abc9e3b39803fp-56
#define LS_PI_2_REST 0x1.1a62633145c07p-54

/* For x from -700 to 700; others are returned as NaN. */
static inline double ls_exp(double x) {
    if (!(fabs(x) <= 700))
        return NAN;
    double twos = rint(x * M_LOG2E), rest = fma(-twos, LS_LN2_REST, fma(-twos, M_LN2, x)), series = 1;
    for (int term = 14; term >= 1; term--)
        series = 1 + series * rest / term;
    return series * ls_power_of_two((int)twos);
}

typedef struct ls_turn {
    double cos, sin;
} ls_turn;

/* For angles from 0 to 2^31 radians. */
static inline ls_turn ls_cos_sin(double angle) {
    /* 1 / (n (n + 1)) for n from 1: the ratios of the two series' terms, in turn. */
    static const double ratios[] = {1.0 / 2,   1.0 / 6,   1.0 / 12,  1.0 / 20,  1.0 / 30,  1.0 / 42,
                                    1.0 / 56,  1.0 / 72,  1.0 / 90,  1.0 / 110, 1.0 / 132, 1.0 / 156,
                                    1.0 / 182, 1.0 / 210, 1.0 / 240, 1.0 / 272};
    double quarters = rint(angle * M_2_PI),
           rest = fma(-quarters, LS_PI_2_REST, fma(-quarters, M_PI_2, angle));
    ls_turn turn = {1, 1};
    for (size_t i = sizeof ratios / sizeof *ratios; i > 0; i -= 2) {
        turn.cos = 1 - turn.cos * (rest * rest * ratios[i - 2]);
        turn.sin = 1 - turn.sin * (rest * rest * ratios[i - 1]);
    }
    turn.sin *= rest;
    ls_turn quarter_on = {-turn.sin, turn.cos};
    if ((uint64_t)quarters & 1)
        turn = quarter_on;
    ls_turn opposite = {-turn.cos, -turn.sin};
    return (uint64_t)quarters & 2 ? opposite : turn;
}

double ls_integer_power(double base, uint64_t exponent);

/* Draw number `index` from the standard normal distribution. */
double ls_random_normal(ls_random_key key, uint64_t index);

#endif
