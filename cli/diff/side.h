/* One side of a comparison: all the tensors of a file or a folder. */
#ifndef CLI_DIFF_SIDE_H
#define CLI_DIFF_SIDE_H

#include "buffer.h"
#include "diff/tensor.h"

typedef struct side {
    tensor *tensors; /* in the order of their names */
    size_t count;
    bool is_array; /* a .npy file, whose tensor has no name of its own */
    bool is_dump;
    json_t *record; /* its run.json, if lockstep wrote one */
} side;

/* A folder has its model's weights, and the other tensor files in it and one level down, whose tensors are
 * called FILE:NAME. An unfinished run has those of its newest checkpoint. */
side side_open(const char *path);
void side_close(side *opened);

/* Whether a folder has a model's weights, whole or sharded. */
bool has_weights(const char *folder);

/* NULL unless the file is a record that lockstep wrote. Release it with json_decref(). */
json_t *load_run_record(const char *path);

/* "folder/name". Release it with free(). */
char *join_path(const char *folder, const char *name);

#endif
