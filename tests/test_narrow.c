/* The 16-bit conversions of every kernel table, against the formats' definitions. */
#include "kernels/kernels.h"
#include "support/numbers.h"

#include <math.h>

enum {
    PATTERNS = 1 << 16,
    SIGN = 1 << 15
};

typedef struct format {
    ls_float_type type;
    int fraction_bits, bias;
    uint16_t infinity;
} format;

static const format bf16 = {LS_BFLOAT16, 7, 127, 0x7F80}, f16 = {LS_FLOAT16, 10, 15, 0x7C00};

/* Infinity's pattern counts as the power of two after the largest number, which is how rounding sees it. */
static double magnitude(const format *f, unsigned pattern) {
    int exponent = (int)(pattern >> f->fraction_bits), one = 1 << f->fraction_bits;
    int fraction = (int)pattern % one;
    return ldexp(exponent ? one + fraction : fraction, LS_MAX(exponent, 1) - f->bias - f->fraction_bits);
}

static float value_of(const format *f, unsigned pattern) {
    unsigned bare = pattern % SIGN;
    float size = bare > f->infinity ? NAN : bare == f->infinity ? INFINITY : (float)magnitude(f, bare);
    return pattern & SIGN ? -size : size;
}

static void every_pattern_widens_to_its_value(void **state) {
    const format *f = *state;
    uint16_t *patterns = guarded(PATTERNS * sizeof *patterns);
    float *values = guarded(PATTERNS * sizeof *values);
    for (unsigned i = 0; i < PATTERNS; i++)
        patterns[i] = (uint16_t)i;
    for (size_t table = 0; ls_kernels_available(table); table++) {
        ls_kernels_available(table)->widen(values, patterns, PATTERNS, f->type);
        for (unsigned i = 0; i < PATTERNS; i++) {
            float wanted = value_of(f, i);
            if (isnan(wanted) ? !isnan(values[i]) : ls_float_bits(values[i]) != ls_float_bits(wanted))
                fail_msg("table %zu: %#x gave %a", table, i, values[i]);
        }
    }
}

static void assert_rounds(const format *f, const float *x, const uint16_t *wanted, size_t n) {
    uint16_t *narrow = guarded(n * sizeof *narrow);
    float *rounded = guarded(n * sizeof *rounded), *widened = guarded(n * sizeof *widened);
    for (size_t table = 0; ls_kernels_available(table); table++) {
        const ls_kernels *kernels = ls_kernels_available(table);
        memset(narrow, 0xAB, n * sizeof *narrow);
        memset(widened, 0xAB, n * sizeof *widened);
        memcpy(rounded, x, n * sizeof *x);
        kernels->narrow(narrow, x, n, f->type);
        kernels->widen(widened, narrow, n, f->type);
        kernels->round_to(rounded, rounded, n, f->type);
        for (size_t i = 0; i < n; i++)
            if (narrow[i] != wanted[i])
                fail_msg("table %zu: %a gave %#x, not %#x", table, x[i], narrow[i], wanted[i]);
        assert_same_bits(rounded, widened, n, "table %zu, %zu values\n", table, n);
    }
}

static void values_round_to_the_nearest_and_ties_to_even(void **state) {
    const format *f = *state;
    size_t n = 0, room = (size_t)f->infinity * 2 * 6;
    float *x = guarded(room * sizeof *x);
    uint16_t *wanted = guarded(room * sizeof *wanted);
    for (unsigned low = 0; low < f->infinity; low++) {
        float exact = value_of(f, low), tie = (float)((magnitude(f, low) + magnitude(f, low + 1)) / 2);
        const float inputs[] = {exact, nextafterf(exact, tie),    nextafterf(tie, 0),
                                tie,   nextafterf(tie, INFINITY), nextafterf(value_of(f, low + 1), 0)};
        const unsigned up[] = {0, 0, 0, low % 2, 1, 1};
        for (size_t i = 0; i < 2 * LS_COUNT(inputs); i++, n++) {
            x[n] = i % 2 ? -inputs[i / 2] : inputs[i / 2];
            wanted[n] = (uint16_t)(low + up[i / 2] + i % 2 * SIGN);
        }
    }
    assert_rounds(f, x, wanted, n);
}

static void infinities_stay_and_a_nan_becomes_quiet(void **state) {
    const format *f = *state;
    const uint32_t bits[] = {0x7F800000, 0xFF800000, 0x7F800001, 0xFF800001,
                             0x7FC00000, 0x7FFFFFFF, 0xFFFFFFFF};
    uint16_t quiet = (uint16_t)(f->infinity | 1 << (f->fraction_bits - 1));
    const uint16_t wanted[] = {f->infinity, f->infinity | SIGN, quiet, quiet | SIGN, quiet, 0x7FFF, 0xFFFF};
    float x[LS_COUNT(bits)];
    memcpy(x, bits, sizeof x);
    assert_rounds(f, x, wanted, LS_COUNT(x));
}

static void every_tail_stays_within_its_row(void **state) {
    const format *f = *state;
    for (size_t n = 0; n <= 3 * LS_LANES + 1; n++) {
        float *x = guarded(n * sizeof *x);
        uint16_t *wanted = guarded(n * sizeof *wanted);
        for (size_t i = 0; i < n; i++) {
            wanted[i] = (uint16_t)(601 * i + n);
            x[i] = nextafterf(value_of(f, wanted[i]), 0);
        }
        assert_rounds(f, x, wanted, n);
    }
}

#define FOR_BOTH(test)                                                                                       \
    {#test " (bf16)", test, NULL, release_guarded, (void *)&bf16}, {                                         \
#test " (f16)", test, NULL, release_guarded, (void *)&f16                                            \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_BOTH(every_pattern_widens_to_its_value),
        FOR_BOTH(values_round_to_the_nearest_and_ties_to_even),
        FOR_BOTH(infinities_stay_and_a_nan_becomes_quiet),
        FOR_BOTH(every_tail_stays_within_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
