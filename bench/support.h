/* Shared by the benchmark programs that train. */
#ifndef LS_BENCH_SUPPORT_H
#define LS_BENCH_SUPPORT_H

#include "core/clock.h"

#include <lockstep/lockstep.h>
#include <stdio.h>
#include <stdlib.h>

/* These end the program on a failure. */
static inline void check(ls_status status) {
    if (status != LS_OK) {
        fprintf(stderr, "%s\n", ls_last_error());
        exit(2);
    }
}

ls_model *load_model(const char *name);

/* At most `samples` of a table's labelled texts. */
ls_dataset *table_data(const char *path, size_t samples);

static inline double now(void) {
    return ls_seconds(CLOCK_MONOTONIC);
}

#endif
