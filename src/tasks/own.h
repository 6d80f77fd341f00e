/* The task "graph": a user's own model, on samples of numbers. */
#ifndef LS_TASKS_OWN_H
#define LS_TASKS_OWN_H

#include "models/own.h"
#include "tasks/task.h"

/* Checks what a sample has for the model to read, and appends it. Its label is 0. */
LS_NODISCARD ls_status ls_own_add_input(ls_samples *samples, const ls_model *model,
                                        const ls_text arrays[LS_SAMPLE_ARRAYS]);

#endif
