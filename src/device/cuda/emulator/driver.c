/* liblockstep-cuda-emulator.so: the driver's calls, on the host. It refuses what NVIDIA's driver would.
 * docs/cuda.md lists its settings. */
#include "device/cuda/emulator/gpu.h"

#include <lockstep/base.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_GPUS = 8,
    MAX_CONTEXT_DEPTH = 8,
    MAX_GRAPH_NODES = 1024,
    PROCESSORS = 4,
    DRIVER_VERSION = 13000,
    DEFAULT_SHARED_BYTES = 48 << 10,
    MAX_SHARED_BYTES = 99 << 10,
    MAX_GRID_SIDE = 65535
};

struct CUfunc_st {
    const ls_emulated_kernel *kernel;
    ls_emulated_gpu *gpu;
    unsigned shared_bytes;
};

struct CUmod_st {
    size_t count;
    struct CUfunc_st functions[];
};

struct CUgraphNode_st {
    size_t index;
};

/* Only chains are emulated. */
struct CUgraph_st {
    size_t count;
    struct CUgraphNode_st nodes[MAX_GRAPH_NODES];
    ls_emulated_launch launches[MAX_GRAPH_NODES];
};

struct CUgraphExec_st {
    struct CUgraph_st copy;
};

extern const ls_emulated_kernel *const first_kernel[] __asm__("__start_ls_kernels");
extern const ls_emulated_kernel *const end_of_kernels[] __asm__("__stop_ls_kernels");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ls_emulated_gpu gpus[MAX_GPUS];
static char reason[256];
static _Thread_local ls_emulated_gpu *contexts[MAX_CONTEXT_DEPTH + 1];
static _Thread_local size_t depth;

ls_cu_result ls_emulated_refuse(ls_cu_result result, const char *why) {
    snprintf(reason, sizeof reason, "%s", why);
    return result;
}

static void unlock(const int *held) {
    (void)held;
    pthread_mutex_unlock(&lock);
}

#define REQUIRE(condition)                                                                                   \
    if (!(condition))                                                                                        \
    return ls_emulated_refuse(LS_CUDA_ERROR_INVALID_VALUE, "the driver needs: " #condition)

/* These begin a call. The second is for one that needs a context, which it names `gpu`. */
#define LOCK __attribute__((cleanup(unlock), unused)) int held = pthread_mutex_lock(&lock)
#define ENTER                                                                                                \
    LOCK;                                                                                                    \
    ls_emulated_gpu *gpu = contexts[depth];                                                                  \
    if (!gpu || !gpu->users)                                                                                 \
    return ls_emulated_refuse(LS_CUDA_ERROR_INVALID_CONTEXT, "no context is current")

static unsigned long long setting(const char *name, unsigned long long otherwise) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static ls_cu_result made(const void *object) {
    return object ? LS_CUDA_SUCCESS : ls_emulated_refuse(LS_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
}

static void *pointer(ls_cu_address address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static ls_cu_result emulate_device_count(int *count) {
    unsigned long long wanted = setting("LOCKSTEP_EMULATED_GPUS", 2);
    *count = wanted < MAX_GPUS ? (int)wanted : MAX_GPUS;
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_init(unsigned flags) {
    LOCK;
    REQUIRE(flags == 0);
    int count;
    emulate_device_count(&count);
    return count ? LS_CUDA_SUCCESS : ls_emulated_refuse(LS_CUDA_ERROR_NO_DEVICE, "no device is emulated");
}

static ls_cu_result emulate_version(int *version) {
    *version = DRIVER_VERSION;
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_describe(ls_cu_result result, const char **text) {
    *text = result ? reason : "no error";
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_device_get(int *device, int number) {
    LOCK;
    REQUIRE(number >= 0 && number < MAX_GPUS);
    *device = number;
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_device_name(char *name, int size, int device) {
    (void)device;
    snprintf(name, (size_t)size, "emulated on the host");
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_device_attribute(int *value, unsigned attribute, int device) {
    (void)device;
    *value = attribute == LS_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
                 ? (int)setting("LOCKSTEP_EMULATED_PROCESSORS", PROCESSORS)
                 : 8;
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_context_retain(ls_cu_context *context, int device) {
    LOCK;
    ls_emulated_gpu *gpu = *context = &gpus[device];
    if (gpu->users++ == 0) {
        gpu->capacity = setting("LOCKSTEP_EMULATED_MIB", 16 << 10) << 20;
        gpu->random += setting("LOCKSTEP_EMULATED_SEED", 0);
        gpu->failure = LS_CUDA_SUCCESS;
    }
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_context_release(int device) {
    LOCK;
    ls_emulated_gpu *gpu = &gpus[device];
    REQUIRE(gpu->users > 0);
    if (--gpu->users == 0) {
        gpu->allocations = NULL; /* so that LeakSanitizer reports those that were not freed */
        gpu->used = 0;
    }
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_context_push(ls_cu_context context) {
    LOCK;
    REQUIRE(context && depth < MAX_CONTEXT_DEPTH);
    contexts[++depth] = context;
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_context_pop(ls_cu_context *context) {
    ENTER;
    *context = contexts[depth--];
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_memory_left(size_t *left, size_t *total) {
    ENTER;
    *left = gpu->capacity - gpu->used;
    *total = gpu->capacity;
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_allocate(ls_cu_address *address, size_t bytes) {
    ENTER;
    REQUIRE(bytes > 0);
    void *start = ls_emulated_allocate(gpu, bytes);
    *address = (uintptr_t)start;
    return made(start);
}

static ls_cu_result emulate_release(ls_cu_address address) {
    ENTER;
    REQUIRE(ls_emulated_release(gpu, pointer(address)));
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_allocate_pinned(void **memory, size_t bytes, unsigned flags) {
    ENTER;
    REQUIRE(flags == 0);
    return made(*memory = malloc(bytes));
}

static ls_cu_result emulate_release_pinned(void *memory) {
    ENTER;
    free(memory);
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_upload(ls_cu_address to, const void *from, size_t bytes, ls_cu_stream stream) {
    ENTER;
    REQUIRE(stream->gpu == gpu && ls_emulated_holds(gpu, pointer(to), bytes));
    return ls_emulated_queue(
        stream,
        (ls_emulated_work){.kind = LS_EMULATED_COPY, .to = pointer(to), .from = from, .bytes = bytes});
}

static ls_cu_result emulate_download(void *to, ls_cu_address from, size_t bytes, ls_cu_stream stream) {
    ENTER;
    REQUIRE(stream->gpu == gpu && ls_emulated_holds(gpu, pointer(from), bytes));
    return ls_emulated_queue(
        stream,
        (ls_emulated_work){.kind = LS_EMULATED_COPY, .to = to, .from = pointer(from), .bytes = bytes});
}

static ls_cu_result emulate_copy_across(ls_cu_address to, ls_cu_context to_context, ls_cu_address from,
                                        ls_cu_context from_context, size_t bytes, ls_cu_stream stream) {
    ENTER;
    REQUIRE(stream->gpu == to_context && ls_emulated_holds(to_context, pointer(to), bytes) &&
            ls_emulated_holds(from_context, pointer(from), bytes));
    return ls_emulated_queue(stream,
                             (ls_emulated_work){.kind = LS_EMULATED_COPY,
                                                .to = pointer(to),
                                                .from = pointer(from),
                                                .source = from_context == to_context ? NULL : from_context,
                                                .bytes = bytes});
}

static ls_cu_result emulate_fill(ls_cu_address at, unsigned char value, size_t bytes, ls_cu_stream stream) {
    ENTER;
    REQUIRE(stream->gpu == gpu && ls_emulated_holds(gpu, pointer(at), bytes));
    return ls_emulated_queue(
        stream,
        (ls_emulated_work){.kind = LS_EMULATED_FILL, .to = pointer(at), .value = value, .bytes = bytes});
}

static ls_cu_result emulate_stream_create(ls_cu_stream *stream, unsigned flags) {
    ENTER;
    REQUIRE(flags == LS_CU_STREAM_NON_BLOCKING);
    *stream = calloc(1, sizeof **stream);
    if (*stream)
        (*stream)->gpu = gpu;
    return made(*stream);
}

static ls_cu_result emulate_stream_finish(ls_cu_stream stream) {
    ENTER;
    return ls_emulated_reach((ls_emulated_event){stream, stream->queued});
}

static ls_cu_result emulate_stream_destroy(ls_cu_stream stream) {
    ls_cu_result result = emulate_stream_finish(stream);
    free(stream);
    return result;
}

static ls_cu_result emulate_stream_wait(ls_cu_stream stream, ls_cu_event event, unsigned flags) {
    ENTER;
    REQUIRE(flags == 0 && (!event->stream || event->stream->gpu == stream->gpu));
    return ls_emulated_queue(stream, (ls_emulated_work){.kind = LS_EMULATED_WAIT, .after = *event});
}

static ls_cu_result emulate_event_create(ls_cu_event *event, unsigned flags) {
    ENTER;
    REQUIRE(flags == LS_CU_EVENT_DISABLE_TIMING);
    return made(*event = calloc(1, sizeof **event));
}

static ls_cu_result emulate_event_destroy(ls_cu_event event) {
    free(event);
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_event_record(ls_cu_event event, ls_cu_stream stream) {
    ENTER;
    *event = (ls_emulated_event){stream, stream->queued};
    return gpu->failure;
}

static ls_cu_result emulate_event_finish(ls_cu_event event) {
    ENTER;
    return ls_emulated_reach(*event);
}

static ls_cu_result emulate_module_load(ls_cu_module *module, const void *image) {
    ENTER;
    REQUIRE(image == first_kernel);
    size_t count = ((uintptr_t)end_of_kernels - (uintptr_t)first_kernel) / sizeof(void *);
    *module = malloc(sizeof **module + count * sizeof(struct CUfunc_st));
    if (*module)
        (*module)->count = count;
    for (size_t i = 0; *module && i < count; i++)
        (*module)->functions[i] = (struct CUfunc_st){first_kernel[i], gpu, DEFAULT_SHARED_BYTES};
    return made(*module);
}

static ls_cu_result emulate_module_unload(ls_cu_module module) {
    ENTER;
    free(module);
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_function_get(ls_cu_function *function, ls_cu_module module, const char *name) {
    ENTER;
    for (*function = module->functions; *function < module->functions + module->count; ++*function)
        if (strcmp((*function)->kernel->name, name) == 0)
            return LS_CUDA_SUCCESS;
    snprintf(reason, sizeof reason, "there is no kernel %s", name);
    return LS_CUDA_ERROR_NOT_FOUND;
}

static ls_cu_result emulate_function_set(ls_cu_function function, unsigned attribute, int value) {
    ENTER;
    REQUIRE(attribute == LS_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= MAX_SHARED_BYTES);
    function->shared_bytes = (unsigned)value;
    return LS_CUDA_SUCCESS;
}

/* The launch borrows the node's arguments. */
static ls_cu_result describe_launch(const ls_emulated_gpu *gpu, const ls_cu_kernel_node *node,
                                    ls_emulated_launch *launch) {
    const ls_emulated_kernel *kernel = node->func->kernel;
    REQUIRE(node->func->gpu == gpu && node->kernelParams && !node->extra);
    if (node->blockDimX - 1 >= kernel->max_threads || node->blockDimY != 1 || node->blockDimZ != 1 ||
        node->gridDimX - 1 >= INT32_MAX || node->gridDimY - 1 >= MAX_GRID_SIDE ||
        node->gridDimZ - 1 >= MAX_GRID_SIDE || node->sharedMemBytes > node->func->shared_bytes) {
        snprintf(reason, sizeof reason, "a launch beyond the limits of kernel %s", kernel->name);
        return LS_CUDA_ERROR_INVALID_VALUE;
    }
    *launch = (ls_emulated_launch){kernel,
                                   {node->gridDimX, node->gridDimY, node->gridDimZ},
                                   node->blockDimX,
                                   node->sharedMemBytes,
                                   node->kernelParams[0]};
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_launch(ls_cu_function function, unsigned x, unsigned y, unsigned z,
                                   unsigned threads_x, unsigned threads_y, unsigned threads_z,
                                   unsigned shared_bytes, ls_cu_stream stream, void **arguments,
                                   void **extra) {
    ENTER;
    REQUIRE(stream->gpu == gpu);
    ls_cu_kernel_node node = {function,     x,         y,     z,    threads_x, threads_y, threads_z,
                              shared_bytes, arguments, extra, NULL, NULL};
    ls_emulated_work work = {.kind = LS_EMULATED_KERNEL};
    ls_cu_result result = describe_launch(gpu, &node, &work.launch);
    return result ? result : ls_emulated_queue(stream, work);
}

/* Replaces a graph's launch with a copy of `launch`. */
static ls_cu_result keep(ls_emulated_launch *kept, ls_emulated_launch launch) {
    void *arguments = malloc(launch.kernel->argument_bytes);
    if (arguments) {
        launch.arguments = memcpy(arguments, launch.arguments, launch.kernel->argument_bytes);
        free(kept->arguments);
        *kept = launch;
    }
    return made(arguments);
}

static ls_cu_result emulate_graph_create(ls_cu_graph *graph, unsigned flags) {
    ENTER;
    REQUIRE(flags == 0);
    return made(*graph = calloc(1, sizeof **graph));
}

static ls_cu_result emulate_graph_destroy(ls_cu_graph graph) {
    for (size_t i = 0; i < graph->count; i++)
        free(graph->launches[i].arguments);
    free(graph);
    return LS_CUDA_SUCCESS;
}

static ls_cu_result emulate_graph_add(ls_cu_node *node, ls_cu_graph graph, const ls_cu_node *after,
                                      size_t count, const ls_cu_kernel_node *kernel) {
    ENTER;
    size_t index = graph->count;
    REQUIRE(index < MAX_GRAPH_NODES && count == (index > 0) &&
            (!count || *after == &graph->nodes[index - 1]));
    ls_emulated_launch launch;
    ls_cu_result result = describe_launch(gpu, kernel, &launch);
    if (result)
        return result;
    *node = &graph->nodes[graph->count++];
    (*node)->index = index;
    return keep(&graph->launches[index], launch);
}

static ls_cu_result emulate_replay_create(ls_cu_replay *replay, ls_cu_graph graph, unsigned long long flags) {
    ENTER;
    REQUIRE(flags == 0);
    ls_cu_result result = made(*replay = calloc(1, sizeof **replay));
    for (size_t i = 0; *replay && !result && i < graph->count; i++)
        result = keep(&(*replay)->copy.launches[(*replay)->copy.count++], graph->launches[i]);
    return result;
}

static ls_cu_result emulate_replay_destroy(ls_cu_replay replay) {
    return emulate_graph_destroy(&replay->copy);
}

static ls_cu_result emulate_replay_amend(ls_cu_replay replay, ls_cu_node node,
                                         const ls_cu_kernel_node *kernel) {
    ENTER;
    ls_emulated_launch launch;
    ls_cu_result result = describe_launch(gpu, kernel, &launch);
    return result ? result : keep(&replay->copy.launches[node->index], launch);
}

static ls_cu_result emulate_replay(ls_cu_replay replay, ls_cu_stream stream) {
    ENTER;
    REQUIRE(stream->gpu == gpu);
    ls_cu_result result = LS_CUDA_SUCCESS;
    for (size_t i = 0; !result && i < replay->copy.count; i++)
        result = ls_emulated_queue(
            stream, (ls_emulated_work){.kind = LS_EMULATED_KERNEL, .launch = replay->copy.launches[i]});
    return result;
}

static const void *image_of(const char *kernel) {
    (void)kernel;
    return first_kernel;
}

LS_API ls_cuda_open_function ls_cuda_open;

#define EMULATE(name, symbol, ...) .name = emulate_##name,

const char *ls_cuda_open(ls_cuda_driver *driver, const char *version) {
    *driver = (ls_cuda_driver){LS_CU_CALLS(EMULATE).oldest_version = DRIVER_VERSION, .image_of = image_of};
    return strcmp(version, LS_VERSION) == 0 ? NULL : "the CUDA emulator belongs to lockstep " LS_VERSION;
}
