/* Gives each stored value the lowest place that is free for its whole life. All values with one kind of row
 * grow alike, so places are counted in 4-byte words a row and hold for any batch. A row op writes over
 * an operand of its launch that has just died, if there is one: those lines are in the cache already. */
#include "compile/plan.h"

#include "graph/ops/round.h"

typedef struct live_set {
    ls_value *values; /* ordered by offset */
    size_t count;
} live_set;

static size_t footprint(ls_type type) {
    if (type.rows == LS_ROWS_FIXED)
        return ls_round_up(ls_type_size(type), LS_LANES);
    return ls_ceil_div(type.width * ls_element_bytes(type), sizeof(float));
}

static void place(ls_plan *plan, live_set *live, ls_value value) {
    ls_type type = plan->graph.nodes[value].type;
    size_t offset = 0, slot = 0;
    for (; slot < live->count; slot++) {
        ls_value other = live->values[slot];
        ls_type other_type = plan->graph.nodes[other].type;
        if (other_type.rows != type.rows)
            continue;
        if (plan->placements[other].offset >= offset + footprint(type))
            break;
        offset = plan->placements[other].offset + footprint(other_type);
    }
    memmove(live->values + slot + 1, live->values + slot, (live->count++ - slot) * sizeof *live->values);
    live->values[slot] = value;
    plan->placements[value].offset = offset;
    plan->region_width[type.rows] = LS_MAX(plan->region_width[type.rows], offset + footprint(type));
}

static bool reads(const ls_node *node, ls_value value) {
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        if (node->in[i] == value)
            return true;
    return false;
}

/* A product reads its operand, and adds to its result, while other pieces of the same rows are finished. */
static bool is_dead_for(const ls_plan *plan, ls_value value, ls_value writer) {
    const ls_placement *at = &plan->placements[writer];
    const ls_plan_launch *launch = &plan->launches[at->launch];
    const ls_node *nodes = plan->graph.nodes, *first = &nodes[launch->stages[0]];
    if (plan->placements[value].last_use != at->launch || nodes[value].op->kind == LS_OP_SOURCE ||
        (first->op->kind == LS_OP_PRODUCT && (value == launch->stages[0] || reads(first, value))))
        return false;
    bool overwrites_own = nodes[writer].op->kind == LS_OP_ELEMENTWISE || nodes[writer].op->in_place;
    for (size_t s = at->stage + overwrites_own; s < launch->count; s++)
        if (reads(&nodes[launch->stages[s]], value))
            return false;
    return true;
}

static bool take_over(ls_plan *plan, live_set *live, ls_value value) {
    const ls_node *node = &plan->graph.nodes[value];
    for (size_t slot = 0; slot < live->count && ls_op_works_by_row(node->op); slot++) {
        ls_value other = live->values[slot];
        ls_type type = plan->graph.nodes[other].type;
        if (type.rows != node->type.rows || type.dtype != node->type.dtype ||
            type.width != node->type.width || !is_dead_for(plan, other, value))
            continue;
        plan->placements[value].offset = plan->placements[other].offset;
        live->values[slot] = value;
        return true;
    }
    return false;
}

static void retire(const ls_plan *plan, live_set *live, size_t launch) {
    size_t kept = 0;
    for (size_t i = 0; i < live->count; i++)
        if (plan->placements[live->values[i]].last_use > launch)
            live->values[kept++] = live->values[i];
    live->count = kept;
}

ls_status ls_plan_memory(ls_plan *plan) {
    live_set live = {ls_alloc(plan->graph.node_count, sizeof *live.values), 0};
    if (!live.values)
        return ls_fail_nomem();
    for (ls_value v = 1; v < plan->graph.node_count; v++)
        if (plan->placements[v].stored && plan->graph.nodes[v].op->kind == LS_OP_SOURCE)
            place(plan, &live, v);
    for (size_t i = 0; i < plan->launch_count; i++) {
        const ls_plan_launch *launch = &plan->launches[i];
        for (size_t s = 0; s < launch->count; s++)
            if (plan->placements[launch->stages[s]].stored &&
                !(plan->in_place && take_over(plan, &live, launch->stages[s])))
                place(plan, &live, launch->stages[s]);
        retire(plan, &live, i);
    }
    ls_free(live.values);
    return LS_OK;
}
