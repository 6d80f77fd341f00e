/* Reading a folder's safetensors weights, whole or sharded, and writing one file. */
#ifndef LS_FORMATS_SAFETENSORS_H
#define LS_FORMATS_SAFETENSORS_H

#include "core/hash.h"
#include "core/status.h"

enum {
    LS_MAX_RANK = 8
};

/* Immutable once open: threads may share one. */
typedef struct ls_safetensors ls_safetensors;

typedef struct ls_stored_tensor {
    const char *name;
    const char *path;  /* of its file, for messages */
    const char *dtype; /* as the header spells it */
    size_t rank;
    size_t shape[LS_MAX_RANK];
    size_t elements;
} ls_stored_tensor;

/* Opens folder/model.safetensors, or else the shards of model.safetensors.index.json, and checks every
 * header against its file. The second opens the one file `name` instead, unless that is NULL. */
LS_NODISCARD ls_status ls_safetensors_open(ls_safetensors **out, const char *folder);
LS_NODISCARD ls_status ls_safetensors_open_file(ls_safetensors **out, const char *folder, const char *name);
void ls_safetensors_close(ls_safetensors *weights);

/* NULL if there is no such tensor. The result lives as long as `weights`. */
const ls_stored_tensor *ls_safetensors_find(const ls_safetensors *weights, const char *name);

/* Reads an F32, F16 or BF16 tensor as f32, without growing the resident set beyond `values`. */
LS_NODISCARD ls_status ls_safetensors_read(const ls_stored_tensor *tensor, float *values);

/* The tensor in the mapped file, paged in as it is read; NULL unless it is F32 and aligned to 4 bytes. */
const float *ls_safetensors_view(const ls_stored_tensor *tensor);

/* Yields the elements of tensors[index], valid until the next call. */
typedef ls_status ls_tensor_source(void *user, size_t index, const float **values);

/* Writes F32 tensors to `fd`, ordered by name, in the form that transformers saves. Only their name, rank
 * and shape are read, except that one of rank 0 and dtype "I64" is written as a count of 0. `path` is for
 * messages. `hash` receives the XXH3-128 of the bytes written. */
LS_NODISCARD ls_status ls_safetensors_write(int fd, const char *path, const ls_stored_tensor *tensors,
                                            size_t count, ls_tensor_source *source, void *user,
                                            char hash[LS_HASH_TEXT_SIZE]);

#endif
