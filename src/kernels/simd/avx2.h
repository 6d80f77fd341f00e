/* The vector operations of portable.h, on pairs of AVX2 registers. */
#ifndef LS_KERNELS_SIMD_AVX2_H
#define LS_KERNELS_SIMD_AVX2_H

#include <immintrin.h>

#define LS_ISA_NAME "avx2"
#define LS_INT8_HEADER "kernels/simd/int8_avx2.h"

typedef struct ls_vf {
    __m256 lo, hi;
} ls_vf;

typedef struct ls_vu {
    __m256i lo, hi;
} ls_vu;

typedef struct ls_vl {
    __m256i q0, q1, q2, q3;
} ls_vl;

LS_INLINE ls_vf ls_vf_set(float x) {
    __m256 all = _mm256_set1_ps(x);
    return (ls_vf){all, all};
}

LS_INLINE ls_vf ls_vf_load(const float *p) {
    return (ls_vf){_mm256_loadu_ps(p), _mm256_loadu_ps(p + 8)};
}

LS_INLINE void ls_vf_store(float *p, ls_vf a) {
    _mm256_storeu_ps(p, a.lo);
    _mm256_storeu_ps(p + 8, a.hi);
}

LS_INLINE void ls_vf_stream(float *p, ls_vf a) {
    _mm256_stream_ps(p, a.lo);
    _mm256_stream_ps(p + 8, a.hi);
}

LS_INLINE void ls_stream_fence(void) {
    _mm_sfence();
}

LS_INLINE ls_vu ls_vu_count_from(uint32_t first) {
    __m256i base = _mm256_set1_epi32((int)first);
    return (ls_vu){_mm256_add_epi32(base, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)),
                   _mm256_add_epi32(base, _mm256_setr_epi32(8, 9, 10, 11, 12, 13, 14, 15))};
}

/* The masked instructions read sign bits, and i - n is negative in the first n lanes. */
LS_INLINE ls_vu tail_mask(size_t n) {
    return ls_vu_count_from(0U - (uint32_t)n);
}

LS_INLINE ls_vf ls_vf_load_tail(const float *p, size_t n) {
    ls_vu mask = tail_mask(n);
    return (ls_vf){_mm256_maskload_ps(p, mask.lo),
                   n > 8 ? _mm256_maskload_ps(p + 8, mask.hi) : _mm256_setzero_ps()};
}

/* Masked stores are slow on AMD, so a whole half is stored plainly. */
LS_INLINE void ls_vf_store_tail(float *p, ls_vf a, size_t n) {
    ls_vu mask = tail_mask(n);
    if (n >= 8) {
        _mm256_storeu_ps(p, a.lo);
        _mm256_maskstore_ps(p + 8, mask.hi, a.hi);
    } else {
        _mm256_maskstore_ps(p, mask.lo, a.lo);
    }
}

LS_INLINE __m256 eight_from_bf16(const uint16_t *p) {
    return _mm256_castsi256_ps(
        _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)p)), 16));
}

/* In the high half of each lane. */
LS_INLINE __m256i eight_to_bf16(__m256 a) {
    __m256i bits = _mm256_castps_si256(a), nan = _mm256_castps_si256(_mm256_cmp_ps(a, a, _CMP_UNORD_Q));
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    __m256i rounded = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
    return _mm256_blendv_epi8(rounded, _mm256_or_si256(bits, _mm256_set1_epi32(0x400000)), nan);
}

LS_INLINE ls_vf ls_vf_load_bf16(const uint16_t *p) {
    return (ls_vf){eight_from_bf16(p), eight_from_bf16(p + 8)};
}

LS_INLINE void ls_vf_store_bf16(uint16_t *p, ls_vf a) {
    __m256i mixed = _mm256_packus_epi32(_mm256_srli_epi32(eight_to_bf16(a.lo), 16),
                                        _mm256_srli_epi32(eight_to_bf16(a.hi), 16));
    _mm256_storeu_si256((void *)p, _mm256_permute4x64_epi64(mixed, 0xD8));
}

LS_INLINE ls_vf ls_vf_round_bf16(ls_vf a) {
    __m256i high = _mm256_set1_epi32(~0xFFFF);
    return (ls_vf){_mm256_castsi256_ps(_mm256_and_si256(eight_to_bf16(a.lo), high)),
                   _mm256_castsi256_ps(_mm256_and_si256(eight_to_bf16(a.hi), high))};
}

LS_INLINE __m128i eight_to_f16(__m256 a) {
    return _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT);
}

LS_INLINE ls_vf ls_vf_load_f16(const uint16_t *p) {
    return (ls_vf){_mm256_cvtph_ps(_mm_loadu_si128((const void *)p)),
                   _mm256_cvtph_ps(_mm_loadu_si128((const void *)(p + 8)))};
}

LS_INLINE void ls_vf_store_f16(uint16_t *p, ls_vf a) {
    _mm_storeu_si128((void *)p, eight_to_f16(a.lo));
    _mm_storeu_si128((void *)(p + 8), eight_to_f16(a.hi));
}

LS_INLINE ls_vf ls_vf_round_f16(ls_vf a) {
    return (ls_vf){_mm256_cvtph_ps(eight_to_f16(a.lo)), _mm256_cvtph_ps(eight_to_f16(a.hi))};
}

LS_INLINE ls_vf ls_vf_blend_tail(ls_vf first, ls_vf rest, size_t n) {
    ls_vu mask = tail_mask(n);
    return (ls_vf){_mm256_blendv_ps(rest.lo, first.lo, _mm256_castsi256_ps(mask.lo)),
                   _mm256_blendv_ps(rest.hi, first.hi, _mm256_castsi256_ps(mask.hi))};
}

LS_INLINE ls_vf ls_vf_add(ls_vf a, ls_vf b) {
    return (ls_vf){_mm256_add_ps(a.lo, b.lo), _mm256_add_ps(a.hi, b.hi)};
}

LS_INLINE ls_vf ls_vf_sub(ls_vf a, ls_vf b) {
    return (ls_vf){_mm256_sub_ps(a.lo, b.lo), _mm256_sub_ps(a.hi, b.hi)};
}

LS_INLINE ls_vf ls_vf_mul(ls_vf a, ls_vf b) {
    return (ls_vf){_mm256_mul_ps(a.lo, b.lo), _mm256_mul_ps(a.hi, b.hi)};
}

LS_INLINE ls_vf ls_vf_div(ls_vf a, ls_vf b) {
    return (ls_vf){_mm256_div_ps(a.lo, b.lo), _mm256_div_ps(a.hi, b.hi)};
}

LS_INLINE ls_vf ls_vf_sqrt(ls_vf a) {
    return (ls_vf){_mm256_sqrt_ps(a.lo), _mm256_sqrt_ps(a.hi)};
}

LS_INLINE ls_vf ls_vf_fma(ls_vf a, ls_vf b, ls_vf c) {
    return (ls_vf){_mm256_fmadd_ps(a.lo, b.lo, c.lo), _mm256_fmadd_ps(a.hi, b.hi, c.hi)};
}

/* A tile needs 15 of the 16 registers. Given intrinsics, gcc reorders the steps and spills. */
LS_INLINE ls_vf ls_vf_chain(ls_vf sum, const float *a, ls_vf b) {
    __m256 all;
    __asm__ volatile("vbroadcastss %3, %2\n\t"
                     "vfmadd231ps %4, %2, %0\n\t"
                     "vfmadd231ps %5, %2, %1"
                     : "+x"(sum.lo), "+x"(sum.hi), "=&x"(all)
                     : "m"(*a), "x"(b.lo), "x"(b.hi));
    return sum;
}

LS_INLINE ls_vf ls_vf_fnma(ls_vf a, ls_vf b, ls_vf c) {
    return (ls_vf){_mm256_fnmadd_ps(a.lo, b.lo, c.lo), _mm256_fnmadd_ps(a.hi, b.hi, c.hi)};
}

LS_INLINE ls_vf ls_vf_max(ls_vf a, ls_vf b) {
    return (ls_vf){_mm256_max_ps(a.lo, b.lo), _mm256_max_ps(a.hi, b.hi)};
}

LS_INLINE ls_vf ls_vf_min(ls_vf a, ls_vf b) {
    return (ls_vf){_mm256_min_ps(a.lo, b.lo), _mm256_min_ps(a.hi, b.hi)};
}

LS_INLINE ls_vf ls_vf_abs(ls_vf a) {
    __m256 sign = _mm256_set1_ps(-0.0F);
    return (ls_vf){_mm256_andnot_ps(sign, a.lo), _mm256_andnot_ps(sign, a.hi)};
}

LS_INLINE ls_vf ls_vf_copy_sign(ls_vf magnitude, ls_vf sign) {
    __m256 bit = _mm256_set1_ps(-0.0F);
    magnitude = ls_vf_abs(magnitude);
    return (ls_vf){_mm256_or_ps(magnitude.lo, _mm256_and_ps(bit, sign.lo)),
                   _mm256_or_ps(magnitude.hi, _mm256_and_ps(bit, sign.hi))};
}

LS_INLINE ls_vf ls_vf_if_less(ls_vf a, ls_vf b, ls_vf yes, ls_vf no) {
    return (ls_vf){_mm256_blendv_ps(no.lo, yes.lo, _mm256_cmp_ps(a.lo, b.lo, _CMP_LT_OQ)),
                   _mm256_blendv_ps(no.hi, yes.hi, _mm256_cmp_ps(a.hi, b.hi, _CMP_LT_OQ))};
}

LS_INLINE ls_vf ls_vf_zero_if_less(ls_vf a, ls_vf b, ls_vf x) {
    return (ls_vf){_mm256_andnot_ps(_mm256_cmp_ps(a.lo, b.lo, _CMP_LT_OQ), x.lo),
                   _mm256_andnot_ps(_mm256_cmp_ps(a.hi, b.hi, _CMP_LT_OQ), x.hi)};
}

LS_INLINE __m256 bits_below(const uint16_t *bits, uint32_t threshold) {
    __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)bits));
    return _mm256_castsi256_ps(_mm256_cmpgt_epi32(_mm256_set1_epi32((int)threshold), wide));
}

LS_INLINE ls_vf ls_vf_zero_if_bits_below(const uint16_t *bits, uint32_t threshold, ls_vf x) {
    return (ls_vf){_mm256_andnot_ps(bits_below(bits, threshold), x.lo),
                   _mm256_andnot_ps(bits_below(bits + 8, threshold), x.hi)};
}

LS_INLINE ls_vf ls_vf_power_of_two(ls_vf shifted) {
    return (ls_vf){_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted.lo), 23)),
                   _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted.hi), 23))};
}

LS_INLINE float ls_vf_sum(ls_vf a) {
    __m256 eight = _mm256_add_ps(a.lo, a.hi);
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

LS_INLINE float ls_vf_largest(ls_vf a) {
    __m256 eight = _mm256_max_ps(a.lo, a.hi);
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

/* Rows i and i + 4 share a register, so that every shuffle stays within its 128-bit half. */
LS_INLINE void transpose_8x4(float *to, const float *from, size_t from_row) {
    __m256 rows[4];
    LS_UNROLL
    for (size_t i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_row, from + i * from_row);
    __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + 16, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(to + 32, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + 48, _mm256_shuffle_ps(high01, high23, 0xEE));
}

LS_INLINE void ls_transpose_16x8(float *to, const float *from, size_t from_row) {
    LS_UNROLL
    for (size_t i = 0; i < LS_LANES; i += 8) {
        transpose_8x4(to + i, from + i * from_row, from_row);
        transpose_8x4(to + 64 + i, from + i * from_row + 4, from_row);
    }
}

LS_INLINE ls_vl ls_vl_set(uint64_t x) {
    __m256i all = _mm256_set1_epi64x((int64_t)x);
    return (ls_vl){all, all, all, all};
}

LS_INLINE ls_vl ls_vl_load(const int64_t *p) {
    const __m256i_u *q = (const __m256i_u *)p;
    return (ls_vl){_mm256_loadu_si256(q), _mm256_loadu_si256(q + 1), _mm256_loadu_si256(q + 2),
                   _mm256_loadu_si256(q + 3)};
}

LS_INLINE void ls_vl_store(int64_t *p, ls_vl a) {
    __m256i_u *q = (__m256i_u *)p;
    _mm256_storeu_si256(q, a.q0);
    _mm256_storeu_si256(q + 1, a.q1);
    _mm256_storeu_si256(q + 2, a.q2);
    _mm256_storeu_si256(q + 3, a.q3);
}

LS_INLINE ls_vl ls_vl_add(ls_vl a, ls_vl b) {
    return (ls_vl){_mm256_add_epi64(a.q0, b.q0), _mm256_add_epi64(a.q1, b.q1), _mm256_add_epi64(a.q2, b.q2),
                   _mm256_add_epi64(a.q3, b.q3)};
}

LS_INLINE __m256i biased_quarter(const float *x, ls_grid grid) {
    return _mm256_castpd_si256(_mm256_add_pd(_mm256_cvtps_pd(_mm_loadu_ps(x)), _mm256_set1_pd(grid.magic)));
}

LS_INLINE ls_vl ls_vl_biased_units(const float *x, ls_grid grid) {
    return (ls_vl){biased_quarter(x, grid), biased_quarter(x + 4, grid), biased_quarter(x + 8, grid),
                   biased_quarter(x + 12, grid)};
}

LS_INLINE __m128 quarter_to_floats(__m256i units, __m256d magic, __m256d *disturbed) {
    __m256d biased = _mm256_castsi256_pd(_mm256_add_epi64(units, _mm256_castpd_si256(magic)));
    *disturbed = _mm256_or_pd(*disturbed, _mm256_xor_pd(biased, magic));
    return _mm256_cvtpd_ps(_mm256_sub_pd(biased, magic));
}

/* AVX2 cannot convert 64-bit integers. Below 2^51 the magic constant turns one into a double exactly; beyond
 * that the constant's exponent is disturbed, and scalar conversions take over. The grid's own constant will
 * not do, since it includes the loss scale. */
LS_INLINE ls_vf ls_vl_to_floats(ls_vl sums, ls_grid grid) {
    __m256d magic = _mm256_set1_pd(grid.unit * 0x1.8p52), disturbed = _mm256_setzero_pd();
    __m128 f0 = quarter_to_floats(sums.q0, magic, &disturbed),
           f1 = quarter_to_floats(sums.q1, magic, &disturbed);
    __m128 f2 = quarter_to_floats(sums.q2, magic, &disturbed),
           f3 = quarter_to_floats(sums.q3, magic, &disturbed);
    if (__builtin_expect(
            _mm256_testz_si256(_mm256_castpd_si256(disturbed), _mm256_set1_epi64x(-(INT64_C(1) << 52))), 1))
        return (ls_vf){_mm256_set_m128(f1, f0), _mm256_set_m128(f3, f2)};
    int64_t units[LS_LANES];
    float values[LS_LANES];
    ls_vl_store(units, sums);
    for (size_t i = 0; i < LS_LANES; i++)
        values[i] = (float)units[i] * (float)grid.unit;
    return ls_vf_load(values);
}

typedef __m256i ls_peak;

LS_INLINE ls_peak ls_peak_zero(void) {
    return _mm256_setzero_si256();
}

LS_INLINE ls_peak ls_peak_update(ls_peak peak, ls_vf x) {
    x = ls_vf_abs(x);
    return _mm256_max_epu32(peak, _mm256_max_epu32(_mm256_castps_si256(x.lo), _mm256_castps_si256(x.hi)));
}

LS_INLINE uint32_t ls_peak_bits(ls_peak peak) {
    __m128i four = _mm_max_epu32(_mm256_castsi256_si128(peak), _mm256_extracti128_si256(peak, 1));
    __m128i two = _mm_max_epu32(four, _mm_shuffle_epi32(four, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(two, _mm_shuffle_epi32(two, 0xB1)));
}

LS_INLINE ls_vu ls_vu_set(uint32_t x) {
    __m256i all = _mm256_set1_epi32((int)x);
    return (ls_vu){all, all};
}

LS_INLINE ls_vu ls_vu_xor(ls_vu a, ls_vu b) {
    return (ls_vu){_mm256_xor_si256(a.lo, b.lo), _mm256_xor_si256(a.hi, b.hi)};
}

LS_INLINE __m256i multiply_wide_half(__m256i a, __m256i factor, __m256i *high) {
    __m256i even = _mm256_mul_epu32(a, factor), odd = _mm256_mul_epu32(_mm256_srli_epi64(a, 32), factor);
    *high = _mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
    return _mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA);
}

LS_INLINE ls_vu ls_vu_multiply_wide(ls_vu a, uint32_t factor, ls_vu *high) {
    __m256i all = _mm256_set1_epi32((int)factor);
    return (ls_vu){multiply_wide_half(a.lo, all, &high->lo), multiply_wide_half(a.hi, all, &high->hi)};
}

LS_INLINE void ls_vu_store_halves(uint16_t *p, ls_vu a) {
    _mm256_storeu_si256((__m256i_u *)p, a.lo);
    _mm256_storeu_si256((__m256i_u *)(p + 16), a.hi);
}

#include "kernels/simd/avx2_tile.h"

#endif
