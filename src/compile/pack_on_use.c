/* Packs each product's weight into the arena just before it, so that the weight needs no packed copies. A
 * step of one chunk reads each copy once anyway, and this way finds it in the cache. */
#include "compile/passes.h"

#include "graph/ops/pack.h"

static ls_value pack_and_copy(const ls_rewrite *rewrite, ls_value old) {
    ls_node node = ls_rewrite_node(rewrite, old);
    ls_type weight = node.in_type[1];
    /* A weight that packing would pad is larger than its type says, and keeps its copies. */
    if (node.op->kind == LS_OP_PRODUCT && weight.height % LS_LANES == 0 && weight.width % LS_LANES == 0)
        node.in[1] = ls_packed_view(rewrite->graph, node.in[1], node.op->views[1]);
    return ls_graph_append(rewrite->graph, node);
}

ls_status ls_pack_on_use(ls_program *program) {
    return ls_program_rewrite(program, pack_and_copy, NULL);
}
