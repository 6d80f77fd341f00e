/* The CUDA device. It uses the GPU's primary context, so devices on one GPU can share buffers, and leaves the
 * calling thread's context as it found it. */
#include "device/cuda/gpus.h"
#include "device/cuda/state.h"

static void hold(ls_cuda_device *device) {
    pthread_mutex_lock(&device->lock);
    device->driver.context_push(device->context); /* if this fails, so does the next call */
}

static ls_status enter(ls_cuda_device *device) {
    hold(device);
    return device->failure == LS_OK ? LS_OK : ls_fail(device->failure, "%s", device->message);
}

static ls_status leave(ls_cuda_device *device, ls_status status) {
    ls_cu_context context;
    device->driver.context_pop(&context);
    pthread_mutex_unlock(&device->lock);
    return status;
}

#define WITHIN(device, call) leave(device, enter(device) == LS_OK ? (call) : (device)->failure)

/* A failure is kept for the next call that can report it. */
static void settle(ls_cuda_device *device) {
    if (device->compute && device->failure == LS_OK)
        device->failure = ls_cuda_finish(device);
}

static void drop_user(ls_cuda_device *device) {
    if (atomic_fetch_sub(&device->users, 1) > 1)
        return;
    device->driver.context_release(device->handle);
    pthread_mutex_destroy(&device->lock);
    ls_free(device);
}

/* Buffers. */

static void release_buffer(ls_buffer *handle) {
    ls_cuda_buffer *buffer = (ls_cuda_buffer *)handle;
    ls_cuda_device *device = buffer->owner;
    hold(device);
    settle(device);
    device->driver.release(buffer->address);
    leave(device, LS_OK);
    drop_user(device);
    ls_free(buffer);
}

/* It waits, so that another device's stream finds the zeros too. */
static ls_status allocate_zeroed(ls_cuda_device *device, ls_cu_address *address, size_t bytes) {
    LS_TRY(ls_cuda_allocate(device, address, bytes));
    ls_cu_result result = device->driver.fill(*address, 0, LS_MAX(bytes, 1), device->transfer);
    if (result == LS_CUDA_SUCCESS)
        result = device->driver.stream_finish(device->transfer);
    if (result != LS_CUDA_SUCCESS)
        device->driver.release(*address);
    return ls_cuda_check(device, result);
}

static ls_status allocate(ls_device *base, ls_buffer **out, size_t bytes, bool dense) {
    (void)dense;
    ls_cuda_device *device = (ls_cuda_device *)base;
    *out = NULL;
    ls_cuda_buffer *buffer = ls_alloc(1, sizeof *buffer);
    ls_status status =
        buffer ? WITHIN(device, allocate_zeroed(device, &buffer->address, bytes)) : ls_fail_nomem();
    if (status != LS_OK) {
        ls_free(buffer);
        return status;
    }
    *buffer = (ls_cuda_buffer){{release_buffer}, device, buffer->address, bytes};
    atomic_fetch_add(&device->users, 1);
    *out = &buffer->base;
    return LS_OK;
}

/* Growing means copying, so it takes half as much again if there is room. */
static ls_status move_buffer(ls_cuda_device *device, ls_cuda_buffer *buffer, size_t needed) {
    ls_cu_address larger;
    size_t bytes = LS_MAX(needed, buffer->bytes + buffer->bytes / 2);
    if (allocate_zeroed(device, &larger, bytes) != LS_OK)
        LS_TRY(allocate_zeroed(device, &larger, bytes = needed));
    ls_status status =
        ls_cuda_copy(device, ls_cuda_pointer(larger), ls_cuda_pointer(buffer->address), buffer->bytes);
    if (status == LS_OK)
        status = ls_cuda_finish(device);
    device->driver.release(status == LS_OK ? buffer->address : larger);
    LS_TRY(status);
    buffer->address = larger;
    buffer->bytes = bytes;
    return LS_OK;
}

static ls_status grow(ls_device *base, ls_buffer *handle, size_t bytes) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    ls_cuda_buffer *buffer = (ls_cuda_buffer *)handle;
    return bytes <= buffer->bytes ? LS_OK : WITHIN(device, move_buffer(device, buffer, bytes));
}

static ls_status upload(ls_device *base, ls_operand to, const void *data, size_t bytes) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    return WITHIN(device,
                  ls_cuda_keep_failure(device, ls_cuda_upload(device, ls_cuda_address(to), data, bytes)));
}

static ls_status adopt(ls_device *base, ls_buffer **out, const void *data, size_t bytes) {
    LS_TRY(allocate(base, out, bytes, true));
    ls_status status = upload(base, (ls_operand){*out, 0}, data, bytes);
    if (status != LS_OK) {
        release_buffer(*out);
        *out = NULL;
    }
    return status;
}

static ls_status download(ls_device *base, void *data, ls_operand from, size_t bytes) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    return WITHIN(device,
                  ls_cuda_keep_failure(device, ls_cuda_download(device, data, ls_cuda_address(from), bytes)));
}

static ls_status clear(ls_device *base, ls_operand at, size_t bytes) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    return WITHIN(device, ls_cuda_clear(device, ls_cuda_address(at), bytes));
}

static ls_status copy_across(ls_cuda_device *device, ls_operand to, ls_operand from, size_t bytes) {
    LS_TRY(ls_cuda_submit(device));
    LS_CU_TRY(device,
              copy_across((uintptr_t)ls_cuda_address(to), device->context, (uintptr_t)ls_cuda_address(from),
                          ((ls_cuda_buffer *)from.buffer)->owner->context, bytes, device->compute));
    return LS_OK;
}

ls_status ls_cuda_fetch(ls_device *base, ls_operand to, ls_operand from, size_t bytes) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    return WITHIN(device, copy_across(device, to, from, bytes));
}

/* The device. */

static ls_status run_launch(ls_device *base, const ls_launch *launch) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    return WITHIN(device, ls_cuda_launch(device, launch));
}

static ls_status finish(ls_device *base) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    return WITHIN(device, ls_cuda_finish(device));
}

static void rest(ls_device *base) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    ls_pool_rest(base->pool);
    hold(device);
    settle(device);
    leave(device, LS_OK);
}

static size_t memory_left(ls_device *base) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    size_t left, total;
    return WITHIN(device, ls_cuda_check(device, device->driver.memory_left(&left, &total))) == LS_OK ? left
                                                                                                     : 0;
}

/* Buffers that outlive it keep the context, and so what is left of this struct. */
static void release_device(ls_device *base) {
    ls_cuda_device *device = (ls_cuda_device *)base;
    ls_pool_free(base->pool);
    hold(device);
    settle(device);
    ls_cu_stream streams[] = {device->compute, device->transfer};
    for (size_t i = 0; i < LS_COUNT(streams) && streams[i]; i++)
        device->driver.stream_finish(streams[i]);
    ls_cuda_release_queue(device);
    ls_cuda_release_scratch(device);
    ls_cuda_release_staging(device);
    for (size_t i = 0; i < LS_COUNT(streams) && streams[i]; i++)
        device->driver.stream_destroy(streams[i]);
    device->compute = NULL;
    leave(device, LS_OK);
    drop_user(device);
}

static ls_status open_streams(ls_cuda_device *device) {
    LS_CU_TRY(device, stream_create(&device->compute, LS_CU_STREAM_NON_BLOCKING));
    LS_CU_TRY(device, stream_create(&device->transfer, LS_CU_STREAM_NON_BLOCKING));
    LS_TRY(ls_cuda_open_staging(device));
    return ls_pool_create(&device->base.pool, device->base.threads);
}

ls_status ls_cuda_device_create(ls_device **out, int gpu, size_t threads) {
    *out = NULL;
    ls_cuda_device *device = ls_alloc(1, sizeof *device);
    if (!device)
        return ls_fail_nomem();
    device->base = (ls_device){.kernels = device->name,
                               .threads = threads,
                               .allocate = allocate,
                               .grow = grow,
                               .adopt = adopt,
                               .upload = upload,
                               .download = download,
                               .clear = clear,
                               .launch = run_launch,
                               .rest = rest,
                               .release = release_device,
                               .gpu = gpu,
                               .finish = finish,
                               .memory_left = memory_left};
    ls_status status = ls_cuda_connect(device);
    if (status != LS_OK) {
        ls_free(device);
        return status;
    }
    atomic_init(&device->users, 1);
    pthread_mutex_init(&device->lock, NULL);
    status = WITHIN(device, open_streams(device));
    if (status == LS_OK)
        *out = &device->base;
    else
        release_device(&device->base);
    return status;
}
