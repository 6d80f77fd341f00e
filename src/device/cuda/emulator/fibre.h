/* Stacks that take turns on one thread. AddressSanitizer is told of every switch. */
#ifndef LS_DEVICE_CUDA_EMULATOR_FIBRE_H
#define LS_DEVICE_CUDA_EMULATOR_FIBRE_H

#include <stdbool.h>
#include <stddef.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LS_ADDRESS_SANITIZER
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define LS_ADDRESS_SANITIZER
#endif

#if !defined(__x86_64__)
#include <ucontext.h>
#endif

/* A zeroed one stands for the thread's own stack. */
typedef struct ls_fibre {
#if defined(__x86_64__)
    void *top;
#else
    ucontext_t context;
#endif
    const void *stack;
    size_t stack_bytes;
} ls_fibre;

/* The next switch to it calls `entry`, which first calls ls_fibre_begin() and never returns. A fibre can be
 * started afresh, and keeps its stack for good. `number` staggers the stacks among the cache's sets. */
bool ls_fibre_start(ls_fibre *fibre, void (*entry)(void), size_t number);
void ls_fibre_begin(void);
void ls_fibre_switch(ls_fibre *from, ls_fibre *to);

#endif
