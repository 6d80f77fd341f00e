/* The operations of kernels/simd/portable.h that work lane by lane. A thread is one lane. */
#ifndef LS_DEVICE_CUDA_OPS_LANE_H
#define LS_DEVICE_CUDA_OPS_LANE_H

#include "device/cuda/dialect.h"

typedef float ls_vf;

LS_DEVICE ls_vf ls_vf_set(float x) {
    return x;
}

/* A thread's pointers are to its own lane, and it has one only if that is within the row. */
#define ls_vf_load(p) (*(p))
#define ls_vf_store(p, a) (void)(*(p) = (a))
#define ls_vf_load_tail(p, n) ((void)(n), *(p))
#define ls_vf_store_tail(p, a, n) ((void)(n), ls_vf_store(p, a))
#define ls_vf_blend_tail(first, rest, n) ((void)(rest), (void)(n), (first))

LS_DEVICE ls_vf ls_vf_add(ls_vf a, ls_vf b) {
    return a + b;
}

LS_DEVICE ls_vf ls_vf_sub(ls_vf a, ls_vf b) {
    return a - b;
}

LS_DEVICE ls_vf ls_vf_mul(ls_vf a, ls_vf b) {
    return a * b;
}

LS_DEVICE ls_vf ls_vf_div(ls_vf a, ls_vf b) {
    return a / b;
}

LS_DEVICE ls_vf ls_vf_sqrt(ls_vf a) {
    return sqrtf(a);
}

LS_DEVICE ls_vf ls_vf_fma(ls_vf a, ls_vf b, ls_vf c) {
    return fmaf(a, b, c);
}

LS_DEVICE ls_vf ls_vf_fnma(ls_vf a, ls_vf b, ls_vf c) {
    return fmaf(-a, b, c);
}

/* Not fmaxf and fminf, which drop a NaN and order the zeros. */
LS_DEVICE ls_vf ls_vf_max(ls_vf a, ls_vf b) {
    return a > b ? a : b;
}

LS_DEVICE ls_vf ls_vf_min(ls_vf a, ls_vf b) {
    return a < b ? a : b;
}

LS_DEVICE ls_vf ls_vf_abs(ls_vf a) {
    return fabsf(a);
}

LS_DEVICE ls_vf ls_vf_copy_sign(ls_vf magnitude, ls_vf sign) {
    return copysignf(magnitude, sign);
}

LS_DEVICE ls_vf ls_vf_if_less(ls_vf a, ls_vf b, ls_vf yes, ls_vf no) {
    return a < b ? yes : no;
}

LS_DEVICE ls_vf ls_vf_zero_if_less(ls_vf a, ls_vf b, ls_vf x) {
    return a < b ? 0 : x;
}

LS_DEVICE ls_vf ls_vf_power_of_two(ls_vf shifted) {
    return ls_float_from_bits(ls_float_bits(shifted) << 23);
}

#endif
