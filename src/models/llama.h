/* What Llama lends to the architectures that keep its configuration keys and its tensors' names. */
#ifndef LS_MODELS_LLAMA_H
#define LS_MODELS_LLAMA_H

#include "models/pre_norm.h"

/* The defaults in which those architectures differ. A depth or a number of key heads of 0 is derived. */
typedef struct ls_llama_defaults {
    size_t vocabulary, intermediate, positions, depth, key_heads;
} ls_llama_defaults;

/* Rotary positions, which is all that Llama does to Q and K. */
ls_pre_norm_preparation ls_llama_rotate;

ls_encoder ls_llama_encode(ls_builder *b, const ls_llama_defaults *usual, ls_pre_norm_preparation *prepare);

#endif
