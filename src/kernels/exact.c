#include "kernels/exact.h"

#include "core/memory.h"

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
    ls_total_term parts = ls_total_term_of(term);
    total->not_finite += !parts.finite;
    total->limbs[parts.limb] += parts.low;
    total->limbs[parts.limb + 1] += parts.high;
}

void ls_total_merge(ls_total *total, const ls_total *other) {
    for (size_t i = 0; i < LS_COUNT(total->limbs); i++)
        total->limbs[i] += other->limbs[i];
    total->not_finite += other->not_finite;
}
