/* A fused launch calls the same kernels as the ops would on their own, but takes each block of the product,
 * and then each of its rows, through every stage while it is in the cache. */
#include "device/cpu/cpu.h"
#include "device/cpu/finish.h"
#include "device/cpu/multiply.h"
#include "graph/ops/round.h"

#include <stdatomic.h>

enum {
    PIECE = 2048 /* of a row as long as an image's, so that its stages meet in the L1 cache */
};

typedef struct fused_job {
    const ls_host *host;
    const ls_launch *launch;
    ls_type type; /* of the first stage */
    size_t rows;
    size_t widest; /* of the stages' results, rounded up to whole vectors */
    ls_blocks blocks;
    ls_finish_plan finish;
    size_t block_stride, block_size; /* in floats, of a block that stays local */
    size_t stages_with_product;
    atomic_size_t *columns_done; /* of each band */
    size_t row_tasks, pieces;    /* of each row */
} fused_job;

/* Where an operand's elements for the first row are, and how many bytes on the next row's. */
typedef struct cursor {
    char *at;
    size_t step;
} cursor;

static cursor buffer_cursor(ls_operand operand, ls_type type, size_t row, size_t column) {
    char *base = ls_cpu_address(operand);
    if (!base || type.rows == LS_ROWS_FIXED)
        return (cursor){base, 0};
    size_t element = ls_element_bytes(type), first = type.dtype == LS_OPAQUE ? 0 : column;
    return (cursor){base + (row * type.width + first) * element, type.width * element};
}

static size_t sample_of_token(const int32_t *offsets, size_t samples, size_t token) {
    size_t low = 0, high = samples;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *((size_t)offsets[middle] <= token ? &low : &high) = middle;
    }
    return low;
}

/* Runs a range of stages that work by row. `product` is where a product left its finished block. */
static void run_rows(const fused_job *job, ls_range stages, ls_range rows, ls_range columns, cursor product,
                     float *locals) {
    const ls_host *host = job->host;
    cursor in[LS_MAX_STAGES][LS_MAX_INPUTS], out[LS_MAX_STAGES];
    out[job->finish.last] = product;
    ls_row calls[LS_MAX_STAGES];
    size_t arity[LS_MAX_STAGES] = {0};
    for (size_t s = stages.begin; s < stages.end; s++) {
        const ls_stage *stage = &job->launch->stages[s];
        const ls_node *node = stage->node;
        out[s] = stage->out.buffer ? buffer_cursor(stage->out, node->type, rows.begin, columns.begin)
                                   : (cursor){(char *)(locals + s * job->widest), 0};
        for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
            in[s][i] = stage->local_in[i]
                           ? out[stage->local_in[i] - 1]
                           : buffer_cursor(stage->in[i], node->in_type[i], rows.begin, columns.begin);
            if (in[s][i].at)
                arity[s] = i + 1;
        }
        size_t width =
            s < job->launch->tile_stages || job->pieces ? columns.end - columns.begin : node->type.width;
        calls[s] = (ls_row){.host = host, .node = node, .column = columns.begin, .width = width};
    }

    const int32_t *offsets = ls_host_offsets(host, job->type.rows);
    size_t sample = offsets ? sample_of_token(offsets, host->pass->samples, rows.begin) : rows.begin;
    for (size_t row = rows.begin; row < rows.end; row++) {
        if (offsets ? row == (size_t)offsets[sample + 1] : row > sample)
            sample++;
        for (size_t s = stages.begin; s < stages.end; s++) {
            ls_row *call = &calls[s];
            call->sample = sample;
            call->position = offsets ? row - (size_t)offsets[sample] : 0;
            for (size_t i = 0; i < arity[s]; i++)
                call->in[i] = in[s][i].step ? in[s][i].at + (row - rows.begin) * in[s][i].step : in[s][i].at;
            call->out = (float *)(out[s].at + (row - rows.begin) * out[s].step);
            call->node->op->row(call);
        }
    }
}

/* Returns where the block is. `local` has room for it. */
static cursor multiply_block(const fused_job *job, ls_range rows, ls_range columns, float *local) {
    ls_product_finish finish = ls_finish_at(&job->finish, rows.begin, columns.begin);
    ls_result_block block = {rows, columns, local, job->block_stride, job->finish.last ? &finish : NULL};
    if (!finish.out) {
        finish.out = local;
        finish.out_row = job->block_stride;
    } else if (finish.out != finish.addend) { /* or else partial sums would overwrite that */
        block.data = finish.out;
        block.row_stride = finish.out_row;
    }
    ls_cpu_multiply(job->host, &job->launch->stages[0], block, local + job->block_size);
    return (cursor){(char *)finish.out, finish.out_row * sizeof(float)};
}

static void product_task(void *argument, size_t task, size_t thread) {
    const fused_job *job = argument;
    ls_range rows, columns;
    size_t band = ls_product_block_at(&job->blocks, task, &rows, &columns);
    float *locals = ls_host_scratch(job->host, thread);
    cursor result = multiply_block(job, rows, columns, locals + LS_MAX_STAGES * job->widest);

    /* Stages that need whole rows fall to the task that completes the band. */
    size_t width = columns.end - columns.begin, all = job->stages_with_product;
    size_t here = width == job->type.width ? all : job->launch->tile_stages;
    if (here > job->finish.last + 1)
        run_rows(job, (ls_range){job->finish.last + 1, here}, rows, columns, result, locals);
    if (here < all && atomic_fetch_add(&job->columns_done[band], width) + width == job->type.width)
        run_rows(job, (ls_range){here, all}, rows, (ls_range){0, 0}, (cursor){0}, locals);
}

static void rows_task(void *argument, size_t task, size_t thread) {
    const fused_job *job = argument;
    run_rows(job, (ls_range){job->stages_with_product, job->launch->count},
             ls_piece(job->rows, 1, job->row_tasks, task), (ls_range){0, 0}, (cursor){0},
             ls_host_scratch(job->host, thread));
}

static void pieces_task(void *argument, size_t task, size_t thread) {
    const fused_job *job = argument;
    ls_range pieces = ls_piece(job->rows * job->pieces, 1, job->row_tasks, task);
    for (size_t piece = pieces.begin; piece < pieces.end; piece++) {
        size_t row = piece / job->pieces, column = piece % job->pieces * PIECE;
        run_rows(job, (ls_range){0, job->launch->count}, (ls_range){row, row + 1},
                 (ls_range){column, LS_MIN(column + PIECE, job->type.width)}, (cursor){0},
                 ls_host_scratch(job->host, thread));
    }
}

static bool goes_in_pieces(const ls_launch *launch) {
    size_t width = launch->stages[0].node->type.width;
    for (size_t s = 0; s < launch->count; s++)
        if (launch->stages[s].node->op->kind != LS_OP_ELEMENTWISE ||
            launch->stages[s].node->type.width != width)
            return false;
    return width > 4 * PIECE;
}

static ls_status run_in_pieces(ls_host *host, fused_job *job) {
    job->widest = PIECE + LS_LANES;
    job->pieces = ls_ceil_div(job->type.width, PIECE);
    job->row_tasks =
        ls_task_count(job->rows * job->pieces, job->rows * job->type.width, ls_pool_threads(host->pool));
    LS_TRY(ls_host_reserve(host, 0, LS_MAX_STAGES * job->widest * sizeof(float)));
    ls_pool_run(host->pool, job->row_tasks, pieces_task, job);
    return LS_OK;
}

static ls_status run_product(ls_host *host, fused_job *job) {
    const ls_launch *launch = job->launch;
    ls_tiling tiling = ls_launch_tiling(host, launch);
    job->blocks = ls_tiling_blocks(tiling, ls_launch_shape(launch));
    job->finish = ls_plan_finish(launch);
    job->block_stride = tiling.block_columns + LS_LANES;
    job->block_size = tiling.block_rows * job->block_stride;
    /* When many threads share each band, it is quicker for them all to finish it. */
    job->stages_with_product = job->blocks.shares_across <= 2 ? launch->count : launch->tile_stages;
    LS_TRY(ls_host_reserve(host, job->blocks.bands * sizeof *job->columns_done,
                           (LS_MAX_STAGES * job->widest + job->block_size) * sizeof(float) +
                               ls_cpu_multiply_scratch(&launch->stages[0])));
    job->columns_done = (void *)host->workspace;
    for (size_t band = 0; launch->tile_stages < launch->count && band < job->blocks.bands; band++)
        atomic_init(&job->columns_done[band], 0);
    ls_pool_run(host->pool, job->blocks.count, product_task, job);
    return LS_OK;
}

ls_status ls_cpu_run_fused(ls_host *host, const ls_launch *launch) {
    const ls_node *first = launch->stages[0].node;
    size_t threads = ls_pool_threads(host->pool);
    fused_job job = {
        .host = host, .launch = launch, .type = first->type, .rows = ls_row_count(host->pass, first->type)};
    if (goes_in_pieces(launch))
        return run_in_pieces(host, &job);
    for (size_t s = 0; s < launch->count; s++)
        job.widest = LS_MAX(job.widest, ls_round_up(launch->stages[s].node->type.width, LS_LANES));
    LS_TRY(first->op->kind == LS_OP_PRODUCT
               ? run_product(host, &job)
               : ls_host_reserve(host, 0, LS_MAX_STAGES * job.widest * sizeof(float)));
    if (job.stages_with_product < launch->count) {
        job.row_tasks = ls_task_count(job.rows, job.rows * job.widest, threads);
        ls_pool_run(host->pool, job.row_tasks, rows_task, &job);
    }
    return LS_OK;
}
