#ifndef LS_COMPILE_EPILOGUES_H
#define LS_COMPILE_EPILOGUES_H

#include "graph/rewrite.h"

/* A pass for programs that do not train. */
LS_NODISCARD ls_status ls_join_epilogues(ls_program *program);

#endif
