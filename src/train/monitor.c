/* Early stopping, and keeping the best weights. */
#include "train/tensors.h"

#include <math.h>

static ls_status choose_metric(ls_trainer *trainer) {
    static const char *const only_loss[] = {"loss", NULL};
    const char *const *names =
        trainer->tuning.task.metric_names ? trainer->tuning.task.metric_names : only_loss;
    const char **wanted = &trainer->course.recipe.monitor;
    char known[LS_MAX_METRICS * LS_MAX_NAME] = "";
    for (size_t i = 0, used = 0; names[i]; i++) {
        if (strcmp(names[i], *wanted) == 0) {
            trainer->monitor.metric = i;
            *wanted = names[i];
            return LS_OK;
        }
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", names[i]);
    }
    return ls_fail(LS_ERR_ARGUMENT, "there is no metric \"%s\" to monitor; this task has %s", *wanted, known);
}

ls_status ls_monitor_prepare(ls_trainer *trainer) {
    ls_recipe *recipe = &trainer->course.recipe;
    ls_monitor *monitor = &trainer->monitor;
    *monitor = (ls_monitor){.best = -INFINITY, .to_beat = -INFINITY};
    LS_TRY(choose_metric(trainer));
    if ((recipe->patience || recipe->keep_best) && trainer->progress.eval_size == 0)
        return ls_fail(LS_ERR_ARGUMENT,
                       "%s needs evaluation data, or a fraction of the training data held out",
                       recipe->patience ? "early stopping" : "keeping the best weights");
    if (recipe->min_delta > 0 && !recipe->patience)
        return ls_fail(LS_ERR_ARGUMENT, "a least improvement is for early stopping, which needs a patience");
    if (trainer->progress.eval_size == 0 &&
        (monitor->metric > 0 || recipe->eval_every != trainer->course.steps_per_epoch))
        LS_TRY(
            ls_warn(&trainer->warnings, "there is no evaluation data, so nothing is validated or monitored"));
    if (!recipe->keep_best)
        return LS_OK;
    monitor->best_bytes = ls_changing_floats_before(trainer, trainer->weights.count) * sizeof(float);
    monitor->best_weights = ls_alloc_pages(monitor->best_bytes, true);
    return monitor->best_weights ? LS_OK : ls_fail_nomem();
}

void ls_monitor_release(ls_monitor *monitor) {
    ls_free_pages(monitor->best_weights, monitor->best_bytes);
}

static bool should_fall(const char *metric) {
    return strcmp(metric, "loss") == 0 || strcmp(metric, "perplexity") == 0;
}

void ls_monitor_review(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    ls_monitor *monitor = &trainer->monitor;
    for (; monitor->reviewed < trainer->history.validation_count; monitor->reviewed++) {
        const ls_validation_record *record = &trainer->history.validations[monitor->reviewed];
        double merit =
            should_fall(recipe->monitor) ? -record->values[monitor->metric] : record->values[monitor->metric];
        if (merit > monitor->best) {
            monitor->best = merit;
            trainer->progress.best_step = record->step;
        }
        if (merit > monitor->to_beat) {
            monitor->to_beat = merit + recipe->min_delta;
            monitor->waited = 0;
        } else if (recipe->patience && ++monitor->waited >= recipe->patience) {
            ls_trainer_stop(trainer);
        }
    }
}

ls_status ls_monitor_keep_weights(ls_trainer *trainer) {
    ls_device *device = trainer->frame.device;
    float *next = trainer->monitor.best_weights;
    for (size_t i = 0; next && i < trainer->weights.count; i++) {
        const ls_weight *weight = &trainer->weights.list[i];
        size_t floats = ls_changing_floats(weight);
        if (floats)
            LS_TRY(device->download(device, next, weight->views[LS_VIEW_VALUE], floats * sizeof *next));
        next += floats;
    }
    return LS_OK;
}

ls_status ls_monitor_restore_weights(ls_trainer *trainer) {
    const float *next = trainer->monitor.best_weights;
    if (!next || trainer->progress.best_step == 0)
        return LS_OK;
    trainer->history.kept_step = trainer->progress.best_step;
    if (trainer->progress.best_step == trainer->progress.step)
        return LS_OK;
    ls_metrics_free(trainer->metrics);
    trainer->metrics = NULL;
    for (size_t i = 0; i < trainer->weights.count; i++) {
        const ls_weight *weight = &trainer->weights.list[i];
        if (ls_changing_floats(weight))
            LS_TRY(ls_replace_weight(trainer, weight, next));
        next += ls_changing_floats(weight);
    }
    return LS_OK;
}
