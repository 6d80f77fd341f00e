#include "device/cpu/peak.h"

#include "core/clock.h"
#include "core/memory.h"
#include "core/pool.h"

enum {
    PEAK_TRIES = 40,
    PEAK_ROUNDS = 200000 /* about half a millisecond */
};

typedef struct spin {
    const ls_kernels *kernels;
    double arithmetic; /* of one task */
} spin;

static void spin_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    spin *job = argument;
    double arithmetic = job->kernels->spin_fma(PEAK_ROUNDS);
    if (task == 0)
        job->arithmetic = arithmetic;
}

ls_status ls_measure_peak(const ls_kernels *kernels, size_t threads, double *peak) {
    ls_pool *pool;
    LS_TRY(ls_pool_create(&pool, threads));
    spin job = {.kernels = kernels};
    *peak = 0;
    for (size_t i = 0; i < PEAK_TRIES; i++) {
        double started = ls_seconds(CLOCK_MONOTONIC);
        ls_pool_run(pool, threads, spin_task, &job);
        double rate = (double)threads * job.arithmetic / (ls_seconds(CLOCK_MONOTONIC) - started);
        *peak = LS_MAX(*peak, rate);
    }
    ls_pool_free(pool);
    return LS_OK;
}
