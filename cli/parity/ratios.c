#include "parity/ratios.h"

#include <math.h>

void insert_sorted(double *sorted, size_t count, double value) {
    for (; count > 0 && sorted[count - 1] > value; count--)
        sorted[count] = sorted[count - 1];
    sorted[count] = value;
}

double median_of(const double *sorted, size_t count) {
    if (count == 0)
        return NAN;
    double lower = sorted[(count - 1) / 2], upper = sorted[count / 2];
    return lower == upper ? lower : sqrt(lower) * sqrt(upper);
}

/* Whether a value with only `below` of `count` ratios on one side is ruled out as the median.
 *
 * That split is 2^n / ((n + 1) C(n, k)) times likelier from a coin of unknown, uniformly drawn bias than from
 * a fair one. For a fair coin this is a martingale of mean 1, so by Ville's inequality the chance that it
 * ever reaches 1 / risk is at most `risk`. */
static bool rules_out(size_t below, size_t count, double risk) {
    double n = (double)count, k = (double)below;
    return lgamma(n + 2) - lgamma(k + 1) - lgamma(n - k + 1) - n * M_LN2 <= log(risk);
}

interval median_interval(const double *sorted, size_t count, double confidence) {
    size_t rank = count / 2;
    while (!rules_out(rank, count, 1 - confidence))
        if (rank-- == 0)
            return (interval){0, INFINITY};
    return (interval){sorted[rank], sorted[count - 1 - rank]};
}

size_t fewest_pairs(double confidence) {
    size_t count = 1;
    while (!rules_out(0, count, 1 - confidence))
        count++;
    return count;
}

verdict judge(interval ratio, double margin) {
    double most = 1 + margin, least = 1 / most;
    if (ratio.low > most)
        return VERDICT_SLOWER;
    if (ratio.high < least)
        return VERDICT_FASTER;
    return ratio.low >= least && ratio.high <= most ? VERDICT_SAME : VERDICT_INCONCLUSIVE;
}

verdict judge_with_memory(verdict time, interval memory, double memory_margin) {
    if (time == VERDICT_SLOWER || judge(memory, memory_margin) == VERDICT_SLOWER)
        return VERDICT_SLOWER;
    return memory.high <= 1 + memory_margin ? time : VERDICT_INCONCLUSIVE;
}
