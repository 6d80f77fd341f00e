#include "graph/ops/move_sums.h"

#include "core/split.h"

typedef struct move_job {
    const ls_call *call;
    size_t tasks;
} move_job;

/* A row of zeros is only read, so pages that nothing has added to stay unallocated. The sums are unsigned
 * because an attempt on too fine a grid may wrap around. */
static void move_task(void *argument, size_t task, size_t thread) {
    (void)thread;
    const move_job *job = argument;
    ls_type type = job->call->node->type;
    ls_range rows = ls_piece(type.height, 1, job->tasks, task);
    for (size_t row = rows.begin; row < rows.end; row++) {
        uint64_t *restrict from = (uint64_t *)job->call->in[0] + row * type.width;
        uint64_t *restrict to = (uint64_t *)job->call->out + row * type.width;
        if (from[0] == 0 && memcmp(from, from + 1, (type.width - 1) * sizeof *from) == 0)
            continue;
        for (size_t i = 0; i < type.width; i++)
            to[i] += from[i];
        memset(from, 0, type.width * sizeof *from);
    }
}

static ls_status move_run(const ls_call *call) {
    ls_type type = call->node->type;
    move_job job = {call, ls_task_count(type.height, ls_type_size(type), ls_pool_threads(call->host->pool))};
    ls_pool_run(call->host->pool, job.tasks, move_task, &job);
    return LS_OK;
}

const ls_op ls_op_move_sums = {.name = "move_sums", .kind = LS_OP_STATE, .run = move_run};
