/* The vector of 16 floats that kernels are written over. The build names the instruction set's header. */
#ifndef LS_KERNELS_SIMD_VECTOR_H
#define LS_KERNELS_SIMD_VECTOR_H

#include "core/memory.h"
#include "kernels/kernels.h"

/* Vectors stay in registers only if these are obeyed. Sanitized builds would just take longer to compile. */
#if defined(LS_COMPACT_KERNELS)
#define LS_INLINE static inline
#define LS_UNROLL
#else
#define LS_INLINE static inline __attribute__((always_inline))
#if defined(__clang__) /* given a count, it unrolls before inlining has made the loop's length a constant */
#define LS_UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define LS_UNROLL _Pragma("GCC unroll 24")
#endif
#endif

#include LS_ISA_HEADER

/* How many vectors wide a product's tile is. */
#if !defined(LS_TILE_PANELS)
#define LS_TILE_PANELS 1
#endif

LS_INLINE ls_vf ls_vf_zero(void) {
    return ls_vf_set(0);
}

/* In these three, `left` is how much of the row remains. Lanes past its end load as zero. */
LS_INLINE ls_vf ls_vf_read(const float *p, size_t left) {
    return __builtin_expect(left >= LS_LANES, 1) ? ls_vf_load(p) : ls_vf_load_tail(p, left);
}

LS_INLINE void ls_vf_write(float *p, ls_vf a, size_t left) {
    if (__builtin_expect(left >= LS_LANES, 1))
        ls_vf_store(p, a);
    else
        ls_vf_store_tail(p, a, left);
}

LS_INLINE ls_vf ls_vf_fill_past_end(ls_vf a, float fill, size_t left) {
    return __builtin_expect(left >= LS_LANES, 1) ? a : ls_vf_blend_tail(a, ls_vf_set(fill), left);
}

#endif
