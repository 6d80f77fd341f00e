/* The library's tasks, as far as the command has to tell them apart. */
#ifndef CLI_TASK_H
#define CLI_TASK_H

#include <lockstep/model.h>

typedef enum task {
    TASK_CLASSIFY,
    TASK_MULTI_LABEL,
    TASK_REGRESS,
    TASK_TAG,
    TASK_EMBED,
    TASK_LM,
    TASK_SEQ2SEQ,
    TASK_IMAGE
} task;

/* Ends the command if there is none of that name. */
task task_named(const char *name);

const char *task_name(task kind);

static inline bool task_writes_text(task kind) {
    return kind == TASK_LM || kind == TASK_SEQ2SEQ;
}

static inline task task_of(const ls_model *model) {
    return task_named(ls_model_task(model));
}

#endif
