/* Making sure that the ranks of a run start from the same place. */
#include "train/record.h"
#include "train/tensors.h"

static ls_status compare_with_first(const ls_trainer *trainer, const json_t *own) {
    const ls_ranks *ranks = trainer->layout.ranks;
    json_t *first = json_loadb(ranks->gathered, (size_t)ranks->sizes[0], 0, NULL);
    ls_status status = first ? ls_record_compare_ranks(first, own) : ls_fail_nomem();
    json_decref(first);
    return status;
}

/* When to validate is no part of a definition unless it decides something, but ranks validate together. */
static ls_status compare_definitions(const ls_trainer *trainer) {
    ls_ranks *ranks = trainer->layout.ranks;
    json_t *own = json_deep_copy(trainer->definition);
    bool failed = json_object_set_new(json_object_get(own, "recipe"), "eval_every",
                                      json_integer(trainer->course.recipe.eval_every));
    char *text = failed ? NULL : ls_json_dump(own);
    ls_status status = ls_ranks_collect(ranks, text ? LS_OK : ls_fail_nomem(), text,
                                        text && ls_is_first_rank(ranks) ? strlen(text) : 0);
    if (status == LS_OK)
        status = compare_with_first(trainer, own);
    ls_free(text);
    json_decref(own);
    return status;
}

ls_status ls_team_check(ls_trainer *trainer) {
    const ls_recipe *recipe = &trainer->course.recipe;
    size_t ranks = ls_ranks_count(trainer->layout.ranks);
    if (ranks == 1)
        return LS_OK;
    LS_TRY(compare_definitions(trainer));
    size_t batch = LS_MIN((size_t)recipe->batch_size, trainer->sampler.epoch_size);
    size_t groups = ls_ceil_div(batch, (size_t)recipe->group_size);
    if (ranks <= groups)
        return LS_OK;
    return ls_warn(&trainer->warnings,
                   "there are %zu ranks, but a batch of %zu makes only %zu group%s of %d, so %zu will have "
                   "no samples to "
                   "work on; use fewer ranks, or change the recipe to a larger batch or smaller groups",
                   ranks, batch, groups, groups == 1 ? "" : "s", recipe->group_size, ranks - groups);
}

/* What opening a folder can change, beside arrays. */
typedef struct standing {
    ls_progress progress;
    double first_step_seconds;
    int64_t updates, open_epoch;
    ls_loss_scale scale;
    size_t steps, validations, keep_checkpoints;
    char weights_hash[LS_HASH_TEXT_SIZE];
} standing;

static ls_status share_history(ls_trainer *trainer, const standing *first) {
    ls_ranks *ranks = trainer->layout.ranks;
    ls_history *history = &trainer->history;
    LS_TRY(LS_RESERVE(history->steps, history->step_capacity, first->steps));
    LS_TRY(LS_RESERVE(history->validations, history->validation_capacity, first->validations));
    LS_TRY(ls_ranks_agree(ranks, LS_OK));
    ls_ranks_broadcast(ranks, history->steps, first->steps * sizeof *history->steps, 0);
    ls_ranks_broadcast(ranks, history->validations, first->validations * sizeof *history->validations, 0);
    history->step_count = first->steps;
    history->validation_count = first->validations;
    ls_monitor_review(trainer);
    return LS_OK;
}

static ls_status share_callback_states(const ls_trainer *trainer) {
    uint64_t shape = 0;
    for (size_t i = 0; i < trainer->callback_count; i++) {
        const ls_callback *callback = &trainer->callbacks[i];
        if (callback->name)
            shape =
                XXH3_64bits_withSeed(callback->name, strlen(callback->name), shape + callback->state_size);
    }
    bool same;
    LS_TRY(ls_ranks_compare(trainer->layout.ranks, shape, &same));
    if (!same)
        return ls_fail(LS_ERR_ARGUMENT,
                       "to resume, every rank needs the same callbacks with state, in the same order");
    for (size_t i = 0; i < trainer->callback_count; i++)
        ls_ranks_broadcast(trainer->layout.ranks, trainer->callbacks[i].state,
                           trainer->callbacks[i].state_size, 0);
    return LS_OK;
}

static ls_status share_weights(const ls_trainer *trainer) {
    ls_ranks *ranks = trainer->layout.ranks;
    const ls_weight *list = trainer->weights.list;
    if (trainer->progress.best_step && !trainer->progress.finished)
        ls_ranks_broadcast(ranks, trainer->monitor.best_weights, trainer->monitor.best_bytes, 0);
    for (size_t i = 0; i < trainer->weights.count; i++)
        ls_exchange_from_first(trainer->gradients.exchange, i, ls_changing_floats(&list[i]));
    for (size_t i = 0; i < trainer->weights.count && !ls_is_first_rank(ranks); i++)
        if (ls_changing_floats(&list[i]))
            LS_TRY(ls_weight_pack(trainer->frame.device, &list[i], list[i].views[LS_VIEW_VALUE]));
    return LS_OK;
}

ls_status ls_team_catch_up(ls_trainer *trainer) {
    if (!trainer->layout.ranks)
        return LS_OK;
    standing first = {trainer->progress,
                      trainer->first_step_seconds,
                      trainer->updater.updates,
                      trainer->open_epoch,
                      trainer->gradients.scale,
                      trainer->history.step_count,
                      trainer->history.validation_count,
                      trainer->folder.keep_checkpoints,
                      ""};
    memcpy(first.weights_hash, trainer->weights_hash, sizeof first.weights_hash);
    ls_ranks_broadcast(trainer->layout.ranks, &first, sizeof first, 0);
    trainer->folder.keep_checkpoints = first.keep_checkpoints;
    if (first.progress.checkpoint_step < 0 && !first.progress.finished)
        return LS_OK;
    LS_TRY(share_history(trainer, &first));
    trainer->progress = first.progress;
    trainer->first_step_seconds = first.first_step_seconds;
    trainer->updater.updates = first.updates;
    trainer->open_epoch = first.open_epoch;
    trainer->gradients.scale = first.scale;
    memcpy(trainer->weights_hash, first.weights_hash, sizeof first.weights_hash);
    LS_TRY(share_callback_states(trainer));
    return share_weights(trainer);
}
