/* The dialect on a GPU. */
#ifndef LS_DEVICE_CUDA_MODULE_INTRINSICS_H
#define LS_DEVICE_CUDA_MODULE_INTRINSICS_H

#define LS_DEVICE static __device__ __forceinline__
#define LS_UNROLLED _Pragma("unroll")
#define LS_ROLLED _Pragma("unroll 1")

#define LS_RESIDENT_KERNEL(name, type, threads, blocks)                                                      \
    LS_DEVICE void name##_body(const type *a);                                                               \
    extern "C" __global__ __launch_bounds__(threads, blocks) void name(const __grid_constant__ type a) {     \
        name##_body(&a);                                                                                     \
    }                                                                                                        \
    LS_DEVICE void name##_body(const type *a)

#define ls_thread() threadIdx.x
#define ls_threads() blockDim.x
#define ls_block_x() blockIdx.x
#define ls_block_y() blockIdx.y
#define ls_block_z() blockIdx.z
#define ls_blocks_x() gridDim.x
#define ls_blocks_y() gridDim.y
#define ls_blocks_z() gridDim.z
#define ls_barrier() __syncthreads()
#define ls_ballot(mask, condition) __ballot_sync(mask, condition)
#define ls_commit_copies() asm volatile("cp.async.commit_group;" ::: "memory")
#define ls_await_copies(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

typedef float4 ls_float4;

LS_DEVICE void *ls_shared(void) {
    extern __shared__ float4 ls_shared_memory[];
    return ls_shared_memory;
}

LS_DEVICE uint32_t ls_shuffle_bits(uint32_t mask, uint32_t bits, unsigned lane) {
    return __shfl_sync(mask, bits, (int)lane);
}

LS_DEVICE int32_t ls_atomic_add(int32_t *word, int32_t term) {
    return atomicAdd(word, term);
}

LS_DEVICE uint32_t ls_atomic_max(uint32_t *word, uint32_t value) {
    return atomicMax(word, value);
}

LS_DEVICE void ls_atomic_add_64(int64_t *word, int64_t term) {
    atomicAdd((unsigned long long *)word, (unsigned long long)term);
}

LS_DEVICE ls_float4 ls_load4(const float *p) {
    return *(const float4 *)p;
}

LS_DEVICE void ls_store4(float *p, ls_float4 value) {
    *(float4 *)p = value;
}

LS_DEVICE void ls_copy_async(void *shared, const void *global, unsigned bytes, bool present) {
    unsigned to = (unsigned)__cvta_generic_to_shared(shared), read = present ? bytes : 0;
    if (bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read));
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(global), "r"(read));
}

LS_DEVICE uint32_t ls_dot4(uint32_t a, uint32_t b, uint32_t sum) {
    asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

LS_DEVICE int64_t ls_nearest_integer(float x) {
    return __float2ll_rn(x);
}

LS_DEVICE float ls_from_half(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

LS_DEVICE unsigned ls_afresh(unsigned x) {
    asm volatile("" : "+r"(x));
    return x;
}

/* From here on every inline function is device code, so that kernels share the library's own headers. */
#define inline __device__ inline
#define restrict __restrict__
#define _Alignas alignas
#define _Static_assert static_assert

#endif
