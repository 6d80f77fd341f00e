/* Texts with their labels, scores or tags, for training and evaluation. */
#ifndef LOCKSTEP_DATASET_H
#define LOCKSTEP_DATASET_H

#include <lockstep/base.h>

LS_BEGIN_DECLS

typedef struct ls_dataset ls_dataset;

/* `name`, usually a file's, is what messages call the data set.
 * On success the caller releases *out with ls_dataset_free(); on failure *out is NULL. */
LS_API LS_NODISCARD ls_status ls_dataset_create(ls_dataset **out, const char *name);

/* Accepts NULL. */
LS_API void ls_dataset_free(ls_dataset *dataset);

/* Copies one sample. `line` places it in messages. White space around the label is dropped.
 * An empty label or invalid UTF-8 is LS_ERR_BAD_ROW, and adds nothing. */
LS_API LS_NODISCARD ls_status ls_dataset_add(ls_dataset *dataset, ls_text text, ls_text label, uint64_t line);

/* The same for a sample of several texts, or with any number of labels: a pair to classify; a multi-label
 * sample; or, for embeddings and with no label, a query, a text that answers it, and then any that do not. */
LS_API LS_NODISCARD ls_status ls_dataset_add_texts(ls_dataset *dataset, const ls_text *texts,
                                                   size_t text_count, const ls_text *labels,
                                                   size_t label_count, uint64_t line);

/* A text or a pair with a number: to regress on or, for embeddings, the pair's similarity. A score that is
 * not finite, or is beyond 1e15 either way, is LS_ERR_BAD_ROW. */
LS_API LS_NODISCARD ls_status ls_dataset_add_scored(ls_dataset *dataset, const ls_text *texts,
                                                    size_t text_count, double score, uint64_t line);

/* A sentence to tag: each word, its tag, and its line. */
LS_API LS_NODISCARD ls_status ls_dataset_add_words(ls_dataset *dataset, const ls_text *words,
                                                   const ls_text *tags, const uint64_t *lines, size_t count);

/* Sets how often the "weighted" sampler draws sample `index`, from 0, relative to the others; a weight that
 * is never set is 1. One that is negative or not finite is LS_ERR_BAD_ROW, and changes nothing. */
LS_API LS_NODISCARD ls_status ls_dataset_set_weight(ls_dataset *dataset, size_t index, double weight);

/* Notes that part of each sample came from a table's column. It only goes into run.json, where
 * data.train.columns lists the names given for each `role`, such as "text", "pair", "label" or "weight". */
LS_API LS_NODISCARD ls_status ls_dataset_note_column(ls_dataset *dataset, const char *role, const char *name);

LS_API size_t ls_dataset_size(const ls_dataset *dataset);

/* A sampler of the caller's own. It writes the `count` indices, into the training data set, that `epoch`
 * (from 0) trains on, in order. It must give the same ones whenever it is asked for the same epoch. */
typedef ls_status ls_sampler_function(void *user, int64_t epoch, size_t *order, size_t count);

LS_END_DECLS

#endif
