#include "kernels/scalar.h"

double ls_cos_pi(double x) {
    /* As the sine of an angle within pi / 2 of zero. */
    double angle = M_PI * (0.5 - x), series = 1;
    for (int term = 24; term >= 2; term -= 2)
        series = 1 - series * (angle * angle) / (term * (term + 1));
    return angle * series;
}

double ls_integer_power(double base, uint64_t exponent) {
    double power = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            power *= base;
        base *= base;
    }
    return power;
}

double ls_random_normal(ls_random_key key, uint64_t index) {
    /* Marsaglia's polar method. The coordinates are odd multiples of 2^-32, so never zero. */
    for (uint32_t draw = 0;; draw++) {
        uint64_t bits = ls_random_bits(key, index, draw);
        double u = ((double)(bits & UINT32_MAX) + 0.5) * 0x1p-31 - 1;
        double v = ((double)(bits >> 32) + 0.5) * 0x1p-31 - 1;
        double radius = u * u + v * v;
        if (radius < 1)
            return u * sqrt(-2 * ls_log(radius) / radius);
    }
}
