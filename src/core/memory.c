#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20
};

void *ls_alloc(size_t count, size_t item_size) {
    return calloc(LS_MAX(count, 1), LS_MAX(item_size, 1));
}

char *ls_copy_string(const char *text, size_t size) {
    char *copy = ls_alloc(size + 1, 1);
    if (copy && size)
        memcpy(copy, text, size);
    return copy;
}

char *ls_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

void ls_free(void *memory) {
    free(memory);
}

ls_status ls_reserve(void *array_pointer, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity)
        return LS_OK;
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    size_t grown = LS_MAX(needed, *capacity + *capacity / 2 + 8);
    array = reallocarray(array, grown, item_size);
    if (!array)
        return ls_fail_nomem();
    memcpy(array_pointer, &array, sizeof array);
    *capacity = grown;
    return LS_OK;
}

static size_t whole_pages(size_t bytes) {
    return ls_round_up(LS_MAX(bytes, 1), (size_t)sysconf(_SC_PAGESIZE));
}

void *ls_alloc_pages(size_t bytes, bool dense) {
    if (bytes > SIZE_MAX / 2)
        return NULL;
    bytes = whole_pages(bytes);
    size_t slack = dense && bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (!slack)
        return start;
    size_t skipped = ls_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (skipped)
        munmap(start, skipped);
    munmap(start + skipped + bytes, slack - skipped);
    madvise(start + skipped, bytes, MADV_HUGEPAGE);
    return start + skipped;
}

void ls_free_pages(void *memory, size_t bytes) {
    if (memory)
        munmap(memory, whole_pages(bytes));
}
