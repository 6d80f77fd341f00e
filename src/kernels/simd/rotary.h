/* Turning pairs of elements through an angle. */
#include "kernels/simd/vector.h"

static void rotate(float *y, const float *x, const float *turns, size_t heads, size_t half, float direction) {
    for (size_t i = 0; i < half; i += LS_LANES) {
        size_t left = half - i;
        ls_vf cosine = ls_vf_read(turns + i, left);
        ls_vf sine = ls_vf_mul(ls_vf_read(turns + half + i, left), ls_vf_set(direction));
        for (size_t at = i; at < heads * 2 * half; at += 2 * half) {
            ls_vf a = ls_vf_read(x + at, left), b = ls_vf_read(x + at + half, left);
            ls_vf_write(y + at, ls_vf_fnma(b, sine, ls_vf_mul(a, cosine)), left);
            ls_vf_write(y + at + half, ls_vf_fma(a, sine, ls_vf_mul(b, cosine)), left);
        }
    }
}
