#include "device/cpu/tiling.h"

#include "graph/precision.h"

enum {
    /* A task's block of the result, with as much of the left operand as one chain reads, fits the L2 cache.
     */
    BLOCK_ROWS = 96,
    BLOCK_COLUMNS = 768,
    THIN_BLOCK_ROWS = 24,
    FEW_ROWS_PER_THREAD = 64,
    SMALL_WEIGHT = 768 * 768
};

ls_product_shape ls_launch_shape(const ls_launch *launch) {
    const ls_node *node = launch->stages[0].node;
    return (ls_product_shape){ls_row_count(launch->pass, node->type), node->type.width,
                              ls_product_depth(node)};
}

/* Stages that need whole rows fall to the thread that completes a band, and with few bands the others wait
 * for it. Thinner bands spread that work, but each reads the weight again. */
static bool wants_thin_bands(const ls_launch *launch, ls_product_shape shape, size_t threads) {
    return threads > 1 && launch->count > launch->tile_stages && shape.m <= FEW_ROWS_PER_THREAD * threads &&
           shape.k * shape.n <= SMALL_WEIGHT;
}

ls_tiling ls_launch_tiling(const ls_host *host, const ls_launch *launch) {
    ls_product_shape shape = ls_launch_shape(launch);
    ls_tiling tiling = {BLOCK_ROWS, BLOCK_COLUMNS, ls_pool_threads(host->pool)};
    if (wants_thin_bands(launch, shape, tiling.threads))
        tiling.block_rows = THIN_BLOCK_ROWS;
    if (host->blocking.block_rows)
        tiling.block_rows = host->blocking.block_rows;
    if (host->blocking.block_columns)
        tiling.block_columns = host->blocking.block_columns;
    if (host->blocking.sharers)
        tiling.threads = host->blocking.sharers;
    return tiling;
}

ls_blocks ls_tiling_blocks(ls_tiling tiling, ls_product_shape shape) {
    return ls_product_blocks(shape.m, shape.n, shape.k, tiling.block_rows, tiling.block_columns,
                             tiling.threads);
}
