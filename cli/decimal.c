#include "decimal.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct decimal {
    uint64_t digits;
    int exponent; /* the value is digits * 10^exponent */
} decimal;

static double power_of_ten(int exponent) {
    static const double eights[] = {1e-32, 1e-24, 1e-16, 1e-8, 1, 1e8, 1e16, 1e24, 1e32, 1e40, 1e48};
    static const double ones[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7};
    return eights[(exponent + 32) / 8] * ones[(exponent + 32) % 8];
}

/* Every number between the midpoints to a float's two neighbours reads back as that float. Scaled to nine or
 * ten digits, that interval holds several integers, and we pick one with the most trailing zeros. */
static decimal shortest_decimal(float value) {
    double below = nextafterf(value, 0);
    double above = value < FLT_MAX ? nextafterf(value, INFINITY) : 0x1p128;
    int exponent = (int)floor(ilogbf(value) * 0.30103) - 8;
    double scale = power_of_ten(-exponent);

    /* Far above the error of these doubles and far below 1, so the ends are strictly inside. */
    const double margin = 1e-5;
    uint64_t low = (uint64_t)((value + below) / 2 * scale + margin) + 1;
    uint64_t high = (uint64_t)((value + above) / 2 * scale - margin);
    double unit = 1;
    while ((low + 9) / 10 <= high / 10) {
        low = (low + 9) / 10;
        high /= 10;
        unit *= 10;
        exponent++;
    }
    uint64_t nearest = (uint64_t)llrint(value * scale / unit);
    if (nearest < low)
        nearest = low;
    return (decimal){nearest > high ? high : nearest, exponent};
}

size_t decimal_from_integer(char text[static DECIMAL_SIZE], uint64_t value) {
    size_t length = 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        length++;
    text[length] = '\0';
    for (size_t i = length; i-- > 0; value /= 10)
        text[i] = (char)('0' + value % 10);
    return length;
}

/* Writes the digits with the point after `point` of them, and zeros wherever they do not reach. */
static char *place_point(char *end, const char *digits, int count, int point) {
    int first = point > 0 ? 0 : point - 1, last = count > point ? count - 1 : point;
    for (int i = first; i <= last; i++) {
        if (i == point)
            *end++ = '.';
        *end++ = (char)(i >= 0 && i < count ? digits[i] : '0');
    }
    *end = '\0';
    return end;
}

size_t decimal_from_float(char text[static DECIMAL_SIZE], float value) {
    decimal number = value == 0 ? (decimal){0, 0} : shortest_decimal(fabsf(value));
    char digits[DECIMAL_SIZE], *end = text;
    int count = (int)decimal_from_integer(digits, number.digits);
    int point = count + number.exponent;

    if (signbit(value))
        *end++ = '-';
    if (point > -4 && point <= 9)
        return (size_t)(place_point(end, digits, count, point) - text);

    end = place_point(end, digits, count, 1);
    end = stpcpy(end, point > 0 ? "e" : "e-");
    decimal_from_integer(digits, (uint64_t)(point > 0 ? point - 1 : 1 - point));
    return (size_t)(stpcpy(end, digits) - text);
}
