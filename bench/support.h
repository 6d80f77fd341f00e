/* Shared by the benchmark programs that train. */
#ifndef LS_BENCH_SUPPORT_H
#define LS_BENCH_SUPPORT_H

#include "core/clock.h"

#include <lockstep/lockstep.h>

/* These end the program on a failure. */
void check(ls_status status);
ls_model *load_model(const char *name);

/* At most `samples` of a table's labelled texts. */
ls_dataset *table_data(const char *path, size_t samples);

static inline double now(void) {
    return ls_seconds(CLOCK_MONOTONIC);
}

#endif
