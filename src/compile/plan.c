#include "compile/plan.h"

#include "compile/blocks.h"
#include "compile/epilogues.h"
#include "compile/passes.h"
#include "graph/precision.h"

static bool wants(const ls_plan_options *options, ls_optimisation pass) {
    return !(pass & (options->without | (options->fuse ? 0 : LS_OPTIMISE_FUSION)));
}

static ls_status add_backward(ls_program *program, ls_value losses, const ls_plan_options *options) {
    LS_TRY(ls_graph_differentiate(program->graph, losses));
    if (wants(options, LS_OPTIMISE_PRUNE))
        LS_TRY(ls_prune(program));
    if (options->recompute)
        LS_TRY(ls_recompute(program));
    else if (options->lean)
        LS_TRY(ls_recompute_rows(program));
    return program->graph->precision == LS_FLOAT32 ? LS_OK : ls_store_narrow(program);
}

ls_status ls_compile(ls_plan *plan, const ls_graph *graph, const ls_plan_options *options) {
    *plan =
        (ls_plan){.output_count = options->output_count, .in_place = wants(options, LS_OPTIMISE_IN_PLACE)};
    ls_value roots[LS_MAX_OUTPUTS + 1];
    size_t count = options->output_count;
    memcpy(roots, options->outputs, sizeof options->outputs);
    roots[count] = options->losses;
    LS_TRY(ls_graph_extract(&plan->graph, graph, roots, count + 1, options->losses != 0));
    ls_program program = {&plan->graph, roots, count + 1, plan->graph.node_count};
    LS_TRY(ls_insert_roundings(&program));
    if (wants(options, LS_OPTIMISE_LOGITS))
        LS_TRY(ls_absorb_logits(&program, roots[count]));
    LS_TRY(ls_mark_blocks(&plan->graph, &plan->blocks));
    program.output_count = count; /* the losses only start the backward pass */
    if (options->losses)
        LS_TRY(add_backward(&program, roots[count], options));
    else if (wants(options, LS_OPTIMISE_EPILOGUES))
        LS_TRY(ls_join_epilogues(&program));
    if (options->lean)
        LS_TRY(ls_pack_on_use(&program));
    if (wants(options, LS_OPTIMISE_ORDER))
        LS_TRY(ls_schedule_for_fusion(&program));
    memcpy(plan->outputs, roots, count * sizeof *roots);

    plan->launches = ls_alloc(plan->graph.node_count, sizeof *plan->launches);
    plan->placements = ls_alloc(plan->graph.node_count, sizeof *plan->placements);
    if (!plan->launches || !plan->placements)
        return ls_fail_nomem();
    ls_plan_launches(plan, program.first_backward, wants(options, LS_OPTIMISE_LAUNCHES));
    return ls_plan_memory(plan);
}

void ls_plan_release(ls_plan *plan) {
    ls_graph_release(&plan->graph);
    ls_free(plan->launches);
    ls_free(plan->placements);
    *plan = (ls_plan){0};
}
