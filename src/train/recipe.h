/* A recipe, checked and with its automatic values chosen. */
#ifndef LS_TRAIN_RECIPE_H
#define LS_TRAIN_RECIPE_H

#include "core/warnings.h"
#include "optim/schedule.h"
#include "optim/updater.h"
#include "tasks/task.h"

#include <lockstep/recipe.h>

typedef struct ls_course {
    ls_recipe recipe; /* its names become static */
    const ls_task_kind *task;
    ls_schedule schedule;
    ls_update_rule rule;
    ls_float_type precision;
    int64_t steps_per_epoch, total_steps;
} ls_course;

/* `given` may be NULL. */
LS_NODISCARD ls_status ls_course_read(ls_course *course, const ls_recipe *given);

/* These complete the course, as the model, the labels and the sampler become known. */
LS_NODISCARD ls_status ls_course_choose_rates(ls_course *course, double usual, double usual_for_head);
LS_NODISCARD ls_status ls_course_count_steps(ls_course *course, size_t epoch_size, ls_warnings *warnings);

/* Group number `index`, checked, and with the fields that its caller's header lacks. */
LS_NODISCARD ls_status ls_course_group(const ls_course *course, size_t index, ls_parameter_group *group);

/* Lets go of the caller's lists and prompts. */
void ls_course_forget_lists(ls_course *course);

#endif
