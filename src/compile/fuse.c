/* Groups the nodes into launches, in the graph's own order. An op that works by row joins the product or the
 * row ops before it, so bias, dropout, residual and LayerNorm all ride on one product. */
#include "compile/plan.h"

#include "compile/passes.h"
#include "graph/ops.h"

static bool can_join(const ls_plan *plan, const ls_plan_launch *launch, const ls_node *node) {
    return launch->count < LS_MAX_STAGES && ls_can_follow(&plan->graph.nodes[launch->stages[0]], node);
}

static void add_stage(ls_plan *plan, ls_value value) {
    ls_plan_launch *launch = &plan->launches[plan->launch_count - 1];
    const ls_node *node = &plan->graph.nodes[value];
    bool follows_tile = launch->count > 0 && launch->tile_stages == launch->count &&
                        node->op->kind == LS_OP_ELEMENTWISE &&
                        node->type.width == plan->graph.nodes[launch->stages[0]].type.width;
    if (node->op->kind == LS_OP_PRODUCT || follows_tile)
        launch->tile_stages++;
    plan->placements[value] = (ls_placement){
        .launch = plan->launch_count - 1, .stage = launch->count, .last_use = plan->launch_count - 1};
    launch->stages[launch->count++] = value;
}

/* A value needs memory unless all its readers run in the same sweep over the rows as it does. */
static void note_reads(ls_plan *plan, ls_value reader) {
    const ls_placement *here = &plan->placements[reader];
    size_t tile_stages = plan->launches[here->launch].tile_stages;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        ls_value input = plan->graph.nodes[reader].in[i];
        const ls_op *op = plan->graph.nodes[input].op;
        if (!input || op == &ls_op_parameter)
            continue;
        ls_placement *there = &plan->placements[input];
        there->last_use = here->launch;
        if (op == &ls_op_input || there->launch != here->launch ||
            (there->stage < tile_stages) != (here->stage < tile_stages))
            there->stored = true;
    }
}

void ls_plan_launches(ls_plan *plan, size_t first_backward, bool fuse) {
    for (ls_value v = 1; v < plan->graph.node_count; v++) {
        const ls_node *node = &plan->graph.nodes[v];
        if (node->op->kind == LS_OP_SOURCE)
            continue;
        if (!fuse || plan->launch_count == 0 || v == first_backward ||
            !can_join(plan, &plan->launches[plan->launch_count - 1], node))
            plan->launch_count++;
        if (v < first_backward)
            plan->forward_launches = plan->launch_count;
        add_stage(plan, v);
        note_reads(plan, v);
        if (node->op->run && node->type.width > 0) /* only fused launches have locals */
            plan->placements[v].stored = true;
    }
    for (size_t i = 0; i < plan->output_count; i++) {
        plan->placements[plan->outputs[i]].stored = true;
        plan->placements[plan->outputs[i]].last_use = SIZE_MAX;
    }
}
