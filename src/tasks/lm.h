/* What the tasks that predict tokens share. */
#ifndef LS_TASKS_LM_H
#define LS_TASKS_LM_H

#include "tasks/task.h"

/* "loss" and "perplexity", over all targets. */
extern const char *const ls_language_metric_names[];

/* e to the loss, which is capped so that this is finite. */
double ls_perplexity(double loss);

/* A kind's build, score and describe. To score, outputs[0] must be the head's losses. */
LS_NODISCARD ls_status ls_language_build(ls_task *task, ls_builder *b, const ls_encoder *encoder);
LS_NODISCARD ls_status ls_language_score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                                         const ls_samples *samples);
LS_NODISCARD ls_status ls_language_describe(const ls_task *task, json_t *config, json_t *files);

/* Fails unless the model is causal, and has a token to end a text with. */
LS_NODISCARD ls_status ls_check_causal(const ls_model *model);

/* Starts a run of documents, so that the first of their own tokens is a target too: with end-of-text, as if
 * another had gone before, unless the tokenizer opens each text itself. */
LS_NODISCARD ls_status ls_open_documents(const ls_model *model, ls_token_list *list);

#endif
