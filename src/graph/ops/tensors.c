#include "graph/ops/tensors.h"

#include <stdatomic.h>

enum {
    MAX_TASK_ELEMENTS = 1 << 18 /* well below a cache's size, so that the order of the tasks counts */
};

static ls_status address_run(const ls_call *call) {
    memcpy(call->out, &call->in[0], sizeof call->in[0]);
    return LS_OK;
}

const ls_op ls_op_address = {.name = "address", .kind = LS_OP_STATE, .run = address_run};

typedef struct table_job {
    const ls_call *call;
    ls_rows_visitor *visit;
    const ls_table_entry *entries;
    size_t count, elements, tasks, tasks_each; /* for a thread */
    bool backwards;
} table_job;

static const ls_table_entry *entry_holding(const table_job *job, size_t element) {
    size_t low = 0, high = job->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(job->entries[middle].start <= element ? &low : &high) = middle;
    }
    return &job->entries[low];
}

/* Moves a cut between tasks on to the start of a band of 16 rows. */
static size_t row_at_cut(const ls_table_entry *entry, size_t element) {
    if (element <= entry->start)
        return entry->skipped_rows;
    size_t visited = ls_entry_visited(entry),
           row = ls_ceil_div(LS_MIN(element - entry->start, visited), entry->width);
    return entry->skipped_rows + LS_MIN(ls_round_up(row, LS_LANES), ls_ceil_div(visited, entry->width));
}

static void table_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const table_job *job = argument;
    size_t share = ls_ceil_div(job->elements, job->tasks);
    size_t within = task % job->tasks_each;
    size_t piece = task - within + (job->backwards ? job->tasks_each - 1 - within : within);
    size_t begin = job->entries[0].start + share * piece;
    for (const ls_table_entry *entry = entry_holding(job, begin);
         entry < job->entries + job->count && entry->start < begin + share; entry++) {
        ls_range rows = {row_at_cut(entry, begin), row_at_cut(entry, begin + share)};
        if (rows.begin < rows.end)
            job->visit(job->call, entry, rows);
    }
}

void ls_visit_table(const ls_call *call, ls_rows_visitor *visit, bool backwards) {
    const ls_table_entry *entries = call->in[0];
    size_t count = call->node->type.height;
    size_t elements = entries[count - 1].start + ls_entry_visited(&entries[count - 1]) - entries[0].start;
    size_t threads = ls_pool_threads(call->host->pool);
    size_t tasks = LS_MAX(ls_task_count(elements, elements, threads), elements / MAX_TASK_ELEMENTS);
    size_t tasks_each = ls_ceil_div(tasks, threads);
    tasks = tasks < threads ? tasks : tasks_each * threads;
    ls_pool_run(call->host->pool, tasks, table_task,
                &(table_job){call, visit, entries, count, elements, tasks, tasks_each, backwards});
}

void ls_visit_parts(const ls_call *call, const ls_table_entry *entry, ls_range rows,
                    ls_tensor_visitor *visit) {
    for (size_t part = 0, start = 0; start < rows.end; part++) {
        size_t end = (part + 1) * entry->part_height + entry->extra_rows;
        ls_range share = {LS_MAX(rows.begin, start), LS_MIN(rows.end, end)};
        start = end;
        if (share.begin < share.end && !entry->frozen[part])
            visit(call, entry, entry->first_tensor + part, share);
    }
}

const float *ls_entry_gradient(const ls_kernels *kernels, const ls_table_entry *entry, ls_range rows,
                               float *staging) {
    int64_t slot = entry->slots ? entry->slots[rows.begin] : (int64_t)rows.begin;
    if (slot < 0)
        return NULL;
    size_t at = (size_t)slot * entry->width;
    if (entry->gradient_type == LS_FLOAT32)
        return (const float *)entry->gradient + at;
    kernels->widen(staging, (const uint16_t *)entry->gradient + at, ls_entry_elements(entry, rows),
                   entry->gradient_type);
    return staging;
}

static void add_shared(int64_t *word, int64_t term) {
    if (term)
        atomic_fetch_add((_Atomic int64_t *)word, term);
}

void ls_total_merge_shared(ls_total *total, const ls_total *other) {
    for (size_t i = 0; i < LS_COUNT(total->limbs); i++)
        add_shared(&total->limbs[i], other->limbs[i]);
    add_shared(&total->not_finite, other->not_finite);
}
