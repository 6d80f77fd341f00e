#include "runtime/layout.h"

#include "compile/partition.h"
#include "core/cores.h"
#include "core/options.h"
#include "core/ranks.h"

enum {
    MAX_THREADS = 1024,
    MAX_CHUNKS = 65536,
    CHUNKS_PER_STAGE = 4 /* filling and draining then take a fifth of the time at most */
};

void ls_layout_init(ls_layout *layout, size_t size) {
    ls_options_init(layout, size, &(ls_layout){0}, sizeof(ls_layout));
}

ls_ranks *ls_layout_ranks(const ls_layout *given) {
    bool has_field = given && given->size >= offsetof(ls_layout, ranks) + sizeof(ls_ranks *) &&
                     given->size <= sizeof *given;
    return has_field && ls_ranks_count(given->ranks) > 1 ? given->ranks : NULL;
}

size_t ls_layout_chunks(const ls_layout *layout) {
    return (size_t)(layout->chunks ? layout->chunks : CHUNKS_PER_STAGE * layout->stages);
}

static ls_status check_pipeline(const ls_layout *layout) {
    if (layout->stages < 0 || layout->stages > LS_MAX_PIPELINE)
        return ls_fail(LS_ERR_ARGUMENT, "stages is %d; it must be from 1 to %d", layout->stages,
                       LS_MAX_PIPELINE);
    if (layout->chunks < 0 || layout->chunks > MAX_CHUNKS)
        return ls_fail(LS_ERR_ARGUMENT, "chunks is %d; it must be from 1 to %d", layout->chunks, MAX_CHUNKS);
    if (layout->chunks && layout->micro_batch)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the chunks and the micro-batch both say how to cut a batch; give only one");
    const char *stray = layout->balance                 ? "a balance"
                        : layout->pipeline              ? "a pipeline's order"
                        : layout->trace                 ? "a trace"
                        : layout->recompute_except_last ? "recomputing all but the last chunk"
                                                        : NULL;
    if (stray && !ls_layout_is_piped(layout))
        return ls_fail(LS_ERR_ARGUMENT, "%s needs a pipeline; ask for 2 or more stages", stray);
    return LS_OK;
}

static ls_status resolve(ls_layout *layout, const ls_kernels **kernels, const ls_layout *given) {
    *layout = (ls_layout){0};
    LS_TRY(ls_options_read(layout, sizeof *layout, given, "ls_layout"));
    layout->ranks = ls_layout_ranks(given);
    if (layout->threads < 0 || layout->threads > MAX_THREADS)
        return ls_fail(LS_ERR_ARGUMENT, "threads is %d; it must be from 1 to %d", layout->threads,
                       MAX_THREADS);
    if (layout->micro_batch < 0)
        return ls_fail(LS_ERR_ARGUMENT, "the micro-batch is %d; it must be positive", layout->micro_batch);
    LS_TRY(check_pipeline(layout));
    layout->recompute |= layout->recompute_except_last;
    LS_TRY(ls_kernels_choose(kernels, layout->isa));
    layout->isa = (*kernels)->name;
    if (layout->threads == 0) {
        size_t cores = layout->ranks ? layout->ranks->cores : ls_usable_cores();
        layout->threads = (int32_t)LS_MIN(cores, (size_t)MAX_THREADS);
    }
    return LS_OK;
}

ls_status ls_layout_resolve(ls_layout *layout) {
    LS_REQUIRE(layout);
    ls_layout resolved;
    const ls_kernels *kernels;
    LS_TRY(resolve(&resolved, &kernels, layout));
    layout->isa = resolved.isa;
    layout->threads = resolved.threads;
    return LS_OK;
}

ls_status ls_layout_open_device(ls_device **device, ls_layout *resolved, const ls_layout *given) {
    const ls_kernels *kernels;
    LS_TRY(resolve(resolved, &kernels, given));
    return ls_cpu_device_create(device, kernels, (size_t)resolved->threads);
}
