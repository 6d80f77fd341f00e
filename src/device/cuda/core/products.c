/* Choosing how a product, or a sum of products, is shared among a GPU's processors. No choice moves a bit. */
#include "device/cuda/core/products.h"

#include "device/cuda/core/launchers.h"
#include "device/cuda/ops/launchers.h"
#include "device/cuda/product.h"
#include "graph/precision.h"
#include "kernels/product.h"

enum {
    MAX_PARTIAL_BYTES = 32 << 20, /* about what a GPU's L2 cache holds */
    MAX_NARROW_FEW_ROWS = 64,     /* beyond this, widening a 16-bit weight first is the lesser cost */
    FINISH_COLUMNS = 2,           /* for each thread */
    SUM_BLOCKS_PER_PROCESSOR = 3,
    /* Estimates, in terms of a chain: */
    STARTING_COST = 32, /* filling the stages, and storing a tile */
    PARTIAL_COST = 32   /* reading a partial tile again */
};

typedef struct product_plan {
    size_t tile;
    bool splits;
} product_plan;

static size_t tile_count(size_t m, size_t n, size_t tile) {
    return ls_ceil_div(m, tile) * ls_ceil_div(n, tile);
}

static size_t partial_bytes(const ls_product_arguments *p) {
    return ls_ceil_div(p->k, LS_BLOCK) * p->m * p->n * sizeof(float);
}

/* What the busiest processor's four schedulers each do. A small tile is two warps, and copies twice as much.
 */
static size_t cost_of(const ls_product_arguments *p, product_plan plan, size_t processors) {
    size_t blocks = tile_count(p->m, p->n, plan.tile) * (plan.splits ? ls_ceil_div(p->k, LS_BLOCK) : 1);
    size_t warps = ls_ceil_div(blocks, processors) * (plan.tile == LS_LARGE_TILE ? 8 : 2);
    size_t terms = STARTING_COST + (plan.splits ? LS_BLOCK + PARTIAL_COST : p->k);
    return ls_ceil_div(warps, 4) * terms * (plan.tile == LS_LARGE_TILE ? 16 : 17);
}

static product_plan plan_product(const ls_product_arguments *p, size_t processors) {
    static const product_plan plans[] = {
        {LS_LARGE_TILE, false}, {LS_SMALL_TILE, false}, {LS_LARGE_TILE, true}, {LS_SMALL_TILE, true}};
    bool may_split = p->k > LS_BLOCK && partial_bytes(p) <= MAX_PARTIAL_BYTES;
    bool only_small = p->b_type == LS_INT8;
    product_plan best = plans[only_small];
    for (size_t i = 1; i < LS_COUNT(plans); i++)
        if ((may_split || !plans[i].splits) && (!only_small || plans[i].tile == LS_SMALL_TILE) &&
            cost_of(p, plans[i], processors) < cost_of(p, best, processors))
            best = plans[i];
    return best;
}

static ls_status add_partials(ls_cuda_device *device, const ls_product_arguments *p) {
    size_t threads = LS_MIN(ls_round_up(ls_ceil_div(p->n, FINISH_COLUMNS), 32), (size_t)LS_CUDA_THREADS);
    ls_cuda_shape rows = {
        .x = p->m,
        .y = LS_MIN(ls_ceil_div(p->n, FINISH_COLUMNS * threads), (size_t)LS_CUDA_MAX_GRID_SIDE),
        .threads = threads};
    return ls_cuda_run(device, "finish_product", rows, p, sizeof *p);
}

static ls_status run_split(ls_cuda_device *device, const char *kernel, ls_cuda_shape shape,
                           ls_product_arguments *p) {
    shape.z = ls_ceil_div(p->k, LS_BLOCK);
    LS_TRY(ls_cuda_scratch(device, &p->partial, partial_bytes(p)));
    LS_TRY(ls_cuda_run(device, kernel, shape, p, sizeof *p));
    return add_partials(device, p);
}

static ls_status widen_weight(ls_cuda_device *device, ls_product_arguments *p) {
    ls_product_arguments widening = *p;
    LS_TRY(ls_cuda_scratch(device, &widening.c, ls_packed_size(p->k, p->n) * sizeof(float)));
    p->b = widening.c;
    p->b_type = LS_FLOAT32;
    return ls_cuda_run(device, "widen_weight", ls_cuda_thread_each(ls_packed_size(p->k, p->n)), &widening,
                       sizeof widening);
}

static ls_status multiply_once(ls_cuda_device *device, const ls_cuda_product *product,
                               ls_product_arguments *p) {
    if (LS_MAX(product->m, LS_MAX(product->n, product->k)) > INT32_MAX)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "a product of %zu rows is too large for the CUDA device; use smaller batches",
                       product->m);
    p->a = product->a, p->b = product->b, p->bias = product->bias, p->c = product->c;
    p->a_row = product->a_row, p->c_row = product->c_row, p->b_type = product->b_type;
    p->m = (unsigned)product->m, p->n = (unsigned)product->n, p->k = (unsigned)product->k;
    bool is_narrow = p->b_type == LS_BFLOAT16 || p->b_type == LS_FLOAT16;
    if (p->b_type == LS_INT8) {
        p->a += sizeof(ls_int8_row) / sizeof(float);
        p->k = (unsigned)(ls_int8_depth(p->k) / LS_INT8_GROUP);
    }
    if (p->m <= (is_narrow ? MAX_NARROW_FEW_ROWS : 2 * LS_FEW_ROWS)) {
        ls_cuda_shape shape = {.x = ls_ceil_div(p->m, LS_FEW_ROWS) * ls_ceil_div(p->n, LS_FEW_ROWS_COLUMNS),
                               .threads = LS_FEW_ROWS_COLUMNS,
                               .shared_bytes = sizeof(float[LS_BLOCK][LS_FEW_ROWS])};
        return run_split(device, "multiply_few_rows", shape, p);
    }
    if (is_narrow)
        LS_TRY(widen_weight(device, p));
    product_plan plan = plan_product(p, ls_cuda_processors(device));
    const char *kernel = p->b_type == LS_INT8         ? "multiply_int8_tiles"
                         : plan.tile == LS_LARGE_TILE ? "multiply_large_tiles"
                                                      : "multiply_small_tiles";
    ls_cuda_shape shape = {.x = tile_count(p->m, p->n, plan.tile),
                           .threads = plan.tile * plan.tile / 64,
                           .shared_bytes = sizeof(float) * LS_TILE_STAGES *
                                           ls_stage_floats((unsigned)plan.tile, (unsigned)plan.tile)};
    return plan.splits ? run_split(device, kernel, shape, p)
                       : ls_cuda_run(device, kernel, shape, p, sizeof *p);
}

/* The two halves of rows that were quantized twice are added as two blocks of terms are. */
static ls_status multiply(ls_cuda_device *device, const ls_cuda_product *product, ls_product_arguments *p) {
    size_t words = ls_int8_row_words(product->k), plane = product->m * product->n;
    if (product->b_type != LS_INT8 || product->a_row != 2 * words)
        return multiply_once(device, product, p);
    LS_TRY(ls_cuda_scratch(device, &p->partial, 2 * plane * sizeof(float)));
    for (size_t i = 0; i < 2; i++) {
        ls_cuda_product half = *product;
        half.a += i * words, half.bias = NULL, half.c = p->partial + i * plane, half.c_row = product->n;
        LS_TRY(multiply_once(device, &half, &(ls_product_arguments){.keeps_c = true}));
    }
    p->bias = product->bias, p->c = product->c, p->c_row = product->c_row, p->b_type = LS_FLOAT32;
    p->m = (unsigned)product->m, p->n = (unsigned)product->n, p->k = 2 * LS_BLOCK;
    return add_partials(device, p);
}

/* It gives its scratch back, since launchers call it for each span of rows, or each step of an LSTM. */
ls_status ls_cuda_multiply(ls_cuda_device *device, const ls_cuda_product *product) {
    size_t mark = ls_cuda_scratch_mark(device);
    ls_status status = multiply(device, product, &(ls_product_arguments){.keeps_c = true});
    ls_cuda_rewind_scratch(device, mark);
    return status;
}

ls_status ls_cuda_launch_product(ls_cuda_call *call) {
    const ls_node *node = call->node;
    ls_cuda_product product = {.m = ls_row_count(call->pass, node->type),
                               .n = node->type.width,
                               .k = ls_product_depth(node),
                               .a = call->in[0],
                               .a_row = node->in_type[0].width,
                               .b = call->in[1],
                               .bias = call->in[2],
                               .c = call->out,
                               .c_row = node->type.width,
                               .b_type = node->attr.weight_type};
    ls_product_arguments arguments = {0};
    arguments.keeps_c = ls_cuda_plan_elements(&arguments.tail, call);
    return multiply(call->device, &product, &arguments);
}

/* Compact forms. */

static ls_status quantize(const ls_cuda_call *call, ls_compact_arguments arguments) {
    ls_cuda_shape shape = {.x = ls_round_up(arguments.rows, arguments.as_columns ? LS_LANES : 1),
                           .threads = 32};
    return LS_CUDA_RUN(call, "quantize_rows", shape, arguments);
}

ls_status ls_cuda_launch_quantize(ls_cuda_call *call) {
    ls_type x = call->node->in_type[0];
    return quantize(call, (ls_compact_arguments){call->in[0], x.width, 1, ls_row_count(call->pass, x),
                                                 x.width, call->out, false, LS_INT8});
}

ls_status ls_cuda_launch_pack_compact(ls_cuda_call *call) {
    size_t height = call->node->type.height, width = call->node->type.width;
    ls_float_type type = call->node->attr.weight_type;
    ls_compact_arguments arguments =
        call->in[0]   ? (ls_compact_arguments){call->out, 1, width, width, height, call->in[0], true, type}
        : call->in[1] ? (ls_compact_arguments){call->out, width, 1, height, width, call->in[1], true, type}
                      : (ls_compact_arguments){call->out, 0, 1, 1, height * width, call->in[2], false, type};
    if (type == LS_INT8)
        return quantize(call, arguments);
    size_t count = ls_round_up(arguments.rows, arguments.as_columns ? LS_LANES : 1) * arguments.k;
    return LS_CUDA_RUN(call, "narrow_weight", ls_cuda_thread_each(count), arguments);
}

/* Exact sums. */

static ls_group_rows group_rows(const ls_cuda_call *call, ls_rows rows, size_t pixels) {
    return (ls_group_rows){ls_cuda_offsets(call, rows), (unsigned)call->pass->samples,
                           (unsigned)call->pass->group_size, (unsigned)pixels};
}

static size_t longest_group(const ls_cuda_call *call, ls_rows rows, size_t pixels) {
    const ls_pass *pass = call->pass;
    return LS_MIN(pass->group_size, pass->samples) * (rows == LS_ROWS_SAMPLE ? 1 : pass->longest) * pixels;
}

/* A result with few tiles shares its groups among blocks too, which then meet in atomic additions. */
ls_status ls_cuda_sum_products(const ls_cuda_call *call, const ls_cuda_weight_sum *sum) {
    size_t groups = sum->end_group - sum->first_group, tiles = tile_count(sum->m, sum->n, LS_SMALL_TILE);
    size_t shares = LS_MAX(SUM_BLOCKS_PER_PROCESSOR * ls_cuda_processors(call->device) / tiles, (size_t)1);
    size_t groups_each = LS_MAX(ls_ceil_div(groups, shares), (size_t)1),
           pixels = LS_MAX(sum->pixels, (size_t)1);
    ls_grid grid = call->pass->grid;
    ls_weight_sum_arguments arguments = {.dy = sum->dy,
                                         .x = sum->x,
                                         .sums = sum->sums,
                                         .gradient = sum->gradient,
                                         .largest = sum->largest,
                                         .dy_row = sum->dy_row,
                                         .x_row = sum->x_row,
                                         .groups = group_rows(call, sum->rows, pixels),
                                         .first_group = (unsigned)sum->first_group,
                                         .end_group = (unsigned)sum->end_group,
                                         .groups_each = (unsigned)groups_each,
                                         .m = (unsigned)sum->m,
                                         .n = (unsigned)sum->n,
                                         .units_in_one = (float)(ls_grid_of(0).magic / grid.magic),
                                         .unit = (float)grid.unit};
    size_t floats = (size_t)LS_TILE_STAGES * ls_stage_floats(LS_SMALL_TILE, LS_SMALL_TILE) +
                    (size_t)LS_SMALL_TILE * LS_SMALL_TILE;
    ls_cuda_shape shape = {.x = tiles,
                           .z = ls_ceil_div(groups, groups_each),
                           .threads = LS_SUM_THREADS,
                           .shared_bytes = floats * sizeof(float)};
    if (sum->sums || shape.z <= 1)
        return LS_CUDA_RUN(call, "sum_products", shape, arguments);

    size_t count = sum->m * sum->n;
    LS_TRY(ls_cuda_scratch(call->device, &arguments.sums, count * sizeof(int64_t)));
    LS_TRY(ls_cuda_clear(call->device, arguments.sums, count * sizeof(int64_t)));
    LS_TRY(LS_CUDA_RUN(call, "sum_products", shape, arguments));
    ls_sums_arguments rounding = {
        .sums = arguments.sums, .gradient = sum->gradient, .count = count, .unit = arguments.unit};
    return LS_CUDA_RUN(call, "round_sums", ls_cuda_thread_each(count), rounding);
}

static size_t group_count(const ls_pass *pass) {
    return ls_ceil_div(pass->samples, pass->group_size);
}

ls_status ls_cuda_launch_weight_sum(ls_cuda_call *call) {
    const ls_type *types = call->node->in_type;
    ls_cuda_weight_sum sum = {.end_group = group_count(call->pass),
                              .rows = types[0].rows,
                              .m = types[0].width,
                              .n = types[1].width,
                              .dy = call->in[0],
                              .x = call->in[1],
                              .dy_row = types[0].width,
                              .x_row = types[1].width,
                              .sums = call->in[2],
                              .largest = call->in[3],
                              .gradient = call->in[4]};
    return ls_cuda_sum_products(call, &sum);
}

ls_status ls_cuda_launch_column_sum(ls_cuda_call *call) {
    ls_type type = call->node->in_type[0];
    size_t width = ls_type_size(call->node->in_type[2]), pixels = type.width / width;
    ls_column_sum_arguments arguments = {call->in[0],     call->in[1], call->in[2],
                                         call->in[3],     width,       group_rows(call, type.rows, pixels),
                                         call->pass->grid};
    size_t blocks = ls_ceil_div(longest_group(call, type.rows, pixels), LS_BLOCK);
    size_t threads = 32 * LS_MIN(LS_MAX(blocks, (size_t)1), (size_t)LS_COLUMN_SUM_WARPS);
    ls_cuda_shape shape = {.x = ls_ceil_div(width, 32) * group_count(call->pass),
                           .threads = threads,
                           .shared_bytes = threads * sizeof(float)};
    return LS_CUDA_RUN(call, "sum_columns", shape, arguments);
}

ls_status ls_cuda_launch_add_sums(ls_cuda_call *call) {
    ls_sums_arguments arguments = {.sums = call->out, .terms = call->in[0], .count = call->node->type.width};
    return LS_CUDA_RUN(call, "add_sums", ls_cuda_thread_each(arguments.count), arguments);
}
