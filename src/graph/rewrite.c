#include "graph/rewrite.h"

ls_node ls_rewrite_node(const ls_rewrite *rewrite, ls_value old) {
    ls_node node = rewrite->old_nodes[old];
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        node.in[i] = rewrite->moved[node.in[i]];
    return node;
}

ls_status ls_program_rewrite(ls_program *program, ls_value (*visit)(const ls_rewrite *rewrite, ls_value old),
                             void *state) {
    ls_graph *graph = program->graph;
    ls_node *old_nodes = graph->nodes;
    size_t old_count = graph->node_count;
    ls_rewrite rewrite = {old_nodes, program->first_backward, graph,
                          ls_alloc(old_count + 1, sizeof *rewrite.moved), state};
    if (!rewrite.moved)
        return ls_fail_nomem();
    graph->nodes = NULL;
    graph->node_count = graph->node_capacity = 0;
    for (ls_value v = 1; v < old_count; v++) {
        graph->block = old_nodes[v].block;
        rewrite.moved[v] = visit(&rewrite, v);
        if (v < rewrite.old_first_backward)
            program->first_backward = graph->node_count;
    }
    for (size_t i = 0; i < program->output_count; i++)
        program->outputs[i] = rewrite.moved[program->outputs[i]];
    ls_free(rewrite.moved);
    ls_free(old_nodes);
    return graph->status;
}
