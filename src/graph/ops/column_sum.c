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
    STRIP = 64,     /* columns */
    MERGE_COST = 32 /* the rows that a thread must have for sums of its own to pay */
};

/* Each thread takes whole groups, whose rows it has just made, and has integer sums of its own. With too few
 * groups for that, it takes some columns of all of them. */
typedef struct sum_job {
    const ls_call *call;
    size_t width, tasks;
    bool by_group;
} sum_job;

static int64_t *own_sums(const ls_host *host, size_t thread) {
    return ls_host_scratch(host, thread);
}

static void sum_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_call *call = job->call;
    const ls_host *host = call->host;
    const float *a = call->in[A], *b = call->in[B];
    ls_type type = call->node->in_type[A];
    ls_range groups = {0, ls_host_groups(host)}, columns = {0, job->width};
    if (job->by_group)
        groups = ls_piece(groups.end, 1, job->tasks, task);
    else
        columns = ls_piece(job->width, STRIP, job->tasks, task);
    int64_t *sums = job->by_group ? own_sums(host, thread) : (int64_t *)call->in[SUMS] + columns.begin;
    float *sum = (void *)(own_sums(host, thread) + job->width);
    size_t n = columns.end - columns.begin, pixels = type.width / job->width;
    uint32_t largest = 0;
    for (size_t group = groups.begin; group < groups.end; group++) {
        size_t begin = ls_host_group_start(host, type.rows, group), at = begin * type.width + columns.begin;
        size_t rows = ls_host_group_start(host, type.rows, group + 1) - begin;
        host->kernels->column_sum(sum, a + at, b ? b + at : NULL, rows * pixels, job->width, n);
        uint32_t bits = host->kernels->exact_add(sums, sum, n, host->pass->grid);
        largest = LS_MAX(largest, bits);
    }
    ls_host_note_largest(call->in[LARGEST], largest);
}

/* An attempt on too fine a grid may wrap around, and is then discarded. */
static void merge_sums(uint64_t *restrict sums, const uint64_t *restrict own, size_t width) {
    for (size_t i = 0; i < width; i++)
        sums[i] += own[i];
}

static ls_status column_sum_run(const ls_call *call) {
    ls_host *host = call->host;
    ls_type type = call->node->in_type[A];
    size_t width = ls_type_size(call->node->in_type[SUMS]), threads = ls_pool_threads(host->pool);
    size_t groups = ls_host_groups(host), elements = ls_row_count(host->pass, type) * type.width;
    LS_TRY(ls_host_reserve(host, 0, width * (sizeof(int64_t) + sizeof(float))));
    sum_job job = {call, width,
                   .by_group =
                       threads > 1 && groups >= 2 * threads && elements >= MERGE_COST * threads * width};
    job.tasks =
        ls_task_count(job.by_group ? groups : LS_MIN(threads, ls_ceil_div(width, STRIP)), elements, threads);
    for (size_t thread = 0; thread < threads && job.by_group; thread++)
        memset(own_sums(host, thread), 0, width * sizeof(int64_t));
    ls_pool_run(host->pool, job.tasks, sum_task, &job);
    for (size_t thread = 0; thread < threads && job.by_group; thread++)
        merge_sums(call->in[SUMS], ls_host_scratch(host, thread), width);
    return LS_OK;
}

static const ls_op column_sum = {.name = "column_sum",
                                 .kind = LS_OP_EXACT_SUM,
                                 .views = {[SUMS] = LS_VIEW_SUMS, [LARGEST] = LS_VIEW_LARGEST},
                                 .infer = ls_infer_no_result,
                                 .run = column_sum_run};

void ls_sum_columns(ls_graph *graph, ls_value a, ls_value b, ls_value parameter) {
    ls_graph_append(graph, (ls_node){.op = &column_sum, .in = {a, b, parameter, parameter}});
}
