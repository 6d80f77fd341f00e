/* Buffers and launches. A device knows nothing of plans, and its memory is reached only by explicit copies.
 */
#ifndef LS_DEVICE_DEVICE_H
#define LS_DEVICE_DEVICE_H

#include "graph/op.h"

enum {
    LS_MAX_STAGES = 16
};

/* A handle. It may outlive its device, and serves any device with the same memory. */
typedef struct ls_buffer ls_buffer;
struct ls_buffer {
    void (*release)(ls_buffer *buffer);
};

/* A place in a buffer, in bytes. With no buffer, the operand is absent or local. */
typedef struct ls_operand {
    ls_buffer *buffer;
    size_t offset;
} ls_operand;

typedef struct ls_stage {
    const ls_node *node;
    ls_operand in[LS_MAX_INPUTS], out;
    uint8_t local_in[LS_MAX_INPUTS]; /* 1 + the stage whose result this is, if that never reaches a buffer */
} ls_stage;

/* One op, or a fused run: perhaps a product, then ops that work by row. The first `tile_stages` are the
 * product and those that can follow it on a piece of a row; no local value passes from them to the rest. */
typedef struct ls_launch {
    const ls_stage *stages;
    size_t count, tile_stages;
    const ls_pass *pass;
    ls_operand offsets; /* int32: as in ls_host */
} ls_launch;

/* Launches and copies take effect in order. A download waits for what came before it. */
typedef struct ls_device ls_device;
struct ls_device {
    const char *kernels;
    size_t threads;
    ls_pool *pool; /* the host's threads, for work between launches */

    /* Zeroed. `dense` says that all of it will be used. */
    ls_status (*allocate)(ls_device *device, ls_buffer **out, size_t bytes, bool dense);
    /* Lengthens a buffer from allocate(), which keeps its contents. On failure it is as it was. */
    ls_status (*grow)(ls_device *device, ls_buffer *buffer, size_t bytes);
    /* A read-only buffer with these contents. It may share `data`, which must outlive it unchanged. */
    ls_status (*adopt)(ls_device *device, ls_buffer **out, const void *data, size_t bytes);
    ls_status (*upload)(ls_device *device, ls_operand to, const void *data, size_t bytes);
    ls_status (*download)(ls_device *device, void *data, ls_operand from, size_t bytes);
    ls_status (*clear)(ls_device *device, ls_operand at, size_t bytes);
    ls_status (*launch)(ls_device *device, const ls_launch *launch);
    /* No launch is coming soon. It waits for those before it, so that another device may use their buffers.
     */
    void (*rest)(ls_device *device);
    void (*release)(ls_device *device);

    /* These are zero unless it is a GPU. */
    int gpu, gpus;                          /* its number, and how many the machine has */
    ls_status (*finish)(ls_device *device); /* waits for all that came before */
    size_t (*memory_left)(ls_device *device);
};

LS_NODISCARD ls_status ls_cpu_device_create(ls_device **out, const ls_kernels *kernels, size_t threads);

/* Gives a CPU device as much room for its launches as another has. It touches none of it. */
LS_NODISCARD ls_status ls_cpu_match_scratch(ls_device *device, const ls_device *other);

/* `threads` are for the host's work. */
LS_NODISCARD ls_status ls_cuda_device_create(ls_device **out, int gpu, size_t threads);

static inline bool ls_device_is_gpu(const ls_device *device) {
    return device->gpus > 0;
}

static inline ls_status ls_device_finish(ls_device *device) {
    return device->finish ? device->finish(device) : LS_OK;
}

static inline void ls_buffer_free(ls_buffer *buffer) {
    if (buffer)
        buffer->release(buffer);
}

static inline void ls_device_free(ls_device *device) {
    if (device)
        device->release(device);
}

static inline ls_operand ls_operand_at(ls_operand base, size_t bytes) {
    return (ls_operand){base.buffer, base.offset + bytes};
}

#endif
