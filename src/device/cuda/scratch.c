/* The memory that a launch's kernels pass values through. It is a stack, and once warm it is one block. What
 * does not fit gets a block of its own, since nothing can move while a launcher holds its address. */
#include "device/cuda/state.h"

#include <string.h>

enum {
    ALIGNMENT = 256,
    SMALLEST_BLOCK_BYTES = 1 << 20
};

/* The first has room for the most that a launch has taken and a quarter more, if the GPU has. */
static ls_status add_block(ls_cuda_device *device, size_t bytes) {
    ls_cuda_scratch_stack *stack = &device->scratch;
    if (stack->count == LS_CUDA_SCRATCH_BLOCKS)
        return ls_fail(LS_ERR_INTERNAL, "a launch takes more than %d pieces of a GPU's scratch",
                       LS_CUDA_SCRATCH_BLOCKS);
    ls_cuda_scratch_block block = {.start = stack->used, .bytes = stack->peak + stack->peak / 4};
    bytes = LS_MAX(bytes, (size_t)SMALLEST_BLOCK_BYTES);
    if (stack->count > 0 || block.bytes <= bytes ||
        ls_cuda_allocate(device, &block.address, block.bytes) != LS_OK) {
        block.bytes = bytes;
        LS_TRY(ls_cuda_allocate(device, &block.address, bytes));
    }
    stack->blocks[stack->count++] = block;
    return LS_OK;
}

ls_status ls_cuda_scratch(ls_cuda_device *device, void *address, size_t bytes) {
    ls_cuda_scratch_stack *stack = &device->scratch;
    const ls_cuda_scratch_block *block = stack->blocks, *end = block + stack->count;
    bytes = ls_round_up(LS_MAX(bytes, 1), ALIGNMENT);
    while (block < end && (stack->used < block->start || stack->used + bytes > block->start + block->bytes))
        block++;
    if (block == end)
        LS_TRY(add_block(device, bytes));
    void *start = ls_cuda_pointer(block->address + (stack->used - block->start));
    memcpy(address, &start, sizeof start);
    stack->used += bytes;
    stack->peak = LS_MAX(stack->peak, stack->used);
    return LS_OK;
}

size_t ls_cuda_scratch_mark(const ls_cuda_device *device) {
    return device->scratch.used;
}

void ls_cuda_rewind_scratch(ls_cuda_device *device, size_t mark) {
    device->scratch.used = mark;
}

ls_status ls_cuda_empty_scratch(ls_cuda_device *device) {
    device->scratch.used = 0;
    if (device->scratch.count > 1) {
        LS_TRY(ls_cuda_finish(device));
        ls_cuda_release_scratch(device);
    }
    return LS_OK;
}

void ls_cuda_release_scratch(ls_cuda_device *device) {
    for (ls_cuda_scratch_stack *stack = &device->scratch; stack->count > 0;)
        device->driver.release(stack->blocks[--stack->count].address);
}
