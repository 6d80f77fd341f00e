#include "graph/lora.h"

#include "graph/ops/add_to_columns.h"

#include <stdio.h>

int ls_module_name_length(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? (int)(dot - name) : 0;
}

ls_lora_term *ls_lora_term_for(const ls_lora *lora, size_t parameter, size_t part) {
    for (size_t i = 0; i < lora->count; i++)
        if (lora->terms[i].parameter == parameter && lora->terms[i].part == part)
            return &lora->terms[i];
    return NULL;
}

static bool is_linear(const ls_node *node) {
    return node->op == &ls_op_linear || node->op == &ls_op_multiply;
}

ls_status ls_lora_find_terms(ls_lora *lora, const ls_graph *graph, size_t nodes) {
    for (const ls_node *node = graph->nodes + 1; node < graph->nodes + nodes; node++) {
        size_t parameter = graph->nodes[node->in[1]].attr.parameter;
        if (!is_linear(node) || ls_lora_term_for(lora, parameter, 0))
            continue;
        for (size_t part = 0; part < graph->parameters[parameter].parts; part++) {
            LS_TRY(LS_RESERVE(lora->terms, lora->capacity, lora->count + 1));
            lora->terms[lora->count++] =
                (ls_lora_term){parameter, part, .stored_by_input = node->op == &ls_op_multiply};
        }
    }
    return LS_OK;
}

static ls_value declare(ls_graph *graph, const ls_lora_term *term, char letter, size_t height, size_t width) {
    const char *name = graph->parameters[term->parameter].names[term->part];
    ls_parameter factor = {.parts = 1, .part_height = height, .width = width, .role = LS_ROLE_MATRIX};
    snprintf(factor.names[0], LS_MAX_NAME, "%.*s.lora_%c.weight", ls_module_name_length(name), name, letter);
    return ls_graph_declare(graph, &factor);
}

/* A layer that is used several times, as ALBERT's are, has one A and one B for all of them. */
static ls_value add_term(ls_graph *graph, const ls_lora *lora, ls_lora_term *term, ls_value x, ls_value y) {
    const ls_parameter *weight = &graph->parameters[term->parameter];
    size_t height = ls_part_height(weight, term->part), width = weight->width,
           first = ls_part_start(weight, term->part);
    if (!term->a) {
        term->a = declare(graph, term, 'A', lora->rank, term->stored_by_input ? height : width);
        term->b = declare(graph, term, 'B', term->stored_by_input ? width : height, lora->rank);
    }
    x = ls_linear(graph, ls_dropout(graph, x, lora->dropout_rate), term->a, 0);
    return ls_add_to_columns(graph, y, ls_linear(graph, x, term->b, 0), first, lora->scale);
}

static ls_value copy_with_terms(const ls_rewrite *rewrite, ls_value old) {
    const ls_lora *lora = rewrite->state;
    ls_node node = ls_rewrite_node(rewrite, old);
    ls_value y = ls_graph_append(rewrite->graph, node);
    size_t parameter = rewrite->old_nodes[rewrite->old_nodes[old].in[1]].attr.parameter;
    for (size_t part = 0; is_linear(&node) && part < LS_MAX_PARTS; part++) {
        ls_lora_term *term = ls_lora_term_for(lora, parameter, part);
        if (term)
            y = add_term(rewrite->graph, lora, term, node.in[0], y);
    }
    return y;
}

ls_status ls_lora_insert(ls_lora *lora, ls_program *program) {
    lora->first_parameter = program->graph->parameter_count;
    return ls_program_rewrite(program, copy_with_terms, lora);
}
