#include "graph/ops/pack.h"

#include "graph/ops.h"
#include "kernels/compact.h"
#include "kernels/product.h"

static void pack_rows(const ls_kernels *kernels, const ls_packed_copies *copies, ls_range rows, bool cold) {
    size_t height = copies->height, width = copies->width;
    ls_packing how = {.cold = cold, .precision = copies->precision};
    if (copies->packed)
        ls_pack(kernels, (ls_packed){copies->packed, height, width, how}, copies->values, width, rows.begin,
                rows.end);
    if (copies->transposed)
        ls_pack_transposed(kernels, (ls_packed){copies->transposed, width, height, how}, copies->values,
                           width, rows.begin, rows.end);
}

void ls_pack_parameter_rows(const ls_kernels *kernels, const ls_packed_copies *copies, ls_range rows) {
    pack_rows(kernels, copies, rows, true);
}

typedef struct pack_job {
    const ls_kernels *kernels;
    ls_packed_copies copies;
    bool cold;
    size_t tasks;
} pack_job;

/* One panel's worth of rows at a time, which stay in the cache from one copy to the other. */
static void pack_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const pack_job *job = argument;
    ls_range rows = ls_piece(job->copies.height, LS_LANES, job->tasks, task);
    for (size_t row = rows.begin; row < rows.end; row += LS_LANES)
        pack_rows(job->kernels, &job->copies, (ls_range){row, LS_MIN(row + LS_LANES, rows.end)}, job->cold);
}

static ls_status pack_all(const ls_call *call, const float *values, float *packed, float *transposed) {
    ls_type type = call->node->type;
    ls_pool *pool = call->host->pool;
    pack_job job = {
        call->host->kernels,
        {values, type.height, type.width, packed, transposed, call->node->attr.precision},
        call->node->op->kind == LS_OP_STATE,
        ls_task_count(ls_ceil_div(type.height, LS_LANES), ls_type_size(type), ls_pool_threads(pool))};
    ls_pool_run(pool, job.tasks, pack_task, &job);
    return LS_OK;
}

static ls_status pack_run(const ls_call *call) {
    return pack_all(call, call->out, call->in[0], call->in[1]);
}

/* out: the values, which are only read.  in: packed, packed transposed; either may be absent */
const ls_op ls_op_pack = {.name = "pack", .kind = LS_OP_STATE, .run = pack_run};

static ls_status plain_view_run(const ls_call *call) {
    return pack_all(call, call->in[0], call->out, NULL);
}

static ls_status transposed_view_run(const ls_call *call) {
    return pack_all(call, call->in[0], NULL, call->out);
}

ls_value ls_packed_view(ls_graph *graph, ls_value parameter, ls_view view) {
    static const ls_op plain = {.name = "packed", .kind = LS_OP_UNBATCHED, .run = plain_view_run};
    static const ls_op transposed = {
        .name = "packed_transposed", .kind = LS_OP_UNBATCHED, .run = transposed_view_run};
    return ls_graph_append(graph, (ls_node){.op = view == LS_VIEW_PACKED ? &plain : &transposed,
                                            .in = {parameter},
                                            .attr.precision = graph->precision});
}

typedef struct compact_job {
    const ls_call *call;
    ls_compact to;
    bool transposed;
    size_t tasks;
} compact_job;

static void compact_task(void *argument, size_t task, size_t thread) {
    const compact_job *job = argument;
    const ls_host *host = job->call->host;
    size_t width = job->call->node->type.width;
    ls_range columns = ls_piece(job->to.n, LS_LANES, job->tasks, task);
    ls_compact_pack(host->kernels, ls_compact_columns(job->to, columns.begin, columns.end),
                    (const float *)job->call->out + columns.begin * (job->transposed ? width : 1), width,
                    job->transposed, ls_host_scratch(host, thread));
}

static ls_status compact_run(const ls_call *call) {
    ls_type type = call->node->type;
    ls_float_type kept_as = call->node->attr.weight_type;
    ls_host *host = call->host;
    if (call->in[2]) {
        host->kernels->narrow(call->in[2], call->out, ls_type_size(type), kept_as);
        return LS_OK;
    }
    compact_job job = {.call = call, .transposed = !call->in[0]};
    job.to = job.transposed ? (ls_compact){call->in[1], type.width, type.height, kept_as}
                            : (ls_compact){call->in[0], type.height, type.width, kept_as};
    job.tasks =
        ls_task_count(ls_ceil_div(job.to.n, LS_LANES), ls_type_size(type), ls_pool_threads(host->pool));
    LS_TRY(ls_host_reserve(host, 0, ls_compact_scratch_bytes(job.to.k)));
    ls_pool_run(host->pool, job.tasks, compact_task, &job);
    return LS_OK;
}

const ls_op ls_op_pack_compact = {.name = "pack_compact", .kind = LS_OP_STATE, .run = compact_run};
