/* What kernels (the .cu files) are written in: the C that is also C++, and the calls below. nvcc compiles it
 * for a GPU, and the C compiler for the emulator. Include this first. */
#ifndef LS_DEVICE_CUDA_DIALECT_H
#define LS_DEVICE_CUDA_DIALECT_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    LS_WARP = 32
};

#define LS_WHOLE_WARP 0xFFFFFFFFU

/* Both headers define:
 *
 *   LS_KERNEL(name, type, threads) {...}   a kernel of at most `threads` a block, which sees `const type *a`
 *   LS_RESIDENT_KERNEL(name, type, threads, blocks)   the same, in few enough registers for `blocks` an SM
 *   LS_DEVICE                              a function that kernels inline
 *   LS_UNROLLED, LS_ROLLED                 before a loop
 *
 *   ls_thread(), ls_threads()              within the block, which has one dimension
 *   ls_block_x(), _y(), _z(), ls_blocks_x(), _y(), _z()
 *   ls_shared()                            the block's shared memory, aligned to 16 bytes
 *   ls_barrier()                           every thread of the block must reach the same one
 *
 *   ls_shuffle_bits(mask, bits, lane)      the value that a lane of this warp passes
 *   ls_ballot(mask, condition)             in both, `mask` names the lanes that take part
 *
 *   ls_atomic_add(int32_t *), ls_atomic_max(uint32_t *)   return the old value
 *   ls_atomic_add_64(int64_t *)            wraps around
 *
 *   ls_float4 {x, y, z, w}, ls_load4(p), ls_store4(p, value)   p is aligned to 16 bytes
 *   ls_copy_async(shared, global, bytes, present)   4 or 16 aligned bytes, or zeros unless `present`
 *   ls_commit_copies(), ls_await_copies(n) closes a group of them; waits for all but this thread's last n
 *   ls_dot4(a, b, sum)                     sum plus a's four signed bytes times b's unsigned ones; it wraps
 *   ls_nearest_integer(x)                  an int64_t, ties to even; anything if x is out of its range
 *   ls_from_half(bits)                     ls_from_f16() in one instruction, but for a NaN's payload
 *   ls_afresh(x)                           the unsigned x, but nothing made of it is hoisted out of a loop
 *
 * Of libm, only fmaf, fma, sqrtf, sqrt, fabsf, copysignf and rintf are exact on both. */
#if defined(__CUDACC__)
#include "device/cuda/module/intrinsics.h"
#else
#include "device/cuda/emulator/intrinsics.h"
#endif

#define LS_KERNEL(name, type, threads) LS_RESIDENT_KERNEL(name, type, threads, 1)

#include "core/memory.h"
#include "kernels/exact.h"

LS_DEVICE unsigned ls_lane(void) {
    return ls_thread() % LS_WARP;
}

/* The mask of the 16 lanes that this thread is one of. */
LS_DEVICE uint32_t ls_half_warp(void) {
    return 0xFFFFU << (ls_thread() & 16);
}

/* Among all the threads along x. */
LS_DEVICE size_t ls_grid_thread(void) {
    return (size_t)ls_block_x() * ls_threads() + ls_thread();
}

LS_DEVICE size_t ls_grid_threads(void) {
    return (size_t)ls_blocks_x() * ls_threads();
}

LS_DEVICE float ls_shuffle(uint32_t mask, float value, unsigned lane) {
    return ls_float_from_bits(ls_shuffle_bits(mask, ls_float_bits(value), lane));
}

LS_DEVICE float ls_shuffle_xor(uint32_t mask, float value, unsigned distance) {
    return ls_shuffle(mask, value, ls_lane() ^ distance);
}

#endif
