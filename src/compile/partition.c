#include "compile/partition.h"

#include "graph/ops.h"
#include "graph/rewrite.h"

/* Stands for a value that something outside the plan puts in place. */
static const ls_op received = {.name = "received", .kind = LS_OP_SOURCE};

typedef struct cutter {
    ls_partition *partition;
    const ls_plan *whole;
    const ls_partition_options *options;
    size_t *crossing; /* for each value of the whole, 1 + its crossing; 0 for none */
    ls_value *local;  /* likewise, its number in the stage being cut */
} cutter;

size_t ls_stage_of_block(const ls_cuts *cuts, size_t block) {
    size_t stage = 0;
    while (stage + 1 < cuts->stages && cuts->first[stage + 1] <= block)
        stage++;
    return stage;
}

bool ls_node_can_wait(const ls_graph *graph, const ls_node *node) {
    bool sums_matrix = false;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        const ls_node *input = &graph->nodes[node->in[i]];
        if (input->op == &ls_op_parameter)
            sums_matrix |= node->op->views[i] == LS_VIEW_SUMS &&
                           graph->parameters[input->attr.parameter].role == LS_ROLE_MATRIX;
        else if (input->op && input->type.rows == LS_ROWS_FIXED)
            return false;
    }
    return sums_matrix && ls_node_has_effect(node);
}

static bool is_source(const cutter *c, ls_value v) {
    return c->whole->graph.nodes[v].op->kind == LS_OP_SOURCE;
}

static size_t stage_of(const cutter *c, ls_value v) {
    return ls_stage_of_block(&c->options->cuts, c->whole->graph.nodes[v].block);
}

static bool runs_in(const cutter *c, ls_value v, size_t stage) {
    return !is_source(c, v) && stage_of(c, v) == stage;
}

static bool is_backward(const cutter *c, ls_value v) {
    return c->whole->placements[v].launch >= c->whole->forward_launches;
}

static ls_crossing crossing_of(const cutter *c, ls_value v) {
    return (ls_crossing){c->whole->graph.nodes[v].type, stage_of(c, v), .backward = is_backward(c, v)};
}

static ls_status note_read(const cutter *c, ls_value value, size_t reader) {
    ls_partition *partition = c->partition;
    if (!value || is_source(c, value) || stage_of(c, value) == reader)
        return LS_OK;
    if (is_backward(c, value) != (reader < stage_of(c, value)))
        return ls_fail(LS_ERR_INTERNAL, "the result of %s would travel against the pipeline",
                       c->whole->graph.nodes[value].op->name);
    if (c->crossing[value])
        return LS_OK;
    LS_TRY(LS_RESERVE(partition->crossings, partition->crossing_capacity, partition->crossing_count + 1));
    partition->crossings[partition->crossing_count++] = crossing_of(c, value);
    c->crossing[value] = partition->crossing_count;
    return LS_OK;
}

static ls_status find_crossings(const cutter *c) {
    for (ls_value v = 1; v < c->whole->graph.node_count; v++)
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            LS_TRY(note_read(c, c->whole->graph.nodes[v].in[i], stage_of(c, v)));
    c->partition->output_count = c->whole->output_count;
    for (size_t i = 0; i < c->whole->output_count; i++)
        c->partition->outputs[i] = crossing_of(c, c->whole->outputs[i]);
    return LS_OK;
}

/* What a stage takes from outside comes first, and then its own nodes. Returns the number of values. */
static ls_value number_values(const cutter *c, size_t stage) {
    const ls_graph *graph = &c->whole->graph;
    ls_value count = 1;
    memset(c->local, 0, graph->node_count * sizeof *c->local);
    for (ls_value v = 1; v < graph->node_count; v++)
        for (size_t i = 0; i < LS_MAX_INPUTS && runs_in(c, v, stage); i++) {
            ls_value input = graph->nodes[v].in[i];
            if (input && !c->local[input] && !runs_in(c, input, stage))
                c->local[input] = count++;
        }
    for (ls_value v = 1; v < graph->node_count; v++)
        if (runs_in(c, v, stage))
            c->local[v] = count++;
    return count;
}

static ls_status begin_plan(ls_plan *plan, const ls_plan *whole, size_t values) {
    plan->graph = (ls_graph){.nodes = ls_alloc(values, sizeof(ls_node)),
                             .node_count = values,
                             .node_capacity = values,
                             .precision = whole->graph.precision};
    plan->launches = ls_alloc(values, sizeof *plan->launches);
    plan->placements = ls_alloc(values, sizeof *plan->placements);
    return plan->graph.nodes && plan->launches && plan->placements ? LS_OK : ls_fail_nomem();
}

/* Puts each node in one of the stage's plans, and a stand-in in the other. Returns the first backward one. */
static size_t deal_nodes(const cutter *c, size_t stage, ls_stage_plan *plans) {
    const ls_graph *graph = &c->whole->graph;
    size_t first_backward = plans->chunk.graph.node_count, sample_tokens = ls_graph_sample_tokens(graph);
    for (ls_value v = 1; v < graph->node_count; v++) {
        ls_value local = c->local[v];
        if (!local)
            continue;
        ls_node node = graph->nodes[v];
        ls_node stand_in = {.op = &received, .attr.sample_tokens = sample_tokens, .type = node.type};
        bool own = runs_in(c, v, stage), waits = own && c->options->defer && ls_node_can_wait(graph, &node);
        for (size_t i = 0; i < LS_MAX_INPUTS && own; i++) {
            ls_value input = node.in[i];
            node.in[i] = c->local[input];
            plans->stashed[node.in[i]] |= waits && input && graph->nodes[input].op != &ls_op_parameter;
        }
        plans->chunk.graph.nodes[local] = (own && !waits) || is_source(c, v) ? node : stand_in;
        plans->deferred.graph.nodes[local] = waits || node.op == &ls_op_parameter ? node : stand_in;
        if (own && !waits && is_backward(c, v))
            first_backward = LS_MIN(first_backward, local);
    }
    return first_backward;
}

/* A value that leaves must last to the end of the program that makes it. */
static void place_crossing(ls_crossing *crossing, size_t stage, ls_plan *plan, ls_value local) {
    if (!local)
        return;
    ls_placement *placement = &plan->placements[local];
    crossing->local[stage] = local;
    placement->stored = true;
    if (crossing->maker == stage)
        placement->last_use = LS_MAX(placement->last_use,
                                     (crossing->backward ? plan->launch_count : plan->forward_launches) - 1);
}

static ls_status plan_memory(ls_stage_plan *plans) {
    for (size_t v = 1; v < plans->chunk.graph.node_count; v++)
        plans->chunk.placements[v].stored &= !plans->stashed[v];
    LS_TRY(ls_plan_memory(&plans->chunk));
    for (size_t v = 1; v < plans->chunk.graph.node_count; v++) {
        plans->chunk.placements[v].stored |= plans->stashed[v];
        plans->deferred.placements[v].stored = plans->stashed[v];
    }
    return LS_OK;
}

static ls_status cut_stage(const cutter *c, size_t stage) {
    ls_partition *partition = c->partition;
    ls_stage_plan *plans = &partition->plans[stage];
    ls_value values = number_values(c, stage);
    LS_TRY(begin_plan(&plans->chunk, c->whole, values));
    LS_TRY(begin_plan(&plans->deferred, c->whole, values));
    if (!(plans->stashed = ls_alloc(values, sizeof *plans->stashed)))
        return ls_fail_nomem();
    ls_plan_launches(&plans->chunk, deal_nodes(c, stage, plans), c->options->fuse);
    ls_plan_launches(&plans->deferred, 0, false);
    for (ls_value v = 1; v < c->whole->graph.node_count; v++)
        if (c->crossing[v])
            place_crossing(&partition->crossings[c->crossing[v] - 1], stage, &plans->chunk, c->local[v]);
    for (size_t i = 0; i < partition->output_count; i++)
        if (partition->outputs[i].maker == stage)
            place_crossing(&partition->outputs[i], stage, &plans->chunk, c->local[c->whole->outputs[i]]);
    return plan_memory(plans);
}

ls_status ls_partition_plan(ls_partition *partition, const ls_plan *plan,
                            const ls_partition_options *options) {
    *partition = (ls_partition){.stages = options->cuts.stages};
    cutter c = {partition, plan, options, ls_alloc(plan->graph.node_count, sizeof *c.crossing),
                ls_alloc(plan->graph.node_count, sizeof *c.local)};
    ls_status status = c.crossing && c.local ? find_crossings(&c) : ls_fail_nomem();
    for (size_t stage = 0; stage < partition->stages && status == LS_OK; stage++)
        status = cut_stage(&c, stage);
    ls_free(c.crossing);
    ls_free(c.local);
    return status;
}

void ls_partition_release(ls_partition *partition) {
    for (size_t stage = 0; stage < partition->stages; stage++) {
        ls_plan_release(&partition->plans[stage].chunk);
        ls_plan_release(&partition->plans[stage].deferred);
        ls_free(partition->plans[stage].stashed);
    }
    ls_free(partition->crossings);
    *partition = (ls_partition){0};
}
