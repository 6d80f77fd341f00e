/* One value to and from 16 bits: to nearest even, keeping subnormals. A NaN stays one, and becomes quiet. */
#ifndef LS_KERNELS_NARROW_H
#define LS_KERNELS_NARROW_H

#include "kernels/exact.h"

static inline float ls_from_bf16(uint16_t narrow) {
    return ls_float_from_bits((uint32_t)narrow << 16);
}

static inline uint16_t ls_to_bf16(float value) {
    uint32_t bits = ls_float_bits(value);
    if ((bits & INT32_MAX) > LS_INFINITY_BITS)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float ls_from_f16(uint16_t narrow) {
    uint32_t sign = (uint32_t)(narrow & 0x8000) << 16, magnitude = narrow & 0x7FFF;
    if (magnitude >= 0x7C00)
        return ls_float_from_bits(sign | LS_INFINITY_BITS | (magnitude > 0x7C00) << 22 | magnitude << 13);
    if (magnitude >= 0x0400)
        return ls_float_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
    return ls_float_from_bits(sign | ls_float_bits((float)magnitude * 0x1p-24F));
}

static inline uint16_t ls_to_f16(float value) {
    uint32_t sign = ls_float_bits(value) >> 16 & 0x8000, magnitude = ls_float_bits(value) & INT32_MAX;
    if (magnitude > LS_INFINITY_BITS)
        return (uint16_t)(sign | 0x7E00 | (magnitude >> 13 & 0x1FF));
    if (magnitude >= (127 + 16) << 23)
        return (uint16_t)(sign | 0x7C00);
    if (magnitude < (127 - 14) << 23) /* beside a half, a float's last place is f16's subnormal unit */
        return (uint16_t)(sign | (ls_float_bits(ls_float_from_bits(magnitude) + 0.5F) & 0x7FF));
    return (uint16_t)(sign | (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13);
}

#endif
