/* The vector operations of portable.h, on sets of four NEON registers. It needs only Armv8.0. */
#ifndef LS_KERNELS_SIMD_NEON_H
#define LS_KERNELS_SIMD_NEON_H

#include <arm_neon.h>

#define LS_ISA_NAME "neon"
#define LS_INT8_HEADER "kernels/simd/int8_neon.h"

typedef struct ls_vf {
    float32x4_t q0, q1, q2, q3;
} ls_vf;

typedef struct ls_vu {
    uint32x4_t q0, q1, q2, q3;
} ls_vu;

typedef struct quarter_sums {
    int64x2_t lo, hi;
} quarter_sums;

typedef struct ls_vl {
    quarter_sums q0, q1, q2, q3;
} ls_vl;

/* A function's results for each quarter of one, two or three vectors, or of 16 elements in memory. */
#define MAP1(f, a) f((a).q0), f((a).q1), f((a).q2), f((a).q3)
#define MAP2(f, a, b) f((a).q0, (b).q0), f((a).q1, (b).q1), f((a).q2, (b).q2), f((a).q3, (b).q3)
#define MAP3(f, a, b, c)                                                                                     \
    f((a).q0, (b).q0, (c).q0), f((a).q1, (b).q1, (c).q1), f((a).q2, (b).q2, (c).q2), f((a).q3, (b).q3, (c).q3)
#define LOAD_EACH(f, p) f(p), f((p) + 4), f((p) + 8), f((p) + 12)
#define STORE_EACH(f, p, a) f(p, (a).q0), f((p) + 4, (a).q1), f((p) + 8, (a).q2), f((p) + 12, (a).q3)

LS_INLINE ls_vf ls_vf_set(float x) {
    float32x4_t all = vdupq_n_f32(x);
    return (ls_vf){all, all, all, all};
}

LS_INLINE ls_vu ls_vu_set(uint32_t x) {
    uint32x4_t all = vdupq_n_u32(x);
    return (ls_vu){all, all, all, all};
}

LS_INLINE ls_vu ls_vu_count_from(uint32_t first) {
    const ls_vu lanes = {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}, {12, 13, 14, 15}},
                base = ls_vu_set(first);
    return (ls_vu){MAP2(vaddq_u32, base, lanes)};
}

LS_INLINE ls_vf ls_vf_load(const float *p) {
    return (ls_vf){LOAD_EACH(vld1q_f32, p)};
}

LS_INLINE void ls_vf_store(float *p, ls_vf a) {
    STORE_EACH(vst1q_f32, p, a);
}

/* Arm's cores notice runs of whole lines by themselves, and stop reading them in first. */
LS_INLINE void ls_vf_stream(float *p, ls_vf a) {
    ls_vf_store(p, a);
}

LS_INLINE void ls_stream_fence(void) {
}

/* For n below 4. NEON has no masks, and a call to memcpy would make the caller spill its vectors. */
LS_INLINE float32x4_t load_few(const float *p, size_t n) {
    const float32x2_t zero = vdup_n_f32(0);
    float32x2_t odd = n & 1 ? vld1_lane_f32(p + n - 1, zero, 0) : zero;
    return n & 2 ? vcombine_f32(vld1_f32(p), odd) : vcombine_f32(odd, zero);
}

LS_INLINE ls_vf ls_vf_load_tail(const float *p, size_t n) {
    const float32x4_t zero = vdupq_n_f32(0), last = load_few(p + (n & 12), n & 3);
    if (n < 4)
        return (ls_vf){last, zero, zero, zero};
    if (n < 8)
        return (ls_vf){vld1q_f32(p), last, zero, zero};
    if (n < 12)
        return (ls_vf){vld1q_f32(p), vld1q_f32(p + 4), last, zero};
    return (ls_vf){vld1q_f32(p), vld1q_f32(p + 4), vld1q_f32(p + 8), last};
}

LS_INLINE void ls_vf_store_tail(float *p, ls_vf a, size_t n) {
    if (n & 8) {
        vst1q_f32(p, a.q0);
        vst1q_f32(p + 4, a.q1);
        a.q0 = a.q2;
        a.q1 = a.q3;
    }
    if (n & 4) {
        vst1q_f32(p + (n & 8), a.q0);
        a.q0 = a.q1;
    }
    if (n & 2) {
        vst1_f32(p + (n & 12), vget_low_f32(a.q0));
        a.q0 = vextq_f32(a.q0, a.q0, 2);
    }
    if (n & 1)
        vst1q_lane_f32(p + n - 1, a.q0, 0);
}

LS_INLINE ls_vf choose(ls_vu mask, ls_vf yes, ls_vf no) {
    return (ls_vf){MAP3(vbslq_f32, mask, yes, no)};
}

LS_INLINE float32x4_t clear_quarter(uint32x4_t mask, float32x4_t x) {
    return vreinterpretq_f32_u32(vbicq_u32(vreinterpretq_u32_f32(x), mask));
}

LS_INLINE ls_vu bits_below(ls_vu a, uint32_t limit) {
    ls_vu all = ls_vu_set(limit);
    return (ls_vu){MAP2(vcltq_u32, a, all)};
}

LS_INLINE ls_vf ls_vf_blend_tail(ls_vf first, ls_vf rest, size_t n) {
    return choose(bits_below(ls_vu_count_from(0), (uint32_t)n), first, rest);
}

/* In the high half of each lane. */
LS_INLINE uint32x4_t quarter_to_bf16(float32x4_t a) {
    uint32x4_t bits = vreinterpretq_u32_f32(a), odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    uint32x4_t rounded = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7FFF)));
    return vbslq_u32(vceqq_f32(a, a), rounded, vorrq_u32(bits, vdupq_n_u32(0x400000)));
}

LS_INLINE float32x4_t load_bf16_quarter(const uint16_t *p) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(p), 16));
}

LS_INLINE void store_bf16_quarter(uint16_t *p, float32x4_t a) {
    vst1_u16(p, vshrn_n_u32(quarter_to_bf16(a), 16));
}

LS_INLINE float32x4_t round_bf16_quarter(float32x4_t a) {
    return vreinterpretq_f32_u32(vandq_u32(quarter_to_bf16(a), vdupq_n_u32(0xFFFF0000)));
}

LS_INLINE ls_vf ls_vf_load_bf16(const uint16_t *p) {
    return (ls_vf){LOAD_EACH(load_bf16_quarter, p)};
}

LS_INLINE void ls_vf_store_bf16(uint16_t *p, ls_vf a) {
    STORE_EACH(store_bf16_quarter, p, a);
}

LS_INLINE ls_vf ls_vf_round_bf16(ls_vf a) {
    return (ls_vf){MAP1(round_bf16_quarter, a)};
}

LS_INLINE float32x4_t load_f16_quarter(const uint16_t *p) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

LS_INLINE void store_f16_quarter(uint16_t *p, float32x4_t a) {
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(a)));
}

LS_INLINE float32x4_t round_f16_quarter(float32x4_t a) {
    return vcvt_f32_f16(vcvt_f16_f32(a));
}

LS_INLINE ls_vf ls_vf_load_f16(const uint16_t *p) {
    return (ls_vf){LOAD_EACH(load_f16_quarter, p)};
}

LS_INLINE void ls_vf_store_f16(uint16_t *p, ls_vf a) {
    STORE_EACH(store_f16_quarter, p, a);
}

LS_INLINE ls_vf ls_vf_round_f16(ls_vf a) {
    return (ls_vf){MAP1(round_f16_quarter, a)};
}

LS_INLINE ls_vf ls_vf_add(ls_vf a, ls_vf b) {
    return (ls_vf){MAP2(vaddq_f32, a, b)};
}

LS_INLINE ls_vf ls_vf_sub(ls_vf a, ls_vf b) {
    return (ls_vf){MAP2(vsubq_f32, a, b)};
}

LS_INLINE ls_vf ls_vf_mul(ls_vf a, ls_vf b) {
    return (ls_vf){MAP2(vmulq_f32, a, b)};
}

LS_INLINE ls_vf ls_vf_div(ls_vf a, ls_vf b) {
    return (ls_vf){MAP2(vdivq_f32, a, b)};
}

LS_INLINE ls_vf ls_vf_sqrt(ls_vf a) {
    return (ls_vf){MAP1(vsqrtq_f32, a)};
}

LS_INLINE ls_vf ls_vf_fma(ls_vf a, ls_vf b, ls_vf c) {
    return (ls_vf){MAP3(vfmaq_f32, c, a, b)};
}

/* A tile needs 29 of the 32 registers. Given intrinsics, compilers load several steps ahead and spill. */
LS_INLINE ls_vf ls_vf_chain(ls_vf sum, const float *a, ls_vf b) {
    __asm__ volatile("fmla %0.4s, %5.4s, %4.s[0]\n\t"
                     "fmla %1.4s, %6.4s, %4.s[0]\n\t"
                     "fmla %2.4s, %7.4s, %4.s[0]\n\t"
                     "fmla %3.4s, %8.4s, %4.s[0]"
                     : "+w"(sum.q0), "+w"(sum.q1), "+w"(sum.q2), "+w"(sum.q3)
                     : "w"(*a), "w"(b.q0), "w"(b.q1), "w"(b.q2), "w"(b.q3));
    return sum;
}

LS_INLINE ls_vf ls_vf_fnma(ls_vf a, ls_vf b, ls_vf c) {
    return (ls_vf){MAP3(vfmsq_f32, c, a, b)};
}

LS_INLINE ls_vu less(ls_vf a, ls_vf b) {
    return (ls_vu){MAP2(vcltq_f32, a, b)};
}

/* Not FMAX and FMIN, which have other rules for NaN and for zeros of opposite sign. */
LS_INLINE ls_vf ls_vf_max(ls_vf a, ls_vf b) {
    return choose(less(b, a), a, b);
}

LS_INLINE ls_vf ls_vf_min(ls_vf a, ls_vf b) {
    return choose(less(a, b), a, b);
}

LS_INLINE ls_vf ls_vf_abs(ls_vf a) {
    return (ls_vf){MAP1(vabsq_f32, a)};
}

LS_INLINE ls_vf ls_vf_copy_sign(ls_vf magnitude, ls_vf sign) {
    return choose(ls_vu_set(INT32_MAX), magnitude, sign);
}

LS_INLINE ls_vf ls_vf_if_less(ls_vf a, ls_vf b, ls_vf yes, ls_vf no) {
    return choose(less(a, b), yes, no);
}

LS_INLINE ls_vf ls_vf_zero_if_less(ls_vf a, ls_vf b, ls_vf x) {
    ls_vu mask = less(a, b);
    return (ls_vf){MAP2(clear_quarter, mask, x)};
}

LS_INLINE uint32x4_t load_halves_quarter(const uint16_t *p) {
    return vmovl_u16(vld1_u16(p));
}

LS_INLINE ls_vf ls_vf_zero_if_bits_below(const uint16_t *bits, uint32_t threshold, ls_vf x) {
    ls_vu mask = bits_below((ls_vu){LOAD_EACH(load_halves_quarter, bits)}, threshold);
    return (ls_vf){MAP2(clear_quarter, mask, x)};
}

LS_INLINE float32x4_t power_of_two_quarter(float32x4_t shifted) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(shifted), 23));
}

LS_INLINE ls_vf ls_vf_power_of_two(ls_vf shifted) {
    return (ls_vf){MAP1(power_of_two_quarter, shifted)};
}

/* Not vaddvq_f32(), which adds neighbours first. */
LS_INLINE float ls_vf_sum(ls_vf a) {
    float32x4_t four = vaddq_f32(vaddq_f32(a.q0, a.q2), vaddq_f32(a.q1, a.q3));
    return vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)));
}

LS_INLINE float32x4_t max_quarter(float32x4_t a, float32x4_t b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

LS_INLINE float ls_vf_largest(ls_vf a) {
    float32x4_t four = max_quarter(max_quarter(a.q0, a.q2), max_quarter(a.q1, a.q3));
    float32x4_t two = max_quarter(four, vextq_f32(four, four, 2));
    return vgetq_lane_f32(max_quarter(two, vrev64q_f32(two)), 0);
}

LS_INLINE void transpose_4x4(float *to, const float *from, size_t from_row) {
    float32x4_t row0 = vld1q_f32(from), row1 = vld1q_f32(from + from_row);
    float32x4_t row2 = vld1q_f32(from + 2 * from_row), row3 = vld1q_f32(from + 3 * from_row);
    float32x4_t low02 = vzip1q_f32(row0, row2), low13 = vzip1q_f32(row1, row3);
    float32x4_t high02 = vzip2q_f32(row0, row2), high13 = vzip2q_f32(row1, row3);
    vst1q_f32(to, vzip1q_f32(low02, low13));
    vst1q_f32(to + 16, vzip2q_f32(low02, low13));
    vst1q_f32(to + 32, vzip1q_f32(high02, high13));
    vst1q_f32(to + 48, vzip2q_f32(high02, high13));
}

LS_INLINE void ls_transpose_16x8(float *to, const float *from, size_t from_row) {
    LS_UNROLL
    for (size_t i = 0; i < LS_LANES; i += 4) {
        transpose_4x4(to + i, from + i * from_row, from_row);
        transpose_4x4(to + 64 + i, from + i * from_row + 4, from_row);
    }
}

LS_INLINE ls_vl ls_vl_set(uint64_t x) {
    quarter_sums all = {vdupq_n_s64((int64_t)x), vdupq_n_s64((int64_t)x)};
    return (ls_vl){all, all, all, all};
}

LS_INLINE quarter_sums load_sums(const int64_t *p) {
    return (quarter_sums){vld1q_s64(p), vld1q_s64(p + 2)};
}

LS_INLINE void store_sums(int64_t *p, quarter_sums a) {
    vst1q_s64(p, a.lo);
    vst1q_s64(p + 2, a.hi);
}

/* As unsigned numbers, which may wrap. */
LS_INLINE int64x2_t add_pair(int64x2_t a, int64x2_t b) {
    return vreinterpretq_s64_u64(vaddq_u64(vreinterpretq_u64_s64(a), vreinterpretq_u64_s64(b)));
}

LS_INLINE quarter_sums add_sums(quarter_sums a, quarter_sums b) {
    return (quarter_sums){add_pair(a.lo, b.lo), add_pair(a.hi, b.hi)};
}

LS_INLINE ls_vl ls_vl_load(const int64_t *p) {
    return (ls_vl){LOAD_EACH(load_sums, p)};
}

LS_INLINE void ls_vl_store(int64_t *p, ls_vl a) {
    STORE_EACH(store_sums, p, a);
}

LS_INLINE ls_vl ls_vl_add(ls_vl a, ls_vl b) {
    return (ls_vl){MAP2(add_sums, a, b)};
}

LS_INLINE quarter_sums biased_quarter(const float *x, ls_grid grid) {
    float32x4_t four = vld1q_f32(x);
    float64x2_t magic = vdupq_n_f64(grid.magic);
    return (quarter_sums){vreinterpretq_s64_f64(vaddq_f64(vcvt_f64_f32(vget_low_f32(four)), magic)),
                          vreinterpretq_s64_f64(vaddq_f64(vcvt_high_f64_f32(four), magic))};
}

LS_INLINE ls_vl ls_vl_biased_units(const float *x, ls_grid grid) {
    return (ls_vl){biased_quarter(x, grid), biased_quarter(x + 4, grid), biased_quarter(x + 8, grid),
                   biased_quarter(x + 12, grid)};
}

/* The only way from 64-bit integers to floats is through doubles, which must not round them a first time.
 * Beyond 2^52 a sum's low 11 bits are therefore folded into bit 11, far below a float's last place. */
LS_INLINE float64x2_t pair_to_doubles(int64x2_t units) {
    const int64x2_t low_bits = vdupq_n_s64(0x7FF);
    int64x2_t any_low = vaddq_s64(vandq_s64(units, low_bits), low_bits);
    int64x2_t folded = vbicq_s64(vorrq_s64(units, any_low), low_bits);
    uint64x2_t huge = vcgtq_s64(vqabsq_s64(units), vdupq_n_s64(INT64_C(1) << 52));
    return vcvtq_f64_s64(vbslq_s64(huge, folded, units));
}

LS_INLINE float32x4_t sums_to_floats(quarter_sums a) {
    return vcvt_high_f32_f64(vcvt_f32_f64(pair_to_doubles(a.lo)), pair_to_doubles(a.hi));
}

LS_INLINE ls_vf ls_vl_to_floats(ls_vl sums, ls_grid grid) {
    return ls_vf_mul((ls_vf){MAP1(sums_to_floats, sums)}, ls_vf_set((float)grid.unit));
}

typedef uint32x4_t ls_peak;

LS_INLINE ls_peak ls_peak_zero(void) {
    return vdupq_n_u32(0);
}

LS_INLINE ls_peak ls_peak_update(ls_peak peak, ls_vf x) {
    x = ls_vf_abs(x);
    ls_vu bits = {MAP1(vreinterpretq_u32_f32, x)};
    return vmaxq_u32(peak, vmaxq_u32(vmaxq_u32(bits.q0, bits.q1), vmaxq_u32(bits.q2, bits.q3)));
}

LS_INLINE uint32_t ls_peak_bits(ls_peak peak) {
    return vmaxvq_u32(peak);
}

LS_INLINE ls_vu ls_vu_xor(ls_vu a, ls_vu b) {
    return (ls_vu){MAP2(veorq_u32, a, b)};
}

LS_INLINE uint32x4_t multiply_wide_quarter(uint32x4_t a, uint32_t factor, uint32x4_t *high) {
    uint32x4_t first = vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(a), factor));
    uint32x4_t second = vreinterpretq_u32_u64(vmull_high_n_u32(a, factor));
    *high = vuzp2q_u32(first, second);
    return vuzp1q_u32(first, second);
}

LS_INLINE ls_vu ls_vu_multiply_wide(ls_vu a, uint32_t factor, ls_vu *high) {
    return (ls_vu){
        multiply_wide_quarter(a.q0, factor, &high->q0), multiply_wide_quarter(a.q1, factor, &high->q1),
        multiply_wide_quarter(a.q2, factor, &high->q2), multiply_wide_quarter(a.q3, factor, &high->q3)};
}

LS_INLINE void ls_vu_store_halves(uint16_t *p, ls_vu a) {
    vst1q_u16(p, vreinterpretq_u16_u32(a.q0));
    vst1q_u16(p + 8, vreinterpretq_u16_u32(a.q1));
    vst1q_u16(p + 16, vreinterpretq_u16_u32(a.q2));
    vst1q_u16(p + 24, vreinterpretq_u16_u32(a.q3));
}

#endif
