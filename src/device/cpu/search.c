/* The knobs are turned one at a time, and each setting is judged by its fastest run. That picks a lucky one
 * as readily as a good one, so the result must then beat the defaults in fresh runs, side by side. */
#include "device/cpu/search.h"

#include "core/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SCREENING_ROUNDS = 3,
    DUELS = 12,
    LOSSES_ALLOWED = 2, /* an equal gets this far once in 50 searches, even without the margin */
    MAX_REPEATS = 8
};

static const double SAMPLE_SECONDS = 1e-3; /* a shorter launch is repeated */
static const double HOPELESS = 1.12;       /* times the best so far */
static const double KNOB_MARGIN = 1.01, DUEL_MARGIN = 1.02;

typedef struct contender {
    ls_blocking blocking;
    double fastest;
} contender;

/* Runs in turn those that are within `slack` times the best, and returns the best; NULL ends the search. */
static const contender *race(const ls_search *search, contender *field, size_t count, size_t repeats,
                             double slack) {
    double limit = INFINITY;
    for (size_t i = 0; i < count; i++)
        limit = LS_MIN(limit, field[i].fastest * slack);
    const contender *best = field;
    for (size_t run = 0; run < repeats * count; run++) {
        contender *next = &field[run % count];
        if (next->fastest > limit)
            continue;
        double seconds = search->time(search->user, next->blocking);
        if (seconds < 0)
            return NULL;
        next->fastest = LS_MIN(next->fastest, seconds);
        if (next->fastest <= best->fastest)
            best = next;
    }
    return best;
}

static bool turn_knob(const ls_search *search, ls_knob knob, size_t repeats, ls_blocking *blocking) {
    contender field[LS_MAX_SETTINGS + 1] = {{*blocking, INFINITY}};
    size_t count = 1;
    for (size_t setting = 0;
         setting < search->extents[knob] && (setting = ls_knob_setting(knob, count - 1));) {
        field[count] = field[0];
        *ls_knob_in(&field[count++].blocking, knob) = setting;
    }
    for (size_t round = 0; count > 1 && round < SCREENING_ROUNDS; round++) {
        const contender *best = race(search, field, count, repeats, HOPELESS);
        if (!best)
            return false;
        *blocking = (best->fastest * KNOB_MARGIN < field[0].fastest ? best : field)->blocking;
    }
    return true;
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static bool challenge(const ls_search *search, ls_blocking blocking, size_t repeats, ls_finding *found) {
    double speedups[DUELS];
    for (size_t duel = 0, losses = 0; duel < DUELS; duel++) {
        contender pair[2] = {{.fastest = INFINITY}, {.fastest = INFINITY}};
        size_t challenger = duel % 2; /* who goes first alternates */
        pair[challenger].blocking = blocking;
        if (!race(search, pair, 2, repeats, 1))
            return false;
        speedups[duel] = pair[1 - challenger].fastest / pair[challenger].fastest;
        losses += !(speedups[duel] > 1);
        if (losses > LOSSES_ALLOWED)
            return true;
    }
    qsort(speedups, DUELS, sizeof *speedups, ascending);
    if (speedups[DUELS / 2 - 1] >= DUEL_MARGIN)
        *found = (ls_finding){blocking, speedups[DUELS / 2 - 1]};
    return true;
}

bool ls_search_blocking(const ls_search *search, ls_finding *found) {
    *found = (ls_finding){.speedup = 1};
    contender usual = {.fastest = INFINITY};
    if (!race(search, &usual, 1, 2, 1)) /* the first run meets fresh memory */
        return false;
    size_t repeats = (size_t)LS_MIN(1 + SAMPLE_SECONDS / usual.fastest, (double)MAX_REPEATS);
    ls_blocking blocking = usual.blocking;
    for (ls_knob knob = 0; knob < LS_KNOBS; knob++)
        if (!turn_knob(search, knob, repeats, &blocking))
            return false;
    return memcmp(&blocking, &usual.blocking, sizeof blocking) == 0 ||
           challenge(search, blocking, repeats, found);
}
