#include "train/recipe.h"

#include "core/options.h"
#include "graph/precision.h"

#include <math.h>

enum {
    MAX_BATCH_SIZE = 1 << 24,
    MAX_STEPS = INT32_MAX,
    USUAL_GROUP_SIZE = 4,
    /* A small data set gets more epochs than usual, since a new head needs some number of steps to learn. */
    USUAL_EPOCHS = 3,
    MOST_EPOCHS = 30,
    ENOUGH_STEPS = 200
};

static const ls_recipe defaults = {
    .task = "classify",
    .optimizer = "adamw",
    .schedule = "linear",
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
    .group_size = LS_AUTO,
    .lora_alpha = LS_AUTO,
    .epoch_size = LS_AUTO,
    .decay_every = LS_AUTO,
    .decay_factor = 0.1,
    .layer_decay = 1,
    .eval_every = LS_AUTO,
    .monitor = "loss",
    .similarity_scale = LS_AUTO,
    .max_score = LS_AUTO,
};

static const ls_parameter_group default_group = {.learning_rate = LS_AUTO, .weight_decay = LS_AUTO};

void ls_recipe_init(ls_recipe *recipe, size_t size) {
    ls_options_init(recipe, size, &defaults, sizeof defaults);
}

void ls_parameter_group_init(ls_parameter_group *group, size_t size) {
    ls_options_init(group, size, &default_group, sizeof default_group);
}

typedef struct range {
    const char *name;
    double value, low, high;
    bool may_be_automatic;
} range;

static ls_status check_ranges(const range *ranges, size_t count) {
    for (const range *r = ranges; r < ranges + count; r++)
        if (!(r->value >= r->low && r->value <= r->high) && !(r->may_be_automatic && r->value == LS_AUTO))
            return ls_fail(LS_ERR_ARGUMENT, "%s is %.10g; it must be from %.10g to %.10g", r->name, r->value,
                           r->low, r->high);
    return LS_OK;
}

static ls_status check_numbers(const ls_recipe *recipe) {
    const range ranges[] = {
        {"the batch size", recipe->batch_size, 1, MAX_BATCH_SIZE, false},
        {"the group size", recipe->group_size, 1, MAX_BATCH_SIZE, true},
        {"the maximum number of steps", (double)recipe->max_steps, 1, MAX_STEPS, true},
        {"the number of epochs", recipe->epochs, 1e-6, 1e6, true},
        {"the learning rate", recipe->learning_rate, 0, 1e30, true},
        {"the head's learning rate", recipe->head_learning_rate, 0, 1e30, true},
        {"the warm-up", recipe->warmup_steps, 0, MAX_STEPS, false},
        {"the weight decay", recipe->weight_decay, 0, 1e3, false},
        {"the maximum gradient norm", recipe->max_grad_norm, 0, 1e30, false},
        {"the dropout rate", recipe->dropout, 0, 0.99, true},
        {"the epoch size", (double)recipe->epoch_size, 1, INT32_MAX, true},
        {"the evaluation fraction", recipe->eval_fraction, 0, 0.9, false},
        {"the label smoothing", recipe->label_smoothing, 0, 1, false},
        {"the number of steps between decays", (double)recipe->decay_every, 1, MAX_STEPS, true},
        {"the decay factor", recipe->decay_factor, 0, 1, false},
        {"the layer decay", recipe->layer_decay, 0, 1, false},
        {"the number of steps between validations", (double)recipe->eval_every, 1, MAX_STEPS, true},
        {"the least improvement", recipe->min_delta, 0, 1e30, false},
        {"the similarity scale", recipe->similarity_scale, 1e-3, 1e3, true},
        {"the maximum score", recipe->max_score, 1e-15, 1e15, true},
        {"the LoRA rank", recipe->lora_rank, 0, 1024, false},
        {"LoRA's alpha", recipe->lora_alpha, 1e-6, 1e6, true},
        {"LoRA's dropout rate", recipe->lora_dropout, 0, 0.99, false},
        {"the maximum target length", recipe->max_target_length, 0, INT32_MAX, false},
        {"the image size", recipe->image_size, 0, INT32_MAX, false},
        {"the patience", recipe->patience, 0, INT32_MAX, false},
    };
    if (recipe->seed > INT64_MAX)
        return ls_fail(LS_ERR_ARGUMENT, "the seed must be below 2^63");
    if (!recipe->lora_rank &&
        (recipe->lora_alpha != LS_AUTO || recipe->lora_dropout != 0 || recipe->lora_target_count))
        return ls_fail(LS_ERR_ARGUMENT, "LoRA's other settings need a rank, such as 8");
    return check_ranges(ranges, LS_COUNT(ranges));
}

ls_status ls_course_read(ls_course *course, const ls_recipe *given) {
    *course = (ls_course){.recipe = defaults};
    ls_recipe *recipe = &course->recipe;
    LS_TRY(ls_options_read(recipe, sizeof *recipe, given, "ls_recipe"));
    LS_REQUIRE((recipe->subset || !recipe->subset_count) && (recipe->groups || !recipe->group_count));
    LS_REQUIRE((recipe->class_weights || !recipe->class_weight_count) &&
               (recipe->frozen || !recipe->frozen_count));
    LS_REQUIRE(recipe->lora_targets || !recipe->lora_target_count);
    LS_TRY(ls_task_kind_find(&course->task, recipe->task ? recipe->task : defaults.task));
    recipe->task = course->task->name;
    recipe->monitor = recipe->monitor ? recipe->monitor : defaults.monitor;
    LS_TRY(ls_update_rule_choose(&course->rule, recipe->optimizer ? recipe->optimizer : defaults.optimizer,
                                 recipe->optimizer_options));
    recipe->optimizer = course->rule.name;
    recipe->optimizer_options = &course->rule.options;
    LS_TRY(ls_precision_find(&course->precision, &recipe->precision));
    if (course->precision == LS_INT8)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "int8 is for inference only; train in f32, bf16 or f16, and then run "
                       "the saved model in int8");
    if (recipe->lora_rank > 0 && recipe->lora_alpha == LS_AUTO)
        recipe->lora_alpha = recipe->lora_rank;
    return check_numbers(recipe);
}

ls_status ls_course_group(const ls_course *course, size_t index, ls_parameter_group *group) {
    const ls_parameter_group *first = course->recipe.groups;
    *group = default_group;
    LS_TRY(ls_options_read(group, sizeof *group, (const char *)first + index * first->size,
                           "ls_parameter_group"));
    LS_REQUIRE(group->pattern);
    const range ranges[] = {{"a group's learning rate", group->learning_rate, 0, 1e30, true},
                            {"a group's weight decay", group->weight_decay, 0, 1e3, true}};
    return check_ranges(ranges, LS_COUNT(ranges));
}

/* A rate that is given holds for every layer. */
ls_status ls_course_choose_rates(ls_course *course, double usual, double usual_for_head) {
    ls_recipe *recipe = &course->recipe;
    bool given = recipe->learning_rate != LS_AUTO;
    if (!given && strncmp(recipe->optimizer, "adam", 4) != 0)
        return ls_fail(LS_ERR_ARGUMENT, "%s needs a learning rate; only adam and adamw have a default",
                       recipe->optimizer);
    if (!given)
        recipe->learning_rate = usual;
    if (recipe->head_learning_rate == LS_AUTO)
        recipe->head_learning_rate = given ? recipe->learning_rate : usual_for_head;
    return LS_OK;
}

static ls_status plan_schedule(ls_course *course, ls_warnings *warnings) {
    ls_recipe *recipe = &course->recipe;
    double steps = (double)course->total_steps;
    bool decay_given = recipe->decay_every != LS_AUTO || recipe->decay_factor != defaults.decay_factor;
    recipe->warmup_steps = recipe->warmup_steps < 1 ? LS_MIN(ceil(recipe->warmup_steps * steps), steps - 1)
                                                    : floor(recipe->warmup_steps);
    int64_t decay_every = recipe->decay_every == LS_AUTO ? course->steps_per_epoch : recipe->decay_every;
    course->schedule = (ls_schedule){.name = recipe->schedule ? recipe->schedule : defaults.schedule,
                                     .warmup_steps = (int64_t)recipe->warmup_steps,
                                     .total_steps = course->total_steps,
                                     .decay_every = decay_every,
                                     .decay_factor = recipe->decay_factor};
    LS_TRY(ls_schedule_prepare(&course->schedule));
    recipe->schedule = course->schedule.name;
    if (strcmp(recipe->schedule, "step") == 0)
        recipe->decay_every = decay_every;
    else if (decay_given)
        return ls_fail(LS_ERR_ARGUMENT, "a decay interval or factor is for the step schedule, not %s",
                       recipe->schedule);
    if (recipe->warmup_steps < steps)
        return LS_OK;
    return ls_warn(
        warnings,
        "the warm-up of %.0f steps covers the whole run, so the learning rate never reaches its peak",
        recipe->warmup_steps);
}

ls_status ls_course_count_steps(ls_course *course, size_t epoch_size, ls_warnings *warnings) {
    ls_recipe *recipe = &course->recipe;
    if (recipe->group_size == LS_AUTO)
        recipe->group_size = USUAL_GROUP_SIZE;
    size_t per_epoch = ls_ceil_div(epoch_size, (size_t)recipe->batch_size);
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
    recipe->epoch_size = (int64_t)epoch_size;
    if (recipe->eval_every == LS_AUTO)
        recipe->eval_every = course->steps_per_epoch;
    return plan_schedule(course, warnings);
}

void ls_course_forget_lists(ls_course *course) {
    ls_recipe *recipe = &course->recipe;
    recipe->prompt = recipe->prompt_name = recipe->pair_prompt = recipe->pair_prompt_name = NULL;
    recipe->subset = NULL;
    recipe->class_weights = NULL;
    recipe->groups = NULL;
    recipe->frozen = recipe->lora_targets = NULL;
    recipe->lora_target_count = 0;
    recipe->subset_count = recipe->class_weight_count = recipe->group_count = recipe->frozen_count = 0;
}
