/* Numbers as decimal text. An embedding is hundreds of floats, and printf is both slow and long-winded. */
#ifndef CLI_DECIMAL_H
#define CLI_DECIMAL_H

#include <stddef.h>
#include <stdint.h>

enum {
    DECIMAL_SIZE = 24 /* room for any result, with its NUL */
};

/* Both add a NUL, and return the length. */
size_t decimal_from_integer(char text[static DECIMAL_SIZE], uint64_t value);

/* A short JSON number that reads back to `value`, which is finite, directly or by way of a double.
 * It always has a point or an exponent: 0.25, 1.0, -0.0, 1.5e-7. */
size_t decimal_from_float(char text[static DECIMAL_SIZE], float value);

#endif
