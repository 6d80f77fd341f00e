/* A trainer's tensors to and from safetensors files, under their saved names and in their logical order. */
#ifndef LS_TRAIN_TENSORS_H
#define LS_TRAIN_TENSORS_H

#include "train/trainer.h"

typedef enum ls_tensor_set {
    LS_TENSORS_WEIGHTS,  /* with LoRA's terms merged */
    LS_TENSORS_ADAPTER,  /* all that LoRA trains */
    LS_TENSORS_BEST,     /* the best validation's, of those that change */
    LS_TENSORS_OPTIMIZER /* called <weight>.<state> */
} ls_tensor_set;

/* A weight called <module>/<name> is saved in that subfolder. `hash` receives the file's or, if there are
 * several, that of their hashes. */
LS_NODISCARD ls_status ls_stage_tensors(ls_staging *staging, const ls_trainer *trainer, ls_tensor_set set,
                                        char hash[LS_HASH_TEXT_SIZE]);

/* The optimizer's state can only be read into a trainer that has not stepped. */
LS_NODISCARD ls_status ls_load_tensors(ls_trainer *trainer, ls_tensor_set set, const char *folder);

/* The set from which a trainer can take up its saved weights again. */
static inline ls_tensor_set ls_trained_tensors(const ls_trainer *trainer) {
    return trainer->tuning.task.lora.count ? LS_TENSORS_ADAPTER : LS_TENSORS_WEIGHTS;
}

/* A weight's size if training can change it; else 0. */
size_t ls_changing_floats(const ls_weight *weight);
size_t ls_changing_floats_before(const ls_trainer *trainer, size_t parameter);

/* Sets a weight and its packed copies. */
LS_NODISCARD ls_status ls_replace_weight(const ls_trainer *trainer, const ls_weight *weight,
                                         const float *values);

#endif
