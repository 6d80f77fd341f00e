#include "tasks/task.h"

static ls_status open_embed(ls_task *task, const ls_dataset *dataset) {
    (void)dataset;
    return ls_fail(LS_ERR_UNSUPPORTED, "the task %s is not available in this version", task->kind->name);
}

const ls_task_kind ls_task_embed = {"embed", LS_HEAD_NONE, .open = open_embed};
