/* The dialect on the host. A block's threads are fibres, and one runs at a time. */
#ifndef LS_DEVICE_CUDA_EMULATOR_INTRINSICS_H
#define LS_DEVICE_CUDA_EMULATOR_INTRINSICS_H

#include "device/cuda/emulator/block.h"
#include "kernels/narrow.h"

#define LS_DEVICE static inline
#define LS_UNROLLED
#define LS_ROLLED

/* The linker gathers the kernels' descriptions in one section. */
#define LS_RESIDENT_KERNEL(name, type, threads, blocks)                                                      \
    static void name##_body(const type *a);                                                                  \
    static void name##_entry(const void *a) {                                                                \
        name##_body(a);                                                                                      \
    }                                                                                                        \
    const ls_emulated_kernel ls_kernel_##name = {#name, name##_entry, sizeof(type), threads};                \
    static const ls_emulated_kernel *const name##_listed __attribute__((used, section("ls_kernels"))) =      \
        &ls_kernel_##name;                                                                                   \
    static void name##_body(const type *a)

#define ls_thread() (+ls_emulated.thread)
#define ls_threads() (+ls_emulated.threads)
#define ls_block_x() (+ls_emulated.block[0])
#define ls_block_y() (+ls_emulated.block[1])
#define ls_block_z() (+ls_emulated.block[2])
#define ls_blocks_x() (+ls_emulated.blocks[0])
#define ls_blocks_y() (+ls_emulated.blocks[1])
#define ls_blocks_z() (+ls_emulated.blocks[2])
#define ls_shared() ((void *)ls_emulated.shared)
#define ls_barrier() ls_emulated_barrier(__LINE__)
#define ls_ballot ls_emulated_ballot
#define ls_shuffle_bits ls_emulated_shuffle
#define ls_copy_async ls_emulated_copy
#define ls_from_half ls_from_f16
#define ls_afresh(x) (x)
#define ls_commit_copies ls_emulated_commit
#define ls_await_copies ls_emulated_await

typedef struct ls_float4 {
    _Alignas(16) float x;
    float y, z, w;
} ls_float4;

LS_DEVICE int32_t ls_atomic_add(int32_t *word, int32_t term) {
    int32_t old = *word;
    *word = (int32_t)((uint32_t)old + (uint32_t)term);
    return old;
}

LS_DEVICE uint32_t ls_atomic_max(uint32_t *word, uint32_t value) {
    uint32_t old = *word;
    *word = value > old ? value : old;
    return old;
}

LS_DEVICE void ls_atomic_add_64(int64_t *word, int64_t term) {
    *word = (int64_t)((uint64_t)*word + (uint64_t)term);
}

LS_DEVICE ls_float4 ls_load4(const float *p) {
    if ((uintptr_t)p % sizeof(ls_float4))
        ls_emulated_fault("a misaligned load");
    ls_float4 value;
    memcpy(&value, p, sizeof value);
    return value;
}

LS_DEVICE void ls_store4(float *p, ls_float4 value) {
    if ((uintptr_t)p % sizeof(ls_float4))
        ls_emulated_fault("a misaligned store");
    memcpy(p, &value, sizeof value);
}

LS_DEVICE uint32_t ls_dot4(uint32_t a, uint32_t b, uint32_t sum) {
    for (unsigned shift = 0; shift < 32; shift += 8)
        sum += (uint32_t)((int8_t)(a >> shift) * (uint8_t)(b >> shift));
    return sum;
}

LS_DEVICE int64_t ls_nearest_integer(float x) {
    return fabsf(x) < 0x1p63F ? (int64_t)rintf(x) : INT64_MIN;
}

#endif
