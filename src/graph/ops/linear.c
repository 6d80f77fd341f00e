#include "core/split.h"
#include "graph/ops.h"
#include "kernels/product.h"

static bool linear_infer(ls_node *node) {
    node->type.width = node->in_type[1].height;
    return node->in_type[0].width == node->in_type[1].width &&
           (!node->in[2] || ls_type_size(node->in_type[2]) == node->type.width);
}

static bool backward_infer(ls_node *node) {
    node->type.width = node->in_type[1].width;
    return true;
}

/* in: dy, weight */
static const ls_op backward = {
    .name = "linear_grad", .kind = LS_OP_PRODUCT, .views = {[1] = LS_VIEW_PACKED}, .infer = backward_infer};

/* The weight's gradient: dy^T x for each group, summed exactly. */

enum {
    DY,
    X,
    SUMS,
    LARGEST,
    GRADIENT
};

enum {
    /* A task's block of the result, and the rows that it takes at a time, are sized for the L2 cache. */
    BLOCK_ROWS = 192,
    BLOCK_COLUMNS = 384,
    SPAN_ROWS = 320,
    PACK_ROWS = 32
};

typedef struct sum_job {
    const ls_call *call;
    size_t m, n;
    ls_blocks blocks;
    size_t groups;
    int32_t *bounds; /* [groups + 1] */
    float *x_packed; /* each span's panels in turn */
} sum_job;

/* The group after the span that starts with `group`: as many whole groups as fit, and at least one. */
static size_t span_end(const sum_job *job, size_t group) {
    size_t end = group + 1;
    while (end < job->groups && job->bounds[end + 1] - job->bounds[group] <= SPAN_ROWS)
        end++;
    return end;
}

static void pack_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const sum_job *job = argument;
    const float *x = job->call->in[X];
    for (size_t group = 0, next; group < job->groups; group = next) {
        next = span_end(job, group);
        size_t start = (size_t)job->bounds[group], stop = (size_t)job->bounds[next];
        size_t begin = LS_MAX(start, task * PACK_ROWS), end = LS_MIN(stop, (task + 1) * PACK_ROWS);
        if (begin < end)
            job->call->host->kernels->pack(
                job->x_packed + ls_packed_size(start, job->n) + (begin - start) * LS_LANES,
                (stop - start) * LS_LANES, x + begin * job->n, job->n, end - begin, job->n, (ls_packing){0});
    }
}

static void sum_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_call *call = job->call;
    ls_range rows, columns;
    ls_product_block_at(&job->blocks, task, &rows, &columns);
    size_t corner = rows.begin * job->n + columns.begin;
    int64_t *carried = ls_host_scratch(call->host, thread);
    ls_outer_sum sum = {
        .m = rows.end - rows.begin,
        .n = columns.end - columns.begin,
        .a_row = job->m,
        .all_groups = job->groups,
        .grid = call->host->pass->grid,
        .carried = carried,
        .a_packed = (float *)(carried + (size_t)BLOCK_ROWS * BLOCK_COLUMNS),
        .sums = call->in[SUMS] ? (int64_t *)call->in[SUMS] + corner : NULL,
        .gradient = call->in[SUMS] ? NULL : (float *)call->in[GRADIENT] + corner,
        .out_row = job->n,
    };
    for (size_t group = 0, next; group < job->groups; group = next) {
        next = span_end(job, group);
        size_t start = (size_t)job->bounds[group], length = (size_t)job->bounds[next] - start;
        sum.a = (const float *)call->in[DY] + start * job->m + rows.begin;
        sum.b = job->x_packed + ls_packed_size(start, job->n) + columns.begin * length;
        sum.bounds = job->bounds + group;
        sum.groups = next - group;
        sum.first_span = group == 0;
        sum.last_span = next == job->groups;
        ls_host_note_largest(call->in[LARGEST], call->host->kernels->outer_sum(&sum));
    }
}

static ls_status sum_run(const ls_call *call) {
    ls_host *host = call->host;
    ls_type dy = call->node->in_type[DY];
    sum_job job = {
        .call = call, .m = dy.width, .n = call->node->in_type[X].width, .groups = ls_host_groups(host)};
    size_t rows = ls_row_count(host->pass, dy), packed_size = ls_packed_size(rows, job.n);
    size_t longest_span =
        LS_MIN(rows, LS_MAX((size_t)SPAN_ROWS, host->pass->group_size * host->pass->longest));
    LS_TRY(
        ls_host_reserve(host, packed_size * sizeof(float) + (job.groups + 1) * sizeof(int32_t),
                        BLOCK_ROWS * (BLOCK_COLUMNS * sizeof(int64_t) + (longest_span + 3) * sizeof(float))));
    job.x_packed = (void *)host->workspace;
    job.bounds = (void *)(job.x_packed + packed_size);
    for (size_t group = 0; group <= job.groups; group++)
        job.bounds[group] = (int32_t)ls_host_group_start(host, dy.rows, group);
    job.blocks =
        ls_product_blocks(job.m, job.n, rows, BLOCK_ROWS, BLOCK_COLUMNS, ls_pool_threads(host->pool));
    ls_pool_run(host->pool, ls_ceil_div(rows, PACK_ROWS), pack_task, &job);
    ls_pool_run(host->pool, job.blocks.count, sum_task, &job);
    return LS_OK;
}

static const ls_op weight_sum = {
    .name = "weight_sum",
    .kind = LS_OP_EXACT_SUM,
    .views = {[SUMS] = LS_VIEW_SUMS, [LARGEST] = LS_VIEW_LARGEST, [GRADIENT] = LS_VIEW_GRADIENT},
    .infer = ls_infer_no_result,
    .run = sum_run};

void ls_sum_products(ls_graph *graph, ls_value dy, ls_value x, ls_value parameter) {
    ls_graph_add(graph, (ls_node){.op = &weight_sum, .in = {dy, x, parameter, parameter, parameter}});
}

/* The input's gradient comes last, so that whatever reads it next can become its epilogue. */
static void linear_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result;
    ls_value x = node->in[0], weight = node->in[1], bias = node->in[2];
    if (bias)
        ls_sum_columns(graph, dy, 0, bias);
    ls_sum_products(graph, dy, x, weight);
    din[0] = ls_graph_add(graph, (ls_node){.op = &backward, .in = {dy, weight}});
}

const ls_op ls_op_linear = {.name = "linear",
                            .kind = LS_OP_PRODUCT,
                            .views = {[1] = LS_VIEW_PACKED_TRANSPOSED},
                            .infer = linear_infer,
                            .grad = linear_grad};

ls_value ls_linear(ls_graph *graph, ls_value x, ls_value weight, ls_value bias) {
    return ls_graph_add(graph, (ls_node){.op = &ls_op_linear, .in = {x, weight, bias}});
}

/* The same for a weight that is stored as [k, n]. */

static bool stored_by_input_infer(ls_node *node) {
    node->type.width = node->in_type[1].width;
    return node->in_type[0].width == node->in_type[1].height &&
           (!node->in[2] || ls_type_size(node->in_type[2]) == node->type.width);
}

static void stored_by_input_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                                 ls_value *din) {
    (void)result;
    ls_value x = node->in[0], weight = node->in[1], bias = node->in[2];
    if (bias)
        ls_sum_columns(graph, dy, 0, bias);
    ls_sum_products(graph, x, dy, weight);
    din[0] = ls_linear(graph, dy, weight, 0);
}

const ls_op ls_op_multiply = {.name = "multiply",
                              .kind = LS_OP_PRODUCT,
                              .views = {[1] = LS_VIEW_PACKED},
                              .infer = stored_by_input_infer,
                              .grad = stored_by_input_grad};

ls_value ls_multiply_by(ls_graph *graph, ls_value x, ls_value weight, ls_value bias) {
    return ls_graph_add(graph, (ls_node){.op = &ls_op_multiply, .in = {x, weight, bias}});
}
