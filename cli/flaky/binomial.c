#include "flaky/binomial.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

enum {
    HALVINGS = 100
};

/* The probability of `count` events or fewer, or else of that many or more. It is summed away from the mean,
 * so the terms only fall. */
static double binomial_tail(double count, double trials, double rate, bool or_fewer) {
    double odds = rate / (1 - rate), sum = 0;
    double term = exp(lgamma(trials + 1) - lgamma(count + 1) - lgamma(trials - count + 1) +
                      count * log(rate) + (trials - count) * log1p(-rate));
    while (term > sum * DBL_EPSILON) {
        sum += term;
        term *= or_fewer ? count / ((trials - count + 1) * odds) : (trials - count) * odds / (count + 1);
        count += or_fewer ? -1 : 1;
    }
    return sum;
}

static double find_bound(uint64_t count, uint64_t trials, double risk, bool upper) {
    double likely = (double)count / (double)trials, unlikely = upper;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (likely + unlikely) / 2;
        if (middle == likely || middle == unlikely)
            break;
        if (binomial_tail((double)count, (double)trials, middle, upper) > risk)
            likely = middle;
        else
            unlikely = middle;
    }
    return unlikely;
}

double rate_upper_bound(uint64_t count, uint64_t trials, double risk) {
    return find_bound(count, trials, risk, true);
}

double rate_lower_bound(uint64_t count, uint64_t trials, double risk) {
    return find_bound(count, trials, risk, false);
}

/* The sum is below x exactly when a Poisson variable of mean x is `count` or more. */
static double gamma_below(double count, double x) {
    double sum = 0, term = exp(count * log(x) - x - lgamma(count + 1));
    while (term > sum * DBL_EPSILON) {
        sum += term;
        term *= x / ++count;
    }
    return sum;
}

double gamma_quantile(uint64_t count, double risk) {
    double low = 0, high = (double)count;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (gamma_below((double)count, middle) > risk)
            high = middle;
        else
            low = middle;
    }
    return low;
}
