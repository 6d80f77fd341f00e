/* Between f32 and the 16-bit types. */
#ifndef LS_KERNELS_SIMD_NARROW_H
#define LS_KERNELS_SIMD_NARROW_H

#include "kernels/simd/vector.h"

/* As ls_vf_read() and ls_vf_write(). `type` is one of the two narrow ones. */
LS_INLINE ls_vf ls_vf_read_narrow(const uint16_t *p, size_t left, ls_float_type type) {
    uint16_t padded[LS_LANES];
    if (__builtin_expect(left < LS_LANES, 0)) {
        memset(padded, 0, sizeof padded);
        p = memcpy(padded, p, left * sizeof *p);
    }
    return type == LS_BFLOAT16 ? ls_vf_load_bf16(p) : ls_vf_load_f16(p);
}

LS_INLINE void ls_vf_write_narrow(uint16_t *p, ls_vf a, size_t left, ls_float_type type) {
    uint16_t padded[LS_LANES], *to = __builtin_expect(left >= LS_LANES, 1) ? p : padded;
    if (type == LS_BFLOAT16)
        ls_vf_store_bf16(to, a);
    else
        ls_vf_store_f16(to, a);
    if (left < LS_LANES)
        memcpy(p, padded, left * sizeof *p);
}

/* The nearest values that `type` can hold. */
LS_INLINE ls_vf ls_vf_round(ls_vf a, ls_float_type type) {
    return type == LS_FLOAT32 ? a : type == LS_BFLOAT16 ? ls_vf_round_bf16(a) : ls_vf_round_f16(a);
}

static void narrow(uint16_t *y, const float *x, size_t n, ls_float_type type) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write_narrow(y + i, ls_vf_read(x + i, n - i), n - i, type);
}

static void widen(float *y, const uint16_t *x, size_t n, ls_float_type type) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_read_narrow(x + i, n - i, type), n - i);
}

static void round_to(float *y, const float *x, size_t n, ls_float_type type) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_round(ls_vf_read(x + i, n - i), type), n - i);
}

#endif
