/* Seeded arrays for tests of arithmetic. */
#ifndef LS_TEST_NUMBERS_H
#define LS_TEST_NUMBERS_H

#include "support/test.h"

/* Zeroed memory that ends where an unreadable page starts. It lives until release_guarded(). */
void *guarded(size_t bytes);

/* Guarded values from a normal distribution. */
float *random_floats(size_t count, uint64_t seed, double deviation);

/* A cmocka teardown. */
int release_guarded(void **state);

void assert_close(double got, double wanted, double tolerance, const char *what);

#define assert_same_bits(got, wanted, count, ...)                                                            \
    do {                                                                                                     \
        if (!same_bits(got, wanted, count)) {                                                                \
            print_error(__VA_ARGS__);                                                                        \
            fail();                                                                                          \
        }                                                                                                    \
    } while (0)

/* Prints a report of any differences. */
bool same_bits(const float *got, const float *wanted, size_t count);

#endif
