/* Included before the AVX-512 and VNNI kernels, for a CPU that has only AVX2. SIMDe stands in for the
 * instructions, and the loops below for those that its version 0.7.4 lacks. */
#ifndef LS_TEST_EMULATED_AVX512_H
#define LS_TEST_EMULATED_AVX512_H

#if !defined(__FMA__) || !defined(__AVX2__)
#error "SIMDe fuses a multiply-add only where it can use the CPU's own"
#endif

#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef union lanes {
    __m512 floats;
    __m512d doubles;
    __m512i integers;
    __m256 float_halves[2];
    __m256i integer_halves[2];
    __m128i integer_quarters[4];
    float f32[16];
    double f64[8];
    uint16_t u16[32];
    uint32_t u32[16];
    int64_t i64[8];
} lanes;

/* A `member` of the union whose first `count` lanes i of `lane` are `expression`, in which `in` is a union
 * that holds `input`. */
#define EACH_LANE(member, lane, count, input, expression)                                                    \
    __extension__({                                                                                          \
        const lanes in = {input};                                                                            \
        lanes out = {0};                                                                                     \
        for (int i = 0; i < (count); i++)                                                                    \
            out.lane[i] = (expression);                                                                      \
        out.member;                                                                                          \
    })

static inline __m512 emulated_maskz_loadu_ps(__mmask16 mask, const float *p) {
    lanes out = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            out.f32[i] = p[i];
    return out.floats;
}

static inline void emulated_mask_storeu_ps(float *p, __mmask16 mask, __m512 a) {
    const lanes in = {.floats = a};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            p[i] = in.f32[i];
}

/* Like the real one, it faults unless p is aligned. */
static inline void emulated_stream_ps(float *p, __m512 a) {
    if ((uintptr_t)p % sizeof a)
        __builtin_trap();
    memcpy(p, &a, sizeof a);
}

static inline __m512i emulated_mask_shuffle_epi32(__m512i rest, __mmask16 mask, __m512i a, int order) {
    const lanes in = {.integers = a};
    lanes out = {.integers = rest};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            out.u32[i] = in.u32[i / 4 * 4 + (order >> i % 4 * 2 & 3)];
    return out.integers;
}

static inline uint32_t emulated_reduce_max_epu32(__m512i a) {
    const lanes in = {.integers = a};
    uint32_t largest = 0;
    for (int i = 0; i < 16; i++)
        largest = in.u32[i] > largest ? in.u32[i] : largest;
    return largest;
}

#undef _mm512_madd_epi16 /* which SIMDe gives the wrong parameters */
#undef _mm512_cvtps_ph
#undef _mm512_mask_shuffle_epi32
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm512_stream_ps emulated_stream_ps
#define _mm512_mask_shuffle_epi32 emulated_mask_shuffle_epi32
#define _mm512_reduce_max_epu32 emulated_reduce_max_epu32
#define _mm512_cvtepu16_epi32(a) EACH_LANE(integers, u32, 16, .integer_halves = {a}, in.u16[i])
#define _mm512_cvtepi32_epi16(a) EACH_LANE(integer_halves[0], u16, 16, .integers = (a), (uint16_t)in.u32[i])
#define _mm512_cvtepi32_ps(a) EACH_LANE(floats, f32, 16, .integers = (a), (float)(int32_t)in.u32[i])
#define _mm512_cvtps_pd(a) EACH_LANE(doubles, f64, 8, .float_halves = {a}, in.f32[i])
#define _mm512_cvtepi64_ps(a) EACH_LANE(float_halves[0], f32, 8, .integers = (a), (float)in.i64[i])
#define _mm512_cvtps_epi32(a)                                                                                \
    EACH_LANE(integers, integer_halves, 2, .floats = (a), _mm256_cvtps_epi32(in.float_halves[i]))
#define _mm512_cvtph_ps(a)                                                                                   \
    EACH_LANE(floats, float_halves, 2, .integer_halves = {a}, _mm256_cvtph_ps(in.integer_quarters[i]))
#define _mm512_cvtps_ph(a, mode)                                                                             \
    EACH_LANE(integer_halves[0], integer_quarters, 2, .floats = (a),                                         \
              _mm256_cvtps_ph(in.float_halves[i], mode))

#endif
