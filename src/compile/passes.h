/* The passes over a graph, in order. They change its time and memory, and no result. */
#ifndef LS_COMPILE_PASSES_H
#define LS_COMPILE_PASSES_H

#include "graph/rewrite.h"

/* Whether a node can be a later stage of the launch that `first` starts. */
static inline bool ls_can_follow(const ls_node *first, const ls_node *node) {
    return ls_op_works_by_row(node->op) && node->type.rows == first->type.rows &&
           (first->op->kind == LS_OP_PRODUCT || ls_op_works_by_row(first->op));
}

/* This one comes before autodiff. `losses` is the value that will be differentiated, or 0. */
LS_NODISCARD ls_status ls_absorb_logits(ls_program *program, ls_value losses);

LS_NODISCARD ls_status ls_prune(ls_program *program);
LS_NODISCARD ls_status ls_recompute(ls_program *program);
LS_NODISCARD ls_status ls_recompute_rows(ls_program *program); /* instead: only what needs no product */
LS_NODISCARD ls_status ls_store_narrow(ls_program *program);
LS_NODISCARD ls_status ls_pack_on_use(ls_program *program);
LS_NODISCARD ls_status ls_schedule_for_fusion(ls_program *program);

#endif
