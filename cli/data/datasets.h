/* From a labelled file to the data set that a task needs. */
#ifndef CLI_DATA_DATASETS_H
#define CLI_DATA_DATASETS_H

#include "input.h"

typedef struct labelled_file {
    const char *name; /* for messages */
    ls_dataset *dataset;
    task kind;       /* the one asked for, unless lists of labels made it multi-label */
    json_t *columns; /* as run.json keeps them, for a later request's `earlier` */
    uint64_t skipped;
    bool has_fractions; /* every class is a number, and some are not whole */
    bool has_integers;  /* every label or tag is a whole number */
} labelled_file;

/* Reads every record. With `may_widen`, a list of labels turns the task classify into multi-label. */
labelled_file labelled_file_read(const char *path, const settings *given, input_request request,
                                 bool may_widen);

/* Reads --train. Without --task, a model that writes text keeps its task; but a decoder classifies if the
 * data has labels. */
labelled_file training_file_read(const settings *given, const ls_model *model);

/* Without --prompt, a seq2seq model gets the one that its run.json has. The result, which may be NULL, owns
 * that prompt. */
json_t *adopt_trained_prompt(settings *given, const ls_model *model);

/* For data to evaluate on: says how the model reads labels that are numbers, as training does. */
void warn_of_integer_labels(const labelled_file *file, const ls_model *model);

void labelled_file_free(labelled_file *file);

#endif
