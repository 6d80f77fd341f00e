/* An emulated GPU: its memory, and the work that waits on its streams. All of it is under one lock. */
#ifndef LS_DEVICE_CUDA_EMULATOR_GPU_H
#define LS_DEVICE_CUDA_EMULATOR_GPU_H

#include "device/cuda/driver.h"
#include "device/cuda/emulator/block.h"

typedef struct ls_emulated_allocation {
    char *start;
    size_t bytes;
    struct ls_emulated_allocation *next;
} ls_emulated_allocation;

/* Its memory is one range of addresses, which can be touched only while its own work runs. */
typedef struct CUctx_st {
    size_t users;
    char *memory;
    size_t capacity, used, reach;        /* `reach` is the end of the furthest allocation */
    ls_emulated_allocation *allocations; /* in order */
    ls_cu_result failure;                /* which lasts, as a GPU's does */
    uint64_t random;
} ls_emulated_gpu;

void *ls_emulated_allocate(ls_emulated_gpu *gpu, size_t bytes);
bool ls_emulated_release(ls_emulated_gpu *gpu, const void *start);
bool ls_emulated_holds(const ls_emulated_gpu *gpu, const void *start, size_t bytes);
void ls_emulated_expose(const ls_emulated_gpu *gpu, bool exposed);
void ls_emulated_fill(char *start, unsigned char value, size_t bytes);

typedef enum ls_emulated_kind {
    LS_EMULATED_KERNEL,
    LS_EMULATED_COPY,
    LS_EMULATED_FILL,
    LS_EMULATED_WAIT
} ls_emulated_kind;

/* A point in a stream. */
typedef struct CUevent_st {
    ls_cu_stream stream; /* NULL if it has not been recorded */
    uint64_t count;      /* of the work before it */
} ls_emulated_event;

typedef struct ls_emulated_work {
    ls_emulated_kind kind;
    ls_emulated_launch launch; /* it owns the arguments */
    void *to;
    const void *from;
    const ls_emulated_gpu *source; /* of a copy from another GPU */
    size_t bytes;
    unsigned char value;
    ls_emulated_event after;
    struct ls_emulated_work *next;
} ls_emulated_work;

/* Work runs only once something waits for it, so a wait that is missing gives wrong results. */
typedef struct CUstream_st {
    ls_emulated_gpu *gpu;
    ls_emulated_work *first, *last;
    uint64_t queued, done;
} ls_emulated_stream;

/* Copies `work`, and a launch's arguments. */
ls_cu_result ls_emulated_queue(ls_emulated_stream *stream, ls_emulated_work work);
ls_cu_result ls_emulated_reach(ls_emulated_event event);

/* Records why a call failed, for cuGetErrorString(). */
ls_cu_result ls_emulated_refuse(ls_cu_result result, const char *why);

#endif
