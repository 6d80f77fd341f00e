/* What the passes that add, replace or drop nodes share: making a graph anew, node by node. */
#ifndef LS_GRAPH_REWRITE_H
#define LS_GRAPH_REWRITE_H

#include "graph/op.h"

/* A graph, and the places in it that a pass must keep track of. */
typedef struct ls_program {
    ls_graph *graph;
    ls_value *outputs;
    size_t output_count;
    size_t first_backward; /* the nodes from here on are the backward pass; node_count if there is none */
} ls_program;

typedef struct ls_rewrite {
    const ls_node *old_nodes;
    size_t old_first_backward;
    ls_graph *graph; /* the new one */
    ls_value *moved; /* for each old value so far, the new one that its readers get */
    void *state;     /* the pass's own */
} ls_rewrite;

/* Empties the graph, and calls `visit` for each old value in order. It adds any nodes that it likes, and
 * returns the one that stands for the value, or 0 if nothing will read it. */
LS_NODISCARD ls_status ls_program_rewrite(ls_program *program,
                                          ls_value (*visit)(const ls_rewrite *rewrite, ls_value old),
                                          void *state);

/* An old node, with its inputs in the new graph. */
ls_node ls_rewrite_node(const ls_rewrite *rewrite, ls_value old);

/* Whether a node is there for what it adds to sums outside the graph, so that it must run exactly once. */
static inline bool ls_node_has_effect(const ls_node *node) {
    return node->op->kind == LS_OP_EXACT_SUM && node->type.width == 0;
}

#endif
