/* The ops that follow the backward pass. Each covers one parameter, whose shape is the node's type. */
#include "graph/ops/update.h"

#include "graph/ops.h"
#include "graph/ops/pack.h"

#include <math.h>

typedef struct rows_job {
    const ls_call *call;
    void (*visit)(const ls_call *call, ls_range rows, size_t thread);
    size_t tasks;
} rows_job;

/* One panel's worth of rows at a time, which stay in the cache from one kernel to the next. */
static void rows_task(void *argument, size_t task, size_t thread) {
    const rows_job *job = argument;
    ls_range rows = ls_piece(job->call->node->type.height, LS_LANES, job->tasks, task);
    for (size_t row = rows.begin; row < rows.end; row += LS_LANES)
        job->visit(job->call, (ls_range){row, LS_MIN(row + LS_LANES, rows.end)}, thread);
}

static ls_status visit_rows(const ls_call *call, void (*visit)(const ls_call *, ls_range, size_t)) {
    ls_type type = call->node->type;
    size_t tasks = ls_task_count(ls_ceil_div(type.height, LS_LANES), ls_type_size(type),
                                 ls_pool_threads(call->host->pool));
    ls_pool_run(call->host->pool, tasks, rows_task, &(rows_job){call, visit, tasks});
    return LS_OK;
}

static void pack_rows(const ls_call *call, ls_range rows, size_t thread) {
    (void)thread;
    ls_packed_copies copies = {call->out,   call->node->type.height,   call->node->type.width, call->in[0],
                               call->in[1], call->node->attr.precision};
    ls_pack_parameter_rows(call->host->kernels, &copies, rows);
}

static ls_status pack_run(const ls_call *call) {
    return visit_rows(call, pack_rows);
}

/* out: the values, which are only read.  in: packed, packed transposed; either may be absent */
const ls_op ls_op_pack = {.name = "pack", .kind = LS_OP_STATE, .run = pack_run};

static void finish_rows(const ls_call *call, ls_range rows, size_t thread) {
    (void)thread;
    size_t width = call->node->type.width, at = rows.begin * width;
    call->host->kernels->exact_finish((float *)call->out + at, (int64_t *)call->in[0] + at,
                                      (rows.end - rows.begin) * width, call->host->pass->grid);
}

static ls_status finish_run(const ls_call *call) {
    return visit_rows(call, finish_rows);
}

/* out: the gradient.  in: the sums, which it clears */
const ls_op ls_op_finish_sums = {.name = "finish_sums", .kind = LS_OP_STATE, .run = finish_run};

static void square_rows(const ls_call *call, ls_range rows, size_t thread) {
    size_t width = call->node->type.width;
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = (const float *)call->in[0] + row * width;
        ls_total_add(ls_host_scratch(call->host, thread), call->host->kernels->dot(x, x, width));
    }
}

static ls_status square_total_run(const ls_call *call) {
    size_t threads = ls_pool_threads(call->host->pool);
    LS_TRY(ls_host_reserve(call->host, 0, sizeof(ls_total)));
    memset(call->host->workspace, 0, threads * call->host->thread_size);
    LS_TRY(visit_rows(call, square_rows));
    for (size_t thread = 0; thread < threads; thread++)
        ls_total_merge(call->out, ls_host_scratch(call->host, thread));
    return LS_OK;
}

/* out: an ls_total, which gains each row's sum of squares.  in: the gradient */
const ls_op ls_op_square_total = {.name = "square_total", .kind = LS_OP_STATE, .run = square_total_run};

static ls_status clip_factor_run(const ls_call *call) {
    float *out = call->out, limit = call->node->attr.limit, norm = (float)sqrt(ls_total_value(call->in[0]));
    float factor = limit / (norm + 1e-6F);
    out[0] = limit > 0 && factor < 1 ? factor : 1;
    out[1] = norm;
    return LS_OK;
}

/* out: the factor that brings the norm down to attr.limit, then the norm.  in: the total of squares */
const ls_op ls_op_clip_factor = {.name = "clip_factor", .kind = LS_OP_STATE, .run = clip_factor_run};

enum {
    MEAN = 2, /* after the two packed copies */
    VARIANCE,
    GRADIENT,
    SLOTS,
    STEP,
    CLIP
};

static void adamw_rows(const ls_call *call, ls_range rows, size_t thread) {
    const ls_kernels *kernels = call->host->kernels;
    const ls_adamw_step *step = call->in[STEP];
    const int32_t *slots = call->in[SLOTS];
    size_t width = call->node->type.width;
    for (size_t row = rows.begin; row < rows.end; row++) {
        float *weights = (float *)call->out + row * width;
        int64_t slot = slots ? slots[row] : (int64_t)row;
        /* With both moments still zero, the whole update comes to the decay. */
        if (slot != LS_SLOT_UNUSED)
            kernels->update.adamw(weights, (float *)call->in[MEAN] + row * width,
                                  (float *)call->in[VARIANCE] + row * width,
                                  slot >= 0 ? (const float *)call->in[GRADIENT] + (size_t)slot * width : NULL,
                                  width, step, *(const float *)call->in[CLIP]);
        else if (step->decay != 1)
            kernels->scale(weights, weights, step->decay, width);
    }
    pack_rows(call, rows, thread);
}

static ls_status adamw_run(const ls_call *call) {
    return visit_rows(call, adamw_rows);
}

/* out: the values.  in: the copies to refresh, as for pack; mean, variance, gradient; slots, if the gradient
 * is sparse; an ls_adamw_step; the clipping factor */
const ls_op ls_op_adamw = {.name = "adamw", .kind = LS_OP_STATE, .run = adamw_run};
