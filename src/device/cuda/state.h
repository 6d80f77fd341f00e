/* Shared by the CUDA device's files. */
#ifndef LS_DEVICE_CUDA_STATE_H
#define LS_DEVICE_CUDA_STATE_H

#include "device/cuda/driver.h"
#include "device/cuda/launch.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    LS_CUDA_KERNEL_SLOTS = 1024, /* well above the number of kernels */
    LS_CUDA_MAX_IMAGES = 64,
    LS_CUDA_BATCH_KERNELS = 256,
    LS_CUDA_BATCH_BYTES = 96 << 10,
    LS_CUDA_GRAPHS = 32,
    LS_CUDA_STAGING_SLOTS = 4,
    LS_CUDA_STAGING_BYTES = 4 << 20, /* of each */
    LS_CUDA_SCRATCH_BLOCKS = 48
};

typedef struct ls_cuda_kernel {
    const char *name;
    ls_cu_function function;
    size_t shared_bytes; /* that it has been allowed */
} ls_cuda_kernel;

typedef struct ls_cuda_known_op {
    const ls_op *op;
    const ls_cuda_op *launcher;
} ls_cuda_known_op;

typedef struct ls_cuda_queued {
    ls_cu_function function;
    unsigned x, y, z, threads, shared_bytes;
    unsigned first_byte; /* of its arguments, which end where the next kernel's begin */
} ls_cuda_queued;

/* Kernels that go to the driver together. */
typedef struct ls_cuda_batch {
    size_t count, bytes;
    ls_cuda_queued kernels[LS_CUDA_BATCH_KERNELS];
    _Alignas(16) char arguments[LS_CUDA_BATCH_BYTES];
} ls_cuda_batch;

/* A sequence of kernels that has been seen before. */
typedef struct ls_cuda_graph {
    ls_cuda_batch latest;
    uint64_t last_use;
    ls_cu_graph graph; /* NULL until a replay would pay */
    ls_cu_replay replay;
    ls_cu_node nodes[LS_CUDA_BATCH_KERNELS];
    bool stale[LS_CUDA_BATCH_KERNELS]; /* the replay holds other arguments than the latest */
} ls_cuda_graph;

/* Uploads pass through a ring of slots, each in pinned memory and again on the device. */
typedef struct ls_cuda_staging {
    char *pinned; /* the slots, then one for downloads */
    ls_cu_address landing;
    ls_cu_event consumed[LS_CUDA_STAGING_SLOTS], arrived;
    size_t slot, used;
    size_t waiting; /* uploads whose last leg is in the batch */
} ls_cuda_staging;

typedef struct ls_cuda_scratch_block {
    ls_cu_address address;
    size_t start, bytes; /* the part of the stack that it can hold */
} ls_cuda_scratch_block;

typedef struct ls_cuda_scratch_stack {
    ls_cuda_scratch_block blocks[LS_CUDA_SCRATCH_BLOCKS];
    size_t count, used, peak;
} ls_cuda_scratch_stack;

struct ls_cuda_device {
    ls_device base;
    ls_cuda_driver driver;
    char name[128];
    int handle;
    size_t processors;
    ls_cu_context context;
    ls_cu_stream compute, transfer;

    atomic_size_t users;  /* its owner, and each buffer */
    pthread_mutex_t lock; /* a buffer may be freed by any thread */
    ls_status failure;    /* once queued work has been lost, every later call fails alike */
    char message[LS_MESSAGE_SIZE];

    ls_cuda_known_op ops[LS_CUDA_KERNEL_SLOTS];
    ls_cuda_kernel kernels[LS_CUDA_KERNEL_SLOTS];
    const void *images[LS_CUDA_MAX_IMAGES];
    ls_cu_module modules[LS_CUDA_MAX_IMAGES];
    ls_cuda_batch batch;
    ls_cuda_graph graphs[LS_CUDA_GRAPHS];
    uint64_t batches, replays;

    ls_cuda_staging staging;
    ls_cuda_scratch_stack scratch;
};

typedef struct ls_cuda_buffer {
    ls_buffer base;
    ls_cuda_device *owner;
    ls_cu_address address;
    size_t bytes;
} ls_cuda_buffer;

/* Calls the driver, and returns from the calling function if that fails. */
#define LS_CU_TRY(device, call) LS_TRY(ls_cuda_check(device, (device)->driver.call))
LS_NODISCARD ls_status ls_cuda_check(const ls_cuda_device *device, ls_cu_result result);

static inline void *ls_cuda_pointer(ls_cu_address address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static inline void *ls_cuda_address(ls_operand operand) {
    return operand.buffer ? ls_cuda_pointer(((ls_cuda_buffer *)operand.buffer)->address + operand.offset)
                          : NULL;
}

/* Loads the driver, and takes the GPU's context. On failure there is nothing to undo. */
LS_NODISCARD ls_status ls_cuda_connect(ls_cuda_device *device);

/* These all need the device's lock, and its context to be current. */

LS_NODISCARD ls_status ls_cuda_launch(ls_cuda_device *device, const ls_launch *launch);

/* Passes `status` on and, if it is the first failure, makes every later call repeat it. */
ls_status ls_cuda_keep_failure(ls_cuda_device *device, ls_status status);

/* Hands the batch to the driver. The second also waits for it. */
LS_NODISCARD ls_status ls_cuda_submit(ls_cuda_device *device);
LS_NODISCARD ls_status ls_cuda_finish(ls_cuda_device *device);
void ls_cuda_release_queue(ls_cuda_device *device);

LS_NODISCARD ls_status ls_cuda_allocate(ls_cuda_device *device, ls_cu_address *address, size_t bytes);
LS_NODISCARD ls_status ls_cuda_upload(ls_cuda_device *device, void *to, const void *data, size_t bytes);
LS_NODISCARD ls_status ls_cuda_download(ls_cuda_device *device, void *data, const void *from, size_t bytes);
LS_NODISCARD ls_status ls_cuda_open_staging(ls_cuda_device *device);
void ls_cuda_release_staging(ls_cuda_device *device);

/* Between launches. If the scratch has come to lie in several blocks, it waits and frees them. */
LS_NODISCARD ls_status ls_cuda_empty_scratch(ls_cuda_device *device);
/* Nothing may be running. */
void ls_cuda_release_scratch(ls_cuda_device *device);

#endif
