/* Refreshing a parameter's packed copies. */
#include "graph/ops/pack.h"

#include "graph/ops.h"
#include "kernels/product.h"

void ls_pack_parameter_rows(const ls_kernels *kernels, const ls_packed_copies *copies, ls_range rows) {
    size_t height = copies->height, width = copies->width;
    ls_packing how = {.cold = true, .precision = copies->precision};
    if (copies->packed)
        ls_pack(kernels, (ls_packed){copies->packed, height, width, how}, copies->values, width, rows.begin,
                rows.end);
    if (copies->transposed)
        ls_pack_transposed(kernels, (ls_packed){copies->transposed, width, height, how}, copies->values,
                           width, rows.begin, rows.end);
}

typedef struct pack_job {
    const ls_kernels *kernels;
    ls_packed_copies copies;
    size_t tasks;
} pack_job;

/* One panel's worth of rows at a time, which stay in the cache from one copy to the other. */
static void pack_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const pack_job *job = argument;
    ls_range rows = ls_piece(job->copies.height, LS_LANES, job->tasks, task);
    for (size_t row = rows.begin; row < rows.end; row += LS_LANES)
        ls_pack_parameter_rows(job->kernels, &job->copies, (ls_range){row, LS_MIN(row + LS_LANES, rows.end)});
}

static ls_status pack_run(const ls_call *call) {
    ls_type type = call->node->type;
    ls_pool *pool = call->host->pool;
    pack_job job = {
        call->host->kernels,
        {call->out, type.height, type.width, call->in[0], call->in[1], call->node->attr.precision},
        ls_task_count(ls_ceil_div(type.height, LS_LANES), ls_type_size(type), ls_pool_threads(pool))};
    ls_pool_run(pool, job.tasks, pack_task, &job);
    return LS_OK;
}

/* out: the values, which are only read.  in: packed, packed transposed; either may be absent */
const ls_op ls_op_pack = {.name = "pack", .kind = LS_OP_STATE, .run = pack_run};
