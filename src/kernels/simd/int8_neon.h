/* The int8 kernels for Arm cores that have no dot product of bytes. Two products of values up to 127 add up
 * in 16 bits, and are then added pairwise into 32. */
#ifndef LS_KERNELS_SIMD_INT8_NEON_H
#define LS_KERNELS_SIMD_INT8_NEON_H

enum {
    INT8_ROWS = 2,
    INT8_SUMS = INT8_ROWS,
    INT8_STEP = 2 * LS_INT8_GROUP
};

/* Each column has two lanes. */
typedef struct int8_sums {
    int32x4_t pairs[LS_LANES / 2];
} int8_sums;

LS_INLINE int8x16_t round_to_bytes(ls_vf a) {
    int16x8_t low = vmovn_high_s32(vmovn_s32(vcvtnq_s32_f32(a.q0)), vcvtnq_s32_f32(a.q1));
    int16x8_t high = vmovn_high_s32(vmovn_s32(vcvtnq_s32_f32(a.q2)), vcvtnq_s32_f32(a.q3));
    return vmovn_high_s16(vmovn_s16(low), high);
}

LS_INLINE void store_int8(int8_t *y, ls_vf first, ls_vf second) {
    vst1q_s8(y, round_to_bytes(first));
    vst1q_s8(y + LS_LANES, round_to_bytes(second));
}

LS_INLINE int32_t sum_int8(const int8_t *values, size_t depth) {
    int32x4_t sums = vdupq_n_s32(0);
    for (size_t i = 0; i < depth; i += LS_INT8_DEPTH_UNIT)
        sums =
            vpadalq_s16(sums, vpadalq_s8(vpaddlq_s8(vld1q_s8(values + i)), vld1q_s8(values + i + LS_LANES)));
    return vaddvq_s32(sums);
}

LS_INLINE int8_sums opening_sums(const ls_int8_row *row) {
    (void)row;
    return (int8_sums){0};
}

LS_INLINE float32x4_t four_columns(const int32x4_t *pairs) {
    return vcvtq_f32_s32(vpaddq_s32(pairs[0], pairs[1]));
}

LS_INLINE ls_vf sums_as_floats(int8_sums sums) {
    return (ls_vf){four_columns(sums.pairs), four_columns(sums.pairs + 2), four_columns(sums.pairs + 4),
                   four_columns(sums.pairs + 6)};
}

LS_INLINE int8x16_t repeat_group(const int8_t *a) {
    int32_t group;
    memcpy(&group, a, sizeof group);
    return vreinterpretq_s8_s32(vdupq_n_s32(group));
}

LS_INLINE void int8_step(int8_sums *sums, size_t rows, size_t panels, const int8_t *a, size_t a_row,
                         const uint8_t *lines, size_t panel_bytes) {
    LS_UNROLL
    for (size_t i = 0; i < 4 * panels; i++) {
        const int8_t *from = (const int8_t *)lines + i / 4 * panel_bytes + i % 4 * 16;
        int8x16_t b0 = vld1q_s8(from), b1 = vld1q_s8(from + LS_INT8_LINE);
        LS_UNROLL
        for (size_t r = 0; r < rows; r++) {
            int8x16_t a0 = repeat_group(a + r * a_row), a1 = repeat_group(a + r * a_row + LS_INT8_GROUP);
            int16x8_t low = vmull_s8(vget_low_s8(a0), vget_low_s8(b0)), high = vmull_high_s8(a0, b0);
            int32x4_t *pairs = sums[r * panels + i / 4].pairs + i % 4 * 2;
            pairs[0] = vpadalq_s16(pairs[0], vmlal_s8(low, vget_low_s8(a1), vget_low_s8(b1)));
            pairs[1] = vpadalq_s16(pairs[1], vmlal_high_s8(high, a1, b1));
        }
    }
}

#include "kernels/simd/int8_tiles.h"

#endif
