/* The pages of a KV cache on a device, and who holds them. */
#ifndef LS_RUNTIME_CACHE_H
#define LS_RUNTIME_CACHE_H

#include "runtime/frame.h"

/* Zero it to start; release `numbers` with ls_free(). */
typedef struct ls_page_list {
    int32_t *numbers;
    size_t count, capacity;
} ls_page_list;

/* One sample's part of the cache. The lengths count what the coming pass will add. */
typedef struct ls_cache_use {
    const ls_page_list *pages, *source_pages;
    size_t length, source_length;
} ls_cache_use;

/* Set device and page_bytes; zero the rest. It grows on demand, and what no token has reached is untouched.
 */
typedef struct ls_cache {
    ls_device *device;
    size_t page_bytes;

    ls_buffer *pages, *index;
    size_t page_count, index_bytes;
    ls_page_list idle;
    int32_t *staging;
    size_t staging_capacity;
} ls_cache;

/* How many pages `list` lacks to hold `length` positions. */
size_t ls_pages_lacking(const ls_page_list *list, size_t length);

static inline size_t ls_cache_pages_held(const ls_cache *cache) {
    return cache->page_count - cache->idle.count;
}

/* Gives `list` the pages that it lacks. */
LS_NODISCARD ls_status ls_cache_extend(ls_cache *cache, ls_page_list *list, size_t length);

/* Takes all of them back. */
void ls_cache_reclaim(ls_cache *cache, ls_page_list *list);

/* Makes the cache the state of the frame's next pass, which has a sample for each of `uses`. */
LS_NODISCARD ls_status ls_cache_bind(ls_cache *cache, ls_frame *frame, const ls_cache_use *uses,
                                     size_t count);

void ls_cache_release(ls_cache *cache);

#endif
