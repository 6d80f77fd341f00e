/* Replaces a language loss and the linear op before it with one op, which makes the logits a few rows at a
 * time. It comes after the roundings, so that they are those of the pair. */
#include "compile/passes.h"

#include "graph/ops/language.h"

typedef struct absorption {
    size_t *readers; /* of each value; an output counts as one */
    ls_value losses;
} absorption;

static bool reads_logits(const ls_op *op) {
    return op == &ls_op_language_loss || op == &ls_op_language_marks;
}

static bool absorbs(const ls_node *nodes, const absorption *pass, ls_value loss) {
    ls_value logits = nodes[loss].in[0];
    return reads_logits(nodes[loss].op) && (!pass->losses || loss == pass->losses) &&
           nodes[logits].op == &ls_op_linear && pass->readers[logits] == 1;
}

static bool is_trained(const ls_rewrite *rewrite, ls_value old) {
    return old && !ls_wholly_frozen(&rewrite->graph->parameters[rewrite->old_nodes[old].attr.parameter]);
}

static ls_value absorb_or_copy(const ls_rewrite *rewrite, ls_value old) {
    const absorption *pass = rewrite->state;
    if (!pass->readers[old] && rewrite->old_nodes[old].op == &ls_op_linear)
        return 0;
    ls_node node = ls_rewrite_node(rewrite, old);
    if (!reads_logits(node.op) || node.in[0])
        return ls_graph_append(rewrite->graph, node);
    const ls_value *in = rewrite->old_nodes[rewrite->old_nodes[old].in[0]].in;
    ls_language_head head = {.x = rewrite->moved[in[0]],
                             .targets = node.in[1],
                             .table = rewrite->moved[in[1]],
                             .bias = rewrite->moved[in[2]],
                             .table_type = rewrite->old_nodes[rewrite->old_nodes[old].in[0]].attr.weight_type,
                             .trains_table = is_trained(rewrite, in[1]),
                             .trains_bias = is_trained(rewrite, in[2]),
                             .marks = node.op == &ls_op_language_marks,
                             .smoothing = node.attr.smoothing};
    return (pass->losses ? ls_train_head : ls_score_head)(rewrite->graph, head);
}

ls_status ls_absorb_logits(ls_program *program, ls_value losses) {
    const ls_graph *graph = program->graph;
    absorption pass = {ls_alloc(graph->node_count, sizeof *pass.readers), losses};
    if (!pass.readers)
        return ls_fail_nomem();
    for (size_t i = 0; i < program->output_count; i++)
        pass.readers[program->outputs[i]]++;
    for (size_t v = 1; v < graph->node_count; v++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            pass.readers[graph->nodes[v].in[i]]++;

    bool found = false;
    for (ls_value v = 1; v < graph->node_count; v++)
        if (absorbs(graph->nodes, &pass, v)) {
            pass.readers[graph->nodes[v].in[0]] = 0;
            found = true;
        }
    if (found && losses)
        program->first_backward = losses;
    ls_status status = found ? ls_program_rewrite(program, absorb_or_copy, &pass) : LS_OK;
    ls_free(pass.readers);
    return status;
}
