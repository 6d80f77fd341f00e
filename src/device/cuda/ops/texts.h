/* What the kernels that work along a sample's tokens are given. Most have a thread for each element of `out`.
 */
#ifndef LS_DEVICE_CUDA_OPS_TEXTS_H
#define LS_DEVICE_CUDA_OPS_TEXTS_H

#include "graph/graph.h"

/* Row r of `to` is row r of `from` or, with picks, row picks[r] + shift. */
typedef struct ls_row_copy {
    float *to;
    const float *from;
    size_t to_row, from_row, rows, width;
    const int32_t *picks;
    int shift;
} ls_row_copy;

typedef struct ls_cuda_texts {
    const void *in[3]; /* the op's */
    void *out;
    size_t rows, width; /* of `out` */
    size_t in_width;    /* of in[0] */
    const int32_t *offsets;
    unsigned samples;
    int32_t padding_row;
    ls_poolings poolings;
} ls_cuda_texts;

enum {
    LS_ROTARY_PAIRS = 128 /* in one launch */
};

typedef struct ls_rotary_table {
    float *table; /* at the first of these pairs */
    const int32_t *positions;
    size_t rows, half, pairs;
    float frequencies[LS_ROTARY_PAIRS];
} ls_rotary_table;

#endif
