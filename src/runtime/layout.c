#include "runtime/layout.h"

#include "compile/partition.h"
#include "core/cores.h"
#include "core/options.h"
#include "core/ranks.h"
#include "device/cpu/instruments.h"
#include "device/cuda/gpus.h"

#include <math.h>
#include <stdlib.h>

enum {
    TUNE_SECONDS = 30,
    MAX_THREADS = 1024,
    MAX_CHUNKS = 65536,
    CHUNKS_PER_STAGE = 4 /* filling and draining then take a fifth of the time at most */
};

/* A resolved layout points to one of these, since the caller's string may not last. */
static const char *const device_names[] = {"cpu",     "cuda",    "cuda:0",  "cuda:1",  "cuda:2",  "cuda:3",
                                           "cuda:4",  "cuda:5",  "cuda:6",  "cuda:7",  "cuda:8",  "cuda:9",
                                           "cuda:10", "cuda:11", "cuda:12", "cuda:13", "cuda:14", "cuda:15"};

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

bool ls_layout_on_gpu(const ls_layout *resolved) {
    return resolved->device && strcmp(resolved->device, "cpu") != 0;
}

int ls_layout_gpu_number(const ls_layout *resolved) {
    const char *colon = strchr(resolved->device, ':');
    return colon ? (int)strtol(colon + 1, NULL, 10) : -1;
}

static ls_status find_device(const char **name) {
    for (size_t i = 0; i < LS_COUNT(device_names); i++)
        if (!*name || strcmp(*name, device_names[i]) == 0) {
            *name = device_names[i];
            return LS_OK;
        }
    return ls_fail(LS_ERR_ARGUMENT, "there is no device \"%.60s\"; use cpu, cuda, or cuda:0 to %s", *name,
                   device_names[LS_COUNT(device_names) - 1]);
}

static ls_status resolve_tuning(ls_layout *layout) {
    if (!isfinite(layout->tune_seconds) || layout->tune_seconds < 0)
        return ls_fail(LS_ERR_ARGUMENT, "the time for tuning is %g seconds; it must be positive",
                       layout->tune_seconds);
    layout->tune |= layout->tune_seconds > 0;
    if (layout->tune && layout->tune_seconds == 0)
        layout->tune_seconds = TUNE_SECONDS;
    return LS_OK;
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
    LS_TRY(find_device(&layout->device));
    LS_TRY(resolve_tuning(layout));
    if (layout->profile && ls_layout_on_gpu(layout))
        return ls_fail(LS_ERR_UNSUPPORTED, "a profile is of the CPU, not of the device %s", layout->device);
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
    if (layout->size >= offsetof(ls_layout, device) + sizeof layout->device)
        layout->device = resolved.device;
    return LS_OK;
}

/* Unless a GPU is named, a host's ranks take its GPUs in turn, one for each of their stages. */
static ls_status open_gpu(ls_device **device, const ls_layout *resolved) {
    int gpu = ls_layout_gpu_number(resolved), gpus;
    if (gpu < 0) {
        LS_TRY(ls_cuda_count_gpus(&gpus));
        size_t place = resolved->ranks ? resolved->ranks->place : 0;
        gpu = (int)(place * (size_t)LS_MAX(resolved->stages, 1) % (size_t)gpus);
    }
    return ls_cuda_device_create(device, gpu, (size_t)resolved->threads);
}

ls_status ls_layout_open_device(ls_device **device, ls_layout *resolved, const ls_layout *given) {
    const ls_kernels *kernels;
    LS_TRY(resolve(resolved, &kernels, given));
    if (ls_layout_on_gpu(resolved))
        return open_gpu(device, resolved);
    LS_TRY(ls_cpu_device_create(device, kernels, (size_t)resolved->threads));
    ls_status status = ls_cpu_equip(*device, resolved->tune_seconds, resolved->profile);
    if (status != LS_OK) {
        ls_device_free(*device);
        *device = NULL;
    }
    return status;
}
