#include "flaky/tolerance.h"

#include "flaky/binomial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    THINNEST_TAIL = 5
};

static const double risk = 0.05;

void observations_init(observations *seen) {
    *seen = (observations){0};
    for (int knee = 0; knee < KNEES; knee++)
        seen->knees[knee] = pow(10, (knee - (KNEES - 1) / 2.0) / 2);
}

void observe(observations *seen, size_t run, run_scores *scores, double actual, double expected) {
    double error = fabs(actual - expected), magnitude = fabs(expected);
    if (chooses_knee(run) && magnitude > 0)
        seen->octaves[(size_t)fmin(fmax(logb(magnitude) + OCTAVES / 2.0, 0), OCTAVES - 1)]++;
    for (size_t knee = 0; error > 0 && knee < KNEES; knee++) {
        double score = error / (seen->knees[knee] + magnitude);
        scores->at[knee] = score > scores->at[knee] ? score : scores->at[knee];
    }
}

/* Some runs' scores at one knee, the largest first. */
typedef struct sample {
    double *scores;
    size_t count;
} sample;

static int falling(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

typedef struct evidence {
    const run_scores *runs;
    const size_t *indices;
    size_t count;
    double *scratch;
} evidence;

static sample gather(const evidence *all, size_t knee, bool choosers) {
    sample part = {all->scratch, 0};
    for (size_t i = 0; i < all->count; i++)
        if (chooses_knee(all->indices[i]) == choosers)
            part.scores[part.count++] = all->runs[i].at[knee];
    qsort(part.scores, part.count, sizeof *part.scores, falling);
    return part;
}

typedef struct level {
    double t;
    tolerance_basis basis;
} level;

/* Weissman's estimate for a tail that falls as a power, with Hill's exponent and the tail's share each at its
 * upper confidence bound. */
static level extrapolate(sample part, double rate) {
    size_t tail = (size_t)fmax(2 * sqrt((double)part.count), THINNEST_TAIL);
    while (tail > 0 && (tail >= part.count || part.scores[tail] == 0))
        tail--;
    double excess = 0, largest = part.count ? part.scores[0] : 0;
    for (size_t i = 0; i < tail; i++)
        excess += log(part.scores[i] / part.scores[tail]);
    if (tail < THINNEST_TAIL || excess == 0)
        return (level){largest, BASIS_LARGEST_SEEN};
    double exponent = excess / gamma_quantile(tail, risk / 2);
    double share = rate_upper_bound(tail, part.count, risk / 2);
    return (level){fmax(largest, part.scores[tail] * pow(share / rate, exponent)), BASIS_EXTRAPOLATED};
}

/* If enough runs show the rate, the answer is one of their scores, whatever the distribution. */
static level find_level(sample part, double rate) {
    size_t shown = 0, unshown = part.count;
    if (part.count == 0 || rate_upper_bound(0, part.count, risk) > rate)
        return extrapolate(part, rate);
    while (unshown - shown > 1) {
        size_t middle = shown + (unshown - shown) / 2;
        if (rate_upper_bound(middle, part.count, risk) <= rate)
            shown = middle;
        else
            unshown = middle;
    }
    return (level){part.scores[shown], BASIS_OBSERVED};
}

/* The mean logarithm of what t = 1 allows, over the expected values. */
static double looseness(const observations *seen, size_t knee) {
    double sum = 0, count = 0;
    for (int octave = 0; octave < OCTAVES; octave++) {
        sum += (double)seen->octaves[octave] * log(seen->knees[knee] + ldexp(M_SQRT2, octave - OCTAVES / 2));
        count += (double)seen->octaves[octave];
    }
    return count ? sum / count : log1p(seen->knees[knee]);
}

/* The tightest for a typical element, of those that just pass the choosing runs. Extrapolating so few would
 * choose by its noise. A knee must win clearly to be further from 1. */
static size_t choose_knee(const observations *seen, const evidence *all) {
    size_t best = KNEES / 2;
    double least = INFINITY;
    for (size_t i = 0; i < KNEES; i++) {
        size_t knee = i % 2 ? KNEES / 2 + (i + 1) / 2 : KNEES / 2 - i / 2;
        sample choosers = gather(all, knee, true);
        double cost = log(choosers.count ? choosers.scores[0] : 0) + looseness(seen, knee);
        if (cost < least - 0.1) {
            least = cost;
            best = knee;
        }
    }
    return best;
}

static double rounded_up(double value) {
    double shown = 0;
    for (int nudges = 0; shown < value; nudges++) {
        char text[32];
        snprintf(text, sizeof text, "%.1e", value * (1 + 0.005 * nudges));
        shown = strtod(text, NULL);
    }
    return shown;
}

tolerance propose_tolerance(const observations *seen, const run_scores *runs, const size_t *indices,
                            size_t count, double rate, double *scratch) {
    evidence all = {runs, indices, count, scratch};
    size_t knee = choose_knee(seen, &all), beyond = 0;
    sample part = gather(&all, knee, false);
    level found = find_level(part, rate);
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, runs[i].at[knee]);
    if (found.basis != BASIS_OBSERVED)
        found.t = fmax(found.t, largest);
    while (beyond < part.count && part.scores[beyond] > found.t)
        beyond++;
    return (tolerance){rounded_up(found.t * seen->knees[knee]), rounded_up(found.t), found.basis,
                       part.count ? rate_upper_bound(beyond, part.count, risk) : 1,
                       largest > 0 ? found.t / largest : NAN};
}
