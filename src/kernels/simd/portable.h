/* The vector operations in plain C. This file defines what each means on every instruction set. */
#ifndef LS_KERNELS_SIMD_PORTABLE_H
#define LS_KERNELS_SIMD_PORTABLE_H

#include "kernels/narrow.h"

#include <math.h>

#define LS_ISA_NAME "portable"

typedef struct ls_vf {
    float lane[LS_LANES];
} ls_vf;

typedef struct ls_vu {
    uint32_t lane[LS_LANES];
} ls_vu;

/* Exact sums. They may wrap while the grid is too fine, and are then discarded, so they are unsigned. */
typedef struct ls_vl {
    uint64_t lane[LS_LANES];
} ls_vl;

/* Returns a vector whose lane i is `expression`. */
#define LS_RETURN_LANES(type, expression)                                                                    \
    type result;                                                                                             \
    LS_KEEP_LOOP for (size_t i = 0; i < LS_LANES; i++) result.lane[i] = (expression);                        \
    return result

/* Compilers vectorise these loops only if they have not unrolled them first. */
#if defined(__clang__)
#define LS_KEEP_LOOP
#else
#define LS_KEEP_LOOP _Pragma("GCC unroll 2")
#endif

static inline ls_vf ls_vf_set(float x) {
    LS_RETURN_LANES(ls_vf, x);
}

static inline ls_vf ls_vf_load(const float *p) {
    LS_RETURN_LANES(ls_vf, p[i]);
}

static inline void ls_vf_store(float *p, ls_vf a) {
    memcpy(p, a.lane, sizeof a.lane);
}

/* A store to an aligned line that will not be read soon. ls_stream_fence() orders it before later stores. */
static inline void ls_vf_stream(float *p, ls_vf a) {
    ls_vf_store(p, a);
}

static inline void ls_stream_fence(void) {
}

/* The tail operations touch only the first n lanes' memory, for n below 16. */
static inline ls_vf ls_vf_load_tail(const float *p, size_t n) {
    ls_vf result = ls_vf_set(0);
    memcpy(result.lane, p, n * sizeof *p);
    return result;
}

static inline void ls_vf_store_tail(float *p, ls_vf a, size_t n) {
    memcpy(p, a.lane, n * sizeof *p);
}

static inline ls_vf ls_vf_blend_tail(ls_vf first, ls_vf rest, size_t n) {
    LS_RETURN_LANES(ls_vf, i < n ? first.lane[i] : rest.lane[i]);
}

static inline ls_vf ls_vf_load_bf16(const uint16_t *p) {
    LS_RETURN_LANES(ls_vf, ls_from_bf16(p[i]));
}

static inline void ls_vf_store_bf16(uint16_t *p, ls_vf a) {
    for (size_t i = 0; i < LS_LANES; i++)
        p[i] = ls_to_bf16(a.lane[i]);
}

static inline ls_vf ls_vf_round_bf16(ls_vf a) {
    LS_RETURN_LANES(ls_vf, ls_from_bf16(ls_to_bf16(a.lane[i])));
}

static inline ls_vf ls_vf_load_f16(const uint16_t *p) {
    LS_RETURN_LANES(ls_vf, ls_from_f16(p[i]));
}

static inline void ls_vf_store_f16(uint16_t *p, ls_vf a) {
    for (size_t i = 0; i < LS_LANES; i++)
        p[i] = ls_to_f16(a.lane[i]);
}

static inline ls_vf ls_vf_round_f16(ls_vf a) {
    LS_RETURN_LANES(ls_vf, ls_from_f16(ls_to_f16(a.lane[i])));
}

static inline ls_vf ls_vf_add(ls_vf a, ls_vf b) {
    LS_RETURN_LANES(ls_vf, a.lane[i] + b.lane[i]);
}

static inline ls_vf ls_vf_sub(ls_vf a, ls_vf b) {
    LS_RETURN_LANES(ls_vf, a.lane[i] - b.lane[i]);
}

static inline ls_vf ls_vf_mul(ls_vf a, ls_vf b) {
    LS_RETURN_LANES(ls_vf, a.lane[i] * b.lane[i]);
}

static inline ls_vf ls_vf_div(ls_vf a, ls_vf b) {
    LS_RETURN_LANES(ls_vf, a.lane[i] / b.lane[i]);
}

static inline ls_vf ls_vf_sqrt(ls_vf a) {
    LS_RETURN_LANES(ls_vf, sqrtf(a.lane[i]));
}

/* a b + c */
static inline ls_vf ls_vf_fma(ls_vf a, ls_vf b, ls_vf c) {
    LS_RETURN_LANES(ls_vf, fmaf(a.lane[i], b.lane[i], c.lane[i]));
}

/* *a b + sum: one step of a product's chains. */
static inline ls_vf ls_vf_chain(ls_vf sum, const float *a, ls_vf b) {
    return ls_vf_fma(ls_vf_set(*a), b, sum);
}

/* c - a b */
static inline ls_vf ls_vf_fnma(ls_vf a, ls_vf b, ls_vf c) {
    LS_RETURN_LANES(ls_vf, fmaf(-a.lane[i], b.lane[i], c.lane[i]));
}

/* These two give b if either is NaN. */
static inline ls_vf ls_vf_max(ls_vf a, ls_vf b) {
    LS_RETURN_LANES(ls_vf, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]);
}

static inline ls_vf ls_vf_min(ls_vf a, ls_vf b) {
    LS_RETURN_LANES(ls_vf, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]);
}

static inline ls_vf ls_vf_abs(ls_vf a) {
    LS_RETURN_LANES(ls_vf, fabsf(a.lane[i]));
}

static inline ls_vf ls_vf_copy_sign(ls_vf magnitude, ls_vf sign) {
    LS_RETURN_LANES(ls_vf, copysignf(magnitude.lane[i], sign.lane[i]));
}

static inline ls_vf ls_vf_if_less(ls_vf a, ls_vf b, ls_vf yes, ls_vf no) {
    LS_RETURN_LANES(ls_vf, a.lane[i] < b.lane[i] ? yes.lane[i] : no.lane[i]);
}

static inline ls_vf ls_vf_zero_if_less(ls_vf a, ls_vf b, ls_vf x) {
    LS_RETURN_LANES(ls_vf, a.lane[i] < b.lane[i] ? 0 : x.lane[i]);
}

static inline ls_vf ls_vf_zero_if_bits_below(const uint16_t *bits, uint32_t threshold, ls_vf x) {
    LS_RETURN_LANES(ls_vf, bits[i] < threshold ? 0 : x.lane[i]);
}

/* 2^n, where `shifted` holds n + 127 in the low bits of its significand. */
static inline ls_vf ls_vf_power_of_two(ls_vf shifted) {
    LS_RETURN_LANES(ls_vf, ls_float_from_bits(ls_float_bits(shifted.lane[i]) << 23));
}

/* The fixed tree: lane i takes in lane i + 8, then i + 4, i + 2 and i + 1. */
static inline float ls_vf_sum(ls_vf a) {
    for (size_t half = LS_LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            a.lane[i] += a.lane[i + half];
    return a.lane[0];
}

static inline float ls_vf_largest(ls_vf a) {
    for (size_t half = LS_LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            a.lane[i] = a.lane[i] > a.lane[i + half] ? a.lane[i] : a.lane[i + half];
    return a.lane[0];
}

/* Row j of `to`, 16 wide, becomes column j of `from`, for j below 8. */
static inline void ls_transpose_16x8(float *to, const float *from, size_t from_row) {
    for (size_t j = 0; j < 8; j++)
        for (size_t i = 0; i < LS_LANES; i++)
            to[j * LS_LANES + i] = from[i * from_row + j];
}

static inline ls_vl ls_vl_set(uint64_t x) {
    LS_RETURN_LANES(ls_vl, x);
}

static inline ls_vl ls_vl_load(const int64_t *p) {
    LS_RETURN_LANES(ls_vl, (uint64_t)p[i]);
}

static inline void ls_vl_store(int64_t *p, ls_vl a) {
    memcpy(p, a.lane, sizeof a.lane);
}

static inline ls_vl ls_vl_add(ls_vl a, ls_vl b) {
    LS_RETURN_LANES(ls_vl, a.lane[i] + b.lane[i]);
}

/* Each of 16 floats in units of the grid, plus the bits of its magic constant. */
static inline ls_vl ls_vl_biased_units(const float *x, ls_grid grid) {
    LS_RETURN_LANES(ls_vl, ls_double_bits((double)x[i] + grid.magic));
}

/* Each sum times the grid's unit, rounded once. */
static inline ls_vf ls_vl_to_floats(ls_vl sums, ls_grid grid) {
    LS_RETURN_LANES(ls_vf, (float)(int64_t)sums.lane[i] * (float)grid.unit);
}

/* The running maximum of magnitudes, compared as integers so that NaN is the largest. */
typedef uint32_t ls_peak;

static inline ls_peak ls_peak_zero(void) {
    return 0;
}

static inline ls_peak ls_peak_update(ls_peak peak, ls_vf x) {
    for (size_t i = 0; i < LS_LANES; i++)
        peak = LS_MAX(peak, ls_float_bits(x.lane[i]) & INT32_MAX);
    return peak;
}

static inline uint32_t ls_peak_bits(ls_peak peak) {
    return peak;
}

static inline ls_vu ls_vu_set(uint32_t x) {
    LS_RETURN_LANES(ls_vu, x);
}

static inline ls_vu ls_vu_count_from(uint32_t first) {
    LS_RETURN_LANES(ls_vu, first + (uint32_t)i);
}

static inline ls_vu ls_vu_xor(ls_vu a, ls_vu b) {
    LS_RETURN_LANES(ls_vu, a.lane[i] ^ b.lane[i]);
}

/* Returns the low words of the 64-bit products. */
static inline ls_vu ls_vu_multiply_wide(ls_vu a, uint32_t factor, ls_vu *high) {
    for (size_t i = 0; i < LS_LANES; i++)
        high->lane[i] = (uint32_t)((uint64_t)a.lane[i] * factor >> 32);
    LS_RETURN_LANES(ls_vu, a.lane[i] * factor);
}

/* 32 values: each lane's low half, then its high half. */
static inline void ls_vu_store_halves(uint16_t *p, ls_vu a) {
    for (size_t i = 0; i < LS_LANES; i++) {
        p[2 * i] = (uint16_t)a.lane[i];
        p[2 * i + 1] = (uint16_t)(a.lane[i] >> 16);
    }
}

#endif
