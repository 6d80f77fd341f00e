#include "optim/updater.h"

static bool is_trained(const ls_weight *weight) {
    for (size_t part = 0; part < weight->parameter->parts; part++)
        if (weight->contributors && !weight->parameter->frozen[part])
            return true;
    return false;
}

static ls_status add_states(ls_updater *updater, size_t index) {
    const ls_tensor_table *table = &updater->gradients->table;
    const ls_weight *weight = &updater->gradients->frame->weights->list[index];
    size_t bytes = ls_parameter_size(weight->parameter) * sizeof(float);
    for (size_t s = 0; s < LS_MAX_STATES && updater->state_names[s]; s++) {
        ls_operand *state = &updater->states[index][s];
        LS_TRY(
            ls_heap_take(&updater->heap, table->device, bytes, !weight->sparse && !table->exchange, state));
        LS_TRY(ls_tensor_table_bind(table, index, offsetof(ls_table_entry, states) + s * sizeof(float *),
                                    *state));
    }
    return LS_OK;
}

ls_status ls_updater_prepare(ls_updater *updater) {
    ls_gradients *gradients = updater->gradients;
    const ls_weights *weights = gradients->frame->weights;
    gradients->table.no_fuse = !updater->fuse;
    for (size_t s = 0; s < LS_MAX_STATES; s++)
        updater->state_names[s] = ls_update_rule_state_name(&updater->rule, s);
    if (!(updater->states = ls_alloc(weights->count, sizeof *updater->states)))
        return ls_fail_nomem();
    for (size_t i = 0; i < weights->count; i++)
        if (is_trained(&weights->list[i]))
            LS_TRY(add_states(updater, i));
    return ls_descent_prepare(&updater->descent, &gradients->table, &updater->heap, updater->rule.kind,
                              gradients->clip);
}

void ls_updater_release(ls_updater *updater) {
    ls_descent_release(&updater->descent);
    ls_heap_release(&updater->heap);
    ls_free(updater->states);
    *updater = (ls_updater){0};
}

/* Also says whether decay will reach the states of rows that have never had a gradient. */
static ls_status gather_rates(const ls_updater *updater, bool *stirs_unused_rows) {
    const ls_weights *weights = updater->gradients->frame->weights;
    *stirs_unused_rows = false;
    for (size_t i = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        for (size_t part = 0; part < weight->parameter->parts; part++) {
            if (!weight->contributors || weight->parameter->frozen[part])
                continue;
            ls_tensor_rates rates = {updater->rates[i].learning_rate[part],
                                     updater->rates[i].weight_decay[part]};
            if (ls_tensor_rates_check(rates) != LS_OK)
                return ls_fail(LS_ERR_ARGUMENT, "%s: %s", weight->parameter->names[part], ls_last_error());
            updater->descent.rates[i * LS_MAX_PARTS + part] = rates;
            *stirs_unused_rows |=
                weight->sparse && rates.weight_decay > 0 && ls_update_couples_decay(updater->rule.kind);
        }
    }
    return LS_OK;
}

static ls_status update(ls_updater *updater, double schedule) {
    ls_gradients *gradients = updater->gradients;
    const ls_weights *weights = gradients->frame->weights;
    bool stirs_unused_rows;
    LS_TRY(gather_rates(updater, &stirs_unused_rows));
    for (size_t id = 0; stirs_unused_rows && id < gradients->vocabulary; id++)
        gradients->slots[id] = LS_MAX(gradients->slots[id], LS_SLOT_IDLE);

    ls_update_settings settings = ls_update_rule_settings(&updater->rule, ++updater->updates, schedule);
    settings.repack = updater->fuse && !gradients->exchange;
    LS_TRY(ls_descent_step(&updater->descent, &settings));
    for (const ls_weight *weight = weights->list; weight < weights->list + weights->count; weight++)
        if (!settings.repack && is_trained(weight) && !ls_is_sharded(gradients->ranks, weight))
            LS_TRY(ls_weight_pack(gradients->frame->device, weight, weight->views[LS_VIEW_VALUE]));
    return gradients->exchange ? ls_exchange_weights(gradients->exchange) : LS_OK;
}

ls_status ls_updater_step(ls_updater *updater, double schedule) {
    ls_gradients *gradients = updater->gradients;
    if (!gradients->overflowed)
        LS_TRY(update(updater, schedule));
    if (ls_gradients_are_scaled(gradients))
        ls_loss_scale_update(&gradients->scale, gradients->overflowed);
    return LS_OK;
}
