/* A tensor in a file, read a block at a time. */
#ifndef CLI_DIFF_TENSOR_H
#define CLI_DIFF_TENSOR_H

#include "diff/elements.h"

enum {
    MOST_AXES = 64 /* as in NumPy */
};

/* It owns its strings and its shape. */
typedef struct tensor {
    char *name, *dtype, *path;
    const element_type *type; /* bytes, if the dtype is not known */
    bool is_opaque;           /* which this says */
    size_t rank, *shape;
    uint64_t count, offset;
    bool big_endian, fortran_order;
    char *ops;    /* in a dump; else NULL */
    size_t order; /* likewise, from 1 */
} tensor;

void tensor_free(tensor *stored);

typedef struct tensor_reader {
    const tensor *stored;
    int fd;
    uint64_t done;
    const char *mapping; /* in Fortran's order, where neighbours lie far apart */
    uint64_t index[MOST_AXES], stride[MOST_AXES], at;
} tensor_reader;

void tensor_open(tensor_reader *reader, const tensor *stored);

/* The next elements, with the last axis running fastest, and little-endian. */
void tensor_read(tensor_reader *reader, void *elements, size_t count);

void tensor_close(tensor_reader *reader);

/* Reads exactly `size` bytes, or ends the command. */
void read_exactly(int fd, const char *path, uint64_t offset, void *bytes, size_t size);

#endif
