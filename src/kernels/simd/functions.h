/* Transcendental functions of vectors. The polynomials are minimax fits; docs/numerics.md has the errors. */
#ifndef LS_KERNELS_SIMD_FUNCTIONS_H
#define LS_KERNELS_SIMD_FUNCTIONS_H

#include "kernels/simd/vector.h"

/* Adding this rounds to an integer n, and leaves n + 127 in the low bits. */
#define ROUNDING_SHIFT (0x1.8p23F + 127)
#define LOG2_E 1.44269504F

/* Coefficients from the constant up. */
#define POLYNOMIAL(x, coefficients) polynomial(x, coefficients, LS_COUNT(coefficients))

LS_INLINE ls_vf polynomial(ls_vf x, const float *coefficients, size_t count) {
    ls_vf y = ls_vf_set(coefficients[count - 1]);
    LS_UNROLL
    for (size_t i = 2; i <= count; i++)
        y = ls_vf_fma(y, x, ls_vf_set(coefficients[count - i]));
    return y;
}

/* For x up to 88. Results below e^-44 are zero, which keeps subnormals out of what follows. */
LS_INLINE ls_vf vector_exp(ls_vf x) {
    static const float fit[] = {
        1, 1, 0.49999994F, 0.166665211F, 0.0416682623F, 0.0083686728F, 0.00138209935F};
    ls_vf shifted = ls_vf_fma(x, ls_vf_set(LOG2_E), ls_vf_set(ROUNDING_SHIFT));
    ls_vf n = ls_vf_sub(shifted, ls_vf_set(ROUNDING_SHIFT));
    ls_vf r = ls_vf_fnma(n, ls_vf_set(-1.90465430e-9F), ls_vf_fnma(n, ls_vf_set(0.693147182F), x));
    return ls_vf_zero_if_less(x, ls_vf_set(-44), ls_vf_mul(POLYNOMIAL(r, fit), ls_vf_power_of_two(shifted)));
}

/* 1 / (1 + e^x), which is zero for x above 44. */
LS_INLINE ls_vf logistic_of_minus(ls_vf x) {
    ls_vf one = ls_vf_set(1), limit = ls_vf_set(44);
    return ls_vf_zero_if_less(limit, x, ls_vf_div(one, ls_vf_add(one, vector_exp(ls_vf_min(limit, x)))));
}

/* log(1 + x) for x from 0 to 1, as the series of 2 atanh(x / (2 + x)). */
LS_INLINE ls_vf vector_log1p(ls_vf x) {
    static const float series[] = {2,        2.0F / 3,  2.0F / 5,  2.0F / 7,
                                   2.0F / 9, 2.0F / 11, 2.0F / 13, 2.0F / 15};
    ls_vf s = ls_vf_div(x, ls_vf_add(ls_vf_set(2), x));
    return ls_vf_mul(s, POLYNOMIAL(ls_vf_mul(s, s), series));
}

/* For x from -126 to 127. */
LS_INLINE ls_vf vector_exp2(ls_vf x) {
    static const float fit[] = {1, 0.693147004F, 0.240222469F, 0.0555071123F, 0.00967129413F, 0.0013269406F};
    ls_vf shifted = ls_vf_add(x, ls_vf_set(ROUNDING_SHIFT));
    ls_vf r = ls_vf_sub(x, ls_vf_sub(shifted, ls_vf_set(ROUNDING_SHIFT)));
    return ls_vf_mul(POLYNOMIAL(r, fit), ls_vf_power_of_two(shifted));
}

/* Beyond this many deviations the normal distribution's tail and density count as zero. */
#define NORMAL_LIMIT 6.0F

/* erfc(a / sqrt 2) / 2, for a from 0 to NORMAL_LIMIT: its logarithm is nearly a polynomial. */
LS_INLINE ls_vf normal_tail(ls_vf a) {
    static const float fit[] = {-1,
                                -1.15110791F,
                                -0.459177226F,
                                -0.0526097715F,
                                0.00725133019F,
                                -0.000296001352F,
                                -0.000115032373F,
                                2.34607123e-05F,
                                -1.43907664e-06F};
    return vector_exp2(POLYNOMIAL(a, fit));
}

/* The tail minus a times the density, over the same range: a polynomial times exp(-a^2 / 2). */
LS_INLINE ls_vf normal_tail_less_density(ls_vf a) {
    static const float fit[] = {
        0.5F,           -0.79788065F,    0.249931172F,    -0.132563159F,    0.0612454638F,  -0.0244113319F,
        0.00800347514F, -0.00200064038F, 0.000346068817F, -3.60514605e-05F, 1.67887572e-06F};
    return ls_vf_mul(POLYNOMIAL(a, fit), vector_exp2(ls_vf_mul(ls_vf_mul(a, ls_vf_set(-LOG2_E / 2)), a)));
}

LS_INLINE ls_vf vector_tanh(ls_vf x) {
    static const float fit[] = {-0.333332837F, 0.133314848F, -0.0537429973F, 0.0206490625F, -0.00571544282F};
    ls_vf one = ls_vf_set(1), a = ls_vf_min(ls_vf_set(10), ls_vf_abs(x)), square = ls_vf_mul(a, a);
    ls_vf near = ls_vf_fma(ls_vf_mul(POLYNOMIAL(square, fit), square), a, a);
    ls_vf far = ls_vf_sub(one, ls_vf_div(ls_vf_set(2), ls_vf_add(vector_exp(ls_vf_add(a, a)), one)));
    return ls_vf_copy_sign(ls_vf_if_less(a, ls_vf_set(0.625F), near, far), x);
}

#endif
