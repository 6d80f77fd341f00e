/* The passes over a differentiated graph, in order. They change its time and memory, and no result. */
#ifndef LS_COMPILE_PASSES_H
#define LS_COMPILE_PASSES_H

#include "graph/rewrite.h"

LS_NODISCARD ls_status ls_prune(ls_program *program);
LS_NODISCARD ls_status ls_recompute(ls_program *program);
LS_NODISCARD ls_status ls_store_narrow(ls_program *program);

#endif
