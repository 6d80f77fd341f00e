/* A recipe, checked and with its automatic values chosen. */
#ifndef LS_TRAIN_RECIPE_H
#define LS_TRAIN_RECIPE_H

#include "data/sampler.h"
#include "models/model.h"
#include "optim/schedule.h"
#include "optim/updater.h"

#include <lockstep/trainer.h>

typedef struct ls_course {
    ls_recipe recipe; /* its strings are static */
    ls_schedule schedule;
    ls_update_rule rule;
    ls_float_type precision;
    int64_t steps_per_epoch, total_steps;
} ls_course;

/* `given` may be NULL. */
LS_NODISCARD ls_status ls_course_plan(ls_course *course, const ls_recipe *given, const ls_model *model,
                                      size_t samples);

/* Completes the plan, once the labels have settled whether the last layer is new. */
void ls_course_choose_rates(ls_course *course, const ls_model *model, bool new_head);

#endif
