/* Looking inside: the values that a model computes on its way, and the tensors that a file holds. */
#ifndef LOCKSTEP_INSPECT_H
#define LOCKSTEP_INSPECT_H

#include <lockstep/context.h>
#include <lockstep/trainer.h>

LS_BEGIN_DECLS

/* Some rows of one op's result. Only the library makes these, so later releases can add fields at the end. */
typedef struct ls_seen_value {
    const char *name; /* the same under every layout; docs/diff.md has the rules */
    const char *ops;  /* its op; if that was fused, after those before it: "linear, add, layer_norm" */
    /* Pieces in this order make up the whole value. A piece may come again, and then replaces the earlier. */
    uint64_t first_sample;
    size_t rows, width, stride; /* a row is a token or a sample, and starts `stride` floats after the last */
    const float *data;
} ls_seen_value;

/* `value` lasts until it returns. A failure ends the call that was computing, with that status. */
typedef ls_status ls_watcher(void *user, const ls_seen_value *value);

/* From now on, shows `watcher` each value that reaches memory, in the order of computing; with the layout's
 * no_fuse all of them do. NULL stops that. It changes no result. Pipelines and ranks are LS_ERR_UNSUPPORTED.
 */
LS_API LS_NODISCARD ls_status ls_context_watch(ls_context *context, ls_watcher *watcher, void *user);

/* The same for one ls_trainer_backward(), which it makes. The weights' gradients come last. */
LS_API LS_NODISCARD ls_status ls_trainer_watch_backward(ls_trainer *trainer, ls_watcher *watcher, void *user);

/* Where a tensor is stored. Only the library makes these. */
typedef struct ls_listed_tensor {
    const char *name, *dtype; /* as the file spells them */
    const char *note;         /* the file's metadata under the tensor's name, or NULL */
    size_t rank;
    const size_t *shape;
    const char *path;
    uint64_t offset, size; /* of its bytes in that file */
} ls_listed_tensor;

/* Checks a safetensors file, or a model folder's weights, whole or sharded, and calls `visit` for each tensor
 * in the order of their names. `tensor` lasts until it returns; a failure ends the list with that status. */
LS_API LS_NODISCARD ls_status ls_list_tensors(const char *path,
                                              ls_status (*visit)(void *user, const ls_listed_tensor *tensor),
                                              void *user);

LS_END_DECLS

#endif
