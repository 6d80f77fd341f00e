#include "device/cpu/finish.h"

#include "device/cpu/cpu.h"
#include "graph/op.h"

extern const ls_op ls_op_activation, ls_op_add, ls_op_scale_shift;

/* The stage after `last`, if it is this op and is the only reader of last's result, which it reads once. */
static const ls_stage *only_reader(const ls_launch *launch, size_t last, const ls_op *op) {
    const ls_stage *next = &launch->stages[last + 1];
    if (last + 1 >= launch->tile_stages || next->node->op != op || launch->stages[last].out.buffer)
        return NULL;
    size_t reads = 0;
    for (size_t s = last + 1; s < launch->count; s++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            reads += launch->stages[s].local_in[i] == last + 1;
    return reads == 1 && (next->local_in[0] == last + 1 || next->local_in[1] == last + 1) ? next : NULL;
}

ls_finish_plan ls_plan_finish(const ls_launch *launch) {
    const ls_node *product = launch->stages[0].node;
    ls_finish_plan plan = {.steps = {.addend_row = product->type.width, .out_row = product->type.width}};
    plan.steps.out = ls_cpu_address(launch->stages[0].out);
    if (product->attr.weight_type != LS_FLOAT32)
        return plan;
    const ls_stage *next = only_reader(launch, plan.last, &ls_op_add);
    if (next) {
        plan.steps.addend = ls_cpu_address(next->in[next->local_in[0] ? 1 : 0]);
        plan.last++;
    }
    next = only_reader(launch, plan.last, &ls_op_scale_shift);
    if (next && next->in[2].buffer) {
        plan.steps.scale = ls_cpu_address(next->in[1]);
        plan.steps.shift = ls_cpu_address(next->in[2]);
        plan.last++;
    }
    next = only_reader(launch, plan.last, &ls_op_activation);
    if (next && next->node->attr.activation == LS_RELU) {
        plan.steps.rectify = true;
        plan.last++;
    }
    plan.steps.out = ls_cpu_address(launch->stages[plan.last].out);
    return plan;
}

ls_product_finish ls_finish_at(const ls_finish_plan *plan, size_t row, size_t column) {
    ls_product_finish steps = plan->steps;
    if (steps.addend)
        steps.addend += row * steps.addend_row + column;
    if (steps.scale) {
        steps.scale += column;
        steps.shift += column;
    }
    if (steps.out)
        steps.out += row * steps.out_row + column;
    return steps;
}
