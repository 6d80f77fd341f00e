/* Writing a trainer's weights as a Hugging Face folder. */
#ifndef LS_TRAIN_SAVE_H
#define LS_TRAIN_SAVE_H

#include "train/trainer.h"

/* Whether a model is whole there. */
bool ls_holds_model(const char *folder);

/* LS_ERR_EXISTS if saving would replace any file. */
LS_NODISCARD ls_status ls_refuse_existing(const char *folder);

/* Fails unless the model could be written there. It leaves nothing behind. */
LS_NODISCARD ls_status ls_check_room_for_model(const ls_trainer *trainer, const char *folder);

/* Replaces the model and the logs in a folder that the caller has locked. */
LS_NODISCARD ls_status ls_save_model(ls_trainer *trainer, const char *folder, bool finished);

/* The weights, the configuration, the tokenizer and run.json. `hash` receives that of the weights. */
LS_NODISCARD ls_status ls_stage_model(ls_staging *staging, const ls_trainer *trainer, bool finished,
                                      char hash[LS_HASH_TEXT_SIZE]);

/* Takes over `text`, which is NULL if memory ran out. */
LS_NODISCARD ls_status ls_stage_made_text(ls_staging *staging, const char *name, char *text);

#endif
