#include "device/cpu/rehearsal.h"

#include "core/clock.h"
#include "device/cpu/instruments.h"
#include "graph/ops/weight_sum.h"

enum {
    /* A model's weights have left a core's own caches by the time that they are needed again. Reading this
     * much before each run sees to it that a rehearsal's have too. */
    SWEPT_BYTES = 4 << 20,
    CACHE_LINE = 64
};

bool ls_can_rehearse(const ls_launch *launch) {
    const ls_node *first = launch->stages[0].node;
    for (size_t s = 1; s < launch->count; s++) {
        const ls_op *op = launch->stages[s].node->op;
        if (!ls_op_works_by_row(op) && op->kind != LS_OP_PRODUCT)
            return false;
    }
    return first->op->kind == LS_OP_PRODUCT || ls_is_weight_sum(first);
}

/* A source's offsets follow the samples', so its pass keeps all its samples. */
static void shorten(ls_pass *pass, const ls_host *host, const ls_node *first, size_t rows) {
    ls_rows kind = first->in_type[0].rows;
    if (kind == LS_ROWS_SAMPLE) {
        pass->samples = LS_MIN(pass->samples, rows);
    } else if (first->op->kind == LS_OP_PRODUCT) {
        pass->tokens = LS_MIN(pass->tokens, rows);
        pass->source_tokens = LS_MIN(pass->source_tokens, rows);
    } else if (kind == LS_ROWS_TOKEN) {
        size_t groups = 1;
        while (groups < ls_host_groups(host) && ls_host_group_start(host, kind, groups) < rows)
            groups++;
        pass->tokens = ls_host_group_start(host, kind, groups);
        pass->samples = ls_host_group_start(host, LS_ROWS_SAMPLE, groups);
    }
}

/* What an op may write of its input number `index`. */
static size_t written_bytes(const ls_node *node, size_t index) {
    size_t elements = ls_type_size(node->in_type[index]);
    ls_view view = node->op->views[index];
    return view == LS_VIEW_SUMS       ? elements * sizeof(int64_t)
           : view == LS_VIEW_GRADIENT ? elements * sizeof(float)
           : view == LS_VIEW_LARGEST  ? sizeof(uint32_t)
                                      : 0;
}

static void move_to_scratch(ls_rehearsal *rehearsal, ls_operand *operand, size_t bytes) {
    if (!operand->buffer)
        return;
    *operand = (ls_operand){&rehearsal->scratch.base, rehearsal->scratch.owned_bytes};
    rehearsal->scratch.owned_bytes += ls_round_up(bytes, CACHE_LINE);
}

static void redirect(ls_rehearsal *rehearsal, const ls_stage *real, size_t index) {
    ls_stage *stage = &rehearsal->stages[index];
    *stage = real[index];
    for (size_t i = 0; i < LS_MAX_INPUTS; i++) {
        ls_operand in = stage->in[i];
        if (written_bytes(stage->node, i))
            move_to_scratch(rehearsal, &stage->in[i], written_bytes(stage->node, i));
        for (size_t s = 0; in.buffer && s < index; s++)
            if (in.buffer == real[s].out.buffer && in.offset == real[s].out.offset)
                stage->in[i] = rehearsal->stages[s].out;
    }
    size_t rows = ls_round_up(ls_row_count(&rehearsal->pass, stage->node->type), LS_LANES);
    move_to_scratch(rehearsal, &stage->out, rows * stage->node->type.width * sizeof(float));
}

bool ls_rehearsal_begin(ls_rehearsal *rehearsal, const ls_host *host, const ls_launch *launch, size_t rows) {
    *rehearsal = (ls_rehearsal){.launch = *launch,
                                .pass = *launch->pass,
                                .host = {.kernels = host->kernels, .pool = host->pool},
                                .scratch.owned_bytes = SWEPT_BYTES};
    rehearsal->launch.stages = rehearsal->stages;
    rehearsal->launch.pass = &rehearsal->pass;
    shorten(&rehearsal->pass, host, launch->stages[0].node, rows);
    for (size_t s = 0; s < launch->count; s++)
        redirect(rehearsal, launch->stages, s);
    ls_cpu_buffer *scratch = &rehearsal->scratch;
    scratch->data =
        scratch->owned_bytes <= LS_REHEARSAL_BYTES ? ls_alloc_pages(scratch->owned_bytes, true) : NULL;
    if (scratch->data)
        memset(scratch->data, 0, SWEPT_BYTES); /* untouched pages would all be the same one */
    return scratch->data;
}

void ls_rehearsal_end(ls_rehearsal *rehearsal) {
    ls_host_release(&rehearsal->host);
    ls_free_pages(rehearsal->scratch.data, rehearsal->scratch.owned_bytes);
}

static void sweep(void *memory, size_t task, size_t thread) {
    (void)task, (void)thread;
    for (size_t i = 0; i < SWEPT_BYTES; i += CACHE_LINE)
        (void)((const volatile char *)memory)[i];
}

double ls_rehearse(ls_rehearsal *rehearsal, ls_blocking blocking) {
    ls_host *host = &rehearsal->host;
    ls_pool_run(host->pool, ls_pool_threads(host->pool), sweep, rehearsal->scratch.data);
    host->blocking = blocking;
    double started = ls_seconds(CLOCK_MONOTONIC);
    return ls_cpu_run(host, &rehearsal->launch) == LS_OK ? ls_seconds(CLOCK_MONOTONIC) - started : -1;
}
