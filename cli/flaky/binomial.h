/* Exact (Clopper-Pearson) bounds on a rate, from `count` events in `trials` independent trials. */
#ifndef CLI_FLAKY_BINOMIAL_H
#define CLI_FLAKY_BINOMIAL_H

#include <stdint.h>

/* Each is wrong with a probability of at most `risk`. */
double rate_upper_bound(uint64_t count, uint64_t trials, double risk);
double rate_lower_bound(uint64_t count, uint64_t trials, double risk);

/* The value that a sum of `count` standard exponentials falls below with probability `risk`. */
double gamma_quantile(uint64_t count, double risk);

#endif
