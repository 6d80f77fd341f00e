/* Sums that do not depend on the order of their terms. */
#ifndef LS_KERNELS_EXACT_H
#define LS_KERNELS_EXACT_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t ls_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ls_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t ls_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* For exponents of normal doubles. */
static inline double ls_power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Gradients: contributions are rounded to multiples of `unit` and added as integers. */
typedef struct ls_grid {
    double unit;
    double magic; /* 1.5 * 2^52 units: adding it leaves a value's count of units in the low bits */
} ls_grid;

enum {
    LS_FINEST_GRID = -44,
    LS_INFINITY_BITS = 0x7F800000 /* the magnitudes from here up are not finite */
};

static inline ls_grid ls_grid_of(int exponent) {
    return (ls_grid){ls_power_of_two(exponent), 1.5 * ls_power_of_two(exponent + 52)};
}

/* The finest exponent of -44, -36, ... at which `contributions` values, none larger in magnitude than the
 * finite float whose bits are `largest`, each convert and cannot overflow their sum. */
int ls_grid_exponent_for(uint32_t largest, uint64_t contributions);

/* Losses and norms: a fixed-point number as wide as f32's whole range, so that no term is rounded.
 * Zero it to start. It holds 2^31 terms, and totals merge by adding their words. */
typedef struct ls_total {
    int64_t limbs[9]; /* limb i counts units of 2^(32 i - 149) */
    int64_t not_finite;
} ls_total;

/* What a term adds to a limb, and to the next. */
typedef struct ls_total_term {
    bool finite;
    unsigned limb;
    int64_t low, high;
} ls_total_term;

static inline ls_total_term ls_total_term_of(float term) {
    uint32_t bits = ls_float_bits(term), exponent = bits >> 23 & 0xFF, shift = exponent ? exponent - 1 : 0;
    uint64_t significand = (bits & 0x7FFFFF) | (exponent ? 0x800000 : 0);
    uint64_t placed = exponent < 0xFF ? significand << shift % 32 : 0;
    int64_t sign = bits >> 31 ? -1 : 1;
    ls_total_term parts = {exponent < 0xFF, shift / 32, sign * (int64_t)(placed & UINT32_MAX),
                           sign * (int64_t)(placed >> 32)};
    return parts;
}

void ls_total_add(ls_total *total, float term);
void ls_total_merge(ls_total *total, const ls_total *other);

/* NaN if any term was not finite. */
static inline double ls_total_value(const ls_total *total) {
    if (total->not_finite)
        return NAN;
    double value = 0;
    for (int i = (int)(sizeof total->limbs / sizeof *total->limbs) - 1; i >= 0; i--)
        value += (double)total->limbs[i] * ls_power_of_two(32 * i - 149);
    return value;
}

#endif
