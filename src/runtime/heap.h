/* Device memory that is handed out piece by piece and released all at once. */
#ifndef LS_RUNTIME_HEAP_H
#define LS_RUNTIME_HEAP_H

#include "device/device.h"

/* Zero it to start. */
typedef struct ls_heap {
    ls_buffer **buffers;
    size_t count, capacity;
    ls_operand next; /* the unused end of the latest slab */
    size_t room;
} ls_heap;

/* Zeroed memory. Dense pieces share slabs of huge pages; others cost only what is touched. */
LS_NODISCARD ls_status ls_heap_take(ls_heap *heap, ls_device *device, size_t bytes, bool dense,
                                    ls_operand *out);

/* As the device's adopt. */
LS_NODISCARD ls_status ls_heap_adopt(ls_heap *heap, ls_device *device, const void *data, size_t bytes,
                                     ls_operand *out);

void ls_heap_release(ls_heap *heap);

#endif
