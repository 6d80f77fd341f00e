/* Finding the fastest blocking for one launch, on a machine whose timings are noisy. */
#ifndef LS_DEVICE_CPU_SEARCH_H
#define LS_DEVICE_CPU_SEARCH_H

#include "device/cpu/choices.h"

typedef struct ls_search {
    /* Runs the launch once, and returns its seconds; a negative number ends the search. */
    double (*time)(void *user, ls_blocking blocking);
    void *user;
    size_t extents[LS_KNOBS]; /* from which a knob's larger settings change nothing; 0 if it has no effect */
} ls_search;

typedef struct ls_finding {
    ls_blocking blocking;
    double speedup; /* over the defaults */
} ls_finding;

/* Returns false if it was ended early. *found is then the defaults. */
bool ls_search_blocking(const ls_search *search, ls_finding *found);

#endif
