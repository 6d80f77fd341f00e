#include "data/sampler.h"

ls_status ls_sampler_prepare(ls_sampler *sampler, const ls_selection *selection, ls_warnings *warnings) {
    (void)selection, (void)warnings;
    if (sampler->name && strcmp(sampler->name, "random") != 0 && strcmp(sampler->name, "sequential") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the sampler \"%s\" is not supported; random and sequential are",
                       sampler->name);
    sampler->name = sampler->name && *sampler->name == 's' ? "sequential" : "random";
    sampler->epoch_size = sampler->training_count = sampler->samples->count;
    sampler->order = ls_alloc(sampler->epoch_size, sizeof *sampler->order);
    sampler->training = ls_alloc(sampler->epoch_size, sizeof *sampler->training);
    if (!sampler->order || !sampler->training)
        return ls_fail_nomem();
    for (size_t i = 0; i < sampler->training_count; i++)
        sampler->training[i] = i;
    return LS_OK;
}

void ls_sampler_release(ls_sampler *sampler) {
    ls_free(sampler->order);
    ls_free(sampler->training);
    *sampler = (ls_sampler){0};
}

ls_status ls_sampler_draw(ls_sampler *sampler, int64_t epoch) {
    ls_random_key key = ls_random_key_for(sampler->seed, LS_RANDOM_SHUFFLE, (uint64_t)epoch);
    for (size_t i = 0; i < sampler->epoch_size; i++) {
        size_t other = *sampler->name == 's' ? i : ls_random_bits(key, i, 0) % (i + 1);
        sampler->order[i] = sampler->order[other];
        sampler->order[other] = i;
    }
    return LS_OK;
}
