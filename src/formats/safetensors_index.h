/* model.safetensors.index.json, which says which shard holds each tensor. */
#ifndef LS_FORMATS_SAFETENSORS_INDEX_H
#define LS_FORMATS_SAFETENSORS_INDEX_H

#include "formats/json.h"

#define LS_WEIGHTS_FILE "model.safetensors"
#define LS_INDEX_FILE "model.safetensors.index.json"
#define LS_PICKLE_FILE "pytorch_model.bin"

/* Ends the message about a model whose only weights are PyTorch's. */
#define LS_PICKLE_ADVICE                                                                                     \
    "has only PyTorch pickle weights (pytorch_model.bin), and lockstep reads safetensors. Convert it once "  \
    "in Python: load it with from_pretrained() of transformers, then call save_pretrained() on the model "   \
    "and its tokenizer"

enum {
    LS_MAX_SHARDS = 512 /* each stays open */
};

typedef struct ls_shard_index {
    json_t *root;
    json_t *weight_map;                /* tensor name to shard name */
    const char *shards[LS_MAX_SHARDS]; /* distinct, and inside the folder */
    size_t shard_count;
} ls_shard_index;

/* Call ls_shard_index_release() whether or not this succeeds. */
LS_NODISCARD ls_status ls_shard_index_load(ls_shard_index *index, const char *folder);
void ls_shard_index_release(ls_shard_index *index);

#endif
