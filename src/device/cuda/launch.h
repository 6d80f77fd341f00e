/* How an op runs on a CUDA device: its launcher, which is host code, queues kernels by name. */
#ifndef LS_DEVICE_CUDA_LAUNCH_H
#define LS_DEVICE_CUDA_LAUNCH_H

#include "device/device.h"

typedef struct ls_cuda_device ls_cuda_device;

/* One stage of a launch. Its pointers are the device's addresses, which the host cannot follow. */
typedef struct ls_cuda_call {
    ls_cuda_device *device;
    const ls_node *node;
    const ls_pass *pass;     /* in host memory; NULL for most ops that change state */
    const int32_t *offsets;  /* as in ls_host */
    void *in[LS_MAX_INPUTS]; /* NULL if absent */
    void *out;               /* scratch, if the result is local to the launch */

    /* The later stages of a fused launch are call[1] to call[following]. A launcher may run the first few of
     * them too, and then sets `absorbed`. It need not write a result that only those read. */
    size_t following, absorbed;
    size_t last_reader; /* of a local result, in stages from this one; SIZE_MAX if it is stored */
} ls_cuda_call;

typedef struct ls_cuda_op {
    const char *name; /* the ls_op's */
    ls_status (*launch)(ls_cuda_call *call);
} ls_cuda_op;

/* The products, sums and optimizers, and all the others. Each ends with a NULL name. */
extern const ls_cuda_op ls_cuda_core_ops[], ls_cuda_ops[];

/* A y or z of 0 means 1, and is at most LS_CUDA_MAX_GRID_SIDE. With an x of 0 nothing runs. */
typedef struct ls_cuda_shape {
    size_t x, y, z; /* blocks */
    size_t threads, shared_bytes;
} ls_cuda_shape;

enum {
    LS_CUDA_MAX_GRID_SIDE = 65535,
    LS_CUDA_MAX_ARGUMENT_BYTES = 4096,
    LS_CUDA_MAX_SHARED_BYTES = 99 << 10, /* what every GPU from sm_80 on gives a block */
    LS_CUDA_THREADS = 256                /* a block's, unless a kernel has reason to differ */
};

/* Queues a kernel. `kernel` is a string literal, and `arguments` the struct that it takes, which is copied.
 */
#define LS_CUDA_RUN(call, kernel, shape, arguments)                                                          \
    ls_cuda_run((call)->device, kernel, shape, &(arguments), sizeof(arguments))
LS_NODISCARD ls_status ls_cuda_run(ls_cuda_device *device, const char *kernel, ls_cuda_shape shape,
                                   const void *arguments, size_t bytes);

/* Sets the pointer that `address` points to. The memory is aligned to 256 bytes, is not initialised, and
 * lasts until the launcher returns. */
LS_NODISCARD ls_status ls_cuda_scratch(ls_cuda_device *device, void *address, size_t bytes);
/* Rewinding lets later kernels have the scratch that was taken since the mark. */
size_t ls_cuda_scratch_mark(const ls_cuda_device *device);
void ls_cuda_rewind_scratch(ls_cuda_device *device, size_t mark);

LS_NODISCARD ls_status ls_cuda_clear(ls_cuda_device *device, void *address, size_t bytes);
LS_NODISCARD ls_status ls_cuda_copy(ls_cuda_device *device, void *to, const void *from, size_t bytes);

size_t ls_cuda_processors(const ls_cuda_device *device);

/* At least a thread for each of `count` items. */
static inline ls_cuda_shape ls_cuda_thread_each(size_t count) {
    return (ls_cuda_shape){.x = ls_ceil_div(count, LS_CUDA_THREADS), .threads = LS_CUDA_THREADS};
}

/* Where each sample's rows start; NULL unless they are tokens of either kind. */
static inline const int32_t *ls_cuda_offsets(const ls_cuda_call *call, ls_rows rows) {
    return rows == LS_ROWS_TOKEN    ? call->offsets
           : rows == LS_ROWS_SOURCE ? call->offsets + call->pass->samples + 1
                                    : NULL;
}

#endif
