/* Gives each stored value the lowest place that is free for its whole life. All values with one kind of row
 * grow alike, so places are counted in 4-byte words a row and hold for any batch. */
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
            if (plan->placements[launch->stages[s]].stored)
                place(plan, &live, launch->stages[s]);
        retire(plan, &live, i);
    }
    ls_free(live.values);
    return LS_OK;
}
