/* Between each product and the next there is a waist, the first place where the values still to be read are
 * narrowest. A block ends at each waist that is no wider than the two beside it, which leaves residual
 * branches whole: a transformer's layer is two blocks, and a ResNet's is one. */
#include "compile/blocks.h"

#include "graph/ops.h"

typedef struct waist {
    size_t before; /* the node that follows it */
    size_t width;
} waist;

static bool is_product(const ls_graph *graph, const ls_node *node) {
    for (size_t i = 0; i < LS_MAX_INPUTS && !ls_op_works_by_row(node->op); i++) {
        const ls_node *input = &graph->nodes[node->in[i]];
        if (input->op == &ls_op_parameter && node->type.rows != LS_ROWS_FIXED &&
            graph->parameters[input->attr.parameter].role == LS_ROLE_MATRIX)
            return true;
    }
    return false;
}

/* Each stage reads the batch and the parameters for itself. */
static size_t crossing_width(const ls_node *node) {
    return node->op->kind == LS_OP_SOURCE || node->type.rows == LS_ROWS_FIXED ? 0 : node->type.width;
}

/* `ending` has, for each node, the width of the values that it is the last to read. */
static size_t find_waists(const ls_graph *graph, const size_t *ending, waist *waists) {
    size_t count = 0, live = 0;
    waist narrowest = {0, 0}; /* there is none before the first product */
    for (size_t v = 1; v < graph->node_count; v++) {
        if (live < narrowest.width)
            narrowest = (waist){v, live};
        if (is_product(graph, &graph->nodes[v])) {
            if (narrowest.before)
                waists[count++] = narrowest;
            narrowest = (waist){v + 1, SIZE_MAX};
        }
        live = live + crossing_width(&graph->nodes[v]) - ending[v];
    }
    return count;
}

static void find_endings(const ls_graph *graph, size_t *last_reader, size_t *ending) {
    for (size_t v = 1; v < graph->node_count; v++) {
        last_reader[v] = v;
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            last_reader[graph->nodes[v].in[i]] = v;
    }
    for (size_t v = 1; v < graph->node_count; v++)
        ending[last_reader[v]] += crossing_width(&graph->nodes[v]);
}

static bool ends_block(const waist *waists, size_t count, size_t at) {
    return (at == 0 || waists[at].width <= waists[at - 1].width) &&
           (at + 1 == count || waists[at].width <= waists[at + 1].width);
}

static size_t number_blocks(ls_graph *graph, const waist *waists, size_t count) {
    size_t block = 0;
    for (size_t v = 1, next = 0; v < graph->node_count; v++) {
        if (next < count && waists[next].before == v)
            block += ends_block(waists, count, next++);
        graph->nodes[v].block = block;
    }
    return block + 1;
}

ls_status ls_mark_blocks(ls_graph *graph, size_t *count) {
    size_t *last_reader = ls_alloc(graph->node_count, sizeof *last_reader);
    size_t *ending = ls_alloc(graph->node_count, sizeof *ending);
    waist *waists = ls_alloc(graph->node_count, sizeof *waists);
    bool allocated = last_reader && ending && waists;
    if (allocated) {
        find_endings(graph, last_reader, ending);
        *count = number_blocks(graph, waists, find_waists(graph, ending, waists));
    }
    ls_free(last_reader);
    ls_free(ending);
    ls_free(waists);
    return allocated ? LS_OK : ls_fail_nomem();
}
