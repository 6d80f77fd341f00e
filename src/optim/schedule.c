#include "optim/schedule.h"

#include "core/memory.h"
#include "kernels/scalar.h"

#include <string.h>

static double progress(const ls_schedule *schedule, int64_t step) {
    return (double)(step - schedule->warmup_steps) / (double)(schedule->total_steps - schedule->warmup_steps);
}

static double constant(const ls_schedule *schedule, int64_t step) {
    (void)schedule, (void)step;
    return 1;
}

static double linear(const ls_schedule *schedule, int64_t step) {
    return 1 - progress(schedule, step);
}

static double cosine(const ls_schedule *schedule, int64_t step) {
    return (1 + ls_cos_pi(progress(schedule, step))) / 2;
}

ls_status ls_schedule_prepare(ls_schedule *schedule) {
    static const ls_schedule known[] = {{"constant", .after_warmup = constant},
                                        {"linear", .after_warmup = linear},
                                        {"cosine", .after_warmup = cosine}};
    for (size_t i = 0; i < LS_COUNT(known); i++)
        if (strcmp(schedule->name, known[i].name) == 0) {
            schedule->name = known[i].name;
            schedule->after_warmup = known[i].after_warmup;
            return LS_OK;
        }
    return ls_fail(LS_ERR_UNSUPPORTED,
                   "the schedule \"%s\" is not supported; constant, linear and cosine are", schedule->name);
}

double ls_schedule_factor(const ls_schedule *schedule, int64_t step) {
    if (step < schedule->warmup_steps)
        return (double)step / (double)schedule->warmup_steps;
    return schedule->after_warmup(schedule, step);
}
