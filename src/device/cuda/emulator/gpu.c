#include "device/cuda/emulator/gpu.h"

#include "device/cuda/emulator/fibre.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(LS_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

#define ADDRESS_BYTES ((size_t)64 << 30)

enum {
    PAGE = 64 << 10,          /* whole pages, whatever their size */
    SPOILT_BYTES = 256 << 10, /* of a new allocation */
    EAGER_COPIES = 8 /* one in this many runs at once, which shows a place that is reused too early */
};

/* With a gap after it, which is poisoned. */
static size_t footprint(size_t bytes) {
    return (bytes + PAGE - 1) / PAGE * PAGE + PAGE;
}

void ls_emulated_expose(const ls_emulated_gpu *gpu, bool exposed) {
    mprotect(gpu->memory, gpu->reach, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void ls_emulated_fill(char *start, unsigned char value, size_t bytes) {
    size_t untouched = value == 0 && (uintptr_t)start % PAGE == 0 ? bytes / PAGE * PAGE : 0;
    madvise(start, untouched, MADV_DONTNEED);
    memset(start + untouched, value, bytes - untouched);
}

void *ls_emulated_allocate(ls_emulated_gpu *gpu, size_t bytes) {
    if (!gpu->memory) {
        char *memory =
            mmap(NULL, ADDRESS_BYTES + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
            return NULL;
        gpu->memory = memory + (PAGE - (uintptr_t)memory % PAGE);
    }
    if (gpu->used > gpu->capacity || bytes > gpu->capacity - gpu->used)
        return NULL;
    char *start = gpu->memory;
    ls_emulated_allocation **link = &gpu->allocations;
    for (; *link && (size_t)((*link)->start - start) < footprint(bytes); link = &(*link)->next)
        start = (*link)->start + footprint((*link)->bytes);
    size_t end = (size_t)(start - gpu->memory) + footprint(bytes);
    ls_emulated_allocation *allocation = end <= ADDRESS_BYTES ? malloc(sizeof *allocation) : NULL;
    if (!allocation)
        return NULL;
    *allocation = (ls_emulated_allocation){start, bytes, *link};
    *link = allocation;
    gpu->used += bytes;
    gpu->reach = end > gpu->reach ? end : gpu->reach;
    ASAN_POISON_MEMORY_REGION(start + bytes, footprint(bytes) - bytes);
    size_t spoilt = bytes < SPOILT_BYTES ? bytes : SPOILT_BYTES;
    mprotect(start, spoilt, PROT_READ | PROT_WRITE);
    memset(start, 0xFF, spoilt);
    mprotect(start, spoilt, PROT_NONE);
    return start;
}

bool ls_emulated_release(ls_emulated_gpu *gpu, const void *start) {
    ls_emulated_allocation **link = &gpu->allocations;
    while (*link && (*link)->start != start)
        link = &(*link)->next;
    ls_emulated_allocation *allocation = *link;
    if (!allocation)
        return false;
    ASAN_UNPOISON_MEMORY_REGION(allocation->start + allocation->bytes,
                                footprint(allocation->bytes) - allocation->bytes);
    madvise(allocation->start, footprint(allocation->bytes), MADV_DONTNEED);
    gpu->used -= allocation->bytes;
    *link = allocation->next;
    free(allocation);
    return true;
}

bool ls_emulated_holds(const ls_emulated_gpu *gpu, const void *start, size_t bytes) {
    for (const ls_emulated_allocation *a = gpu->allocations; a; a = a->next)
        if ((uintptr_t)start >= (uintptr_t)a->start &&
            (uintptr_t)start + bytes <= (uintptr_t)a->start + a->bytes)
            return true;
    return false;
}

static void run_until(ls_emulated_event event);

static void run_work(ls_emulated_gpu *gpu, const ls_emulated_work *work) {
    const char *fault = NULL;
    if (work->source)
        ls_emulated_expose(work->source, true);
    if (work->kind == LS_EMULATED_KERNEL)
        fault = ls_emulated_run(&work->launch, ls_emulated_random(&gpu->random));
    else if (work->kind == LS_EMULATED_COPY)
        memcpy(work->to, work->from, work->bytes);
    else if (work->kind == LS_EMULATED_FILL)
        ls_emulated_fill(work->to, work->value, work->bytes);
    else
        run_until(work->after);
    if (work->source)
        ls_emulated_expose(work->source, false);
    if (fault)
        gpu->failure = ls_emulated_refuse(LS_CUDA_ERROR_LAUNCH_FAILED, fault);
}

static void run_until(ls_emulated_event event) {
    ls_emulated_stream *stream = event.stream;
    while (stream && stream->done < event.count) {
        ls_emulated_work *work = stream->first;
        stream->first = work->next;
        stream->done++;
        if (!stream->gpu->failure)
            run_work(stream->gpu, work);
        free(work->launch.arguments);
        free(work);
    }
}

ls_cu_result ls_emulated_reach(ls_emulated_event event) {
    if (!event.stream)
        return LS_CUDA_SUCCESS;
    ls_emulated_gpu *gpu = event.stream->gpu;
    if (event.stream->done < event.count) {
        ls_emulated_expose(gpu, true);
        run_until(event);
        ls_emulated_expose(gpu, false);
    }
    return gpu->failure;
}

ls_cu_result ls_emulated_queue(ls_emulated_stream *stream, ls_emulated_work work) {
    size_t argument_bytes = work.launch.kernel ? work.launch.kernel->argument_bytes : 0;
    ls_emulated_work *queued = malloc(sizeof *queued);
    void *arguments = argument_bytes ? malloc(argument_bytes) : NULL;
    if (!queued || (argument_bytes && !arguments)) {
        free(queued);
        free(arguments);
        return LS_CUDA_ERROR_OUT_OF_MEMORY;
    }
    *queued = work;
    queued->launch.arguments = arguments ? memcpy(arguments, work.launch.arguments, argument_bytes) : NULL;
    *(stream->first ? &stream->last->next : &stream->first) = queued;
    stream->last = queued;
    stream->queued++;
    if (work.kind == LS_EMULATED_COPY && ls_emulated_random(&stream->gpu->random) % EAGER_COPIES == 0)
        return ls_emulated_reach((ls_emulated_event){stream, stream->queued});
    return stream->gpu->failure;
}
