#include "runtime/layout.h"

#include "core/cores.h"
#include "core/options.h"
#include "core/ranks.h"

enum {
    MAX_THREADS = 1024
};

void ls_layout_init(ls_layout *layout, size_t size) {
    ls_options_init(layout, size, &(ls_layout){0}, sizeof(ls_layout));
}

ls_ranks *ls_layout_ranks(const ls_layout *given) {
    bool has_field = given && given->size >= offsetof(ls_layout, ranks) + sizeof(ls_ranks *) &&
                     given->size <= sizeof *given;
    return has_field && ls_ranks_count(given->ranks) > 1 ? given->ranks : NULL;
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
