/* What the parts of the task embed share. */
#ifndef LS_TASKS_EMBED_H
#define LS_TASKS_EMBED_H

#include "tasks/task.h"

/* Marks, in config_sentence_transformers.json, that the prompts "query" and "document" are a run's. */
#define LS_TRAINED_PROMPTS "prompts_from_training"

typedef struct ls_embed_prompt {
    char *text;
    int32_t pooling_start;
} ls_embed_prompt;

/* A task's `own`. */
typedef struct ls_embed_task {
    bool scored; /* the data that the task was opened with; other data may differ */
    double max_score, scale;
    ls_embed_prompt prompts[2]; /* of a sample's first text, and of its others */
} ls_embed_task;

/* embed_metrics.c. Scored pairs have their target on both texts. The others' labels are equal for equal
 * texts. */
const char *const *ls_embed_metric_names(bool scored);
LS_NODISCARD ls_status ls_embed_score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                                      const ls_samples *samples);

/* embed_folder.c. The first adds the modules, and whatever else a saved folder must have weights for. */
LS_NODISCARD ls_status ls_embed_build_modules(ls_task *task, ls_builder *b, const ls_encoder *encoder);
LS_NODISCARD ls_status ls_embed_warn_of_lost_prompts(const ls_task *task);
LS_NODISCARD ls_status ls_embed_describe(const ls_task *task, json_t *config, json_t *files);

#endif
