#include "check/names.h"

#include "graph/ops.h"

#include <stdio.h>

static bool is_backward(const ls_plan *plan, ls_value v) {
    return plan->graph.nodes[v].op->kind != LS_OP_SOURCE &&
           plan->placements[v].launch >= plan->forward_launches;
}

/* A plan may round a value by narrowing it, and widen it where it is read. */
static const char *op_name(const ls_node *node) {
    return strcmp(node->op->name, "narrow") == 0 ? "round" : node->op->name;
}

/* Such widening, and a weight that is packed just before its product. */
static bool only_repacks(const ls_graph *graph, const ls_node *node) {
    if (node->type.rows == LS_ROWS_FIXED)
        return node->op->kind == LS_OP_UNBATCHED && !node->op->grad &&
               graph->nodes[node->in[0]].op == &ls_op_parameter;
    return strcmp(node->op->name, "widen") == 0;
}

static bool same_work(const ls_value_name *names, const ls_node *a, const ls_node *b) {
    if (a->attr.dropout_site != b->attr.dropout_site || strcmp(op_name(a), op_name(b)) != 0)
        return false;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        if (names[a->in[i]].original != names[b->in[i]].original)
            return false;
    return true;
}

static ls_value find_original(const ls_value_name *names, const ls_plan *plan, ls_value v) {
    const ls_node *nodes = plan->graph.nodes;
    if (only_repacks(&plan->graph, &nodes[v]))
        return names[nodes[v].in[0]].original;
    for (ls_value forward = 1; is_backward(plan, v) && !is_backward(plan, forward); forward++)
        if (same_work(names, &nodes[forward], &nodes[v]))
            return forward;
    return v;
}

static const char *parameter_name(const ls_plan *plan, ls_value v, size_t part) {
    return plan->graph.parameters[plan->graph.nodes[v].attr.parameter].names[part];
}

/* All but the last part of a parameter's name. */
static size_t module_length(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? (size_t)(dot - name) : strlen(name);
}

static bool same_module(const ls_plan *plan, ls_value a, ls_value b) {
    if (!a || !b)
        return a == b;
    const char *left = parameter_name(plan, a, 0), *right = parameter_name(plan, b, 0);
    return module_length(left) == module_length(right) && strncmp(left, right, module_length(left)) == 0;
}

/* An op that reads several modules' parameters, as a convolution with its BatchNorm, is none of them. */
static void find_anchor(ls_value_name *names, const ls_plan *plan, ls_value v) {
    ls_value latest = 0, own = 0;
    size_t modules = 0;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        ls_value input = names[plan->graph.nodes[v].in[i]].original;
        if (plan->graph.nodes[input].op == &ls_op_parameter && !same_module(plan, own, input)) {
            own = input;
            modules++;
        } else if (names[input].anchor) {
            latest = LS_MAX(latest, input);
        }
    }
    names[v].anchor = own ? own : names[latest].anchor;
    names[v].is_module = modules == 1 && !is_backward(plan, v);
}

static size_t count_namesakes(const ls_value_name *names, const ls_plan *plan, ls_value v) {
    const ls_node *nodes = plan->graph.nodes;
    for (ls_value other = v - 1; other > 0; other--)
        if (names[other].number && names[other].is_module == names[v].is_module &&
            (names[v].is_module || strcmp(op_name(&nodes[other]), op_name(&nodes[v])) == 0) &&
            same_module(plan, names[other].anchor, names[v].anchor))
            return names[other].number;
    return 0;
}

void ls_name_values(ls_value_name *names, const ls_plan *plan) {
    memset(names, 0, plan->graph.node_count * sizeof *names);
    for (ls_value v = 1; v < plan->graph.node_count; v++) {
        names[v].original = find_original(names, plan, v);
        if (names[v].original != v || plan->graph.nodes[v].op->kind == LS_OP_SOURCE)
            continue;
        find_anchor(names, plan, v);
        names[v].number = count_namesakes(names, plan, v) + 1;
    }
}

ls_value ls_value_named(const ls_value_name *names, const ls_plan *plan, ls_value value) {
    ls_value named = is_backward(plan, value) ? value : names[value].original;
    return names[named].number ? named : 0;
}

const ls_parameter *ls_value_anchor(const ls_value_name *names, const ls_plan *plan, ls_value value) {
    ls_value anchor = names[value].anchor;
    return anchor ? &plan->graph.parameters[plan->graph.nodes[anchor].attr.parameter] : NULL;
}

void ls_spell_value(char text[LS_VALUE_NAME_SIZE], const ls_value_name *names, const ls_plan *plan,
                    ls_value value, size_t part) {
    const ls_value_name *name = &names[value];
    const char *module = name->anchor ? parameter_name(plan, name->anchor, part) : "input";
    char number[24] = "";
    if (name->number > 1)
        snprintf(number, sizeof number, "#%zu", name->number);
    snprintf(text, LS_VALUE_NAME_SIZE, "%.*s%s%s%s", (int)module_length(module), module,
             name->is_module ? "" : "/", name->is_module ? "" : op_name(&plan->graph.nodes[value]), number);
}
