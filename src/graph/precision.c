#include "graph/precision.h"

#include "graph/ops.h"
#include "graph/ops/quantize.h"
#include "graph/ops/round.h"

extern const ls_op ls_op_lookup;

ls_status ls_precision_find(ls_float_type *precision, const char **name) {
    static const char *const names[LS_PRECISIONS] = {
        [LS_FLOAT32] = "f32", [LS_BFLOAT16] = "bf16", [LS_FLOAT16] = "f16", [LS_INT8] = "int8"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        if (!*name || (names[i] && strcmp(*name, names[i]) == 0)) {
            *precision = (ls_float_type)i;
            *name = names[i];
            return LS_OK;
        }
    return ls_fail(LS_ERR_UNSUPPORTED, "the precision \"%s\" is not supported; f32, bf16, f16 and int8 are",
                   *name);
}

/* How weights are kept. */

bool ls_takes_weight_type(const ls_node *node) {
    return node->op->kind == LS_OP_PRODUCT || node->op == &ls_op_lookup;
}

void ls_allow_narrow_copies(const ls_graph *graph, ls_parameter *marked) {
    for (size_t i = 0; i < graph->parameter_count; i++)
        marked[i].narrow_packing = marked[i].narrow_values = marked[i].role == LS_ROLE_MATRIX;
    for (size_t v = 1; v < graph->node_count; v++) {
        const ls_node *node = &graph->nodes[v];
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            const ls_node *input = &graph->nodes[node->in[i]];
            if (input->op != &ls_op_parameter || (i == 1 && ls_takes_weight_type(node)))
                continue;
            if (node->op->views[i] == LS_VIEW_VALUE)
                marked[input->attr.parameter].narrow_values = false;
            else
                marked[input->attr.parameter].narrow_packing = false;
        }
    }
}

ls_float_type ls_view_type(const ls_graph *graph, const ls_parameter *parameter, ls_view view) {
    if (view == LS_VIEW_VALUE)
        return parameter->narrow_values ? parameter->stored_type : LS_FLOAT32;
    size_t depth = view == LS_VIEW_PACKED ? ls_parameter_height(parameter) : parameter->width;
    if (graph->precision == LS_INT8)
        return depth <= LS_INT8_DEEPEST ? LS_INT8 : LS_FLOAT32;
    if (!parameter->narrow_packing)
        return LS_FLOAT32;
    return graph->precision == LS_FLOAT32 ? parameter->stored_type : graph->precision;
}

static void type_weight(const ls_graph *graph, ls_node *node) {
    const ls_node *weight = &graph->nodes[node->in[1]];
    if (ls_takes_weight_type(node) && weight->op == &ls_op_parameter)
        node->attr.weight_type =
            ls_view_type(graph, &graph->parameters[weight->attr.parameter], node->op->views[1]);
}

/* Which values are rounded or quantized. */

typedef struct fate {
    bool feeds_product; /* directly or not. The other values, from the logits on, stay f32 */
    bool at_boundary;   /* enters or leaves an op that is not elementwise */
    ls_value quantized; /* in the new graph, once a product has asked for it */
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
    ls_value copy = ls_graph_append(rewrite->graph, ls_rewrite_node(rewrite, old));
    bool activation = type.dtype == LS_F32 && type.rows != LS_ROWS_FIXED;
    return activation && own->feeds_product && own->at_boundary ? ls_round(rewrite->graph, copy) : copy;
}

/* A last product that widens its rows is a language head. A few huge values in its input would leave the rest
 * almost no levels, and nothing later evens the error out, so it is quantized twice. */
static ls_value quantize_and_copy(const ls_rewrite *rewrite, ls_value old) {
    fate *fates = rewrite->state, *input = &fates[rewrite->old_nodes[old].in[0]];
    ls_node node = ls_rewrite_node(rewrite, old);
    if (node.attr.weight_type != LS_INT8)
        return ls_graph_append(rewrite->graph, node);
    if (!fates[old].feeds_product && node.type.width > ls_product_depth(&node)) {
        node.in[0] = ls_quantize_twice(rewrite->graph, node.in[0]);
    } else {
        if (!input->quantized)
            input->quantized = ls_quantize(rewrite->graph, node.in[0]);
        node.in[0] = input->quantized;
    }
    return ls_graph_append(rewrite->graph, node);
}

ls_status ls_insert_roundings(ls_program *program) {
    ls_graph *graph = program->graph;
    for (size_t v = 1; v < graph->node_count; v++)
        type_weight(graph, &graph->nodes[v]);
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
    ls_status status =
        ls_program_rewrite(program, graph->precision == LS_INT8 ? quantize_and_copy : copy_and_round, fates);
    ls_free(fates);
    return status;
}
