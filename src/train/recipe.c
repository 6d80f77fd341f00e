#include "train/recipe.h"

#include "core/options.h"
#include "graph/precision.h"

#include <math.h>

enum {
    MAX_BATCH_SIZE = 1 << 24,
    MAX_STEPS = INT32_MAX,
    /* A small data set gets more epochs than usual, since a new head needs some number of steps to learn. */
    USUAL_EPOCHS = 3,
    MOST_EPOCHS = 30,
    ENOUGH_STEPS = 200
};

static const ls_recipe defaults = {
    .task = "classify",
    .optimizer = "adamw",
    .schedule = "linear",
    .sampler = "random",
    .precision = "f32",
    .seed = 42,
    .max_steps = LS_AUTO,
    .epochs = LS_AUTO,
    .learning_rate = LS_AUTO,
    .head_learning_rate = LS_AUTO,
    .warmup_steps = 0.1,
    .max_grad_norm = 1,
    .dropout = LS_AUTO,
    .batch_size = 32,
    .group_size = 4,
};

void ls_recipe_init(ls_recipe *recipe, size_t size) {
    ls_options_init(recipe, size, &defaults, sizeof defaults);
}

/* For settings that have one value so far. */
static ls_status expect(const char *setting, const char **value, const char *only) {
    if (*value && strcmp(*value, only) != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the %s \"%s\" is not supported; only %s is", setting, *value,
                       only);
    *value = only;
    return LS_OK;
}

static ls_status choose_names(ls_course *course) {
    ls_recipe *recipe = &course->recipe;
    LS_TRY(expect("task", &recipe->task, defaults.task));
    LS_TRY(ls_update_rule_choose(&course->rule, recipe->optimizer ? recipe->optimizer : defaults.optimizer,
                                 NULL));
    recipe->optimizer = course->rule.name;
    LS_TRY(ls_precision_find(&course->precision, &recipe->precision));
    return LS_OK;
}

static ls_status check_numbers(const ls_recipe *recipe) {
    const struct {
        const char *name;
        double value, low, high;
        bool may_be_automatic;
    } ranges[] = {
        {"the batch size", recipe->batch_size, 1, MAX_BATCH_SIZE, false},
        {"the group size", recipe->group_size, 1, MAX_BATCH_SIZE, false},
        {"the maximum number of steps", (double)recipe->max_steps, 1, MAX_STEPS, true},
        {"the number of epochs", recipe->epochs, 1e-6, 1e6, true},
        {"the learning rate", recipe->learning_rate, 0, 1e30, true},
        {"the head's learning rate", recipe->head_learning_rate, 0, 1e30, true},
        {"the warm-up", recipe->warmup_steps, 0, MAX_STEPS, false},
        {"the weight decay", recipe->weight_decay, 0, 1e3, false},
        {"the maximum gradient norm", recipe->max_grad_norm, 0, 1e30, false},
        {"the dropout rate", recipe->dropout, 0, 0.99, true},
    };
    for (size_t i = 0; i < LS_COUNT(ranges); i++) {
        double value = ranges[i].value;
        if (!(value >= ranges[i].low && value <= ranges[i].high) &&
            !(ranges[i].may_be_automatic && value == LS_AUTO))
            return ls_fail(LS_ERR_ARGUMENT, "%s is %.10g; it must be from %.10g to %.10g", ranges[i].name,
                           value, ranges[i].low, ranges[i].high);
    }
    if (recipe->seed > INT64_MAX)
        return ls_fail(LS_ERR_ARGUMENT, "the seed must be below 2^63");
    return LS_OK;
}

/* docs/training.md has the experiments behind these. A rate that is given holds for every layer. */
void ls_course_choose_rates(ls_course *course, const ls_model *model, bool new_head) {
    ls_recipe *recipe = &course->recipe;
    size_t width = model->encoder.width;
    bool given = recipe->learning_rate != LS_AUTO;
    if (!given)
        recipe->learning_rate = width <= 512 ? 2e-4 : width <= 768 ? 1e-4 : 3e-5;
    if (recipe->head_learning_rate == LS_AUTO)
        recipe->head_learning_rate = new_head && !given ? 1e-2 : recipe->learning_rate;
}

static ls_status count_steps(ls_course *course, size_t samples) {
    ls_recipe *recipe = &course->recipe;
    size_t per_epoch = ls_ceil_div(samples, (size_t)recipe->batch_size);
    if (recipe->max_steps != LS_AUTO)
        recipe->epochs = (double)recipe->max_steps / (double)per_epoch;
    if (recipe->epochs == LS_AUTO) {
        size_t enough = ls_ceil_div(ENOUGH_STEPS, per_epoch);
        recipe->epochs = enough < USUAL_EPOCHS ? USUAL_EPOCHS : (double)LS_MIN(enough, (size_t)MOST_EPOCHS);
    }
    double steps =
        recipe->max_steps != LS_AUTO ? (double)recipe->max_steps : ceil(recipe->epochs * (double)per_epoch);
    if (steps > MAX_STEPS)
        return ls_fail(LS_ERR_ARGUMENT, "%.10g epochs come to over %d steps", recipe->epochs, MAX_STEPS);
    course->steps_per_epoch = (int64_t)per_epoch;
    course->total_steps = (int64_t)steps;
    recipe->warmup_steps = recipe->warmup_steps < 1 ? LS_MIN(ceil(recipe->warmup_steps * steps), steps - 1)
                                                    : floor(recipe->warmup_steps);
    course->schedule = (ls_schedule){.name = recipe->schedule ? recipe->schedule : defaults.schedule,
                                     .warmup_steps = (int64_t)recipe->warmup_steps,
                                     .total_steps = course->total_steps};
    LS_TRY(ls_schedule_prepare(&course->schedule));
    recipe->schedule = course->schedule.name;
    return LS_OK;
}

ls_status ls_course_plan(ls_course *course, const ls_recipe *given, const ls_model *model, size_t samples) {
    *course = (ls_course){.recipe = defaults};
    ls_recipe *recipe = &course->recipe;
    LS_TRY(ls_options_read(recipe, sizeof *recipe, given, "ls_recipe"));
    LS_TRY(choose_names(course));
    LS_TRY(check_numbers(recipe));
    size_t max_length;
    LS_TRY(ls_model_choose_length(model, recipe->max_length, &max_length));
    recipe->max_length = (int32_t)max_length;
    return count_steps(course, samples);
}
