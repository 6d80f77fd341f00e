/* How a product launch is cut into tasks. No choice here changes a bit of the result. */
#ifndef LS_DEVICE_CPU_TILING_H
#define LS_DEVICE_CPU_TILING_H

#include "core/split.h"
#include "device/device.h"

/* c[m, n] = a[m, k] b[k, n] */
typedef struct ls_product_shape {
    size_t m, n, k;
} ls_product_shape;

typedef struct ls_tiling {
    size_t block_rows;    /* the most that a task takes: a multiple of 6 */
    size_t block_columns; /* likewise: a multiple of 16 */
    size_t threads;       /* that the blocks are shared out for; 1 leaves them as large as they may be */
} ls_tiling;

/* `launch` starts with a product. */
ls_product_shape ls_launch_shape(const ls_launch *launch);

/* The choice that this launch runs with. */
ls_tiling ls_launch_tiling(const ls_host *host, const ls_launch *launch);

ls_blocks ls_tiling_blocks(ls_tiling tiling, ls_product_shape shape);

#endif
