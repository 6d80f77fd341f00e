/* Running a kernel's blocks on the host. Like the driver that it stands in for, the emulator has global
 * state; its lock lets one kernel run at a time. */
#ifndef LS_DEVICE_CUDA_EMULATOR_BLOCK_H
#define LS_DEVICE_CUDA_EMULATOR_BLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ls_emulated_kernel {
    const char *name;
    void (*entry)(const void *arguments);
    size_t argument_bytes;
    unsigned max_threads;
} ls_emulated_kernel;

typedef struct ls_emulated_launch {
    const ls_emulated_kernel *kernel;
    unsigned blocks[3], threads, shared_bytes;
    void *arguments;
} ls_emulated_launch;

/* The thread that is running. */
typedef struct ls_emulated_thread {
    unsigned thread, threads, block[3], blocks[3];
    char *shared;
} ls_emulated_thread;

extern __attribute__((visibility("hidden"))) ls_emulated_thread ls_emulated;

/* Returns NULL, or what the kernel did wrong. `seed` picks the order of its blocks and threads. */
const char *ls_emulated_run(const ls_emulated_launch *launch, uint64_t seed);

/* For kernels, by way of the dialect. A fault ends the launch, and does not return. */
void ls_emulated_fault(const char *what);
void ls_emulated_barrier(unsigned line);
uint32_t ls_emulated_shuffle(uint32_t mask, uint32_t bits, unsigned lane);
uint32_t ls_emulated_ballot(uint32_t mask, bool condition);
void ls_emulated_copy(void *shared, const void *global, unsigned bytes, bool present);
void ls_emulated_commit(void);
void ls_emulated_await(unsigned pending);

/* SplitMix64. */
static inline uint64_t ls_emulated_random(uint64_t *state) {
    uint64_t x = *state += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

#endif
