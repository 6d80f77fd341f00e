/* Keeps only the cut points of the forward pass, and makes each other value again, once, just before the
 * backward pass first reads it.
 *
 * A cut point is dear to make and cheap to keep: it comes from a product or a samplewise op that does not
 * widen its rows. In a transformer that is attention's result and the two sums that are normalised, 3 of a
 * layer's 16 widths; the two widening products and the row ops are made again. */
#include "compile/passes.h"

typedef struct fate {
    size_t readers; /* that count for the choice */
    bool cut;       /* is a cut point, or hands that role to its only reader */
    bool kept;
    bool due;        /* is about to be made again */
    ls_value remade; /* in the new graph */
} fate;

static bool condenses(const ls_node *node) {
    return !ls_op_works_by_row(node->op) && node->op->kind != LS_OP_SOURCE &&
           (node->type.width <= node->in_type[0].width || node->type.rows != node->in_type[0].rows);
}

/* The later value is the better one to keep: a residual sum cuts off both of its terms. */
static void inherit_cut(const ls_node *node, fate *fates, fate *own) {
    for (size_t i = 0; i < LS_MAX_INPUTS && ls_op_works_by_row(node->op); i++) {
        fate *input = &fates[node->in[i]];
        if (input->cut && input->readers == 1 && node->type.width <= node->in_type[i].width) {
            input->cut = false;
            own->cut = true;
        }
    }
}

static void keep_cut_points(const ls_program *program, fate *fates) {
    const ls_node *nodes = program->graph->nodes;
    for (size_t v = 1; v < program->graph->node_count; v++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            fates[nodes[v].in[i]].readers++;
    for (size_t v = 1; v < program->first_backward; v++) {
        fates[v].cut = condenses(&nodes[v]);
        inherit_cut(&nodes[v], fates, &fates[v]);
    }

    /* What follows the last cut point is read again at once, so dropping it would save nothing. */
    bool cut_follows[LS_ROWS_KINDS] = {false};
    for (size_t v = program->graph->node_count - 1; v > 0; v--) {
        ls_op_kind kind = nodes[v].op->kind;
        fates[v].kept = fates[v].cut || !cut_follows[nodes[v].type.rows] || kind == LS_OP_SOURCE ||
                        kind == LS_OP_EXACT_SUM;
        cut_follows[nodes[v].type.rows] |= fates[v].cut;
    }
    fates[0].kept = true;
    for (size_t i = 0; i < program->output_count; i++)
        fates[program->outputs[i]].kept = true;
}

/* Drops only what row ops can make from values that are kept anyway: a norm's result and an activation's,
 * which are 6 of the 16 widths. */
static void keep_all_but_rows(const ls_program *program, fate *fates) {
    const ls_node *nodes = program->graph->nodes;
    for (size_t v = program->first_backward; v < program->graph->node_count; v++) {
        fates[v].kept = true;
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            fates[nodes[v].in[i]].readers++;
    }
    fates[0].kept = true;
    for (size_t v = 1; v < program->first_backward; v++) {
        fates[v].kept = !ls_op_works_by_row(nodes[v].op);
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            ls_value input = nodes[v].in[i];
            if (input && nodes[input].op->kind != LS_OP_SOURCE && fates[input].kept && !fates[input].readers)
                fates[v].kept = true;
        }
    }
    for (size_t i = 0; i < program->output_count; i++)
        fates[program->outputs[i]].kept = true;
}

/* Marks the node's inputs that are not at hand, and returns the first value that is due. */
static ls_value mark_due(const ls_node *node, fate *fates, ls_value first) {
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        fate *input = &fates[node->in[i]];
        if (!input->kept && !input->remade) {
            input->due = true;
            first = LS_MIN(first, node->in[i]);
        }
    }
    return first;
}

static ls_value add_reading_remade(const ls_rewrite *rewrite, ls_value old) {
    const fate *fates = rewrite->state;
    ls_node node = ls_rewrite_node(rewrite, old);
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        const fate *input = &fates[rewrite->old_nodes[old].in[i]];
        if (!input->kept)
            node.in[i] = input->remade;
    }
    return ls_graph_append(rewrite->graph, node);
}

static ls_value remake_inputs_and_copy(const ls_rewrite *rewrite, ls_value old) {
    if (old < rewrite->old_first_backward)
        return ls_graph_append(rewrite->graph, ls_rewrite_node(rewrite, old));
    fate *fates = rewrite->state;
    ls_value end = (ls_value)rewrite->old_first_backward;
    ls_value first = mark_due(&rewrite->old_nodes[old], fates, end);
    for (ls_value v = end; v-- > first;)
        if (fates[v].due)
            first = mark_due(&rewrite->old_nodes[v], fates, first);
    for (ls_value v = first; v < end; v++)
        if (fates[v].due) {
            fates[v].remade = add_reading_remade(rewrite, v);
            fates[v].due = false;
        }
    return add_reading_remade(rewrite, old);
}

static ls_status remake(ls_program *program, void (*choose)(const ls_program *program, fate *fates)) {
    fate *fates = ls_alloc(program->graph->node_count, sizeof *fates);
    if (!fates)
        return ls_fail_nomem();
    choose(program, fates);
    ls_status status = ls_program_rewrite(program, remake_inputs_and_copy, fates);
    ls_free(fates);
    return status;
}

ls_status ls_recompute(ls_program *program) {
    return remake(program, keep_cut_points);
}

ls_status ls_recompute_rows(ls_program *program) {
    return remake(program, keep_all_but_rows);
}
