#include "optim/table.h"

static ls_status launch(ls_device *device, const ls_pass *pass, ls_node node, size_t height, ls_stage stage) {
    node.type = (ls_type){LS_ROWS_FIXED, LS_OPAQUE, height, 1};
    stage.node = &node;
    return device->launch(device, &(ls_launch){.stages = &stage, .count = 1, .pass = pass});
}

static ls_operand entry_at(const ls_tensor_table *table, size_t index) {
    return ls_operand_at(table->entries, index * sizeof(ls_table_entry));
}

ls_status ls_tensor_table_bind(const ls_tensor_table *table, size_t entry, size_t field, ls_operand operand) {
    return launch(table->device, NULL, (ls_node){.op = &ls_op_address}, 1,
                  (ls_stage){.in = {operand}, .out = ls_operand_at(entry_at(table, entry), field)});
}

static ls_status bind_views(const ls_tensor_table *table, size_t entry, const ls_weight *weight) {
    static const struct {
        ls_view view;
        size_t field;
    } views[] = {
        {LS_VIEW_VALUE, offsetof(ls_table_entry, values)},
        {LS_VIEW_GRADIENT, offsetof(ls_table_entry, gradient)},
        {LS_VIEW_SUMS, offsetof(ls_table_entry, sums)},
        {LS_VIEW_SLOTS, offsetof(ls_table_entry, slots)},
        {LS_VIEW_PACKED, offsetof(ls_table_entry, packed)},
        {LS_VIEW_PACKED_TRANSPOSED, offsetof(ls_table_entry, transposed)},
    };
    for (size_t i = 0; i < LS_COUNT(views); i++)
        LS_TRY(ls_tensor_table_bind(table, entry, views[i].field, weight->views[views[i].view]));
    return LS_OK;
}

ls_status ls_tensor_table_of_weights(ls_tensor_table *table, ls_heap *heap, ls_device *device,
                                     const ls_weights *weights, const ls_range *rows) {
    *table = (ls_tensor_table){
        .device = device, .count = weights->count, .tensors = weights->count * LS_MAX_PARTS};
    LS_TRY(ls_heap_take(heap, device, table->count * sizeof(ls_table_entry), false, &table->entries));
    for (size_t i = 0, start = 0; i < weights->count; i++) {
        const ls_weight *weight = &weights->list[i];
        ls_table_entry entry = {.size = weight->contributors ? ls_parameter_size(weight->parameter) : 0,
                                .width = weight->parameter->width,
                                .part_height = weight->parameter->part_height,
                                .extra_rows = weight->parameter->extra_rows,
                                .start = start,
                                .first_tensor = i * LS_MAX_PARTS,
                                .packed_type = weight->precision,
                                .direct = weight->direct};
        memcpy(entry.frozen, weight->parameter->frozen, sizeof entry.frozen);
        if (entry.size) {
            entry.skipped_rows = rows[i].begin;
            entry.skipped_tail = entry.size - rows[i].end * entry.width;
        }
        start += ls_entry_visited(&entry);
        LS_TRY(device->upload(device, entry_at(table, i), &entry, sizeof entry));
        LS_TRY(bind_views(table, i, weight));
    }
    return LS_OK;
}

ls_status ls_tensor_table_launch(const ls_tensor_table *table, const ls_op *op, const ls_pass *pass,
                                 ls_stage stage) {
    size_t together = table->no_fuse ? 1 : table->count;
    for (size_t first = 0; first < table->count; first += together) {
        stage.in[0] = entry_at(table, first);
        LS_TRY(launch(table->device, pass, (ls_node){.op = op}, together, stage));
    }
    return LS_OK;
}

ls_status ls_tensor_table_total(const ls_tensor_table *table, const ls_op *op, size_t bytes_each,
                                ls_stage stage) {
    LS_TRY(table->device->clear(table->device, stage.out, table->tensors * bytes_each));
    LS_TRY(ls_tensor_table_launch(table, op, NULL, stage));
    return table->exchange ? ls_exchange_totals(table->exchange, stage.out, bytes_each) : LS_OK;
}

ls_status ls_tensor_table_summarise(const ls_tensor_table *table, ls_node node, ls_stage stage) {
    return launch(table->device, NULL, node, table->tensors, stage);
}
