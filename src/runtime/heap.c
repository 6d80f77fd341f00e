#include "runtime/heap.h"

enum {
    SLAB_BYTES = 64 << 20,
    ALIGNMENT = 64,
    STAGGER = 5 * ALIGNMENT /* keeps arrays that are walked together out of each other's cache sets */
};

static ls_status make_room(ls_heap *heap) {
    return ls_reserve(&heap->buffers, &heap->capacity, heap->count + 1, sizeof(ls_buffer *));
}

static ls_status add_buffer(ls_heap *heap, ls_device *device, size_t bytes, bool dense, ls_operand *out) {
    LS_TRY(make_room(heap));
    LS_TRY(device->allocate(device, &heap->buffers[heap->count], bytes, dense));
    *out = (ls_operand){heap->buffers[heap->count++], 0};
    return LS_OK;
}

ls_status ls_heap_take(ls_heap *heap, ls_device *device, size_t bytes, bool dense, ls_operand *out) {
    if (!dense || bytes > SLAB_BYTES / 4)
        return add_buffer(heap, device, bytes, dense, out);
    bytes = ls_round_up(bytes, ALIGNMENT) + STAGGER;
    if (bytes > heap->room) {
        LS_TRY(add_buffer(heap, device, SLAB_BYTES, true, &heap->next));
        heap->room = SLAB_BYTES;
    }
    *out = heap->next;
    heap->next.offset += bytes;
    heap->room -= bytes;
    return LS_OK;
}

ls_status ls_heap_adopt(ls_heap *heap, ls_device *device, const void *data, size_t bytes, ls_operand *out) {
    LS_TRY(make_room(heap));
    LS_TRY(device->adopt(device, &heap->buffers[heap->count], data, bytes));
    *out = (ls_operand){heap->buffers[heap->count++], 0};
    return LS_OK;
}

void ls_heap_release(ls_heap *heap) {
    for (size_t i = 0; i < heap->count; i++)
        ls_buffer_free(heap->buffers[i]);
    ls_free(heap->buffers);
    *heap = (ls_heap){0};
}
