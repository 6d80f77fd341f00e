/* Fine-tuning with LoRA: what gets a term, how the terms start, and the two forms in which they are saved. */
#ifndef LS_TRAIN_ADAPTER_H
#define LS_TRAIN_ADAPTER_H

#include "train/trainer.h"

#define LS_ADAPTER_FOLDER "adapter/"
#define LS_ADAPTER_PREFIX "base_model.model." /* of each tensor's name, as PEFT has it */

/* If the recipe asks for LoRA, adds it to the subject, whose first `encoder_nodes` are not the head's. */
LS_NODISCARD ls_status ls_adapter_attach(ls_trainer *trainer, size_t encoder_nodes);

/* The first values of a term's A or B. */
void ls_adapter_fresh_values(const ls_trainer *trainer, size_t parameter, float *values);

/* Whether a parameter is saved in the adapter: a term's, or a head's that is trained whole. */
bool ls_adapter_holds(const ls_trainer *trainer, size_t parameter);

/* Adds a tensor's term, if it has one, to its values. */
LS_NODISCARD ls_status ls_adapter_merge(const ls_trainer *trainer, size_t parameter, size_t part,
                                        float *values);

#endif
