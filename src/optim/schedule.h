/* Learning-rate schedules, as transformers defines them. */
#ifndef LS_OPTIM_SCHEDULE_H
#define LS_OPTIM_SCHEDULE_H

#include "core/status.h"

typedef struct ls_schedule {
    const char *name;
    double (*factor)(double progress); /* after the warm-up; progress runs from 0 to 1 */
} ls_schedule;

LS_NODISCARD ls_status ls_schedule_find(const ls_schedule **out, const char *name);

/* The share of the peak rate at `step`, from 0. */
double ls_schedule_factor(const ls_schedule *schedule, int64_t step, int64_t warmup_steps,
                          int64_t total_steps);

#endif
