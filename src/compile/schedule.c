/* Reorders the nodes so that more of them fuse. Before a launch would end, it takes in the row ops further on
 * that read one of its values and wait for nothing else. In the backward pass this lets a norm's gradient,
 * and the dropout after it, pass the sums for the norm's parameters and ride on the product before them. */
#include "compile/passes.h"

enum {
    REACH = 32 /* nodes. It bounds the search, and how much longer a result can live for coming early */
};

typedef struct schedule {
    size_t old_count;
    ls_value launch; /* the first node of the launch that is open, in the new graph; 0 for none */
} schedule;

static bool is_source(const ls_node *node) {
    return node->op->kind == LS_OP_SOURCE;
}

static bool joins(const ls_rewrite *rewrite, const ls_node *node) {
    ls_value launch = ((const schedule *)rewrite->state)->launch;
    return launch && ls_can_follow(&rewrite->graph->nodes[launch], node);
}

static bool is_ready_to_follow(const ls_rewrite *rewrite, const ls_node *node) {
    ls_value launch = ((const schedule *)rewrite->state)->launch;
    bool reads_launch = false;
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        if (!node->in[i] || is_source(&rewrite->old_nodes[node->in[i]]))
            continue;
        if (!rewrite->moved[node->in[i]])
            return false;
        reads_launch |= rewrite->moved[node->in[i]] >= launch;
    }
    return reads_launch;
}

static void copy_once(const ls_rewrite *rewrite, ls_value old) {
    if (!old || rewrite->moved[old])
        return;
    rewrite->graph->block = rewrite->old_nodes[old].block;
    rewrite->moved[old] = ls_graph_append(rewrite->graph, ls_rewrite_node(rewrite, old));
}

static void pull_followers(const ls_rewrite *rewrite, ls_value after) {
    size_t end = after < rewrite->old_first_backward ? rewrite->old_first_backward
                                                     : ((const schedule *)rewrite->state)->old_count;
    for (ls_value v = after + 1; v < LS_MIN(end, (size_t)after + REACH); v++) {
        const ls_node *node = &rewrite->old_nodes[v];
        if (rewrite->moved[v] || !joins(rewrite, node) || !is_ready_to_follow(rewrite, node))
            continue;
        for (size_t i = 0; i < LS_MAX_INPUTS; i++)
            copy_once(rewrite, node->in[i]); /* a source that is declared late */
        copy_once(rewrite, v);
    }
}

static ls_value pull_and_copy(const ls_rewrite *rewrite, ls_value old) {
    schedule *pass = rewrite->state;
    const ls_node *node = &rewrite->old_nodes[old];
    if (old == rewrite->old_first_backward)
        pass->launch = 0;
    bool starts_launch = !rewrite->moved[old] && !is_source(node) && !joins(rewrite, node);
    if (starts_launch)
        pull_followers(rewrite, old);
    copy_once(rewrite, old);
    if (starts_launch)
        pass->launch = rewrite->moved[old];
    return rewrite->moved[old];
}

ls_status ls_schedule_for_fusion(ls_program *program) {
    return ls_program_rewrite(program, pull_and_copy, &(schedule){.old_count = program->graph->node_count});
}
