/* A rounded value that the backward pass reads waits for it in 16 bits. Each reader there widens it afresh,
 * so a row op gets it through a local, and any other op's f32 copy lives for one launch. */
#include "compile/passes.h"

#include "graph/ops/round.h"

typedef struct fate {
    bool waits;
    ls_value narrow; /* in the new graph */
} fate;

static ls_value narrow_or_copy(const ls_rewrite *rewrite, ls_value old) {
    fate *fates = rewrite->state;
    ls_node node = ls_rewrite_node(rewrite, old);
    if (fates[old].waits) {
        fates[old].narrow = ls_narrow(rewrite->graph, node.in[0]);
        return ls_widen(rewrite->graph, fates[old].narrow);
    }
    for (size_t i = 0; i < LS_MAX_INPUTS && old >= rewrite->old_first_backward; i++) {
        const fate *input = &fates[rewrite->old_nodes[old].in[i]];
        if (input->waits)
            node.in[i] = ls_widen(rewrite->graph, input->narrow);
    }
    return ls_graph_append(rewrite->graph, node);
}

ls_status ls_store_narrow(ls_program *program) {
    const ls_graph *graph = program->graph;
    fate *fates = ls_alloc(graph->node_count, sizeof *fates);
    if (!fates)
        return ls_fail_nomem();
    for (size_t v = program->first_backward; v < graph->node_count; v++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            ls_value input = graph->nodes[v].in[i];
            fates[input].waits = input < program->first_backward && graph->nodes[input].op == &ls_op_round;
        }
    ls_status status = ls_program_rewrite(program, narrow_or_copy, fates);
    ls_free(fates);
    return status;
}
