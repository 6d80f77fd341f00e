#include "runtime/cache.h"

#include "graph/ops/cached_attention.h"

size_t ls_pages_lacking(const ls_page_list *list, size_t length) {
    size_t needed = ls_ceil_div(length, LS_PAGE_POSITIONS);
    return needed > list->count ? needed - list->count : 0;
}

static ls_status lengthen(ls_device *device, ls_buffer **buffer, size_t bytes) {
    return *buffer ? device->grow(device, *buffer, bytes) : device->allocate(device, buffer, bytes, false);
}

/* `idle` has room for every page, so that taking them back cannot fail. */
static ls_status add_pages(ls_cache *cache, size_t count) {
    size_t total = cache->page_count + count;
    LS_TRY(LS_RESERVE(cache->idle.numbers, cache->idle.capacity, total));
    LS_TRY(lengthen(cache->device, &cache->pages, total * cache->page_bytes));
    while (cache->page_count < total)
        cache->idle.numbers[cache->idle.count++] = (int32_t)cache->page_count++;
    return LS_OK;
}

ls_status ls_cache_extend(ls_cache *cache, ls_page_list *list, size_t length) {
    size_t lacking = ls_pages_lacking(list, length);
    LS_TRY(LS_RESERVE(list->numbers, list->capacity, list->count + lacking));
    if (lacking > cache->idle.count)
        LS_TRY(add_pages(cache, lacking - cache->idle.count));
    for (; lacking > 0; lacking--)
        list->numbers[list->count++] = cache->idle.numbers[--cache->idle.count];
    return LS_OK;
}

void ls_cache_reclaim(ls_cache *cache, ls_page_list *list) {
    while (list->count > 0)
        cache->idle.numbers[cache->idle.count++] = list->numbers[--list->count];
}

static ls_cached_text stage_text(ls_cache *cache, size_t *words, const ls_page_list *list, size_t length) {
    ls_cached_text text = {(int32_t)length, (int32_t)*words};
    for (size_t i = 0; i < list->count; i++)
        cache->staging[(*words)++] = list->numbers[i];
    return text;
}

ls_status ls_cache_bind(ls_cache *cache, ls_frame *frame, const ls_cache_use *uses, size_t count) {
    size_t words = count * sizeof(ls_cache_entry) / sizeof(int32_t);
    LS_TRY(LS_RESERVE(cache->staging, cache->staging_capacity, words + cache->page_count));
    size_t bytes = cache->staging_capacity * sizeof(int32_t);
    if (bytes > cache->index_bytes)
        LS_TRY(lengthen(cache->device, &cache->index, bytes));
    cache->index_bytes = bytes;

    ls_cache_entry *entries = (void *)cache->staging;
    for (size_t s = 0; s < count; s++) {
        entries[s].tokens = stage_text(cache, &words, uses[s].pages, uses[s].length);
        entries[s].source = stage_text(cache, &words, uses[s].source_pages, uses[s].source_length);
    }
    ls_operand index = {cache->index, 0};
    frame->state[LS_STATE_CACHE_PAGES] = (ls_operand){cache->pages, 0};
    frame->state[LS_STATE_CACHE_INDEX] = index;
    return cache->device->upload(cache->device, index, cache->staging, words * sizeof(int32_t));
}

void ls_cache_release(ls_cache *cache) {
    ls_buffer_free(cache->pages);
    ls_buffer_free(cache->index);
    ls_free(cache->idle.numbers);
    ls_free(cache->staging);
    *cache = (ls_cache){0};
}
