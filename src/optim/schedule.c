#include "optim/schedule.h"

#include "core/memory.h"
#include "kernels/scalar.h"

#include <string.h>

static double constant(double progress) {
    (void)progress;
    return 1;
}

static double linear(double progress) {
    return 1 - progress;
}

static double cosine(double progress) {
    return (1 + ls_cos_pi(progress)) / 2;
}

ls_status ls_schedule_find(const ls_schedule **out, const char *name) {
    static const ls_schedule schedules[] = {{"constant", constant}, {"linear", linear}, {"cosine", cosine}};
    for (size_t i = 0; i < LS_COUNT(schedules); i++) {
        *out = &schedules[i];
        if (strcmp(name, schedules[i].name) == 0)
            return LS_OK;
    }
    return ls_fail(LS_ERR_UNSUPPORTED,
                   "the schedule \"%s\" is not supported; constant, linear and cosine are", name);
}

double ls_schedule_factor(const ls_schedule *schedule, int64_t step, int64_t warmup_steps,
                          int64_t total_steps) {
    if (step < warmup_steps)
        return (double)step / (double)warmup_steps;
    return schedule->factor((double)(step - warmup_steps) / (double)(total_steps - warmup_steps));
}
