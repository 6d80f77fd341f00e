/* The types of elements that files hold, and their values. */
#ifndef CLI_DIFF_ELEMENTS_H
#define CLI_DIFF_ELEMENTS_H

#include <lockstep/base.h>

typedef enum element_kind {
    ELEMENT_UNSIGNED,
    ELEMENT_SIGNED,
    ELEMENT_FLOAT,                /* as IEEE 754 lays them out */
    ELEMENT_FINITE,               /* no infinity; a NaN has every bit of its magnitude set */
    ELEMENT_FINITE_UNSIGNED_ZERO, /* likewise, but the NaN takes the place of -0 */
    ELEMENT_POWER_OF_TWO
} element_kind;

typedef struct element_type {
    const char *name; /* as safetensors spells it */
    const char *code; /* and NumPy, if it has the type */
    size_t size;
    element_kind kind;
    int fraction_bits, bias;
    bool is_library_type;
    ls_float_type library_type;
} element_type;

/* Both return NULL for a type that is not known. */
const element_type *element_type_named(const char *name);
const element_type *element_type_with_code(const char *code);

/* Every value is exact, but for integers beyond 2^53. */
void elements_widen(double *values, const void *bytes, size_t count, const element_type *type);

#endif
