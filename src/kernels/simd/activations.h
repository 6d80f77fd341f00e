/* Each activation's value and slope. Every device computes them from this source. */
#ifndef LS_KERNELS_SIMD_ACTIVATIONS_H
#define LS_KERNELS_SIMD_ACTIVATIONS_H

#include "kernels/simd/functions.h"

LS_INLINE ls_vf relu_value(ls_vf x) {
    return ls_vf_max(ls_vf_zero(), x);
}

LS_INLINE ls_vf relu_slope(ls_vf x) {
    return ls_vf_if_less(ls_vf_zero(), x, ls_vf_set(1), ls_vf_zero());
}

/* |x|, or zero where the tail no longer counts. */
LS_INLINE ls_vf normal_distance(ls_vf x) {
    ls_vf a = ls_vf_abs(x);
    return ls_vf_zero_if_less(ls_vf_set(NORMAL_LIMIT), a, a);
}

/* x Phi(x) = max(x, 0) - |x| Phi(-|x|) */
LS_INLINE ls_vf gelu_value(ls_vf x) {
    ls_vf a = normal_distance(x);
    return ls_vf_fnma(a, normal_tail(a), relu_value(x));
}

/* Phi(x) + x phi(x), which at |x| is 1 minus what it is at -|x|. */
LS_INLINE ls_vf gelu_slope(ls_vf x) {
    ls_vf a = ls_vf_min(ls_vf_set(NORMAL_LIMIT), ls_vf_abs(x));
    ls_vf left = ls_vf_zero_if_less(ls_vf_set(NORMAL_LIMIT), ls_vf_abs(x), normal_tail_less_density(a));
    return ls_vf_if_less(x, ls_vf_zero(), left, ls_vf_sub(ls_vf_set(1), left));
}

/* (1 + tanh u) / 2 is the logistic function of 2u = x (LINEAR + CUBIC x^2). */
#define GELU_LINEAR 1.59576912F
#define GELU_CUBIC 0.0713548163F

LS_INLINE ls_vf gelu_tanh_gate(ls_vf x) {
    ls_vf minus_2u =
        ls_vf_mul(x, ls_vf_fnma(ls_vf_mul(x, x), ls_vf_set(GELU_CUBIC), ls_vf_set(-GELU_LINEAR)));
    return logistic_of_minus(minus_2u);
}

LS_INLINE ls_vf gelu_tanh_value(ls_vf x) {
    return ls_vf_mul(x, gelu_tanh_gate(x));
}

/* Taken at -|x|, where the gate is small and 1 - gate loses nothing. */
LS_INLINE ls_vf gelu_tanh_slope(ls_vf x) {
    ls_vf below = ls_vf_copy_sign(x, ls_vf_set(-1)), gate = gelu_tanh_gate(below);
    ls_vf inner = ls_vf_fma(ls_vf_mul(x, x), ls_vf_set(3 * GELU_CUBIC), ls_vf_set(GELU_LINEAR));
    ls_vf left = ls_vf_fma(ls_vf_mul(below, ls_vf_fnma(gate, gate, gate)), inner, gate);
    return ls_vf_if_less(x, ls_vf_zero(), left, ls_vf_sub(ls_vf_set(1), left));
}

LS_INLINE ls_vf tanh_slope(ls_vf x) {
    ls_vf y = vector_tanh(x);
    return ls_vf_fnma(y, y, ls_vf_set(1));
}

LS_INLINE ls_vf sigmoid_value(ls_vf x) {
    return logistic_of_minus(ls_vf_sub(ls_vf_zero(), x));
}

/* This and SiLU's are taken at -|x| too. */
LS_INLINE ls_vf sigmoid_slope(ls_vf x) {
    ls_vf gate = logistic_of_minus(ls_vf_abs(x));
    return ls_vf_fnma(gate, gate, gate);
}

LS_INLINE ls_vf silu_value(ls_vf x) {
    return ls_vf_mul(x, sigmoid_value(x));
}

LS_INLINE ls_vf silu_slope(ls_vf x) {
    ls_vf a = ls_vf_abs(x), gate = logistic_of_minus(a);
    ls_vf left = ls_vf_fnma(a, ls_vf_fnma(gate, gate, gate), gate);
    return ls_vf_if_less(x, ls_vf_zero(), left, ls_vf_sub(ls_vf_set(1), left));
}

#endif
