#include "flaky/binomial.h"
#include "flaky/tolerance.h"
#include "support/json_result.h"

#include "core/random.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define F16_SGD (LS_BINARY_DIR "/f16_sgd")
#define UNREPORTED "env", "-u", "LOCKSTEP_ERRORS"
#define flaky(status, ...)                                                                                   \
    result_of(run_lockstep("flaky", "--json", "--logs", "logs", "--seed", "1", __VA_ARGS__), status)

static json_t *first_failure(const json_t *result) {
    return item_at(result, "failed", 0);
}

static void assert_near(double got, double wanted) {
    if (!(fabs(got - wanted) <= 1e-7 * wanted + 1e-11))
        fail_msg("%.13g is not %.13g", got, wanted);
}

static void intervals_are_scipys(void **state) {
    (void)state;
    /* From scipy.stats.binomtest().proportion_ci(), two-sided and then one-sided. */
    static const struct {
        uint64_t count, trials;
        double low, high, bound;
    } table[] = {
        {0, 1, 0, 0.975, 0.95},
        {1, 1, 0.025, 1, 1},
        {0, 300, 0, 0.0122209746943, 0.009936081944523},
        {1, 10, 0.002528578544463, 0.4450161170282, 0.394163302437},
        {5, 100, 0.01643187918173, 0.1128349111055, 0.1022533776433},
        {50, 100, 0.3983211295033, 0.6016788704967, 0.5863782853691},
        {99, 100, 0.9455406146079, 0.9997468539673, 0.9994871985837},
        {7, 10000, 0.0002814811456698, 0.00144173230915, 0.00131440721923},
        {0, 1000000, 0, 3.688872650897e-06, 2.995727673739e-06},
        {123456, 1000000, 0.1228118416296, 0.1241023402768, 0.1239983963793},
    };
    for (size_t i = 0; i < LS_COUNT(table); i++) {
        assert_near(rate_lower_bound(table[i].count, table[i].trials, 0.025), table[i].low);
        assert_near(rate_upper_bound(table[i].count, table[i].trials, 0.025), table[i].high);
        assert_near(rate_upper_bound(table[i].count, table[i].trials, 0.05), table[i].bound);
    }
    assert_near(gamma_quantile(5, 0.025), 1.6234863901184207); /* scipy.stats.gamma.ppf() */
    assert_near(gamma_quantile(200, 0.025), 173.24088268145732);
}

enum {
    RUNS = 400,
    PROPOSALS = 40
};

/* Errors at 1 whose chance of being above x is x^-3, the heaviest kind of tail that the method allows for. */
static double true_rate_of_a_proposal(uint64_t seed, double rate, tolerance_basis basis) {
    static run_scores runs[RUNS];
    size_t indices[RUNS];
    double scratch[RUNS];
    observations seen;
    observations_init(&seen);
    memset(runs, 0, sizeof runs);
    for (size_t run = 0; run < RUNS; run++) {
        double chance =
            (double)(ls_random_below(ls_random_key_for(seed, LS_RANDOM_SAMPLE, 0), run, 0, 1 << 30) + 1) *
            0x1p-30;
        observe(&seen, indices[run] = run, &runs[run], 1 + pow(chance, -1.0 / 3), 1);
    }
    tolerance found = propose_tolerance(&seen, runs, indices, RUNS, rate, scratch);
    assert_int_equal(found.basis, basis);
    return pow(found.atol + found.rtol, -3);
}

static void proposals_keep_their_rate_as_often_as_they_claim(void **state) {
    (void)state;
    size_t observed_misses = 0, extrapolated_misses = 0;
    for (uint64_t seed = 0; seed < PROPOSALS; seed++) {
        double observed = true_rate_of_a_proposal(seed, 0.05, BASIS_OBSERVED);
        assert_true(observed > 0.005); /* and are not idly loose */
        observed_misses += observed > 0.05;
        extrapolated_misses += true_rate_of_a_proposal(seed, 1e-5, BASIS_EXTRAPOLATED) > 1e-5;
    }
    assert_true(rate_lower_bound(observed_misses, PROPOSALS, 0.01) < 0.05);
    assert_true(rate_lower_bound(extrapolated_misses, PROPOSALS, 0.01) < 0.05);
}

static void a_planted_rate_is_found_with_its_seeds_logs_and_command(void **state) {
    (void)state;
    json_t *result = flaky(1, "-n", "200", "--", "sh", "-c",
                           "echo {seed} >>seeds; echo it\\'s $LOCKSTEP_SEED; exit $(({seed} % 20 == 0))");
    const json_t *interval = json_object_get(result, "interval"),
                 *seeds = json_object_get(result, "failing_seeds");
    assert_true(json_number_value(json_array_get(interval, 0)) < 0.05 &&
                json_number_value(json_array_get(interval, 1)) > 0.05);
    assert_string_equal(string_at(result, "cause"), "seed");
    char *tried = read_scratch("seeds", NULL), *next = tried, wanted[64];
    size_t planted = 0;
    for (size_t run = 0; run < 200; run++)
        planted += strtoul(next, &next, 10) % 20 == 0;
    ls_free(tried);
    assert_int_equal(number_at(result, "failures"), planted);
    assert_int_equal(json_array_size(seeds), planted);
    for (size_t i = 0; i < planted; i++)
        assert_int_equal(json_integer_value(json_array_get(seeds, i)) % 20, 0);
    snprintf(wanted, sizeof wanted, "it's %.0f\n", number_at(first_failure(result), "seed"));
    assert_scratch_holds(strstr(string_at(first_failure(result), "log"), "logs/"), wanted);
    const outcome *again = command_wait(
        command_start((launch){ARGUMENTS("-c", string_at(result, "repeat")), .program = "/bin/sh"}));
    assert_int_equal(again->status, 1);
    assert_string_equal(again->out, wanted);
}

static void a_seed_that_passes_later_means_nondeterminism(void **state) {
    (void)state;
    assert_string_equal(string_at(flaky(1, "-n", "4", "sh", "-c", "! mkdir once"), "cause"),
                        "nondeterminism");
    assert_string_equal(string_at(flaky(1, "-n", "2", "false"), "cause"), "always");
}

static void no_failure_says_what_it_rules_out(void **state) {
    (void)state;
    assert_contains(assert_succeeds(run_lockstep("flaky", "-n", "10", "--logs", "none", "--", "true"))->out,
                    "above 25.9%");
    assert_int_equal(count_scratch_entries("none"), 0);
}

static void a_huge_log_keeps_its_ends_and_a_script_is_printed_as_it_is(void **state) {
    (void)state;
    const char *script = "echo first\n\ttruncate -s 1G /dev/stdout; echo last; exit 1";
    const outcome *ended =
        run_lockstep("flaky", "-n", "1", "--repeats", "1", "--logs", "huge", "sh", "-c", script);
    assert_int_equal(ended->status, 1);
    assert_contains(ended->out, script);
    char name[64];
    snprintf(name, sizeof name, "huge/seed-%lu.log", strtoul(strstr(ended->out, "  seed ") + 7, NULL, 10));
    size_t size;
    char *log = read_scratch(name, &size);
    assert_in_range(size, 8 << 20, 9 << 20);
    assert_string_equal(log, "first\n");
    assert_contains(log + (4 << 20), "left out 1065353221 bytes");
    assert_string_equal(log + size - 5, "last\n");
    ls_free(log);
}

static void assert_gone(const char *file) {
    char *ids = read_scratch(file, NULL), *next = ids;
    assert_true(*ids);
    for (long id; (id = strtol(next, &next, 10));)
        assert_int_equal(kill((pid_t)id, 0), -1);
    ls_free(ids);
}

static void hangs_kills_and_failures_to_start_are_told_apart_and_leave_nothing(void **state) {
    (void)state;
    json_t *result = flaky(1, "-n", "1", "--repeats", "1", "--time-limit", "0.3", "sleep", "100");
    assert_string_equal(string_at(first_failure(result), "ending"), "timed_out");
    result = flaky(1, "-n", "1", "sh", "-c",
                   "sleep 100 & echo $! >>ids; setsid sh -c 'sleep 100 & echo $! >>ids'; kill -9 $$");
    assert_string_equal(string_at(first_failure(result), "ending"), "killed");
    assert_int_equal(number_at(first_failure(result), "signal"), SIGKILL);
    assert_gone("ids");
    assert_refused(run_lockstep("flaky", "-n", "3", "./absent"), 2, "cannot start ./absent: No such file");
    assert_refused(run_lockstep("flaky", "true"), 2, "needs -n");

    const outcome *stopped =
        run_lockstep("flaky", "-n", "1", "sh", "-c", "sleep 100 & echo $$ $! >left; kill $PPID; wait");
    assert_int_equal(stopped->signal, SIGTERM);
    assert_gone("left");
}

static void the_tolerance_for_f16_sgd_holds_and_catches_a_wrong_rate(void **state) {
    (void)state;
    const json_t *found = json_object_get(flaky(0, "-n", "100", F16_SGD, "1", "1"), "tolerance");
    assert_string_equal(string_at(found, "basis"), "extrapolated");
    char atol[32], rtol[32];
    snprintf(atol, sizeof atol, "%g", number_at(found, "atol"));
    snprintf(rtol, sizeof rtol, "%g", number_at(found, "rtol"));
    flaky(0, "-n", "150", "--seed", "2", UNREPORTED, F16_SGD, atol, rtol);
    assert_string_equal(
        string_at(flaky(1, "-n", "20", "--repeats", "1", UNREPORTED, F16_SGD, atol, rtol, "1.05"), "cause"),
        "always");
}

static void errors_that_allow_no_tolerance_say_why(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"echo 1 nan >$LOCKSTEP_ERRORS", "NaN"},
                                           {"echo 1 2 3 >$LOCKSTEP_ERRORS", "malformed"},
                                           {"printf '# a b\\r\\n1.5, 2\\r\\n' >$LOCKSTEP_ERRORS", "40 runs"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_contains(
            string_at(json_object_get(flaky(0, "-n", "1", "sh", "-c", cases[i][0]), "tolerance"), "why_none"),
            cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_are_scipys),
        cmocka_unit_test(proposals_keep_their_rate_as_often_as_they_claim),
        cmocka_unit_test(a_planted_rate_is_found_with_its_seeds_logs_and_command),
        cmocka_unit_test(a_seed_that_passes_later_means_nondeterminism),
        cmocka_unit_test(no_failure_says_what_it_rules_out),
        cmocka_unit_test(a_huge_log_keeps_its_ends_and_a_script_is_printed_as_it_is),
        cmocka_unit_test(hangs_kills_and_failures_to_start_are_told_apart_and_leave_nothing),
        cmocka_unit_test(the_tolerance_for_f16_sgd_holds_and_catches_a_wrong_rate),
        cmocka_unit_test(errors_that_allow_no_tolerance_say_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
