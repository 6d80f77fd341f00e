/* parity's statistics, on simulated timings. */
#include "support/test.h"

#include "core/random.h"
#include "parity/ratios.h"

#include <math.h>

enum {
    MOST_PAIRS = 400,
    TRIALS = 400
};

static const double MARGIN = 0.05, CONFIDENCE = 0.95;

/* A machine whose speed wanders, whose runs jitter and sometimes stall, and which favours a second run. */
typedef struct machine {
    double jitter, stall_chance, drift, second_run_cost;
    uint64_t trial, draws;
    double level;
} machine;

static const machine SHARED = {.jitter = 0.1, .stall_chance = 0.1, .drift = 0.03, .second_run_cost = 1};

static double uniform(machine *m) {
    uint64_t bits = ls_random_bits(ls_random_key_for(0, LS_RANDOM_SHUFFLE, m->trial), m->draws++, 0);
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

static double time_run(machine *m, double work) {
    m->level += m->drift * (2 * uniform(m) - 1);
    double seconds = work * exp(m->level) * (1 - m->jitter * log(uniform(m)));
    return uniform(m) < m->stall_chance ? seconds / uniform(m) : seconds; /* a tail with no mean */
}

static double time_pair(machine *m, double true_ratio) {
    bool a_is_first = uniform(m) < 0.5;
    double first = time_run(m, a_is_first ? 1 : true_ratio);
    double second = time_run(m, a_is_first ? true_ratio : 1) * m->second_run_cost;
    return a_is_first ? second / first : first / second;
}

/* Looks after every pair, as the command does. */
static int count_verdicts(machine kind, double true_ratio, verdict wanted) {
    int found = 0;
    for (kind.trial = 0; kind.trial < TRIALS; kind.trial++) {
        machine m = kind;
        double sorted[MOST_PAIRS];
        verdict result = VERDICT_INCONCLUSIVE;
        for (size_t count = 0; count < MOST_PAIRS && result == VERDICT_INCONCLUSIVE; count++) {
            insert_sorted(sorted, count, time_pair(&m, true_ratio));
            result = judge(median_interval(sorted, count + 1, CONFIDENCE), MARGIN);
        }
        found += result == wanted;
    }
    return found;
}

static void ranks_match_exact_arithmetic(void **state) {
    (void)state;
    double values[50];
    uint64_t choose[LS_COUNT(values) + 1] = {1}; /* a row of Pascal's triangle */
    for (size_t n = 1; n <= LS_COUNT(values); n++) {
        values[n - 1] = (double)n;
        for (size_t k = n; k > 0; k--)
            choose[k] += choose[k - 1];
        size_t excluded = 0;
        while (20 * (n + 1) * choose[excluded] <= UINT64_C(1) << n)
            excluded++;
        interval got = median_interval(values, n, CONFIDENCE);
        assert_true(got.low == (double)excluded);
        assert_true(got.high == (excluded ? (double)(n + 1 - excluded) : INFINITY));
        assert_int_equal(excluded > 0, n >= fewest_pairs(CONFIDENCE));
    }
    assert_true(isinf(median_interval(NULL, 0, CONFIDENCE).high));
}

static void intervals_hold_the_truth_at_every_look(void **state) {
    (void)state;
    machine kinds[] = {SHARED, {.jitter = 0.02, .stall_chance = 0.4, .drift = 0.3, .second_run_cost = 0.8}};
    for (size_t i = 0; i < LS_COUNT(kinds); i++) {
        int ever_missed = 0;
        for (kinds[i].trial = 0; kinds[i].trial < TRIALS; kinds[i].trial++) {
            machine m = kinds[i];
            double sorted[MOST_PAIRS];
            bool missed = false;
            for (size_t count = 0; count < MOST_PAIRS && !missed; count++) {
                insert_sorted(sorted, count, time_pair(&m, 1.3));
                interval got = median_interval(sorted, count + 1, CONFIDENCE);
                missed = got.low > 1.3 || got.high < 1.3;
            }
            ever_missed += missed;
        }
        assert_in_range(ever_missed, 1, TRIALS * 5 / 100); /* None would mean needlessly wide intervals. */
    }
}

static void a_command_is_the_same_as_itself(void **state) {
    (void)state;
    assert_in_range(count_verdicts(SHARED, 1, VERDICT_SAME), TRIALS * 98 / 100, TRIALS);
}

static void a_tenth_more_or_less_work_is_found(void **state) {
    (void)state;
    assert_in_range(count_verdicts(SHARED, 1.1, VERDICT_SLOWER), TRIALS * 90 / 100, TRIALS);
    assert_in_range(count_verdicts(SHARED, 1 / 1.1, VERDICT_FASTER), TRIALS * 90 / 100, TRIALS);
}

static void wild_values_do_not_move_the_estimate(void **state) {
    (void)state;
    double sorted[40];
    for (size_t i = 0; i < LS_COUNT(sorted); i++)
        insert_sorted(sorted, i, i % 5 ? 1.01 : 1e6);
    assert_true(median_of(sorted, LS_COUNT(sorted)) == 1.01);
    assert_int_equal(judge(median_interval(sorted, LS_COUNT(sorted), CONFIDENCE), MARGIN), VERDICT_SAME);
    assert_true(median_of((const double[]){0.25, 4}, 2) == 1);
}

static void a_verdict_needs_the_whole_interval(void **state) {
    (void)state;
    assert_int_equal(judge((interval){0.8, 1.25}, 0.25), VERDICT_SAME);
    assert_int_equal(judge((interval){1.1, 1.2}, 0.25), VERDICT_SAME);
    assert_int_equal(judge((interval){1, 1}, 0), VERDICT_SAME);
    assert_int_equal(judge((interval){1.26, 9}, 0.25), VERDICT_SLOWER);
    assert_int_equal(judge((interval){0.1, 0.79}, 0.25), VERDICT_FASTER);
    assert_int_equal(judge((interval){1.25, 9}, 0.25), VERDICT_INCONCLUSIVE);
    assert_int_equal(judge((interval){0.79, 1}, 0.25), VERDICT_INCONCLUSIVE);
    assert_int_equal(judge((interval){0, INFINITY}, 0.25), VERDICT_INCONCLUSIVE);
}

static void memory_only_counts_against(void **state) {
    (void)state;
    const interval larger = {1.1, 1.2}, unsure = {1, 1.1}, no_larger = {0.5, 1};
    assert_int_equal(judge_with_memory(VERDICT_FASTER, larger, MARGIN), VERDICT_SLOWER);
    assert_int_equal(judge_with_memory(VERDICT_INCONCLUSIVE, larger, MARGIN), VERDICT_SLOWER);
    assert_int_equal(judge_with_memory(VERDICT_SAME, unsure, MARGIN), VERDICT_INCONCLUSIVE);
    assert_int_equal(judge_with_memory(VERDICT_SLOWER, unsure, MARGIN), VERDICT_SLOWER);
    assert_int_equal(judge_with_memory(VERDICT_SAME, no_larger, MARGIN), VERDICT_SAME);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_match_exact_arithmetic),
        cmocka_unit_test(intervals_hold_the_truth_at_every_look),
        cmocka_unit_test(a_command_is_the_same_as_itself),
        cmocka_unit_test(a_tenth_more_or_less_work_is_found),
        cmocka_unit_test(wild_values_do_not_move_the_estimate),
        cmocka_unit_test(a_verdict_needs_the_whole_interval),
        cmocka_unit_test(memory_only_counts_against),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
