/* The int8 product with NEON's dot product of bytes, which Armv8.2 added as an option. */
#ifndef LS_KERNELS_SIMD_INT8_SDOT_H
#define LS_KERNELS_SIMD_INT8_SDOT_H

#include "kernels/compact.h"
#include "kernels/simd/vector.h"

#include <sys/auxv.h>

static bool has_dot_product(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

/* 24 registers of sums, 6 of values and one of weights: 22 loads feed 96 dot products. */
enum {
    INT8_ROWS = 6,
    INT8_SUMS = INT8_ROWS,
    INT8_STEP = 4 * LS_INT8_GROUP
};

typedef struct int8_sums {
    int32x4_t q[4];
} int8_sums;

LS_INLINE int8_sums opening_sums(const ls_int8_row *row) {
    (void)row;
    return (int8_sums){0};
}

LS_INLINE ls_vf sums_as_floats(int8_sums sums) {
    return (ls_vf){vcvtq_f32_s32(sums.q[0]), vcvtq_f32_s32(sums.q[1]), vcvtq_f32_s32(sums.q[2]),
                   vcvtq_f32_s32(sums.q[3])};
}

/* The tallest tile has no register to spare, so the compiler must not load ahead. */
LS_INLINE int8x16_t load_weights(const uint8_t *p, size_t rows) {
    int8x16_t weights = vld1q_s8((const int8_t *)p);
    if (rows == INT8_ROWS)
        __asm__ volatile("ldr %q0, %1" : "=w"(weights) : "m"(*(const uint8_t(*)[16])p));
    return weights;
}

/* Four columns at a time take in a group of every row. */
#define ADD_GROUP(group)                                                                                     \
    LS_UNROLL                                                                                                \
    for (size_t i = 0; i < 4 * panels; i++) {                                                                \
        const uint8_t *from = lines + i / 4 * panel_bytes + (group)*LS_INT8_LINE + i % 4 * 16;               \
        int8x16_t weights = load_weights(from, rows);                                                        \
        LS_UNROLL                                                                                            \
        for (size_t r = 0; r < rows; r++)                                                                    \
            __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #group "]"                                         \
                             : "+w"(sums[r * panels + i / 4].q[i % 4])                                       \
                             : "w"(weights), "w"(values[r]));                                                \
    }

LS_INLINE void int8_step(int8_sums *sums, size_t rows, size_t panels, const int8_t *a, size_t a_row,
                         const uint8_t *lines, size_t panel_bytes) {
    int8x16_t values[INT8_ROWS];
    LS_UNROLL
    for (size_t r = 0; r < rows; r++)
        values[r] = vld1q_s8(a + r * a_row);
    ADD_GROUP(0)
    ADD_GROUP(1)
    ADD_GROUP(2)
    ADD_GROUP(3)
}

#include "kernels/simd/int8_tiles.h"

#endif
