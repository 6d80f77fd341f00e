/* Making `plan` a run of any task. */
#ifndef LS_TEST_TASK_RUNS_H
#define LS_TEST_TASK_RUNS_H

#include "support/runs.h"

enum {
    TASK_ROWS = 21
};

/* `model` is a fixture, and the rows are "texts", "pairs", "scored", "labels", "words" or "images". */
void use_task(const char *task, const char *model, const char *kind_of_row);

#endif
