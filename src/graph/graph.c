#include "graph/graph.h"

#include "graph/ops.h"

void ls_graph_release(ls_graph *graph) {
    ls_free(graph->nodes);
    ls_free(graph->parameters);
    *graph = (ls_graph){0};
}

size_t ls_parameter_shape(const ls_parameter *parameter, size_t part, size_t shape[LS_MAX_PARAMETER_RANK]) {
    if (parameter->role != LS_ROLE_MATRIX) {
        shape[0] = parameter->width;
        return 1;
    }
    if (parameter->batch_axis) {
        shape[0] = 1;
        shape[1] = ls_part_height(parameter, part);
        shape[2] = parameter->width;
        return 3;
    }
    size_t taps = parameter->filter_height * parameter->filter_width;
    shape[0] = ls_part_height(parameter, part);
    shape[1] = taps ? parameter->width / taps : parameter->width;
    if (!taps)
        return 2;
    shape[2] = parameter->filter_height;
    shape[3] = parameter->filter_width;
    return 4;
}

bool ls_graph_couples_samples(const ls_graph *graph) {
    for (size_t v = 1; v < graph->node_count; v++)
        if (graph->nodes[v].op->kind == LS_OP_GROUPWISE && graph->nodes[v].attr.training)
            return true;
    return false;
}

size_t ls_graph_sample_tokens(const ls_graph *graph) {
    for (size_t v = 1; v < graph->node_count; v++)
        if (graph->nodes[v].attr.sample_tokens)
            return graph->nodes[v].attr.sample_tokens;
    return 0;
}

/* The rule that lets a batch be cut anywhere: only an exact sum may make anything of several groups. */
static bool keeps_samples_apart(const ls_node *node) {
    ls_op_kind kind = node->op->kind;
    if (kind == LS_OP_SOURCE || kind == LS_OP_EXACT_SUM)
        return true;
    for (size_t i = 0; i < LS_MAX_INPUTS && kind != LS_OP_SAMPLEWISE; i++)
        if (node->in_type[i].rows != LS_ROWS_FIXED && node->in_type[i].rows != node->type.rows)
            return false;
    return kind != LS_OP_STATE && (node->type.rows == LS_ROWS_FIXED) == (kind == LS_OP_UNBATCHED);
}

static ls_status append(ls_graph *graph, ls_node *node) {
    LS_TRY(LS_RESERVE(graph->nodes, graph->node_capacity, graph->node_count + 2));
    if (graph->node_count == 0)
        graph->nodes[graph->node_count++] = (ls_node){0};
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        node->in_type[i] = graph->nodes[node->in[i]].type;
    if (node->op->kind != LS_OP_SOURCE)
        node->type = node->in_type[0];
    if (node->op->infer && !node->op->infer(node))
        return ls_fail(LS_ERR_INTERNAL, "%s: inputs of widths %zu and %zu do not fit", node->op->name,
                       node->in_type[0].width, node->in_type[1].width);
    if (!keeps_samples_apart(node))
        return ls_fail(LS_ERR_INTERNAL, "%s would mix rows of different kinds or samples", node->op->name);
    node->block = graph->block;
    graph->nodes[graph->node_count++] = *node;
    return LS_OK;
}

ls_value ls_graph_append(ls_graph *graph, ls_node node) {
    if (graph->status == LS_OK)
        graph->status = append(graph, &node);
    return graph->status == LS_OK ? (ls_value)(graph->node_count - 1) : 0;
}

ls_value ls_graph_declare(ls_graph *graph, const ls_parameter *parameter) {
    if (graph->status == LS_OK)
        graph->status = LS_RESERVE(graph->parameters, graph->parameter_capacity, graph->parameter_count + 1);
    if (graph->status != LS_OK)
        return 0;
    graph->parameters[graph->parameter_count] = *parameter;
    ls_type type = {LS_ROWS_FIXED, LS_F32, ls_parameter_height(parameter), parameter->width};
    return ls_graph_append(
        graph, (ls_node){.op = &ls_op_parameter, .attr.parameter = graph->parameter_count++, .type = type});
}
