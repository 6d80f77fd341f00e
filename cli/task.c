#include "task.h"

#include "message.h"

#include <string.h>

static const char *const names[] = {
    [TASK_CLASSIFY] = "classify", [TASK_MULTI_LABEL] = "multi-label",
    [TASK_REGRESS] = "regress",   [TASK_TAG] = "tag",
    [TASK_EMBED] = "embed",       [TASK_LM] = "lm",
    [TASK_SEQ2SEQ] = "seq2seq",   [TASK_IMAGE] = "image",
};

task task_named(const char *name) {
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (task)i;
    fail(EXIT_BAD_INPUT,
         "the task \"%.80s\" is not supported; classify, multi-label, regress, tag, embed, lm, seq2seq and "
         "image are",
         name);
}

const char *task_name(task kind) {
    return names[kind];
}
