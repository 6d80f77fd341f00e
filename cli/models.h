/* From --model to something that runs. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

#include "buffer.h"
#include "settings.h"

#include <limits.h>

typedef struct model_folder {
    char path[PATH_MAX];
} model_folder;

/* Finds a model, and shows the progress of whatever has to be downloaded. A configuration's path stays as it
 * is. */
model_folder find_model(const char *name, ls_hub_options options);

/* Also prints the model's warnings. The caller releases it with ls_model_free(). */
ls_model *load_model(const char *folder);

/* The same, with the tokenizer of the model named `tokenizer`, unless that is NULL, for a bare configuration.
 */
ls_model *load_model_to_train(const char *path, const char *tokenizer, ls_hub_options options);

/* The columns that run.json says the model in `folder` was trained on, else NULL. */
json_t *training_columns(const char *folder);

/* The layout flags, checked and with their defaults filled in. */
ls_layout resolve_layout(const settings *given);

/* A model and a context for it. */
typedef struct runner {
    model_folder folder;
    ls_model *model;
    ls_context *context;
    uint64_t cut_earlier; /* texts that other ranks cut, or the runs that this one resumes */
} runner;

runner runner_open(const settings *given);

/* The length in tokens at which texts are cut. */
size_t runner_max_length(const runner *engine, const settings *given);

/* How many texts have been cut at the maximum length. */
uint64_t runner_cut(const runner *engine);

/* Also warns, once, of the texts that were cut. */
void runner_close(runner *engine, const settings *given);

#endif
