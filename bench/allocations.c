/* These definitions stand in for glibc's, and the linker's --wrap sends the page allocator's calls here. */
#include "allocations.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void real_free(void *memory) __asm__("__libc_free");
void *real_alloc_pages(size_t bytes, bool dense) __asm__("__real_ls_alloc_pages");
void real_free_pages(void *memory, size_t bytes) __asm__("__real_ls_free_pages");
void *counted_alloc_pages(size_t bytes, bool dense) __asm__("__wrap_ls_alloc_pages");
void counted_free_pages(void *memory, size_t bytes) __asm__("__wrap_ls_free_pages");

static atomic_size_t held, peak;

static void *gain(void *memory, size_t bytes) {
    bytes = memory ? bytes : 0;
    size_t total = atomic_fetch_add(&held, bytes) + bytes, seen = atomic_load(&peak);
    while (seen < total && !atomic_compare_exchange_weak(&peak, &seen, total)) {
    }
    return memory;
}

static void *gain_block(void *memory) {
    return gain(memory, malloc_usable_size(memory));
}

size_t take_peak_bytes(void) {
    return atomic_exchange(&peak, atomic_load(&held));
}

void *malloc(size_t size) {
    return gain_block(real_malloc(size));
}

void *calloc(size_t nmemb, size_t size) {
    return gain_block(real_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size) {
    size_t before = malloc_usable_size(ptr);
    void *moved = real_realloc(ptr, size);
    held -= moved || !size ? before : 0;
    return gain_block(moved);
}

void free(void *ptr) {
    held -= malloc_usable_size(ptr);
    real_free(ptr);
}

void *counted_alloc_pages(size_t bytes, bool dense) {
    return gain(real_alloc_pages(bytes, dense), bytes);
}

void counted_free_pages(void *memory, size_t bytes) {
    held -= memory ? bytes : 0;
    real_free_pages(memory, bytes);
}
