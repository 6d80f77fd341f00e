/* The vector operations of portable.h, on AVX-512 registers. It uses the F, BW, DQ and VL subsets. */
#ifndef LS_KERNELS_SIMD_AVX512_H
#define LS_KERNELS_SIMD_AVX512_H

#include <immintrin.h>

#define LS_ISA_NAME "avx512"
#define LS_ISA_AVX512
#define LS_INT8_HEADER "kernels/simd/int8_avx2.h"

/* 24 sums, 4 lines of b and a broadcast: 10 loads feed 24 fused multiply-adds. A taller, narrower tile loads
 * no less, and its rows of a would overflow a set of the L1 cache when they lie a multiple of 4 kB apart. */
#define LS_TILE_PANELS 4

typedef __m512 ls_vf;
typedef __m512i ls_vu;

typedef struct ls_vl {
    __m512i lo, hi;
} ls_vl;

LS_INLINE ls_vf ls_vf_set(float x) {
    return _mm512_set1_ps(x);
}

LS_INLINE ls_vf ls_vf_load(const float *p) {
    return _mm512_loadu_ps(p);
}

LS_INLINE void ls_vf_store(float *p, ls_vf a) {
    _mm512_storeu_ps(p, a);
}

LS_INLINE void ls_vf_stream(float *p, ls_vf a) {
    _mm512_stream_ps(p, a);
}

LS_INLINE void ls_stream_fence(void) {
    _mm_sfence();
}

LS_INLINE __mmask16 tail_mask(size_t n) {
    return (__mmask16)((1U << n) - 1);
}

LS_INLINE ls_vf ls_vf_load_tail(const float *p, size_t n) {
    return _mm512_maskz_loadu_ps(tail_mask(n), p);
}

LS_INLINE void ls_vf_store_tail(float *p, ls_vf a, size_t n) {
    _mm512_mask_storeu_ps(p, tail_mask(n), a);
}

LS_INLINE ls_vf ls_vf_blend_tail(ls_vf first, ls_vf rest, size_t n) {
    return _mm512_mask_mov_ps(rest, tail_mask(n), first);
}

LS_INLINE ls_vu ls_vu_set(uint32_t x) {
    return _mm512_set1_epi32((int)x);
}

LS_INLINE ls_vu load_halves(const uint16_t *p) {
    return _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)p));
}

/* In the high half of each lane. The BF16 subset's own conversion would flush subnormals. */
LS_INLINE ls_vu to_bf16(ls_vf a) {
    ls_vu bits = _mm512_castps_si512(a), odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), ls_vu_set(1));
    ls_vu rounded = _mm512_add_epi32(bits, _mm512_add_epi32(odd, ls_vu_set(0x7FFF)));
    return _mm512_mask_or_epi32(rounded, _mm512_cmp_ps_mask(a, a, _CMP_UNORD_Q), bits, ls_vu_set(0x400000));
}

LS_INLINE ls_vf ls_vf_load_bf16(const uint16_t *p) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(load_halves(p), 16));
}

LS_INLINE void ls_vf_store_bf16(uint16_t *p, ls_vf a) {
    _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16(_mm512_srli_epi32(to_bf16(a), 16)));
}

LS_INLINE ls_vf ls_vf_round_bf16(ls_vf a) {
    return _mm512_castsi512_ps(_mm512_and_si512(to_bf16(a), ls_vu_set(0xFFFF0000)));
}

LS_INLINE __m256i to_f16(ls_vf a) {
    return _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT);
}

LS_INLINE ls_vf ls_vf_load_f16(const uint16_t *p) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p));
}

LS_INLINE void ls_vf_store_f16(uint16_t *p, ls_vf a) {
    _mm256_storeu_si256((void *)p, to_f16(a));
}

LS_INLINE ls_vf ls_vf_round_f16(ls_vf a) {
    return _mm512_cvtph_ps(to_f16(a));
}

LS_INLINE ls_vf ls_vf_add(ls_vf a, ls_vf b) {
    return _mm512_add_ps(a, b);
}

LS_INLINE ls_vf ls_vf_sub(ls_vf a, ls_vf b) {
    return _mm512_sub_ps(a, b);
}

LS_INLINE ls_vf ls_vf_mul(ls_vf a, ls_vf b) {
    return _mm512_mul_ps(a, b);
}

LS_INLINE ls_vf ls_vf_div(ls_vf a, ls_vf b) {
    return _mm512_div_ps(a, b);
}

LS_INLINE ls_vf ls_vf_sqrt(ls_vf a) {
    return _mm512_sqrt_ps(a);
}

LS_INLINE ls_vf ls_vf_fma(ls_vf a, ls_vf b, ls_vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

LS_INLINE ls_vf ls_vf_chain(ls_vf sum, const float *a, ls_vf b) {
    return _mm512_fmadd_ps(_mm512_set1_ps(*a), b, sum);
}

LS_INLINE ls_vf ls_vf_fnma(ls_vf a, ls_vf b, ls_vf c) {
    return _mm512_fnmadd_ps(a, b, c);
}

LS_INLINE ls_vf ls_vf_max(ls_vf a, ls_vf b) {
    return _mm512_max_ps(a, b);
}

LS_INLINE ls_vf ls_vf_min(ls_vf a, ls_vf b) {
    return _mm512_min_ps(a, b);
}

LS_INLINE ls_vf ls_vf_abs(ls_vf a) {
    return _mm512_andnot_ps(ls_vf_set(-0.0F), a);
}

/* 0xCA is the truth table of x ? y : z. */
LS_INLINE ls_vf ls_vf_copy_sign(ls_vf magnitude, ls_vf sign) {
    return _mm512_castsi512_ps(_mm512_ternarylogic_epi32(ls_vu_set(INT32_MAX), _mm512_castps_si512(magnitude),
                                                         _mm512_castps_si512(sign), 0xCA));
}

LS_INLINE ls_vf ls_vf_if_less(ls_vf a, ls_vf b, ls_vf yes, ls_vf no) {
    return _mm512_mask_mov_ps(no, _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), yes);
}

LS_INLINE ls_vf ls_vf_zero_if_less(ls_vf a, ls_vf b, ls_vf x) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ), x);
}

LS_INLINE ls_vf ls_vf_zero_if_bits_below(const uint16_t *bits, uint32_t threshold, ls_vf x) {
    return _mm512_maskz_mov_ps(_mm512_cmpge_epu32_mask(load_halves(bits), ls_vu_set(threshold)), x);
}

LS_INLINE ls_vf ls_vf_power_of_two(ls_vf shifted) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(shifted), 23));
}

LS_INLINE __m256 high_half(ls_vf a) {
    return _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(a), 1));
}

LS_INLINE float ls_vf_sum(ls_vf a) {
    __m256 eight = _mm256_add_ps(_mm512_castps512_ps256(a), high_half(a));
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

LS_INLINE float ls_vf_largest(ls_vf a) {
    __m256 eight = _mm256_max_ps(_mm512_castps512_ps256(a), high_half(a));
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

/* Four floats from each of four places, which lie `stride` apart. */
LS_INLINE ls_vf load_quarters(const float *p, size_t stride) {
    ls_vf all = _mm512_castps128_ps512(_mm_loadu_ps(p));
    all = _mm512_insertf32x4(all, _mm_loadu_ps(p + stride), 1);
    all = _mm512_insertf32x4(all, _mm_loadu_ps(p + 2 * stride), 2);
    return _mm512_insertf32x4(all, _mm_loadu_ps(p + 3 * stride), 3);
}

/* Rows i, i + 4, i + 8 and i + 12 share a register, so that every shuffle stays within its quarter. */
LS_INLINE void transpose_16x4(float *to, const float *from, size_t from_row) {
    ls_vf rows[4];
    LS_UNROLL
    for (size_t i = 0; i < 4; i++)
        rows[i] = load_quarters(from + i * from_row, 4 * from_row);
    ls_vf low01 = _mm512_unpacklo_ps(rows[0], rows[1]), low23 = _mm512_unpacklo_ps(rows[2], rows[3]);
    ls_vf high01 = _mm512_unpackhi_ps(rows[0], rows[1]), high23 = _mm512_unpackhi_ps(rows[2], rows[3]);
    ls_vf_store(to, _mm512_shuffle_ps(low01, low23, 0x44));
    ls_vf_store(to + 16, _mm512_shuffle_ps(low01, low23, 0xEE));
    ls_vf_store(to + 32, _mm512_shuffle_ps(high01, high23, 0x44));
    ls_vf_store(to + 48, _mm512_shuffle_ps(high01, high23, 0xEE));
}

LS_INLINE void ls_transpose_16x8(float *to, const float *from, size_t from_row) {
    transpose_16x4(to, from, from_row);
    transpose_16x4(to + 64, from + 4, from_row);
}

LS_INLINE ls_vl ls_vl_set(uint64_t x) {
    __m512i all = _mm512_set1_epi64((int64_t)x);
    return (ls_vl){all, all};
}

LS_INLINE ls_vl ls_vl_load(const int64_t *p) {
    return (ls_vl){_mm512_loadu_si512(p), _mm512_loadu_si512(p + 8)};
}

LS_INLINE void ls_vl_store(int64_t *p, ls_vl a) {
    _mm512_storeu_si512(p, a.lo);
    _mm512_storeu_si512(p + 8, a.hi);
}

LS_INLINE ls_vl ls_vl_add(ls_vl a, ls_vl b) {
    return (ls_vl){_mm512_add_epi64(a.lo, b.lo), _mm512_add_epi64(a.hi, b.hi)};
}

LS_INLINE __m512i biased_half(const float *x, ls_grid grid) {
    __m512d wide = _mm512_cvtps_pd(_mm256_loadu_ps(x));
    return _mm512_castpd_si512(_mm512_add_pd(wide, _mm512_set1_pd(grid.magic)));
}

LS_INLINE ls_vl ls_vl_biased_units(const float *x, ls_grid grid) {
    return (ls_vl){biased_half(x, grid), biased_half(x + 8, grid)};
}

LS_INLINE ls_vf ls_vl_to_floats(ls_vl sums, ls_grid grid) {
    ls_vf low = _mm512_castps256_ps512(_mm512_cvtepi64_ps(sums.lo));
    return ls_vf_mul(_mm512_insertf32x8(low, _mm512_cvtepi64_ps(sums.hi), 1), ls_vf_set((float)grid.unit));
}

typedef __m512i ls_peak;

LS_INLINE ls_peak ls_peak_zero(void) {
    return _mm512_setzero_si512();
}

LS_INLINE ls_peak ls_peak_update(ls_peak peak, ls_vf x) {
    return _mm512_max_epu32(peak, _mm512_castps_si512(ls_vf_abs(x)));
}

LS_INLINE uint32_t ls_peak_bits(ls_peak peak) {
    return _mm512_reduce_max_epu32(peak);
}

LS_INLINE ls_vu ls_vu_count_from(uint32_t first) {
    return _mm512_add_epi32(ls_vu_set(first),
                            _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0));
}

LS_INLINE ls_vu ls_vu_xor(ls_vu a, ls_vu b) {
    return _mm512_xor_si512(a, b);
}

/* The shuffles swap the two words of each product, and the masks interleave even and odd lanes. */
LS_INLINE ls_vu ls_vu_multiply_wide(ls_vu a, uint32_t factor, ls_vu *high) {
    ls_vu even = _mm512_mul_epu32(a, ls_vu_set(factor));
    ls_vu odd = _mm512_mul_epu32(_mm512_srli_epi64(a, 32), ls_vu_set(factor));
    *high = _mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_CDAB);
    return _mm512_mask_shuffle_epi32(even, 0xAAAA, odd, _MM_PERM_CDAB);
}

LS_INLINE void ls_vu_store_halves(uint16_t *p, ls_vu a) {
    _mm512_storeu_si512(p, a);
}

#endif
