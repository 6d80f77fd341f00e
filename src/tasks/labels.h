/* Between labels as a file spells them and the ids of a classifier's outputs. */
#ifndef LS_TASKS_LABELS_H
#define LS_TASKS_LABELS_H

#include "core/warnings.h"
#include "data/dataset.h"
#include "models/model.h"

/* Zero it to start. */
typedef struct ls_labels {
    char **names; /* by id */
    size_t count, capacity;
    size_t kept; /* the first this many are the model's own, and have trained weights */
} ls_labels;

void ls_labels_release(ls_labels *labels);

LS_NODISCARD ls_status ls_labels_add(ls_labels *labels, const char *name);
LS_NODISCARD ls_status ls_labels_of_model(ls_labels *labels, const ls_model *model);

/* How many of `labels` the data set uses by name. */
LS_NODISCARD ls_status ls_labels_count_used(const ls_labels *labels, const ls_dataset *dataset,
                                            size_t *count);

/* Makes `labels`, which are a model's or none, those for training on `train`: they stay if the data uses any,
 * and the new ones follow. */
LS_NODISCARD ls_status ls_labels_merge(ls_labels *labels, const ls_dataset *train, ls_warnings *warnings);

/* Writes the id of each of the data set's labels. For the message, a label that is unknown "is not in
 * `known_from`". */
LS_NODISCARD ls_status ls_labels_assign(const ls_labels *labels, const ls_dataset *dataset,
                                        const char *known_from, int32_t *ids);

#endif
