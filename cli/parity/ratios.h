/* The statistics of a comparison: an interval for the median of B/A, and what it says against a margin.
 *
 * A coin picks the order within each pair. So however the machine's speed drifts or jumps, a pair's ratio is
 * as likely to fall above the true ratio as below, and only those counts are used. */
#ifndef CLI_PARITY_RATIOS_H
#define CLI_PARITY_RATIOS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct interval {
    double low, high; /* 0 and infinity while there are too few pairs */
} interval;

/* Of B against A. For memory, slower is larger. */
typedef enum verdict {
    VERDICT_INCONCLUSIVE,
    VERDICT_SAME,
    VERDICT_SLOWER,
    VERDICT_FASTER
} verdict;

/* Puts `value` among `count` ascending values, which have room for one more. */
void insert_sorted(double *sorted, size_t count, double value);

/* Of positive values; NaN if there are none. The middle two are averaged geometrically, so that swapping
 * the sides inverts a ratio. */
double median_of(const double *sorted, size_t count);

/* A confidence sequence: with probability `confidence`, the intervals of all counts hold the median at once.
 * So one may look after every pair, and stop at will. */
interval median_interval(const double *sorted, size_t count, double confidence);

/* The fewest pairs that give an interval. */
size_t fewest_pairs(double confidence);

/* Whether `ratio` lies wholly inside, above or below the band from 1 / (1 + margin) to 1 + margin. */
verdict judge(interval ratio, double margin);

/* Memory can only count against B: beyond its margin B is slower, and until it is known not to be, nothing
 * better is said. */
verdict judge_with_memory(verdict time, interval memory, double memory_margin);

#endif
