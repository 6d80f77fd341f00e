/* run.json: what defines a run, how it was laid out, and where it stands. */
#ifndef LS_TRAIN_RECORD_H
#define LS_TRAIN_RECORD_H

#include "train/trainer.h"

#define LS_RECORD_FILE "run.json"

enum {
    LS_RECORD_FORMAT = 1
};

/* Fills the trainer's definition. The data sets may be NULL. */
LS_NODISCARD ls_status ls_record_define(ls_trainer *trainer, const ls_dataset *train, const ls_dataset *eval);

/* `weights_hash` may be NULL. Returns NULL if memory runs out; release the text with ls_free(). */
char *ls_record_text(const ls_trainer *trainer, const char *weights_hash, bool finished);

/* *out is NULL unless `folder` has a run.json of lockstep's. It fails only if memory or the disk does. */
LS_NODISCARD ls_status ls_record_load(json_t **out, const char *folder);

static inline bool ls_record_is_finished(const json_t *record) {
    return json_is_true(json_object_get(json_object_get(record, "result"), "finished"));
}

/* LS_ERR_ARGUMENT, naming all that differs, unless the record has the trainer's model, recipe and data. */
LS_NODISCARD ls_status ls_record_compare(const ls_trainer *trainer, const json_t *record, const char *folder);

/* The same for the definitions of the first rank and of this one. */
LS_NODISCARD ls_status ls_record_compare_ranks(const json_t *first, const json_t *own);

/* Sets the progress to the record's. It warns if that is from another numerics version. */
LS_NODISCARD ls_status ls_record_adopt(ls_trainer *trainer, const json_t *record, const char *folder);

#endif
