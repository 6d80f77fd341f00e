#include "device/launch_name.h"

#include "graph/ops/weight_sum.h"
#include "graph/precision.h"

#include <stdarg.h>
#include <stdio.h>

void ls_label_add(ls_label *label, const char *format, ...) {
    size_t used = strlen(label->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
    va_end(arguments);
}

void ls_label_add_type(ls_label *label, ls_type type) {
    static const char *const rows[] = {
        [LS_ROWS_SAMPLE] = "samples", [LS_ROWS_TOKEN] = "tokens", [LS_ROWS_SOURCE] = "source"};
    if (type.rows == LS_ROWS_FIXED)
        ls_label_add(label, "%zu x %zu", type.height, type.width);
    else
        ls_label_add(label, "%s x %zu", rows[type.rows], type.width);
}

static void add_shape(ls_label *label, const ls_node *node) {
    const ls_sweep *sweep = &node->attr.sweep;
    ls_label_add(label, " [");
    if (sweep->channels) {
        ls_label_add(label, "%zux%zu over %zux%zux%zu", sweep->window.height, sweep->window.width,
                     sweep->height, sweep->width, sweep->channels);
    } else if (node->op->kind == LS_OP_PRODUCT) {
        ls_label_add_type(label,
                          (ls_type){node->type.rows, LS_F32, node->type.height, ls_product_depth(node)});
        ls_label_add(label, " x %zu", node->type.width);
    } else if (ls_is_weight_sum(node)) {
        ls_label_add_type(label, node->in_type[0]);
        ls_label_add(label, " x %zu", node->in_type[1].width);
    } else {
        ls_label_add_type(label, node->type.width ? node->type : node->in_type[0]);
    }
    ls_label_add(label, "]");
}

ls_label ls_launch_name(const ls_launch *launch) {
    ls_label label = {""};
    for (size_t s = 0; s < launch->count; s++)
        ls_label_add(&label, "%s%s", s ? "+" : "", launch->stages[s].node->op->name);
    const ls_node *first = launch->stages[0].node;
    if (first->op->kind != LS_OP_STATE)
        add_shape(&label, first);
    return label;
}
