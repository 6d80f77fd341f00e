#include "data/strata.h"

#include "core/memory.h"

ls_status ls_strata_build(ls_strata *strata, const size_t *items, size_t count, ls_key_function *key_of,
                          const void *user) {
    for (size_t i = 0; i < count; i++) {
        size_t key = key_of(user, items[i]);
        strata->count = LS_MAX(strata->count, key + 1);
    }
    strata->members = ls_alloc(count, sizeof *strata->members);
    strata->starts = ls_alloc(strata->count + 1, sizeof *strata->starts);
    if (!strata->members || !strata->starts)
        return ls_fail_nomem();

    /* Each start begins at its stratum's end, and falls as the stratum fills. */
    for (size_t i = 0; i < count; i++)
        strata->starts[key_of(user, items[i])]++;
    for (size_t key = 0; key < strata->count; key++)
        strata->starts[key + 1] += strata->starts[key];
    for (size_t i = count; i-- > 0;)
        strata->members[--strata->starts[key_of(user, items[i])]] = items[i];
    return LS_OK;
}

void ls_strata_release(ls_strata *strata) {
    ls_free(strata->members);
    ls_free(strata->starts);
    *strata = (ls_strata){0};
}

void ls_shuffle(size_t *to, const size_t *from, size_t count, ls_random_key key, uint32_t stream) {
    for (size_t i = 0; i < count; i++) {
        size_t item = from ? from[i] : i, other = ls_random_bits(key, i, stream) % (i + 1);
        to[i] = to[other];
        to[other] = item;
    }
}
