#include "graph/precision.h"

#include "graph/ops/round.h"

ls_status ls_precision_find(ls_float_type *precision, const char **name) {
    static const char *const names[LS_PRECISIONS] = {
        [LS_FLOAT32] = "f32", [LS_BFLOAT16] = "bf16", [LS_FLOAT16] = "f16"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        if (!*name || strcmp(*name, names[i]) == 0) {
            *precision = (ls_float_type)i;
            *name = names[i];
            return LS_OK;
        }
    return ls_fail(LS_ERR_UNSUPPORTED, "the precision \"%s\" is not supported; f32, bf16 and f16 are", *name);
}

typedef struct fate {
    bool feeds_product; /* directly or not. The other values, from the logits on, stay f32 */
    bool at_boundary;   /* enters or leaves an op that is not elementwise */
} fate;

/* Linear layers, and samplewise ops with products inside, are known by the packed weight that they read. */
static bool multiplies_by_weight(const ls_op *op) {
    for (size_t i = 0; i < LS_MAX_INPUTS && op->kind != LS_OP_EXACT_SUM; i++)
        if (op->views[i] != LS_VIEW_VALUE)
            return true;
    return false;
}

static bool is_boundary(const ls_op *op) {
    return op->kind != LS_OP_ELEMENTWISE && op->kind != LS_OP_SOURCE;
}

static ls_value copy_and_round(const ls_rewrite *rewrite, ls_value old) {
    const fate *own = (const fate *)rewrite->state + old;
    ls_type type = rewrite->old_nodes[old].type;
    ls_value copy = ls_graph_add(rewrite->graph, ls_rewrite_node(rewrite, old));
    bool activation = type.dtype == LS_F32 && type.rows != LS_ROWS_FIXED;
    return activation && own->feeds_product && own->at_boundary ? ls_round(rewrite->graph, copy) : copy;
}

ls_status ls_insert_roundings(ls_program *program) {
    const ls_graph *graph = program->graph;
    if (graph->precision == LS_FLOAT32)
        return LS_OK;
    fate *fates = ls_alloc(graph->node_count, sizeof *fates);
    if (!fates)
        return ls_fail_nomem();
    for (size_t v = graph->node_count; v-- > 1;) {
        const ls_node *node = &graph->nodes[v];
        if (!fates[v].feeds_product && !multiplies_by_weight(node->op))
            continue;
        fates[v].at_boundary |= is_boundary(node->op);
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            fates[node->in[i]].feeds_product = true;
            fates[node->in[i]].at_boundary |= is_boundary(node->op);
        }
    }
    ls_status status = ls_program_rewrite(program, copy_and_round, fates);
    ls_free(fates);
    return status;
}
