#include "support/numbers.h"

#include "kernels/scalar.h"

#include <lockstep/closeness.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

static struct mapping {
    char *start;
    size_t size;
} * mappings;
static size_t mapping_count, mapping_capacity;

void *guarded(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = ls_round_up(bytes, page);
    char *start = ls_alloc_pages(usable + page, false);
    assert_non_null(start);
    assert_int_equal(mprotect(start + usable, page, PROT_NONE), 0);
    assert_ok(LS_RESERVE(mappings, mapping_capacity, mapping_count + 1));
    mappings[mapping_count++] = (struct mapping){start, usable + page};
    return start + usable - bytes;
}

float *random_floats(size_t count, uint64_t seed, double deviation) {
    float *values = guarded(count * sizeof *values);
    ls_random_key key = ls_random_key_for(seed, LS_RANDOM_INITIALISE, 0);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(deviation * ls_random_normal(key, i));
    return values;
}

int release_guarded(void **state) {
    (void)state;
    for (; mapping_count > 0; mapping_count--)
        ls_free_pages(mappings[mapping_count - 1].start, mappings[mapping_count - 1].size);
    return 0;
}

void assert_close(double got, double wanted, double tolerance, const char *what) {
    ls_closeness_options options;
    ls_closeness_options_init(&options, sizeof options);
    options.atol = tolerance;
    options.rtol = 0;
    if (!isfinite(wanted))
        fail_msg("%s: the value wanted is %g", what, wanted);
    if (ls_check_close(&got, &wanted, 1, LS_FLOAT64, &options) != LS_OK)
        fail_msg("%s: %s", what, ls_last_error());
}

bool same_bits(const float *got, const float *wanted, size_t count) {
    ls_closeness_options options;
    ls_closeness_options_init(&options, sizeof options);
    options.mode = LS_CLOSE_BITWISE;
    if (ls_check_close(got, wanted, count, LS_FLOAT32, &options) == LS_OK)
        return true;
    print_error("%s: ", ls_last_error());
    return false;
}
