#include "text/vocabulary.h"

#include "core/memory.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    ENTRY_BITS = 22,
    ENTRY_MASK = (1 << ENTRY_BITS) - 1
};

_Static_assert((int)LS_MAX_TOKENS <= ENTRY_MASK, "a slot holds any entry's number");
_Static_assert((uint64_t)LS_MAX_TOKENS *LS_MAX_TOKEN_BYTES <= UINT32_MAX, "an entry holds any offset");

ls_status ls_vocabulary_add(ls_vocabulary *vocabulary, ls_text token, int32_t id) {
    if (token.size > LS_MAX_TOKEN_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "token %d is longer than the limit of %d bytes", id,
                       LS_MAX_TOKEN_BYTES);
    if (vocabulary->entry_count == LS_MAX_TOKENS)
        return ls_fail(LS_ERR_UNSUPPORTED, "the vocabulary has more than %d tokens", LS_MAX_TOKENS);
    /* The extra byte gives even an empty token an address. */
    LS_TRY(LS_RESERVE(vocabulary->bytes, vocabulary->byte_capacity, vocabulary->byte_count + token.size + 1));
    LS_TRY(LS_RESERVE(vocabulary->entries, vocabulary->entry_capacity, vocabulary->entry_count + 1));
    memcpy(vocabulary->bytes + vocabulary->byte_count, token.data, token.size);
    vocabulary->entries[vocabulary->entry_count++] =
        (ls_vocabulary_entry){(uint32_t)vocabulary->byte_count, (uint32_t)token.size, id};
    vocabulary->byte_count += token.size;
    vocabulary->longest = LS_MAX(vocabulary->longest, token.size);
    return LS_OK;
}

static const ls_vocabulary_entry *entry_in(const ls_vocabulary *vocabulary, uint32_t slot) {
    return &vocabulary->entries[(slot & ENTRY_MASK) - 1];
}

/* The slot that holds `token`, or else the free one where it belongs. The table's address seeds the hash,
 * so that a file cannot be written to collide. */
static uint32_t *find_slot(const ls_vocabulary *vocabulary, ls_text token, uint32_t *tag) {
    uint64_t hash = XXH3_64bits_withSeed(token.data, token.size, (uintptr_t)vocabulary->slots);
    *tag = (uint32_t)(hash >> 32) & ~(uint32_t)ENTRY_MASK;
    for (;; hash++) {
        uint32_t *slot = &vocabulary->slots[hash & vocabulary->slot_mask];
        if (!*slot)
            return slot;
        if ((*slot ^ *tag) > ENTRY_MASK)
            continue;
        const ls_vocabulary_entry *entry = entry_in(vocabulary, *slot);
        if (entry->size == token.size &&
            memcmp(vocabulary->bytes + entry->offset, token.data, token.size) == 0)
            return slot;
    }
}

static int compare_ids(const void *left, const void *right) {
    const ls_vocabulary_entry *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static ls_status index_ids(ls_vocabulary *vocabulary) {
    size_t count = vocabulary->entry_count, in_place = 0;
    while (in_place < count && (size_t)vocabulary->entries[in_place].id == in_place)
        in_place++;
    if (in_place == count)
        return LS_OK;
    vocabulary->by_id = ls_alloc(count, sizeof *vocabulary->by_id);
    if (!vocabulary->by_id)
        return ls_fail_nomem();
    memcpy(vocabulary->by_id, vocabulary->entries, count * sizeof *vocabulary->by_id);
    qsort(vocabulary->by_id, count, sizeof *vocabulary->by_id, compare_ids);
    return LS_OK;
}

ls_status ls_vocabulary_index(ls_vocabulary *vocabulary) {
    size_t slot_count = 1;
    while (slot_count <= 3 * vocabulary->entry_count)
        slot_count *= 2;
    vocabulary->slots = ls_alloc(slot_count, sizeof *vocabulary->slots);
    if (!vocabulary->slots)
        return ls_fail_nomem();
    vocabulary->slot_mask = slot_count - 1;
    for (uint32_t i = 0; i < vocabulary->entry_count; i++) {
        const ls_vocabulary_entry *entry = &vocabulary->entries[i];
        uint32_t tag;
        uint32_t *slot =
            find_slot(vocabulary, (ls_text){vocabulary->bytes + entry->offset, entry->size}, &tag);
        vocabulary->distinct_count += !*slot;
        vocabulary->id_limit = LS_MAX(vocabulary->id_limit, (size_t)entry->id + 1);
        *slot = tag | (i + 1);
    }
    return index_ids(vocabulary);
}

int32_t ls_vocabulary_find(const ls_vocabulary *vocabulary, ls_text token) {
    uint32_t tag;
    uint32_t slot = *find_slot(vocabulary, token, &tag);
    return slot ? entry_in(vocabulary, slot)->id : LS_NO_TOKEN;
}

ls_text ls_vocabulary_token(const ls_vocabulary *vocabulary, int32_t id) {
    ls_vocabulary_entry key = {.id = id};
    const ls_vocabulary_entry *entry = NULL;
    if (vocabulary->by_id)
        entry = bsearch(&key, vocabulary->by_id, vocabulary->entry_count, sizeof key, compare_ids);
    else if (id >= 0 && (size_t)id < vocabulary->entry_count)
        entry = &vocabulary->entries[id];
    return entry ? (ls_text){vocabulary->bytes + entry->offset, entry->size} : (ls_text){0};
}

void ls_vocabulary_release(ls_vocabulary *vocabulary) {
    ls_free(vocabulary->by_id);
    ls_free(vocabulary->bytes);
    ls_free(vocabulary->entries);
    ls_free(vocabulary->slots);
    *vocabulary = (ls_vocabulary){0};
}
