#include "train/logs/axis.h"

#include "core/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Forgives the rounding of a float, so that 2e-5f ends an axis at 2e-5. */
static const double slack = 1e-6;

static int decimal_exponent(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.6e", value);
    return (int)strtol(strchr(text, 'e') + 1, NULL, 10);
}

double ls_round_spacing(double least) {
    double power = 1;
    least *= 1 - slack;
    while (power > least)
        power /= 10;
    while (power * 10 <= least)
        power *= 10;
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

ls_axis ls_axis_around(double low, double high, int intervals) {
    double size = LS_MAX(fabs(low), fabs(high));
    if (low > high || size < 1e-45) {
        low = 0;
        high = 1;
    } else if (high - low < size * 1e-4) { /* a constant, as far as a label could tell */
        low -= size / 10;
        high = high <= 1 ? LS_MIN(high + size / 10, 1) : high + size / 10; /* a share ends at 1 */
    }
    double spacing = ls_round_spacing((high - low) / intervals);
    double first = floor(low / spacing + slack), last = ceil(high / spacing - slack);
    return (ls_axis){first, spacing, (int)(last - first)};
}

/* 2.5e-5, not 2.5e-05. */
static ls_label scientific_label(double value, int decimals) {
    ls_label label;
    snprintf(label.text, sizeof label.text, "%.*e", decimals, value);
    char *exponent = strchr(label.text, 'e');
    snprintf(exponent, sizeof "e-308", "e%hd", (short)strtol(exponent + 1, NULL, 10));
    return label;
}

ls_label ls_axis_label(const ls_axis *axis, int index) {
    ls_label label = {"0"};
    double value = ls_axis_tick(axis, index);
    if (value == 0)
        return label;
    double size = LS_MAX(fabs(ls_axis_tick(axis, 0)), fabs(ls_axis_tick(axis, axis->intervals)));
    int first_digit = decimal_exponent(size), last_digit = decimal_exponent(axis->spacing);
    if (first_digit < -3 || first_digit > 5)
        return scientific_label(value, decimal_exponent(value) - last_digit);
    snprintf(label.text, sizeof label.text, "%.*f", LS_MAX(0, -last_digit), value);
    return label;
}

ls_label ls_count_label(size_t count) {
    ls_label label = {""};
    char digits[24], *next = label.text;
    int length = snprintf(digits, sizeof digits, "%zu", count);
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return label;
}

ls_label ls_value_label(double value) {
    if (!isfinite(value))
        return (ls_label){"not finite"};
    int exponent = decimal_exponent(value);
    if (exponent < -3 || exponent > 5)
        return scientific_label(value, 3);
    ls_label label;
    snprintf(label.text, sizeof label.text, "%.*f", value == 0 ? 0 : LS_MAX(0, 3 - exponent), value);
    return label;
}
