#include "optim/schedule.h"

#include "core/memory.h"
#include "kernels/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    TIMESCALE_WITHOUT_WARMUP = 10000
};

static double progress(const ls_schedule *schedule, int64_t step) {
    if (step >= schedule->total_steps)
        return 1;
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
    double factor = (1 + ls_cos_pi(progress(schedule, step))) / 2;
    return LS_MAX(factor, 0);
}

static double stepwise(const ls_schedule *schedule, int64_t step) {
    int64_t decays = (step - schedule->warmup_steps) / schedule->decay_every;
    return ls_integer_power(schedule->decay_factor, (uint64_t)decays);
}

static double inverse_sqrt(const ls_schedule *schedule, int64_t step) {
    int64_t timescale = schedule->warmup_steps ? schedule->warmup_steps : TIMESCALE_WITHOUT_WARMUP;
    return 1 / sqrt(((double)(step - schedule->warmup_steps) + (double)timescale) / (double)timescale);
}

static ls_status check_settings(const ls_schedule *schedule) {
    if (schedule->warmup_steps < 0)
        return ls_fail(LS_ERR_ARGUMENT, "the warm-up is %" PRId64 " steps; it cannot be negative",
                       schedule->warmup_steps);
    if (schedule->total_steps < 1)
        return ls_fail(LS_ERR_ARGUMENT, "the schedule has %" PRId64 " steps; it needs at least 1",
                       schedule->total_steps);
    if (schedule->after_warmup != stepwise)
        return LS_OK;
    if (schedule->decay_every < 1)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the step schedule decays every %" PRId64 " steps; that must be at least 1",
                       schedule->decay_every);
    if (!(schedule->decay_factor > 0 && schedule->decay_factor <= 1))
        return ls_fail(LS_ERR_ARGUMENT,
                       "the step schedule's decay factor is %.10g; it must be above 0 and at most 1",
                       schedule->decay_factor);
    return LS_OK;
}

ls_status ls_schedule_prepare(ls_schedule *schedule) {
    static const ls_schedule known[] = {{"constant", .after_warmup = constant},
                                        {"linear", .after_warmup = linear},
                                        {"cosine", .after_warmup = cosine},
                                        {"step", .after_warmup = stepwise},
                                        {"inverse_sqrt", .after_warmup = inverse_sqrt}};
    for (size_t i = 0; i < LS_COUNT(known); i++)
        if (strcmp(schedule->name, known[i].name) == 0) {
            schedule->name = known[i].name;
            schedule->after_warmup = known[i].after_warmup;
            return check_settings(schedule);
        }
    return ls_fail(
        LS_ERR_UNSUPPORTED,
        "the schedule \"%s\" is not supported; constant, linear, cosine, step and inverse_sqrt are",
        schedule->name);
}

double ls_schedule_factor(const ls_schedule *schedule, int64_t step) {
    if (step < schedule->warmup_steps)
        return (double)step / (double)schedule->warmup_steps;
    return schedule->after_warmup(schedule, step);
}
