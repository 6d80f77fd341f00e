/* Learning-rate schedules, as transformers and, for "step", PyTorch define them. */
#ifndef LS_OPTIM_SCHEDULE_H
#define LS_OPTIM_SCHEDULE_H

#include "core/status.h"

/* Set the fields above the gap, and call ls_schedule_prepare(). */
typedef struct ls_schedule ls_schedule;
struct ls_schedule {
    const char *name; /* becomes static */
    int64_t warmup_steps, total_steps;
    int64_t decay_every; /* "step" multiplies the rate by decay_factor each so many steps past the warm-up */
    double decay_factor;

    double (*after_warmup)(const ls_schedule *schedule, int64_t step);
};

LS_NODISCARD ls_status ls_schedule_prepare(ls_schedule *schedule);

/* The share of the peak rate at `step`, from 0. */
double ls_schedule_factor(const ls_schedule *schedule, int64_t step);

#endif
