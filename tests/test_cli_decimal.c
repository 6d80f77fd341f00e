#include "support/test.h"

#include "decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void assert_reads_back(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value))
        return;
    char text[DECIMAL_SIZE], *end;
    size_t length = decimal_from_float(text, value);
    if (bits_of(strtof(text, &end)) != bits || end != text + length || *end ||
        bits_of((float)strtod(text, NULL)) != bits)
        fail_msg("%a was written as %s", (double)value, text);
}

static void floats_read_back_directly_and_through_a_double(void **state) {
    (void)state;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 16411)
        assert_reads_back((uint32_t)bits);
    for (uint32_t exponent = 0; exponent < 256; exponent++) /* The spacing changes at each power of two. */
        for (uint32_t offset = 0; offset < 8; offset++)
            assert_reads_back((exponent << 23) + offset - 4);
    assert_reads_back(0x15ae43fd); /* Its shortest decimal, 7.038531e-26, rounds wrongly through a double. */
}

static void floats_are_short_json_numbers(void **state) {
    (void)state;
    static const struct {
        float value;
        const char *text;
    } cases[] = {
        {0.0f, "0.0"},          {-0.0f, "-0.0"},
        {1.0f, "1.0"},          {0.1f, "0.1"},
        {-0.25f, "-0.25"},      {1.0f / 3, "0.33333334"},
        {1200.0f, "1200.0"},    {123.456f, "123.456"},
        {0.00012f, "0.00012"},  {1.5e-7f, "1.5e-7"},
        {1e10f, "1.0e10"},      {FLT_MAX, "3.4028235e38"},
        {0x1p-149f, "1.0e-45"}, {FLT_MIN, "1.1754944e-38"},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        char text[DECIMAL_SIZE];
        decimal_from_float(text, cases[i].value);
        assert_string_equal(text, cases[i].text);
    }
}

static void integers_match_printf(void **state) {
    (void)state;
    static const unsigned long long cases[] = {0, 9, 10, 30521, UINT64_MAX};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        char got[DECIMAL_SIZE], want[DECIMAL_SIZE];
        assert_int_equal(decimal_from_integer(got, cases[i]), snprintf(want, sizeof want, "%llu", cases[i]));
        assert_string_equal(got, want);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_read_back_directly_and_through_a_double),
        cmocka_unit_test(floats_are_short_json_numbers),
        cmocka_unit_test(integers_match_printf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
