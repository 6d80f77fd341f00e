/* Reverse-mode differentiation. A value's uses add their gradients last use first, as explicit nodes that no
 * later pass reorders. */
#include "graph/ops.h"

ls_status ls_graph_differentiate(ls_graph *graph, ls_value losses) {
    LS_TRY(graph->status);
    ls_value *gradients = ls_alloc(graph->node_count, sizeof *gradients);
    if (!gradients)
        return ls_fail_nomem();
    graph->block = graph->nodes[losses].block;
    gradients[losses] = ls_graph_append(graph, (ls_node){.op = &ls_op_loss_scale, .in = {losses}});
    for (ls_value v = losses; v > 0 && graph->status == LS_OK; v--) {
        const ls_node node = graph->nodes[v]; /* a copy, since the list moves as it grows */
        if (!gradients[v] || node.op->kind == LS_OP_SOURCE)
            continue;
        if (!node.op->grad) {
            graph->status = ls_fail(LS_ERR_INTERNAL, "%s has no gradient", node.op->name);
            break;
        }
        graph->block = node.block;
        ls_value din[LS_MAX_INPUTS] = {0};
        node.op->grad(graph, &node, v, gradients[v], din);
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            ls_value *sum = &gradients[node.in[i]];
            if (din[i])
                *sum = *sum ? ls_add(graph, *sum, din[i]) : din[i];
        }
    }
    ls_free(gradients);
    return graph->status;
}
