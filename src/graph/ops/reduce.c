#include "graph/ops/reduce.h"

typedef struct addition {
    const ls_call *call;
    size_t tasks;
} addition;

/* An attempt on too fine a grid may wrap around, and is then discarded. */
static void add_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const addition *job = argument;
    ls_range piece = ls_piece(job->call->node->type.width, LS_LANES, job->tasks, task);
    uint64_t *restrict sums = job->call->out;
    const uint64_t *restrict terms = job->call->in[0];
    for (size_t i = piece.begin; i < piece.end; i++)
        sums[i] += terms[i];
}

static ls_status add_sums_run(const ls_call *call) {
    size_t count = call->node->type.width;
    addition job = {call,
                    ls_task_count(ls_ceil_div(count, LS_LANES), count, ls_pool_threads(call->host->pool))};
    ls_pool_run(call->host->pool, job.tasks, add_task, &job);
    return LS_OK;
}

const ls_op ls_op_add_sums = {.name = "add_sums", .kind = LS_OP_STATE, .run = add_sums_run};

static void finish_rows(const ls_call *call, const ls_table_entry *entry, ls_range rows) {
    size_t stride = entry->slots ? 1 : rows.end - rows.begin;
    for (size_t row = rows.begin; row < rows.end; row += stride) {
        int64_t slot = entry->slots ? entry->slots[row] : (int64_t)row;
        size_t at = (size_t)slot * entry->width;
        if (slot >= 0)
            call->host->kernels->exact_finish((float *)entry->gradient + at, entry->sums + at,
                                              stride * entry->width, call->host->pass->grid);
    }
}

static void finish_indirect_rows(const ls_call *call, const ls_table_entry *entry, ls_range rows) {
    if (!entry->direct)
        finish_rows(call, entry, rows);
}

static ls_status finish_run(const ls_call *call) {
    ls_visit_table(call, finish_rows, false);
    return LS_OK;
}

static ls_status finish_indirect_run(const ls_call *call) {
    ls_visit_table(call, finish_indirect_rows, false);
    return LS_OK;
}

const ls_op ls_op_finish_sums = {.name = "finish_sums", .kind = LS_OP_STATE, .run = finish_run};
const ls_op ls_op_finish_indirect_sums = {
    .name = "finish_indirect_sums", .kind = LS_OP_STATE, .run = finish_indirect_run};

static void square_tensor(const ls_call *call, const ls_table_entry *entry, size_t tensor, ls_range rows) {
    const ls_kernels *kernels = call->host->kernels;
    float staging[LS_FLAT_WIDTH];
    ls_total squares = {0};
    for (ls_range row = {rows.begin, rows.begin + 1}; row.begin < rows.end; row.begin++, row.end++) {
        const float *x = ls_entry_gradient(kernels, entry, row, staging);
        if (x)
            ls_total_add(&squares, kernels->dot(x, x, ls_entry_elements(entry, row)));
    }
    ls_total_merge_shared((ls_total *)call->out + tensor, &squares);
}

static void square_rows(const ls_call *call, const ls_table_entry *entry, ls_range rows) {
    ls_visit_parts(call, entry, rows, square_tensor);
}

static ls_status sum_squares_run(const ls_call *call) {
    ls_visit_table(call, square_rows, false);
    return LS_OK;
}

const ls_op ls_op_sum_squares = {.name = "sum_squares", .kind = LS_OP_STATE, .run = sum_squares_run};

static void scan_tensor(const ls_call *call, const ls_table_entry *entry, size_t tensor, ls_range rows) {
    const ls_kernels *kernels = call->host->kernels;
    float staging[LS_FLAT_WIDTH];
    uint32_t largest = 0;
    size_t stride = ls_entry_is_plain(entry) ? rows.end - rows.begin : 1;
    for (size_t row = rows.begin; row < rows.end; row += stride) {
        ls_range run = {row, row + stride};
        const float *x = ls_entry_gradient(kernels, entry, run, staging);
        uint32_t bits = x ? kernels->update.largest(x, ls_entry_elements(entry, run)) : 0;
        largest = LS_MAX(largest, bits);
    }
    ls_host_note_largest((uint32_t *)call->out + tensor, largest);
}

static void scan_rows(const ls_call *call, const ls_table_entry *entry, ls_range rows) {
    ls_visit_parts(call, entry, rows, scan_tensor);
}

static ls_status largest_run(const ls_call *call) {
    ls_visit_table(call, scan_rows, false);
    return LS_OK;
}

const ls_op ls_op_largest = {.name = "largest", .kind = LS_OP_STATE, .run = largest_run};

static ls_status clip_factor_run(const ls_call *call) {
    ls_total squares = {0};
    for (size_t i = 0; i < call->node->type.height; i++)
        ls_total_merge(&squares, (const ls_total *)call->in[0] + i);
    ls_clip_factor(call->out, &squares, call->node->attr.limit);
    return LS_OK;
}

const ls_op ls_op_clip_factor = {.name = "clip_factor", .kind = LS_OP_STATE, .run = clip_factor_run};
