#include "graph/ops/weight_sum.h"

#include "graph/ops.h"
#include "kernels/product.h"

enum {
    /* A task's block of the result, and the rows that it takes at a time, are sized for the L2 cache. */
    BLOCK_ROWS = 48,
    BLOCK_COLUMNS = 768,
    SPAN_ROWS = 640,
    PACK_ROWS = 32,
    CACHED_FLOATS = 3 << 19 /* of packed x; more than these would only pass through the cache */
};

/* The tuner's choices, and the defaults where it has made none. */
static ls_blocking blocking_of(const ls_host *host) {
    ls_blocking tuned = host->blocking;
    return (ls_blocking){.block_rows = tuned.block_rows ? tuned.block_rows : BLOCK_ROWS,
                         .block_columns = tuned.block_columns ? tuned.block_columns : BLOCK_COLUMNS,
                         .sharers = tuned.sharers ? tuned.sharers : ls_pool_threads(host->pool),
                         .span_rows = tuned.span_rows ? tuned.span_rows : SPAN_ROWS};
}

typedef struct sum_job {
    const ls_host *host;
    ls_blocking blocking;
    const ls_weight_sum *sum;
    ls_blocks blocks;
    size_t groups;
    int32_t *bounds; /* [groups + 1], from 0 */
    float *x_packed; /* each span's panels in turn */
} sum_job;

/* The group after the span that starts with `group`: as many whole groups as fit, and at least one. */
static size_t span_end(const sum_job *job, size_t group) {
    size_t end = group + 1;
    while (end < job->groups &&
           (size_t)(job->bounds[end + 1] - job->bounds[group]) <= job->blocking.span_rows)
        end++;
    return end;
}

static void pack_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const sum_job *job = argument;
    size_t n = job->sum->n;
    ls_packing how = {.cold = (size_t)job->bounds[job->groups] * n > CACHED_FLOATS};
    for (size_t group = 0, next; group < job->groups; group = next) {
        next = span_end(job, group);
        size_t start = (size_t)job->bounds[group], stop = (size_t)job->bounds[next];
        size_t begin = LS_MAX(start, task * PACK_ROWS), end = LS_MIN(stop, (task + 1) * PACK_ROWS);
        if (begin < end)
            job->host->kernels->pack(job->x_packed + ls_packed_size(start, n) + (begin - start) * LS_LANES,
                                     (stop - start) * LS_LANES, job->sum->x + begin * n, n, end - begin, n,
                                     how);
    }
}

static void sum_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_weight_sum *whole = job->sum;
    ls_range rows, columns;
    ls_product_block_at(&job->blocks, task, &rows, &columns);
    size_t corner = rows.begin * whole->n + columns.begin;
    int64_t *carried = ls_host_scratch(job->host, thread);
    ls_outer_sum sum = {
        .m = rows.end - rows.begin,
        .n = columns.end - columns.begin,
        .a_row = whole->dy_row,
        .all_groups = job->groups,
        .grid = job->host->pass->grid,
        .carried = carried,
        .a_packed = (float *)(carried + job->blocking.block_rows * job->blocking.block_columns),
        .sums = whole->sums ? whole->sums + corner : NULL,
        .gradient = whole->sums ? NULL : whole->gradient + corner,
        .out_row = whole->n,
    };
    for (size_t group = 0, next; group < job->groups; group = next) {
        next = span_end(job, group);
        size_t start = (size_t)job->bounds[group], length = (size_t)job->bounds[next] - start;
        sum.a = whole->dy + start * whole->dy_row + rows.begin;
        sum.b = job->x_packed + ls_packed_size(start, whole->n) + columns.begin * length;
        sum.bounds = job->bounds + group;
        sum.groups = next - group;
        sum.first_span = group == 0;
        sum.last_span = next == job->groups;
        ls_host_note_largest(whole->largest, job->host->kernels->outer_sum(&sum));
    }
}

size_t ls_weight_sum_shared_bytes(const ls_host *host, size_t rows, size_t n) {
    return ls_packed_size(rows, n) * sizeof(float) + (ls_host_groups(host) + 1) * sizeof(int32_t);
}

size_t ls_weight_sum_thread_bytes(const ls_host *host, size_t rows) {
    ls_blocking blocking = blocking_of(host);
    size_t longest_span =
        LS_MIN(rows, LS_MAX(blocking.span_rows, host->pass->group_size * host->pass->longest));
    return blocking.block_rows *
           (blocking.block_columns * sizeof(int64_t) + (longest_span + 3) * sizeof(float));
}

void ls_weight_sum_run(const ls_host *host, const ls_weight_sum *sum, void *shared) {
    size_t first = ls_host_group_start(host, sum->rows, sum->groups.begin);
    size_t rows = ls_host_group_start(host, sum->rows, sum->groups.end) - first;
    ls_blocking blocking = blocking_of(host);
    sum_job job = {
        .host = host,
        .blocking = blocking,
        .sum = sum,
        .blocks = ls_product_blocks(sum->m, sum->n, rows, blocking.block_rows, blocking.block_columns,
                                    blocking.sharers),
        .groups = sum->groups.end - sum->groups.begin,
        .bounds = (void *)((float *)shared + ls_packed_size(rows, sum->n)),
        .x_packed = shared,
    };
    for (size_t i = 0; i <= job.groups; i++)
        job.bounds[i] = (int32_t)(ls_host_group_start(host, sum->rows, sum->groups.begin + i) - first);
    ls_pool_run(host->pool, ls_ceil_div(rows, PACK_ROWS), pack_task, &job);
    ls_pool_run(host->pool, job.blocks.count, sum_task, &job);
}

enum {
    DY,
    X,
    SUMS,
    LARGEST,
    GRADIENT
};

static ls_status weight_sum_run(const ls_call *call) {
    ls_host *host = call->host;
    ls_type dy = call->node->in_type[DY];
    ls_weight_sum sum = {.groups = {0, ls_host_groups(host)},
                         .rows = dy.rows,
                         .m = dy.width,
                         .n = call->node->in_type[X].width,
                         .dy = call->in[DY],
                         .dy_row = dy.width,
                         .x = call->in[X],
                         .sums = call->in[SUMS],
                         .gradient = call->in[GRADIENT],
                         .largest = call->in[LARGEST]};
    size_t rows = ls_row_count(host->pass, dy);
    LS_TRY(ls_host_reserve(host, ls_weight_sum_shared_bytes(host, rows, sum.n),
                           ls_weight_sum_thread_bytes(host, rows)));
    ls_weight_sum_run(host, &sum, host->workspace);
    return LS_OK;
}

static const ls_op weight_sum = {
    .name = "weight_sum",
    .kind = LS_OP_EXACT_SUM,
    .views = {[SUMS] = LS_VIEW_SUMS, [LARGEST] = LS_VIEW_LARGEST, [GRADIENT] = LS_VIEW_GRADIENT},
    .infer = ls_infer_no_result,
    .run = weight_sum_run};

bool ls_is_weight_sum(const ls_node *node) {
    return node->op == &weight_sum;
}

void ls_sum_products(ls_graph *graph, ls_value dy, ls_value x, ls_value parameter) {
    ls_graph_append(graph, (ls_node){.op = &weight_sum, .in = {dy, x, parameter, parameter, parameter}});
}
