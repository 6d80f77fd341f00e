/* The gradient of a bias or a scale. */
#include "core/split.h"
#include "graph/ops.h"

enum {
    A,
    B,
    SUMS,
    LARGEST
};

enum {
    STRIP = 64 /* columns */
};

typedef struct sum_job {
    const ls_call *call;
    size_t tasks;
} sum_job;

static void sum_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_call *call = job->call;
    const ls_host *host = call->host;
    const float *a = call->in[A], *b = call->in[B];
    ls_type type = call->node->in_type[A];
    size_t width = ls_type_size(call->node->in_type[SUMS]), pixels = type.width / width;
    ls_range columns = ls_piece(width, STRIP, job->tasks, task);
    size_t n = columns.end - columns.begin;
    float *sum = ls_host_scratch(host, thread);
    uint32_t largest = 0;
    for (size_t group = 0; group < ls_host_groups(host); group++) {
        size_t begin = ls_host_group_start(host, type.rows, group), at = begin * type.width + columns.begin;
        size_t rows = ls_host_group_start(host, type.rows, group + 1) - begin;
        host->kernels->column_sum(sum, a + at, b ? b + at : NULL, rows * pixels, width, n);
        uint32_t bits =
            host->kernels->exact_add((int64_t *)call->in[SUMS] + columns.begin, sum, n, host->pass->grid);
        largest = LS_MAX(largest, bits);
    }
    ls_host_note_largest(call->in[LARGEST], largest);
}

static ls_status column_sum_run(const ls_call *call) {
    ls_type type = call->node->in_type[A];
    size_t width = ls_type_size(call->node->in_type[SUMS]);
    LS_TRY(ls_host_reserve(call->host, 0, width * sizeof(float)));
    size_t threads = ls_pool_threads(call->host->pool), strips = LS_MIN(threads, ls_ceil_div(width, STRIP));
    sum_job job = {call, ls_task_count(strips, ls_row_count(call->host->pass, type) * type.width, threads)};
    ls_pool_run(call->host->pool, job.tasks, sum_task, &job);
    return LS_OK;
}

static const ls_op column_sum = {.name = "column_sum",
                                 .kind = LS_OP_EXACT_SUM,
                                 .views = {[SUMS] = LS_VIEW_SUMS, [LARGEST] = LS_VIEW_LARGEST},
                                 .infer = ls_infer_no_result,
                                 .run = column_sum_run};

void ls_sum_columns(ls_graph *graph, ls_value a, ls_value b, ls_value parameter) {
    ls_graph_add(graph, (ls_node){.op = &column_sum, .in = {a, b, parameter, parameter}});
}
