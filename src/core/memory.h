/* Allocation. Everything that the library allocates itself passes through here. */
#ifndef LS_CORE_MEMORY_H
#define LS_CORE_MEMORY_H

#include "core/status.h"

#define LS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LS_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t ls_ceil_div(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline size_t ls_round_up(size_t value, size_t multiple) {
    return ls_ceil_div(value, multiple) * multiple;
}

/* These three return NULL if memory runs out, and are released with ls_free(). ls_alloc() zeroes. */
void *ls_alloc(size_t count, size_t item_size);
char *ls_copy_string(const char *text, size_t size);
LS_PRINTF(1) char *ls_format(const char *format, ...);
void ls_free(void *memory);

/* Grows `array`, a pointer variable with room for `capacity` (a size_t variable) items, to hold `needed`.
 * Growth is geometric, and new items are not initialised. On failure nothing changes. */
#define LS_RESERVE(array, capacity, needed) ls_reserve(&(array), &(capacity), (needed), sizeof *(array))
LS_NODISCARD ls_status ls_reserve(void *array_pointer, size_t *capacity, size_t needed, size_t item_size);

/* Zeroed, page-aligned memory that costs nothing until it is touched. `dense` says that all of it will be,
 * so huge pages pay. Returns NULL if memory runs out. */
void *ls_alloc_pages(size_t bytes, bool dense);
void ls_free_pages(void *memory, size_t bytes);

#endif
