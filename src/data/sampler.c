#include "data/sampler.h"

#include "core/memory.h"
#include "core/random.h"

#include <string.h>

static void sequential_order(size_t *indices, size_t count, uint64_t seed, uint64_t epoch) {
    (void)seed, (void)epoch;
    for (size_t i = 0; i < count; i++)
        indices[i] = i;
}

static void random_order(size_t *indices, size_t count, uint64_t seed, uint64_t epoch) {
    ls_random_key key = ls_random_key_for(seed, LS_RANDOM_SHUFFLE, epoch);
    for (size_t i = 0; i < count; i++) {
        size_t other = ls_random_bits(key, i, 0) % (i + 1);
        indices[i] = indices[other];
        indices[other] = i;
    }
}

ls_status ls_sampler_find(const ls_sampler **out, const char *name) {
    static const ls_sampler samplers[] = {{"random", random_order}, {"sequential", sequential_order}};
    for (size_t i = 0; i < LS_COUNT(samplers); i++) {
        *out = &samplers[i];
        if (strcmp(name, samplers[i].name) == 0)
            return LS_OK;
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "the sampler \"%s\" is not supported; random and sequential are",
                   name);
}
