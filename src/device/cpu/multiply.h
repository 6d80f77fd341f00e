/* The first step of a product launch's task: one block of the result, from the packed weight. */
#ifndef LS_DEVICE_CPU_MULTIPLY_H
#define LS_DEVICE_CPU_MULTIPLY_H

#include "device/cpu/tiling.h"

typedef struct ls_result_block {
    ls_range rows, columns;          /* the columns start at a multiple of 16 */
    float *data;                     /* its first element */
    size_t row_stride;               /* in floats */
    const ls_product_finish *finish; /* NULL unless the weight is f32 */
} ls_result_block;

/* The bytes that a thread needs for any block. */
size_t ls_cpu_multiply_scratch(const ls_stage *product);

/* Writes the block, bias included. `scratch` is the thread's own, and is aligned to a cache line. */
void ls_cpu_multiply(const ls_host *host, const ls_stage *product, ls_result_block block, void *scratch);

#endif
