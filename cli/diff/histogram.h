/* How many elements have each size of error, |a - b|, at each magnitude, |b|, by powers of ten. */
#ifndef CLI_DIFF_HISTOGRAM_H
#define CLI_DIFF_HISTOGRAM_H

#include "buffer.h"

enum {
    LOWEST_DECADE = -45, /* f32's range. What lies beyond it counts as the nearest */
    HIGHEST_DECADE = 38,
    HISTOGRAM_BINS = HIGHEST_DECADE - LOWEST_DECADE + 2 /* the first is for 0 */
};

typedef struct histogram {
    uint64_t counts[HISTOGRAM_BINS][HISTOGRAM_BINS]; /* [magnitude][error] */
    double floors[HISTOGRAM_BINS];
    double largest_error;
} histogram;

/* Release it with free(). */
histogram *histogram_create(void);

/* Pairs with a NaN or an infinity are left out. */
void histogram_add(histogram *errors, const double *a, const double *b, size_t count);

/* [{"magnitude": 0.1, "error": 1e-7, "count": 12}, ...]: the cells in use, by their lower edges. */
json_t *histogram_to_json(const histogram *errors);

/* Adds such cells as a table, each line after `indent`. */
void histogram_draw(buffer *page, const json_t *cells, const char *indent);

#endif
