/* Drops the sums of frozen parameters, and then whatever leads to no output and no other sum. Autodiff makes
 * every gradient, so this is what spares the frozen layers, and the inputs, their backward pass. */
#include "compile/passes.h"

#include "graph/ops.h"

static bool sums_only_for_frozen(const ls_graph *graph, const ls_node *node) {
    bool found = false;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        const ls_node *input = &graph->nodes[node->in[i]];
        if (input->op != &ls_op_parameter || node->op->views[i] != LS_VIEW_SUMS)
            continue;
        if (!ls_wholly_frozen(&graph->parameters[input->attr.parameter]))
            return false;
        found = true;
    }
    return found;
}

static ls_value copy_if_needed(const ls_rewrite *rewrite, ls_value old) {
    const bool *needed = rewrite->state;
    return needed[old] ? ls_graph_append(rewrite->graph, ls_rewrite_node(rewrite, old)) : 0;
}

ls_status ls_prune(ls_program *program) {
    const ls_graph *graph = program->graph;
    bool *needed = ls_alloc(graph->node_count, sizeof *needed);
    if (!needed)
        return ls_fail_nomem();
    for (size_t i = 0; i < program->output_count; i++)
        needed[program->outputs[i]] = true;
    for (size_t v = graph->node_count - 1; v > 0; v--) {
        const ls_node *node = &graph->nodes[v];
        if (ls_node_has_effect(node))
            needed[v] = v < program->first_backward || !sums_only_for_frozen(graph, node);
        for (size_t i = 0; i < LS_MAX_INPUTS && needed[v]; i++)
            needed[node->in[i]] = true;
    }
    ls_status status = ls_program_rewrite(program, copy_if_needed, needed);
    ls_free(needed);
    return status;
}
