/* Outside training, a convolution takes over the BatchNorm, the residual sum and the ReLU that follow it, as
 * far as nothing else reads the values in between. */
#include "compile/epilogues.h"

#include "graph/ops/batch_norm.h"
#include "graph/ops/convolution.h"

extern const ls_op ls_op_activation, ls_op_add;

/* Of a value that ends such a chain. All are values of the old graph. */
typedef struct chain {
    ls_value norm, residual;
    bool rectified;
} chain;

typedef struct fate {
    size_t readers;
    chain chain;
    bool absorbed;
} fate;

/* Takes over the chain that ends in `value`, if that may grow. */
static bool extend(fate *own, fate *value) {
    if (!value->chain.norm || value->chain.rectified || value->readers != 1)
        return false;
    own->chain = value->chain;
    value->absorbed = true;
    return true;
}

static void find_chain(const ls_node *nodes, fate *fates, ls_value v) {
    const ls_node *node = &nodes[v];
    fate *own = &fates[v];
    if (node->op == &ls_op_batch_norm) {
        ls_value x = node->in[LS_BATCH_NORM_X];
        if (nodes[x].op != &ls_op_convolution || fates[x].readers != 2 || /* the norm and its moments */
            nodes[x].in_type[LS_CONVOLUTION_FILTERS].height !=
                ls_type_size(node->in_type[LS_BATCH_NORM_GAMMA]))
            return;
        own->chain.norm = v;
        fates[x].absorbed = fates[node->in[LS_BATCH_NORM_MOMENTS]].absorbed = true;
    } else if (node->op == &ls_op_add) {
        for (size_t i = 0; i < 2 && !own->chain.norm; i++)
            if (!fates[node->in[i]].chain.residual && extend(own, &fates[node->in[i]]))
                own->chain.residual = node->in[1 - i];
    } else if (node->op == &ls_op_activation && node->attr.activation == LS_RELU) {
        own->chain.rectified = extend(own, &fates[node->in[0]]);
    }
}

static ls_value join_or_copy(const ls_rewrite *rewrite, ls_value old) {
    const fate *own = (const fate *)rewrite->state + old;
    if (own->absorbed)
        return 0;
    if (!own->chain.norm)
        return ls_graph_append(rewrite->graph, ls_rewrite_node(rewrite, old));
    ls_node norm = ls_rewrite_node(rewrite, own->chain.norm);
    ls_node node = ls_rewrite_node(rewrite, rewrite->old_nodes[own->chain.norm].in[LS_BATCH_NORM_X]);
    node.in[LS_CONVOLUTION_GAMMA] = norm.in[LS_BATCH_NORM_GAMMA];
    node.in[LS_CONVOLUTION_BETA] = norm.in[LS_BATCH_NORM_BETA];
    node.in[LS_CONVOLUTION_MEAN] = norm.in[LS_BATCH_NORM_MEAN];
    node.in[LS_CONVOLUTION_VARIANCE] = norm.in[LS_BATCH_NORM_VARIANCE];
    node.in[LS_CONVOLUTION_RESIDUAL] = rewrite->moved[own->chain.residual];
    node.attr.epsilon = norm.attr.epsilon;
    if (own->chain.rectified)
        node.attr.activation = LS_RELU;
    return ls_graph_append(rewrite->graph, node);
}

ls_status ls_join_epilogues(ls_program *program) {
    const ls_graph *graph = program->graph;
    fate *fates = ls_alloc(graph->node_count, sizeof *fates);
    if (!fates)
        return ls_fail_nomem();
    for (size_t i = 0; i < program->output_count; i++)
        fates[program->outputs[i]].readers++;
    for (size_t v = 1; v < graph->node_count; v++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            fates[graph->nodes[v].in[i]].readers++;
    for (ls_value v = 1; v < graph->node_count; v++)
        find_chain(graph->nodes, fates, v);
    ls_status status = ls_program_rewrite(program, join_or_copy, fates);
    ls_free(fates);
    return status;
}
