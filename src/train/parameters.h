/* Tensors by their names. */
#ifndef LS_TRAIN_PARAMETERS_H
#define LS_TRAIN_PARAMETERS_H

#include "train/trainer.h"

/* Whether the pattern, a shell glob, matches some run of the name's dotted parts. */
bool ls_name_matches(const char *pattern, const char *name);

/* How many parameters the model has without LoRA's, which come last. */
static inline size_t ls_own_parameters(const ls_trainer *trainer) {
    return trainer->subject.graph.parameter_count - 2 * trainer->tuning.task.lora.count;
}

#endif
