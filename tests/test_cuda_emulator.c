/* The emulator runs a sound kernel as a GPU would, and shows the mistakes of one that is not. */
#include "device/cuda/dialect.h"

#include "support/test.h"

enum {
    THREADS = 64,
    SEEDS = 16
};

typedef enum mistake {
    NONE,
    NO_BARRIER,
    NO_WAIT_FOR_COPY,
    DIVERGENT_BARRIER,
    EARLY_RETURN,
    WRONG_MASK,
    MISALIGNED
} mistake;

typedef struct trial {
    mistake made;
    const float *in;
    float *out;
    int32_t *arrivals; /* a count, then each thread's number in turn */
} trial;

/* Reverses its input through shared memory, then swaps neighbours. */
LS_KERNEL(reverse, trial, THREADS) {
    float *shared = ls_shared();
    a->arrivals[1 + ls_atomic_add(a->arrivals, 1)] = (int32_t)ls_thread();
    ls_copy_async(shared + ls_thread(), a->in + ls_thread(), 4, true);
    ls_commit_copies();
    if (a->made != NO_WAIT_FOR_COPY)
        ls_await_copies(0);
    if (a->made == EARLY_RETURN && ls_thread() == 5)
        return;
    if (a->made == DIVERGENT_BARRIER && ls_thread() % 2)
        ls_barrier();
    if (a->made != NO_BARRIER)
        ls_barrier();
    float value = a->made == MISALIGNED ? ls_load4(shared + 1).x : shared[THREADS - 1 - ls_thread()];
    a->out[ls_thread()] = ls_shuffle_xor(ls_half_warp(), value, a->made == WRONG_MASK ? 16 : 1);
}

/* Returns the fault, "wrong" or "right". */
static const char *outcome(mistake made, uint64_t seed, int32_t *first_thread) {
    float in[THREADS], out[THREADS];
    int32_t arrivals[1 + THREADS] = {0};
    for (size_t i = 0; i < THREADS; i++)
        in[i] = (float)i;
    ls_emulated_launch launch = {
        &ls_kernel_reverse, {1, 1, 1}, THREADS, sizeof in, &(trial){made, in, out, arrivals}};
    const char *fault = ls_emulated_run(&launch, seed);
    *first_thread = arrivals[1];
    for (size_t i = 0; !fault && i < THREADS; i++)
        if (out[i] != in[THREADS - 1 - (i ^ 1)])
            return "wrong";
    return fault ? fault : "right";
}

static void the_seed_varies_the_order_of_threads_but_not_a_sound_result(void **state) {
    (void)state;
    uint64_t firsts = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        int32_t first, again;
        assert_string_equal(outcome(NONE, seed, &first), "right");
        outcome(NONE, seed, &again);
        assert_int_equal(first, again);
        firsts |= (uint64_t)1 << first;
    }
    assert_in_range(__builtin_popcountll(firsts), 4, SEEDS);
}

static void each_mistake_shows_under_every_seed(void **state) {
    (void)state;
    static const char *const outcomes[] = {[NONE] = "right",
                                           [NO_BARRIER] = "wrong",
                                           [NO_WAIT_FOR_COPY] = "wrong",
                                           [DIVERGENT_BARRIER] = "different barriers in kernel reverse",
                                           [EARLY_RETURN] = "some threads never reach",
                                           [WRONG_MASK] = "outside its mask",
                                           [MISALIGNED] = "misaligned load"};
    for (size_t i = 0; i < SEEDS * LS_COUNT(outcomes); i++) {
        int32_t first;
        mistake made = i % LS_COUNT(outcomes);
        const char *got = outcome(made, i, &first);
        if (!strstr(got, outcomes[made]))
            fail_msg("mistake %d, seed %zu: %s", made, i, got);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seed_varies_the_order_of_threads_but_not_a_sound_result),
        cmocka_unit_test(each_mistake_shows_under_every_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
