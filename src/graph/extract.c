/* Drops the work that nobody reads. It runs before autodiff and under every layout, because a group's rows
 * are cut into blocks: leaving out rows whose gradient is zero would otherwise move the cuts. */
#include "graph/ops.h"
#include "graph/rewrite.h"

typedef enum demand {
    UNREAD,
    FIRST_ROWS,
    ALL_ROWS
} demand;

typedef struct fate {
    demand demand;
    ls_value whole, first_rows; /* in the new graph */
} fate;

static bool passes_demand_on(const ls_op *op) {
    return ls_op_works_by_row(op) || op->kind == LS_OP_PRODUCT;
}

static void find_demands(const ls_graph *graph, fate *fates) {
    for (size_t v = graph->node_count - 1; v > 0; v--) {
        const ls_node *node = &graph->nodes[v];
        if (fates[v].demand == UNREAD)
            continue;
        bool narrow =
            node->op == &ls_op_first_row || (fates[v].demand == FIRST_ROWS && passes_demand_on(node->op));
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            demand wanted = narrow && node->in_type[i].rows == LS_ROWS_TOKEN ? FIRST_ROWS : ALL_ROWS;
            fates[node->in[i]].demand = LS_MAX(fates[node->in[i]].demand, wanted);
        }
    }
}

static ls_value first_rows_of(ls_graph *to, fate *value) {
    if (!value->first_rows)
        value->first_rows = ls_first_row(to, value->whole);
    return value->first_rows;
}

static void copy_node(ls_graph *to, ls_node node, fate *fates, fate *own, bool training) {
    if (node.op == &ls_op_first_row) {
        own->whole = first_rows_of(to, &fates[node.in[0]]);
        return;
    }
    bool narrow_inputs = own->demand == FIRST_ROWS && passes_demand_on(node.op);
    node.attr.first_row_only = own->demand == FIRST_ROWS && node.op->can_narrow;
    node.attr.training = training;
    if (!training)
        node.attr.dropout_rate = 0;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        fate *input = &fates[node.in[i]];
        bool narrow = narrow_inputs && node.in_type[i].rows == LS_ROWS_TOKEN;
        node.in[i] = narrow ? first_rows_of(to, input) : input->whole;
    }
    bool identity = node.op == &ls_op_dropout && node.attr.dropout_rate == 0;
    ls_value copy = identity ? node.in[0] : ls_graph_add(to, node);
    *(narrow_inputs || node.attr.first_row_only ? &own->first_rows : &own->whole) = copy;
}

ls_status ls_graph_extract(ls_graph *to, const ls_graph *from, ls_value *outputs, size_t count,
                           bool training) {
    *to = (ls_graph){.precision = from->precision};
    LS_TRY(from->status);
    LS_TRY(LS_RESERVE(to->parameters, to->parameter_capacity, from->parameter_count));
    for (; to->parameter_count < from->parameter_count; to->parameter_count++)
        to->parameters[to->parameter_count] = from->parameters[to->parameter_count];

    fate *fates = ls_alloc(from->node_count, sizeof *fates);
    if (!fates)
        return ls_fail_nomem();
    for (size_t i = 0; i < count; i++)
        fates[outputs[i]].demand = ALL_ROWS;
    for (size_t v = 1; v < from->node_count && training; v++)
        if (ls_node_has_effect(&from->nodes[v]))
            fates[v].demand = ALL_ROWS;
    find_demands(from, fates);
    for (size_t v = 1; v < from->node_count; v++)
        if (fates[v].demand != UNREAD)
            copy_node(to, from->nodes[v], fates, &fates[v], training);
    for (size_t i = 0; i < count; i++)
        outputs[i] = fates[outputs[i]].whole;
    ls_free(fates);
    return to->status;
}
