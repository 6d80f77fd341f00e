/* Making `plan` a run of any task on text. */
#ifndef LS_TEST_TASK_RUNS_H
#define LS_TEST_TASK_RUNS_H

#include "support/runs.h"

enum {
    TASK_ROWS = 21
};

/* `model` is a fixture, and the rows are "texts", "pairs", "scored", "labels" or "words". */
void use_task(const char *task, const char *model, const char *kind_of_row);

#endif
