#include "core/split.h"
#include "graph/ops.h"

static bool lookup_infer(ls_node *node) {
    node->type.dtype = LS_F32;
    node->type.width = node->in_type[1].width;
    return node->in_type[0].dtype == LS_I32;
}

static void lookup_row(const ls_row *row) {
    const int32_t *index = row->in[0];
    size_t first = (size_t)*index * row->width;
    ls_float_type type = row->node->attr.weight_type;
    if (type == LS_FLOAT32)
        memcpy(row->out, (const float *)row->in[1] + first, row->width * sizeof(float));
    else
        row->host->kernels->widen(row->out, (const uint16_t *)row->in[1] + first, row->width, type);
}

enum {
    DY,
    INDICES,
    SUMS,
    LARGEST,
    SLOTS
};

typedef struct sum_job {
    const ls_call *call;
    size_t tasks;
    int32_t *next;  /* for each row, the next one of its group with the same index; -1 at the end */
    bool *repeated; /* an earlier row of the group has the same index */
} sum_job;

/* `first_seen` has an entry for each row of the table, all -1 before and after. */
static void link_equal_indices(const sum_job *job, int32_t *first_seen) {
    const ls_host *host = job->call->host;
    const int32_t *indices = job->call->in[INDICES];
    ls_rows rows = job->call->node->in_type[DY].rows;
    for (size_t group = 0; group < ls_host_groups(host); group++) {
        size_t begin = ls_host_group_start(host, rows, group),
               end = ls_host_group_start(host, rows, group + 1);
        for (size_t row = end; row-- > begin;) {
            job->next[row] = first_seen[indices[row]];
            first_seen[indices[row]] = (int32_t)row;
        }
        for (size_t row = begin; row < end; row++) {
            job->repeated[row] = first_seen[indices[row]] < 0;
            first_seen[indices[row]] = -1;
        }
    }
}

/* What the product of a group's one-hot indices and dy holds for the index at `row`, blocks included. */
static void sum_equal_rows(const sum_job *job, float *sum, size_t group_start, size_t row, ls_range columns) {
    const ls_kernels *kernels = job->call->host->kernels;
    const float *dy = (const float *)job->call->in[DY] + columns.begin;
    size_t stride = job->call->node->in_type[DY].width, n = columns.end - columns.begin;
    float *chain = sum + n;
    memset(sum, 0, n * sizeof *sum);
    for (int32_t at = (int32_t)row; at >= 0;) {
        size_t block = ((size_t)at - group_start) / LS_BLOCK;
        memset(chain, 0, n * sizeof *chain);
        for (; at >= 0 && ((size_t)at - group_start) / LS_BLOCK == block; at = job->next[at])
            kernels->add(chain, chain, dy + (size_t)at * stride, n);
        kernels->add(sum, sum, chain, n);
    }
}

static void sum_task(void *argument, size_t task, size_t thread) {
    const sum_job *job = argument;
    const ls_call *call = job->call;
    const ls_host *host = call->host;
    const int32_t *indices = call->in[INDICES], *slots = call->in[SLOTS];
    ls_type type = call->node->in_type[DY];
    ls_range columns = ls_piece(type.width, LS_LANES, job->tasks, task);
    float *sum = ls_host_scratch(host, thread);
    uint32_t largest = 0;
    for (size_t group = 0; group < ls_host_groups(host); group++) {
        size_t begin = ls_host_group_start(host, type.rows, group);
        for (size_t row = begin; row < ls_host_group_start(host, type.rows, group + 1); row++) {
            if (job->repeated[row] || indices[row] == call->node->attr.padding_row)
                continue;
            sum_equal_rows(job, sum, begin, row, columns);
            size_t slot = (size_t)(slots ? slots[indices[row]] : indices[row]);
            uint32_t bits =
                host->kernels->exact_add((int64_t *)call->in[SUMS] + slot * type.width + columns.begin, sum,
                                         columns.end - columns.begin, host->pass->grid);
            largest = LS_MAX(largest, bits);
        }
    }
    ls_host_note_largest(call->in[LARGEST], largest);
}

static ls_status sum_run(const ls_call *call) {
    ls_host *host = call->host;
    ls_type type = call->node->in_type[DY];
    size_t rows = ls_row_count(host->pass, type), table_rows = call->node->in_type[SUMS].height;
    LS_TRY(ls_host_reserve(host, (table_rows + rows) * sizeof(int32_t) + rows * sizeof(bool),
                           2 * type.width * sizeof(float)));
    int32_t *first_seen = (void *)host->workspace;
    size_t threads = ls_pool_threads(host->pool), strips = LS_MIN(threads, ls_ceil_div(type.width, LS_LANES));
    sum_job job = {call, ls_task_count(strips, rows * type.width, threads), first_seen + table_rows,
                   (bool *)(first_seen + table_rows + rows)};
    memset(first_seen, 0xFF, table_rows * sizeof *first_seen);
    link_equal_indices(&job, first_seen);
    ls_pool_run(host->pool, job.tasks, sum_task, &job);
    return LS_OK;
}

static const ls_op lookup_sum = {
    .name = "lookup_sum",
    .kind = LS_OP_EXACT_SUM,
    .views = {[SUMS] = LS_VIEW_SUMS, [LARGEST] = LS_VIEW_LARGEST, [SLOTS] = LS_VIEW_SLOTS},
    .infer = ls_infer_no_result,
    .run = sum_run};

static void lookup_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy, ls_value *din) {
    (void)result, (void)din;
    ls_value indices = node->in[0], table = node->in[1];
    ls_graph_append(
        graph, (ls_node){.op = &lookup_sum, .in = {dy, indices, table, table, table}, .attr = node->attr});
}

const ls_op ls_op_lookup = {
    .name = "lookup", .kind = LS_OP_ROWWISE, .infer = lookup_infer, .grad = lookup_grad, .row = lookup_row};

ls_value ls_lookup(ls_graph *graph, ls_value indices, ls_value table, int64_t padding_row) {
    return ls_graph_append(
        graph, (ls_node){.op = &ls_op_lookup, .in = {indices, table}, .attr.padding_row = padding_row});
}
