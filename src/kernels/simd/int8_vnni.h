/* The int8 product with vpdpbusd, which multiplies unsigned weights by signed values and never saturates.
 * AVX-512 VNNI has it on 32 registers of 16 sums, and AVX-VNNI on 16 registers of 8. */
#ifndef LS_KERNELS_SIMD_INT8_VNNI_H
#define LS_KERNELS_SIMD_INT8_VNNI_H

#include "kernels/compact.h"
#include "kernels/simd/vector.h"

#if __has_include(<sys/platform/x86.h>)
#include <sys/platform/x86.h>
#endif

/* clang 14's builtin does not know AVX-VNNI, so glibc is asked. */
static bool has_dot_product(void) {
#if defined(LS_EMULATED_AVX512)
    return true;
#elif defined(LS_ISA_AVX512)
    return __builtin_cpu_supports("avx512vnni");
#elif defined(CPU_FEATURE_ACTIVE)
    return CPU_FEATURE_ACTIVE(AVX_VNNI);
#else
    return false;
#endif
}

/* Given the intrinsic, gcc copies each sum to and fro, and spills. */
#if defined(LS_EMULATED_AVX512)
#define DOT(bits, sums, weights, values) ((sums) = _mm##bits##_dpbusd_epi32(sums, weights, values))
#elif defined(LS_ISA_AVX512)
#define DOT(bits, sums, weights, values)                                                                     \
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(values))
#else
#define DOT(bits, sums, weights, values)                                                                     \
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(values))
#endif

enum {
    INT8_ROWS = 6,
    INT8_SUMS = INT8_ROWS * LS_TILE_PANELS,
    INT8_STEP = LS_INT8_GROUP
};

typedef ls_vu int8_sums;

/* The sums start by cancelling the weights' offset, and may wrap on the way. */
LS_INLINE int8_sums opening_sums(const ls_int8_row *row) {
    return ls_vu_set((uint32_t)row->sum * (uint32_t)-LS_INT8_OFFSET);
}

#if defined(LS_ISA_AVX512)

LS_INLINE ls_vu load_weights(const uint8_t *line) {
    return _mm512_loadu_si512(line);
}

LS_INLINE int8_sums add_dots(int8_sums sums, ls_vu weights, ls_vu values) {
    DOT(512, sums, weights, values);
    return sums;
}

LS_INLINE ls_vf sums_as_floats(int8_sums sums) {
    return _mm512_cvtepi32_ps(sums);
}

#else

LS_INLINE ls_vu load_weights(const uint8_t *line) {
    return (ls_vu){_mm256_loadu_si256((const void *)line), _mm256_loadu_si256((const void *)(line + 32))};
}

LS_INLINE int8_sums add_dots(int8_sums sums, ls_vu weights, ls_vu values) {
    DOT(256, sums.lo, weights.lo, values.lo);
    DOT(256, sums.hi, weights.hi, values.hi);
    return sums;
}

LS_INLINE ls_vf sums_as_floats(int8_sums sums) {
    return (ls_vf){_mm256_cvtepi32_ps(sums.lo), _mm256_cvtepi32_ps(sums.hi)};
}

#endif

LS_INLINE void int8_step(int8_sums *sums, size_t rows, size_t panels, const int8_t *a, size_t a_row,
                         const uint8_t *line, size_t panel_bytes) {
    ls_vu weights[4];
    LS_UNROLL
    for (size_t j = 0; j < panels; j++)
        weights[j] = load_weights(line + j * panel_bytes);
    LS_UNROLL
    for (size_t r = 0; r < rows; r++) {
        uint32_t group;
        memcpy(&group, a + r * a_row, sizeof group);
        LS_UNROLL
        for (size_t j = 0; j < panels; j++)
            sums[r * panels + j] = add_dots(sums[r * panels + j], weights[j], ls_vu_set(group));
    }
}

#include "kernels/simd/int8_tiles.h"

#endif
