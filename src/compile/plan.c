#include "compile/plan.h"

ls_status ls_compile(ls_plan *plan, const ls_graph *graph, const ls_plan_options *options) {
    *plan = (ls_plan){.output_count = options->output_count};
    ls_value roots[LS_MAX_OUTPUTS + 1];
    size_t count = options->output_count;
    memcpy(roots, options->outputs, sizeof options->outputs);
    roots[count] = options->losses;
    LS_TRY(ls_graph_extract(&plan->graph, graph, roots, count + 1, options->losses != 0));
    memcpy(plan->outputs, roots, count * sizeof *roots);

    size_t first_backward = plan->graph.node_count;
    if (options->losses)
        LS_TRY(ls_graph_differentiate(&plan->graph, roots[count]));
    plan->launches = ls_alloc(plan->graph.node_count, sizeof *plan->launches);
    plan->placements = ls_alloc(plan->graph.node_count, sizeof *plan->placements);
    if (!plan->launches || !plan->placements)
        return ls_fail_nomem();
    ls_plan_launches(plan, first_backward, options->fuse);
    return ls_plan_memory(plan);
}

void ls_plan_release(ls_plan *plan) {
    ls_graph_release(&plan->graph);
    ls_free(plan->launches);
    ls_free(plan->placements);
    *plan = (ls_plan){0};
}
