/* Whole labelled files, and how the model bears on reading them. */
#ifndef CLI_DATA_DATASETS_H
#define CLI_DATA_DATASETS_H

#include "data/labelled.h"

/* Reads every record of a table, or a folder of images. `may_widen` is as for labelled_open(). */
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
