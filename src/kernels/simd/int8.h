/* Quantizing, and the int8 product. The sums are exact, so an instruction set may form them in any way. */
#ifndef LS_KERNELS_SIMD_INT8_H
#define LS_KERNELS_SIMD_INT8_H

#include "kernels/simd/int8_finish.h"
#include "kernels/simd/product.h"

#include <math.h>

/* Memory is fastest when a few long runs are read side by side. */
enum {
    WEIGHT_STREAMS = 4,
    STREAM_AHEAD = 512 /* bytes */
};

/* The columns in each of at most `streams` runs of whole panels. */
LS_INLINE size_t stream_columns(size_t n, size_t streams) {
    return ls_round_up(ls_ceil_div(n, streams), LS_LANES);
}

/* This header gives int8_product(), store_int8() and sum_int8(). */
#if defined(LS_INT8_HEADER)
#include LS_INT8_HEADER
#else
#include "kernels/simd/int8_portable.h"
#endif

LS_INLINE float peak_of(const float *x, size_t n) {
    ls_peak peak = ls_peak_zero();
    for (size_t i = 0; i < n; i += LS_LANES)
        peak = ls_peak_update(peak, ls_vf_read(x + i, n - i));
    return ls_float_from_bits(ls_peak_bits(peak));
}

static void quantize(ls_int8_row *y, const float *x, size_t n) {
    float peak = peak_of(x, n);
    size_t depth = ls_int8_depth(n);
    if (!isfinite(peak) || peak < 0x1p-120F) {
        *y = (ls_int8_row){.scale = isfinite(peak) ? 0 : NAN};
        memset(y->values, 0, depth);
        return;
    }
    ls_vf factor = ls_vf_set(127 / peak);
    for (size_t i = 0; i < n; i += LS_INT8_DEPTH_UNIT) {
        ls_vf second = n - i > LS_LANES ? ls_vf_read(x + i + LS_LANES, n - i - LS_LANES) : ls_vf_zero();
        store_int8(y->values + i, ls_vf_mul(ls_vf_read(x + i, n - i), factor), ls_vf_mul(second, factor));
    }
    *y = (ls_int8_row){peak / 127, sum_int8(y->values, depth)};
}

#endif
