#include "kernels/exact.h"

#include "core/memory.h"

#include <math.h>

int ls_grid_exponent_for(uint32_t largest, uint64_t contributions) {
    int magnitude_bits = (int)(largest >> 23) - 126; /* every value is below 2^magnitude_bits */
    int count_bits = 0;
    while (contributions >> count_bits)
        count_bits++;
    int room = LS_MIN(51, 63 - count_bits);
    int exponent = LS_FINEST_GRID;
    while (magnitude_bits - exponent > room)
        exponent += 8;
    return exponent;
}

void ls_total_add(ls_total *total, float term) {
    uint32_t bits = ls_float_bits(term), exponent = bits >> 23 & 0xFF;
    if (exponent == 0xFF) {
        total->not_finite++;
        return;
    }
    uint64_t significand = (bits & 0x7FFFFF) | (exponent ? 0x800000 : 0);
    uint32_t shift = exponent ? exponent - 1 : 0;
    uint64_t placed = significand << shift % 32;
    int64_t sign = bits >> 31 ? -1 : 1;
    total->limbs[shift / 32] += sign * (int64_t)(placed & UINT32_MAX);
    total->limbs[shift / 32 + 1] += sign * (int64_t)(placed >> 32);
}

void ls_total_merge(ls_total *total, const ls_total *other) {
    for (size_t i = 0; i < LS_COUNT(total->limbs); i++)
        total->limbs[i] += other->limbs[i];
    total->not_finite += other->not_finite;
}

double ls_total_value(const ls_total *total) {
    if (total->not_finite)
        return NAN;
    double value = 0;
    for (int i = (int)LS_COUNT(total->limbs) - 1; i >= 0; i--)
        value += (double)total->limbs[i] * ls_power_of_two(32 * i - 149);
    return value;
}
