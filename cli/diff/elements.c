#include "diff/elements.h"

#include "buffer.h"

#include <math.h>
#include <string.h>

static const element_type types[] = {
    {"F64", "f8", 8, ELEMENT_FLOAT, 52, 1023, true, LS_FLOAT64},
    {"F32", "f4", 4, ELEMENT_FLOAT, 23, 127, true, LS_FLOAT32},
    {"F16", "f2", 2, ELEMENT_FLOAT, 10, 15, true, LS_FLOAT16},
    {"BF16", NULL, 2, ELEMENT_FLOAT, 7, 127, true, LS_BFLOAT16},
    {"F8_E5M2", NULL, 1, ELEMENT_FLOAT, .fraction_bits = 2, .bias = 15},
    {"F8_E4M3", NULL, 1, ELEMENT_FINITE, .fraction_bits = 3, .bias = 7},
    {"F8_E5M2FNUZ", NULL, 1, ELEMENT_FINITE_UNSIGNED_ZERO, .fraction_bits = 2, .bias = 16},
    {"F8_E4M3FNUZ", NULL, 1, ELEMENT_FINITE_UNSIGNED_ZERO, .fraction_bits = 3, .bias = 8},
    {"F8_E8M0", NULL, 1, ELEMENT_POWER_OF_TWO, .bias = 127},
    {"I64", "i8", 8, .kind = ELEMENT_SIGNED},
    {"I32", "i4", 4, .kind = ELEMENT_SIGNED},
    {"I16", "i2", 2, .kind = ELEMENT_SIGNED},
    {"I8", "i1", 1, .kind = ELEMENT_SIGNED},
    {"U64", "u8", 8, .kind = ELEMENT_UNSIGNED},
    {"U32", "u4", 4, .kind = ELEMENT_UNSIGNED},
    {"U16", "u2", 2, .kind = ELEMENT_UNSIGNED},
    {"U8", "u1", 1, .kind = ELEMENT_UNSIGNED},
    {"BOOL", "b1", 1, .kind = ELEMENT_UNSIGNED},
};

const element_type *element_type_named(const char *name) {
    for (size_t i = 0; i < COUNT(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return NULL;
}

const element_type *element_type_with_code(const char *code) {
    for (size_t i = 0; i < COUNT(types); i++)
        if (types[i].code && strcmp(types[i].code, code) == 0)
            return &types[i];
    return NULL;
}

static double narrow_float(uint64_t bits, uint64_t sign, const element_type *type) {
    uint64_t one = (uint64_t)1 << type->fraction_bits, magnitude = bits & ~sign, fraction = bits & (one - 1);
    int exponent = (int)(magnitude >> type->fraction_bits);
    double value = ldexp((double)(exponent ? one + fraction : 2 * fraction),
                         exponent - type->bias - type->fraction_bits);
    if (type->kind == ELEMENT_FLOAT && magnitude >= sign - one)
        value = fraction ? NAN : INFINITY;
    else if (type->kind == ELEMENT_FINITE ? magnitude == sign - 1
                                          : type->kind == ELEMENT_FINITE_UNSIGNED_ZERO && bits == sign)
        value = NAN;
    return bits & sign ? -value : value;
}

static double value_of(const char *bytes, const element_type *type) {
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * type->size - 1);
    memcpy(&bits, bytes, type->size);
    if (type->kind == ELEMENT_UNSIGNED)
        return (double)bits;
    if (type->kind == ELEMENT_SIGNED)
        return bits & sign ? -(double)(sign - (bits - sign)) : (double)bits;
    if (type->kind == ELEMENT_POWER_OF_TWO)
        return bits == UINT8_MAX ? NAN : ldexp(1, (int)bits - type->bias);
    return narrow_float(bits, sign, type);
}

void elements_widen(double *values, const void *bytes, size_t count, const element_type *type) {
    const char *next = bytes;
    if (type->kind == ELEMENT_FLOAT && type->size == sizeof(double)) {
        memcpy(values, bytes, count * sizeof *values);
    } else if (type->kind == ELEMENT_FLOAT && type->size == sizeof(float)) {
        for (size_t i = 0; i < count; i++) {
            float value;
            memcpy(&value, next + i * sizeof value, sizeof value);
            values[i] = value;
        }
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = value_of(next + i * type->size, type);
    }
}
