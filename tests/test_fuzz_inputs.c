/* Replays the fuzzer's seeds, and the inputs with which it once found a fault. A target aborts on a fault. */
#include "fuzz/fuzz.h"

static void replay(const fuzz_target *target, const char *path, ls_text bytes, bool is_seed) {
    bool must_pass = is_seed || strstr(path, "/good-"), must_fail = !is_seed && strstr(path, "/bad-");
    assert_true(must_pass || must_fail);
    if (fuzz_run(target, bytes) != must_pass)
        fail_msg("%s was %s: %s", path, must_pass ? "refused" : "accepted", ls_last_error());
}

static void good_inputs_are_accepted_and_bad_ones_refused(void **state) {
    (void)state;
    for (const fuzz_target *const *each = fuzz_targets; *each; each++)
        fuzz_each_input(*each, replay);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(good_inputs_are_accepted_and_bad_ones_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
