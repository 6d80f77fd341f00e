/* What the kernels of the exact sums that are not products are given. */
#ifndef LS_DEVICE_CUDA_OPS_TOTALS_H
#define LS_DEVICE_CUDA_OPS_TOTALS_H

#include "kernels/kernels.h"

typedef struct ls_total_sum {
    ls_total *total; /* that is added to */
    const float *terms;
    size_t count;
} ls_total_sum;

typedef struct ls_sums_move {
    uint64_t *to, *from; /* unsigned, because an attempt on too fine a grid may wrap around */
    size_t count;
} ls_sums_move;

typedef struct ls_index_link {
    int32_t next;        /* the group's next row with the same index, or -1 */
    int32_t group_start; /* -1 if an earlier row of the group has it */
} ls_index_link;

typedef struct ls_lookup_sum {
    const float *dy;
    const int32_t *indices, *slots;
    const int32_t *offsets; /* NULL if the rows are samples */
    ls_index_link *links;   /* for each row */
    int64_t *sums;
    uint32_t *largest;
    size_t rows, width, samples, group_size;
    int64_t padding_row;
    ls_grid grid;
} ls_lookup_sum;

#endif
