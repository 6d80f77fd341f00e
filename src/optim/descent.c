#include "optim/descent.h"

ls_status ls_descent_prepare(ls_descent *descent, const ls_tensor_table *table, ls_heap *heap,
                             ls_update_kind kind, ls_operand rescale) {
    *descent = (ls_descent){.table = table, .rates = ls_alloc(table->tensors, sizeof *descent->rates)};
    if (!descent->rates)
        return ls_fail_nomem();
    ls_device *device = table->device;
    ls_operand *in = descent->stage.in;
    in[LS_UPDATE_RESCALE] = rescale;
    LS_TRY(ls_heap_take(heap, device, sizeof(ls_update_settings), false, &in[LS_UPDATE_SETTINGS]));
    LS_TRY(ls_heap_take(heap, device, table->tensors * sizeof(ls_tensor_rates), false, &in[LS_UPDATE_RATES]));
    if (!ls_update_has_trust_ratio(kind))
        return LS_OK;
    LS_TRY(
        ls_heap_take(heap, device, table->tensors * sizeof(ls_trust_totals), false, &in[LS_UPDATE_TOTALS]));
    return ls_heap_take(heap, device, table->tensors * sizeof(double), false, &in[LS_UPDATE_RATIOS]);
}

void ls_descent_release(ls_descent *descent) {
    ls_free(descent->rates);
    *descent = (ls_descent){0};
}

static ls_status find_trust_ratios(const ls_tensor_table *table, ls_stage stage) {
    stage.out = stage.in[LS_UPDATE_TOTALS];
    LS_TRY(ls_tensor_table_total(table, &ls_op_trust_totals, sizeof(ls_trust_totals), stage));
    stage.out = stage.in[LS_UPDATE_RATIOS];
    return ls_tensor_table_summarise(table, (ls_node){.op = &ls_op_trust_ratios}, stage);
}

ls_status ls_descent_step(const ls_descent *descent, const ls_update_settings *settings) {
    const ls_tensor_table *table = descent->table;
    ls_device *device = table->device;
    const ls_operand *in = descent->stage.in;
    LS_TRY(device->upload(device, in[LS_UPDATE_SETTINGS], settings, sizeof *settings));
    LS_TRY(
        device->upload(device, in[LS_UPDATE_RATES], descent->rates, table->tensors * sizeof *descent->rates));
    if (ls_update_has_trust_ratio(settings->kind))
        LS_TRY(find_trust_ratios(table, descent->stage));
    return ls_tensor_table_launch(table, &ls_op_update, NULL, descent->stage);
}
