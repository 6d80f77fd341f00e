/* The part of NVIDIA's driver API that the device uses, declared here so that the library needs no toolkit.
 * module/module.c holds these declarations against cuda.h, and the emulator implements the same calls. */
#ifndef LS_DEVICE_CUDA_DRIVER_H
#define LS_DEVICE_CUDA_DRIVER_H

#include <stddef.h>

typedef unsigned ls_cu_result;
typedef unsigned long long ls_cu_address;
typedef struct CUctx_st *ls_cu_context;
typedef struct CUmod_st *ls_cu_module;
typedef struct CUfunc_st *ls_cu_function;
typedef struct CUstream_st *ls_cu_stream;
typedef struct CUevent_st *ls_cu_event;
typedef struct CUgraph_st *ls_cu_graph;
typedef struct CUgraphNode_st *ls_cu_node;
typedef struct CUgraphExec_st *ls_cu_replay;
typedef struct CUDA_KERNEL_NODE_PARAMS_v2_st ls_cu_kernel_node;

#if !defined(CUDA_VERSION)
struct CUDA_KERNEL_NODE_PARAMS_v2_st {
#else
struct ls_cu_declared_kernel_node {
#endif
    ls_cu_function func;
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void **kernelParams, **extra;
    struct CUkern_st *kern;
    ls_cu_context ctx;
};

/* Each is cuda.h's name after LS_. */
#define LS_CU_CONSTANTS(X)                                                                                   \
    X(CUDA_SUCCESS, 0)                                                                                       \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                           \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                           \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                             \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                                       \
    X(CUDA_ERROR_NOT_FOUND, 500)                                                                             \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                                                                         \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                          \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                      \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                    \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                             \
    X(CU_EVENT_DISABLE_TIMING, 2)

#define LS_CU_CONSTANT(name, value) LS_##name = (value),
enum {
    LS_CU_CONSTANTS(LS_CU_CONSTANT)
};

/* Our name, the driver's, and the parameters. */
#define LS_CU_CALLS(X)                                                                                       \
    X(init, cuInit, unsigned flags)                                                                          \
    X(version, cuDriverGetVersion, int *version)                                                             \
    X(describe, cuGetErrorString, ls_cu_result result, const char **text)                                    \
    X(device_count, cuDeviceGetCount, int *count)                                                            \
    X(device_get, cuDeviceGet, int *device, int number)                                                      \
    X(device_name, cuDeviceGetName, char *name, int size, int device)                                        \
    X(device_attribute, cuDeviceGetAttribute, int *value, unsigned attribute, int device)                    \
    X(context_retain, cuDevicePrimaryCtxRetain, ls_cu_context *context, int device)                          \
    X(context_release, cuDevicePrimaryCtxRelease, int device)                                                \
    X(context_push, cuCtxPushCurrent, ls_cu_context context)                                                 \
    X(context_pop, cuCtxPopCurrent, ls_cu_context *context)                                                  \
    X(memory_left, cuMemGetInfo, size_t *left, size_t *total)                                                \
    X(allocate, cuMemAlloc, ls_cu_address *address, size_t bytes)                                            \
    X(release, cuMemFree, ls_cu_address address)                                                             \
    X(allocate_pinned, cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)                          \
    X(release_pinned, cuMemFreeHost, void *memory)                                                           \
    X(upload, cuMemcpyHtoDAsync, ls_cu_address to, const void *from, size_t bytes, ls_cu_stream stream)      \
    X(download, cuMemcpyDtoHAsync, void *to, ls_cu_address from, size_t bytes, ls_cu_stream stream)          \
    X(copy_across, cuMemcpyPeerAsync, ls_cu_address to, ls_cu_context to_context, ls_cu_address from,        \
      ls_cu_context from_context, size_t bytes, ls_cu_stream stream)                                         \
    X(fill, cuMemsetD8Async, ls_cu_address at, unsigned char value, size_t bytes, ls_cu_stream stream)       \
    X(stream_create, cuStreamCreate, ls_cu_stream *stream, unsigned flags)                                   \
    X(stream_destroy, cuStreamDestroy, ls_cu_stream stream)                                                  \
    X(stream_finish, cuStreamSynchronize, ls_cu_stream stream)                                               \
    X(stream_wait, cuStreamWaitEvent, ls_cu_stream stream, ls_cu_event event, unsigned flags)                \
    X(event_create, cuEventCreate, ls_cu_event *event, unsigned flags)                                       \
    X(event_destroy, cuEventDestroy, ls_cu_event event)                                                      \
    X(event_record, cuEventRecord, ls_cu_event event, ls_cu_stream stream)                                   \
    X(event_finish, cuEventSynchronize, ls_cu_event event)                                                   \
    X(module_load, cuModuleLoadData, ls_cu_module *module, const void *image)                                \
    X(module_unload, cuModuleUnload, ls_cu_module module)                                                    \
    X(function_get, cuModuleGetFunction, ls_cu_function *function, ls_cu_module module, const char *name)    \
    X(function_set, cuFuncSetAttribute, ls_cu_function function, unsigned attribute, int value)              \
    X(launch, cuLaunchKernel, ls_cu_function function, unsigned x, unsigned y, unsigned z,                   \
      unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,                     \
      ls_cu_stream stream, void **arguments, void **extra)                                                   \
    X(graph_create, cuGraphCreate, ls_cu_graph *graph, unsigned flags)                                       \
    X(graph_destroy, cuGraphDestroy, ls_cu_graph graph)                                                      \
    X(graph_add, cuGraphAddKernelNode, ls_cu_node *node, ls_cu_graph graph, const ls_cu_node *after,         \
      size_t count, const ls_cu_kernel_node *kernel)                                                         \
    X(replay_create, cuGraphInstantiateWithFlags, ls_cu_replay *replay, ls_cu_graph graph,                   \
      unsigned long long flags)                                                                              \
    X(replay_destroy, cuGraphExecDestroy, ls_cu_replay replay)                                               \
    X(replay_amend, cuGraphExecKernelNodeSetParams, ls_cu_replay replay, ls_cu_node node,                    \
      const ls_cu_kernel_node *kernel)                                                                       \
    X(replay, cuGraphLaunch, ls_cu_replay replay, ls_cu_stream stream)

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument
#define LS_CU_FIELD(name, symbol, ...) ls_cu_result (*name)(__VA_ARGS__);
// NOLINTEND(bugprone-macro-parentheses)

typedef struct ls_cuda_driver {
    LS_CU_CALLS(LS_CU_FIELD)
    int oldest_version; /* that can load the kernels */
    /* The compiled code that holds a kernel; NULL if none does. */
    const void *(*image_of)(const char *kernel);
} ls_cuda_driver;

/* What a module exports as ls_cuda_open. Returns NULL, or why it cannot. `version` is the caller's
 * ls_version(), which must be the module's. */
typedef const char *ls_cuda_open_function(ls_cuda_driver *driver, const char *version);

#endif
