/* A CUDA device's memory, and its copies to and from the host. */
#include "device/cuda/core/transfer.h"
#include "device/cuda/state.h"

#include <string.h>

enum {
    ALIGNMENT = 256,
    BLOCKS_PER_PROCESSOR = 8,
    MIB = 1 << 20
};

ls_status ls_cuda_allocate(ls_cuda_device *device, ls_cu_address *address, size_t bytes) {
    ls_cu_result result = device->driver.allocate(address, LS_MAX(bytes, 1));
    if (result == LS_CUDA_SUCCESS)
        return LS_OK;
    *address = 0;
    size_t left, total;
    if (result != LS_CUDA_ERROR_OUT_OF_MEMORY || device->driver.memory_left(&left, &total) != LS_CUDA_SUCCESS)
        return ls_cuda_check(device, result);
    return ls_fail(LS_ERR_NOMEM,
                   "GPU %d (%s) is out of memory: %zu MiB more are needed, and %zu of its %zu MiB are free",
                   device->base.gpu, device->name, ls_ceil_div(bytes, MIB), left / MIB, total / MIB);
}

/* Copies and clearing are kernels, so that they can be part of a graph. */
ls_status ls_cuda_copy(ls_cuda_device *device, void *to, const void *from, size_t bytes) {
    ls_transfer_arguments arguments = {to, from, bytes};
    ls_cuda_shape shape = ls_cuda_thread_each(ls_ceil_div(bytes, 16));
    shape.x = LS_MIN(shape.x, BLOCKS_PER_PROCESSOR * device->processors);
    return ls_cuda_run(device, "transfer", shape, &arguments, sizeof arguments);
}

ls_status ls_cuda_clear(ls_cuda_device *device, void *address, size_t bytes) {
    return ls_cuda_copy(device, address, NULL, bytes);
}

ls_status ls_cuda_open_staging(ls_cuda_device *device) {
    ls_cuda_staging *staging = &device->staging;
    size_t ring_bytes = (size_t)LS_CUDA_STAGING_SLOTS * LS_CUDA_STAGING_BYTES;
    void *pinned;
    LS_CU_TRY(device, allocate_pinned(&pinned, ring_bytes + LS_CUDA_STAGING_BYTES, 0));
    staging->pinned = pinned;
    LS_TRY(ls_cuda_allocate(device, &staging->landing, ring_bytes));
    for (size_t i = 0; i < LS_CUDA_STAGING_SLOTS; i++)
        LS_CU_TRY(device, event_create(&staging->consumed[i], LS_CU_EVENT_DISABLE_TIMING));
    return ls_cuda_check(device, device->driver.event_create(&staging->arrived, LS_CU_EVENT_DISABLE_TIMING));
}

static ls_status take_next_slot(ls_cuda_device *device) {
    ls_cuda_staging *staging = &device->staging;
    LS_TRY(ls_cuda_submit(device));
    LS_CU_TRY(device, event_record(staging->consumed[staging->slot], device->compute));
    size_t next = (staging->slot + 1) % LS_CUDA_STAGING_SLOTS;
    LS_CU_TRY(device, event_finish(staging->consumed[next]));
    staging->slot = next;
    staging->used = 0;
    return LS_OK;
}

/* The bytes cross the bus on a stream of their own, while earlier kernels run and perhaps still read `to`.
 * Only the last leg, within the device, waits for its turn. */
ls_status ls_cuda_upload(ls_cuda_device *device, void *to, const void *data, size_t bytes) {
    ls_cuda_staging *staging = &device->staging;
    if (device->batch.count > staging->waiting)
        LS_TRY(ls_cuda_submit(device));
    for (size_t done = 0, piece; done < bytes; done += piece) {
        piece = LS_MIN(bytes - done, (size_t)LS_CUDA_STAGING_BYTES);
        if (staging->used + piece > LS_CUDA_STAGING_BYTES)
            LS_TRY(take_next_slot(device));
        size_t at = staging->slot * LS_CUDA_STAGING_BYTES + staging->used;
        staging->used += ls_round_up(piece, ALIGNMENT);
        memcpy(staging->pinned + at, (const char *)data + done, piece);
        LS_CU_TRY(device, upload(staging->landing + at, staging->pinned + at, piece, device->transfer));
        LS_TRY(ls_cuda_copy(device, (char *)to + done, ls_cuda_pointer(staging->landing + at), piece));
        staging->waiting++;
    }
    return LS_OK;
}

ls_status ls_cuda_download(ls_cuda_device *device, void *data, const void *from, size_t bytes) {
    char *pinned = device->staging.pinned + (size_t)LS_CUDA_STAGING_SLOTS * LS_CUDA_STAGING_BYTES;
    LS_TRY(ls_cuda_submit(device));
    for (size_t done = 0, piece; done < bytes; done += piece) {
        piece = LS_MIN(bytes - done, (size_t)LS_CUDA_STAGING_BYTES);
        LS_CU_TRY(device, download(pinned, (uintptr_t)from + done, piece, device->compute));
        LS_TRY(ls_cuda_finish(device));
        memcpy((char *)data + done, pinned, piece);
        device->staging.used = 0; /* every upload has arrived */
    }
    return LS_OK;
}

void ls_cuda_release_staging(ls_cuda_device *device) {
    const ls_cuda_driver *driver = &device->driver;
    ls_cuda_staging *staging = &device->staging;
    for (size_t i = 0; i < LS_CUDA_STAGING_SLOTS && staging->consumed[i]; i++)
        driver->event_destroy(staging->consumed[i]);
    if (staging->arrived)
        driver->event_destroy(staging->arrived);
    if (staging->landing)
        driver->release(staging->landing);
    if (staging->pinned)
        driver->release_pinned(staging->pinned);
}
