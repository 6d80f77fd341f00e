/* Drops the work that nobody reads. It runs before autodiff and under every layout, because a group's rows
 * are cut into blocks: leaving out rows whose gradient is zero would otherwise move the cuts. */
#include "graph/ops.h"
#include "graph/ops/last_row.h"
#include "graph/rewrite.h"

/* Which of each sample's rows are read. The values are bits. */
typedef enum demand {
    UNREAD,
    FIRST_ROWS,
    LAST_ROWS,
    ALL_ROWS
} demand;

typedef struct fate {
    demand demand;
    ls_value copies[ALL_ROWS + 1]; /* in the new graph, by the rows that they have */
} fate;

static demand rows_picked_by(const ls_op *op) {
    return op == &ls_op_first_row ? FIRST_ROWS : op == &ls_op_last_row ? LAST_ROWS : ALL_ROWS;
}

/* What a node needs of those of its inputs that have a row for each token. */
static demand demand_on_tokens(const ls_op *op, demand own) {
    return ls_op_works_by_row(op) || op->kind == LS_OP_PRODUCT ? own : rows_picked_by(op);
}

static demand demand_on_input(const ls_node *node, demand own, size_t input) {
    return node->in_type[input].rows == LS_ROWS_TOKEN ? demand_on_tokens(node->op, own) : ALL_ROWS;
}

static void find_demands(const ls_graph *graph, fate *fates) {
    for (size_t v = graph->node_count - 1; v > 0; v--)
        for (size_t i = 0; i < LS_MAX_INPUTS && fates[v].demand != UNREAD; i++)
            fates[graph->nodes[v].in[i]].demand |= demand_on_input(&graph->nodes[v], fates[v].demand, i);
}

static ls_value rows_of(ls_graph *to, fate *value, demand rows) {
    if (rows != ALL_ROWS && !value->copies[rows])
        value->copies[rows] = (rows == FIRST_ROWS ? ls_first_row : ls_last_row)(to, value->copies[ALL_ROWS]);
    return value->copies[rows];
}

static void copy_node(ls_graph *to, ls_node node, fate *fates, fate *own, bool training) {
    if (rows_picked_by(node.op) != ALL_ROWS) {
        own->copies[ALL_ROWS] = rows_of(to, &fates[node.in[0]], rows_picked_by(node.op));
        return;
    }
    node.attr.first_row_only = own->demand == FIRST_ROWS && node.op->can_narrow;
    node.attr.last_row_only = own->demand == LAST_ROWS && node.op->can_narrow_to_last;
    node.attr.training = training;
    if (!training)
        node.attr.dropout_rate = 0;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        node.in[i] = rows_of(to, &fates[node.in[i]], demand_on_input(&node, own->demand, i));
    bool identity = node.op == &ls_op_dropout && node.attr.dropout_rate == 0;
    bool narrowed = node.attr.first_row_only || node.attr.last_row_only;
    own->copies[narrowed ? own->demand : demand_on_tokens(node.op, own->demand)] =
        identity ? node.in[0] : ls_graph_append(to, node);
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
        outputs[i] = fates[outputs[i]].copies[ALL_ROWS];
    ls_free(fates);
    return to->status;
}
