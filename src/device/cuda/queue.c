/* Kernels are queued in batches. A batch that repeats an earlier one, with mostly the same arguments, is
 * replayed as a CUDA graph, as training steps of one shape are. */
#include "device/cuda/state.h"

#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_SHARED_BYTES = 48 << 10,
    SHORTEST_GRAPH = 8
};

static ls_status load_function(ls_cuda_device *device, const char *name, ls_cu_function *function) {
    const void *image = device->driver.image_of(name);
    size_t i = 0;
    while (i < LS_CUDA_MAX_IMAGES && device->images[i] && device->images[i] != image)
        i++;
    if (!image || i == LS_CUDA_MAX_IMAGES)
        return ls_fail(LS_ERR_UNSUPPORTED, "the CUDA module has no kernel %s; build it again", name);
    if (!device->images[i]) {
        LS_CU_TRY(device, module_load(&device->modules[i], image));
        device->images[i] = image;
    }
    return ls_cuda_check(device, device->driver.function_get(function, device->modules[i], name));
}

/* Names are literals, so their addresses serve as keys. */
static ls_status find_kernel(ls_cuda_device *device, const char *name, ls_cuda_kernel **out) {
    size_t slot = (uintptr_t)name % LS_CUDA_KERNEL_SLOTS;
    while (device->kernels[slot].name && device->kernels[slot].name != name)
        slot = (slot + 1) % LS_CUDA_KERNEL_SLOTS;
    *out = &device->kernels[slot];
    if ((*out)->name)
        return LS_OK;
    ls_cu_function function;
    LS_TRY(load_function(device, name, &function));
    **out = (ls_cuda_kernel){name, function, DEFAULT_SHARED_BYTES};
    return LS_OK;
}

ls_status ls_cuda_run(ls_cuda_device *device, const char *kernel, ls_cuda_shape shape, const void *arguments,
                      size_t bytes) {
    if (shape.x == 0)
        return LS_OK;
    if (shape.x > INT32_MAX || LS_MAX(shape.y, shape.z) > LS_CUDA_MAX_GRID_SIDE ||
        shape.shared_bytes > LS_CUDA_MAX_SHARED_BYTES || bytes > LS_CUDA_MAX_ARGUMENT_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the pass is too large for the CUDA kernel %s; use smaller batches", kernel);
    ls_cuda_kernel *found;
    LS_TRY(find_kernel(device, kernel, &found));
    if (shape.shared_bytes > found->shared_bytes) {
        LS_CU_TRY(device, function_set(found->function, LS_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       LS_CUDA_MAX_SHARED_BYTES));
        found->shared_bytes = LS_CUDA_MAX_SHARED_BYTES;
    }
    ls_cuda_batch *batch = &device->batch;
    size_t room = ls_round_up(bytes, 16);
    if (batch->count == LS_CUDA_BATCH_KERNELS || batch->bytes + room > LS_CUDA_BATCH_BYTES)
        LS_TRY(ls_cuda_submit(device));
    batch->kernels[batch->count++] = (ls_cuda_queued){.function = found->function,
                                                      .x = (unsigned)shape.x,
                                                      .y = (unsigned)LS_MAX(shape.y, 1),
                                                      .z = (unsigned)LS_MAX(shape.z, 1),
                                                      .threads = (unsigned)shape.threads,
                                                      .shared_bytes = (unsigned)shape.shared_bytes,
                                                      .first_byte = (unsigned)batch->bytes};
    memcpy(batch->arguments + batch->bytes, arguments, bytes);
    memset(batch->arguments + batch->bytes + bytes, 0, room - bytes);
    batch->bytes += room;
    return LS_OK;
}

static ls_status launch_each(ls_cuda_device *device, ls_cuda_batch *batch) {
    for (const ls_cuda_queued *k = batch->kernels; k < batch->kernels + batch->count; k++) {
        void *arguments = batch->arguments + k->first_byte;
        LS_CU_TRY(device, launch(k->function, k->x, k->y, k->z, k->threads, 1, 1, k->shared_bytes,
                                 device->compute, &arguments, NULL));
    }
    return LS_OK;
}

static void drop_graph(ls_cuda_device *device, ls_cuda_graph *graph) {
    if (graph->replay) /* the driver frees it once it has run */
        device->driver.replay_destroy(graph->replay);
    if (graph->graph)
        device->driver.graph_destroy(graph->graph);
    graph->replay = NULL;
    graph->graph = NULL;
}

static bool has_same_kernels(const ls_cuda_batch *a, const ls_cuda_batch *b) {
    bool same = a->count == b->count && a->bytes == b->bytes;
    for (size_t i = 0; same && i < a->count; i++)
        same = a->kernels[i].function == b->kernels[i].function;
    return same;
}

/* The graph of these kernels or else, emptied, the one that has waited longest. */
static ls_cuda_graph *graph_for(ls_cuda_device *device, const ls_cuda_batch *batch) {
    ls_cuda_graph *oldest = device->graphs;
    for (ls_cuda_graph *graph = device->graphs; graph < device->graphs + LS_CUDA_GRAPHS; graph++) {
        if (has_same_kernels(&graph->latest, batch))
            return graph;
        if (graph->last_use < oldest->last_use)
            oldest = graph;
    }
    drop_graph(device, oldest);
    oldest->latest.count = 0;
    return oldest;
}

/* Makes `batch` the graph's latest, and returns how many kernels differ from the one before. */
static size_t note_changes(ls_cuda_graph *graph, const ls_cuda_batch *batch) {
    ls_cuda_batch *latest = &graph->latest;
    size_t changed = 0;
    for (size_t i = 0; i < batch->count; i++) {
        size_t begin = batch->kernels[i].first_byte;
        size_t end = i + 1 < batch->count ? batch->kernels[i + 1].first_byte : batch->bytes;
        if (latest->count == 0 ||
            memcmp(&latest->kernels[i], &batch->kernels[i], sizeof *batch->kernels) != 0 ||
            memcmp(latest->arguments + begin, batch->arguments + begin, end - begin) != 0) {
            graph->stale[i] = true;
            changed++;
        }
    }
    latest->count = batch->count;
    latest->bytes = batch->bytes;
    memcpy(latest->kernels, batch->kernels, batch->count * sizeof *batch->kernels);
    memcpy(latest->arguments, batch->arguments, batch->bytes);
    return changed;
}

/* Builds the graph, a chain, or amends it. */
static ls_status refresh(ls_cuda_device *device, ls_cuda_graph *graph) {
    if (!graph->graph)
        LS_CU_TRY(device, graph_create(&graph->graph, 0));
    for (size_t i = 0; i < graph->latest.count; i++) {
        const ls_cuda_queued *k = &graph->latest.kernels[i];
        void *arguments = graph->latest.arguments + k->first_byte;
        ls_cu_kernel_node node = {.func = k->function,
                                  .gridDimX = k->x,
                                  .gridDimY = k->y,
                                  .gridDimZ = k->z,
                                  .blockDimX = k->threads,
                                  .blockDimY = 1,
                                  .blockDimZ = 1,
                                  .sharedMemBytes = k->shared_bytes,
                                  .kernelParams = &arguments};
        if (!graph->replay)
            LS_CU_TRY(device, graph_add(&graph->nodes[i], graph->graph, i ? &graph->nodes[i - 1] : NULL,
                                        i > 0, &node));
        else if (graph->stale[i])
            LS_CU_TRY(device, replay_amend(graph->replay, graph->nodes[i], &node));
        graph->stale[i] = false;
    }
    if (!graph->replay)
        LS_CU_TRY(device, replay_create(&graph->replay, graph->graph, 0));
    return LS_OK;
}

static ls_status launch_batch(ls_cuda_device *device, ls_cuda_batch *batch) {
    if (device->staging.waiting) {
        LS_CU_TRY(device, event_record(device->staging.arrived, device->transfer));
        LS_CU_TRY(device, stream_wait(device->compute, device->staging.arrived, 0));
    }
    if (batch->count < SHORTEST_GRAPH)
        return launch_each(device, batch);
    ls_cuda_graph *graph = graph_for(device, batch);
    graph->last_use = ++device->batches;
    if (2 * note_changes(graph, batch) >
        batch->count) /* amending a kernel is a driver call, as launching is */
        return launch_each(device, batch);
    ls_status status = refresh(device, graph);
    if (status != LS_OK) {
        drop_graph(device, graph);
        return status;
    }
    device->replays++;
    return ls_cuda_check(device, device->driver.replay(graph->replay, device->compute));
}

ls_status ls_cuda_keep_failure(ls_cuda_device *device, ls_status status) {
    if (status != LS_OK && device->failure == LS_OK) {
        device->failure = status;
        snprintf(device->message, sizeof device->message, "%s", ls_last_error());
    }
    return status;
}

ls_status ls_cuda_submit(ls_cuda_device *device) {
    ls_status status = launch_batch(device, &device->batch);
    device->batch.count = device->batch.bytes = device->staging.waiting = 0;
    return ls_cuda_keep_failure(device, status);
}

ls_status ls_cuda_finish(ls_cuda_device *device) {
    LS_TRY(ls_cuda_submit(device));
    return ls_cuda_keep_failure(device, ls_cuda_check(device, device->driver.stream_finish(device->compute)));
}

void ls_cuda_release_queue(ls_cuda_device *device) {
    for (size_t i = 0; i < LS_CUDA_GRAPHS; i++)
        drop_graph(device, &device->graphs[i]);
    for (size_t i = 0; i < LS_CUDA_MAX_IMAGES && device->images[i]; i++)
        device->driver.module_unload(device->modules[i]);
}
