/* A sampler gives each epoch's global order, as a function of the seed and the epoch alone. */
#ifndef LS_DATA_SAMPLER_H
#define LS_DATA_SAMPLER_H

#include "core/status.h"

typedef struct ls_sampler {
    const char *name;
    void (*order)(size_t *indices, size_t count, uint64_t seed, uint64_t epoch);
} ls_sampler;

LS_NODISCARD ls_status ls_sampler_find(const ls_sampler **out, const char *name);

#endif
