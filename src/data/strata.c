#include "data/strata.h"

#include "core/hash.h"
#include "core/memory.h"

#include <string.h>

static size_t item_at(const size_t *items, size_t index) {
    return items ? items[index] : index;
}

ls_status ls_strata_build(ls_strata *strata, const size_t *items, size_t count, ls_key_function *key_of,
                          const void *user) {
    for (size_t i = 0; i < count; i++) {
        size_t key = key_of(user, item_at(items, i));
        strata->count = LS_MAX(strata->count, key + 1);
    }
    strata->members = ls_alloc(count, sizeof *strata->members);
    strata->starts = ls_alloc(strata->count + 1, sizeof *strata->starts);
    if (!strata->members || !strata->starts)
        return ls_fail_nomem();

    /* Each start begins at its stratum's end, and falls as the stratum fills. */
    for (size_t i = 0; i < count; i++)
        strata->starts[key_of(user, item_at(items, i))]++;
    for (size_t key = 0; key < strata->count; key++)
        strata->starts[key + 1] += strata->starts[key];
    for (size_t i = count; i-- > 0;)
        strata->members[--strata->starts[key_of(user, item_at(items, i))]] = item_at(items, i);
    return LS_OK;
}

void ls_strata_release(ls_strata *strata) {
    ls_free(strata->members);
    ls_free(strata->starts);
    *strata = (ls_strata){0};
}

ls_status ls_number_distinct(size_t *numbers, size_t *distinct, size_t count, ls_bytes_function *bytes_of,
                             const void *user) {
    size_t slots = 2 * count;
    uint32_t *firsts = ls_alloc(slots, sizeof *firsts); /* a hash table of items, plus 1 */
    if (!firsts)
        return ls_fail_nomem();
    *distinct = 0;
    for (size_t i = 0; i < count; i++) {
        ls_text own = bytes_of(user, i);
        size_t slot = XXH3_64bits(own.data, own.size) % slots;
        for (; firsts[slot]; slot = (slot + 1) % slots) {
            ls_text other = bytes_of(user, firsts[slot] - 1);
            if (other.size == own.size && memcmp(other.data, own.data, own.size) == 0)
                break;
        }
        numbers[i] = firsts[slot] ? numbers[firsts[slot] - 1] : (*distinct)++;
        firsts[slot] = (uint32_t)(i + 1);
    }
    ls_free(firsts);
    return LS_OK;
}

void ls_shuffle(size_t *to, const size_t *from, size_t count, ls_random_key key, uint32_t stream) {
    for (size_t i = 0; i < count; i++) {
        size_t item = from ? from[i] : i, other = ls_random_bits(key, i, stream) % (i + 1);
        to[i] = to[other];
        to[other] = item;
    }
}
