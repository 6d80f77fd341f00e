#include "data/sampler.h"

#include "data/hold_out.h"
#include "data/orders.h"

/* Of the samples, a subset and an epoch. Products of two such counts fit 64 bits. */
#define MAX_SAMPLES ((size_t)UINT32_MAX)

static ls_status choose_kind(ls_sampler *sampler) {
    static const ls_sampler_kind *const kinds[] = {
        &ls_sampler_sequential, &ls_sampler_random,   &ls_sampler_subset,        &ls_sampler_weighted,
        &ls_sampler_balanced,   &ls_sampler_bucketed, &ls_sampler_no_duplicates, &ls_sampler_custom};
    const char *name = sampler->name ? sampler->name : sampler->custom ? "custom" : "random";
    for (size_t i = 0; i < LS_COUNT(kinds); i++)
        if (strcmp(name, kinds[i]->name) == 0)
            sampler->kind = kinds[i];
    if (sampler->custom && sampler->kind != &ls_sampler_custom)
        return ls_fail(LS_ERR_ARGUMENT,
                       "both a sampler function and the sampler \"%.80s\" were given; choose one", name);
    if (!sampler->kind)
        return ls_fail(
            LS_ERR_UNSUPPORTED,
            "the sampler \"%.80s\" is not supported; random, no-duplicates, sequential, weighted, balanced, "
            "bucketed and subset are",
            name);
    if (!sampler->custom && sampler->kind == &ls_sampler_custom)
        return ls_fail(LS_ERR_ARGUMENT, "the sampler \"custom\" needs a sampler function");
    if (!sampler->custom && sampler->no_sharding)
        return ls_fail(LS_ERR_ARGUMENT,
                       "no_sharding is for a sampler function; the %s sampler gives all ranks one order",
                       name);
    sampler->name = sampler->kind->name;
    return LS_OK;
}

static ls_status check_subset(const ls_sampler *sampler, const ls_selection *selection) {
    if (!selection->subset && selection->subset_count)
        return ls_fail(LS_ERR_ARGUMENT, "the subset has a count of %zu, but no indices",
                       selection->subset_count);
    if (!selection->subset && sampler->kind == &ls_sampler_subset)
        return ls_fail(LS_ERR_ARGUMENT, "the sampler \"subset\" needs a list of indices");
    if (!selection->subset)
        return LS_OK;
    if (sampler->custom)
        return ls_fail(LS_ERR_ARGUMENT,
                       "a sampler function chooses its own samples, so it cannot have a subset");
    if (selection->subset_count == 0)
        return ls_fail(LS_ERR_ARGUMENT, "the subset is empty");
    for (size_t i = 0; i < selection->subset_count; i++)
        if (selection->subset[i] >= ls_samples_size(sampler->samples))
            return ls_fail(LS_ERR_ARGUMENT,
                           "the subset has the index %zu at position %zu, but the samples of %s are numbered "
                           "from 0 to %zu",
                           selection->subset[i], i, ls_selection_name(selection),
                           ls_samples_size(sampler->samples) - 1);
    return LS_OK;
}

static ls_status check_weights(const ls_sampler *sampler, const ls_selection *selection) {
    bool has_weights = selection->dataset && selection->dataset->has_weights;
    if (has_weights && sampler->kind != &ls_sampler_weighted)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "%s has weights, which the %s sampler would ignore; use --sampler weighted, or give no weights",
            ls_selection_name(selection), sampler->name);
    if (!has_weights && sampler->kind == &ls_sampler_weighted)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the weighted sampler needs weights, and %s has none; name their column with "
                       "--weight-column, or use --sampler balanced to draw every class equally often",
                       ls_selection_name(selection));
    return LS_OK;
}

static ls_status check_settings(const ls_sampler *sampler, const ls_selection *selection) {
    double fraction = selection->held_out_fraction;
    if (ls_samples_size(sampler->samples) == 0)
        return ls_fail(LS_ERR_FORMAT, "%s has no samples", ls_selection_name(selection));
    if (sampler->batch_size == 0)
        return ls_fail(LS_ERR_ARGUMENT, "the batch size must be at least 1");
    if (sampler->samples->count > MAX_SAMPLES || selection->subset_count > MAX_SAMPLES ||
        sampler->epoch_size > MAX_SAMPLES)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the data, a subset and an epoch may each have at most %zu samples", MAX_SAMPLES);
    if (!(fraction >= 0 && fraction < 1))
        return ls_fail(
            LS_ERR_ARGUMENT,
            "the evaluation fraction is %g, but it must be at least 0 and below 1; 0.1 holds out a tenth",
            fraction);
    if (fraction > 0 && sampler->custom)
        return ls_fail(LS_ERR_ARGUMENT, "a sampler function could draw the held-out samples, so it cannot "
                                        "have an evaluation fraction; give evaluation data instead");
    LS_TRY(check_subset(sampler, selection));
    return check_weights(sampler, selection);
}

ls_status ls_sampler_prepare(ls_sampler *sampler, const ls_selection *selection, ls_warnings *warnings) {
    LS_TRY(choose_kind(sampler));
    LS_TRY(check_settings(sampler, selection));
    sampler->training_count = selection->subset ? selection->subset_count : ls_samples_size(sampler->samples);
    if (!(sampler->training = ls_alloc(sampler->training_count, sizeof *sampler->training)))
        return ls_fail_nomem();
    for (size_t i = 0; i < sampler->training_count; i++)
        sampler->training[i] = selection->subset ? selection->subset[i] : i;
    if (selection->held_out_fraction > 0)
        LS_TRY(ls_hold_out(sampler, selection->held_out_fraction, ls_selection_name(selection), warnings));

    if (sampler->epoch_size == 0)
        sampler->epoch_size = sampler->training_count;
    if (sampler->kind->prepare)
        LS_TRY(sampler->kind->prepare(sampler, selection));
    sampler->order = ls_alloc(sampler->epoch_size, sizeof *sampler->order);
    if (!sampler->order)
        return ls_fail_nomem();
    return sampler->kind->review ? sampler->kind->review(sampler, selection, warnings) : LS_OK;
}

void ls_sampler_release(ls_sampler *sampler) {
    ls_free(sampler->training);
    ls_free(sampler->held_out);
    ls_free(sampler->order);
    ls_strata_release(&sampler->strata);
    ls_free(sampler->shuffled);
    ls_free(sampler->passes);
    ls_free(sampler->turns);
    ls_spread_free(sampler->spread);
    ls_free(sampler->cumulative_weights);
    *sampler = (ls_sampler){0};
}

ls_status ls_sampler_draw(ls_sampler *sampler, int64_t epoch) {
    LS_REQUIRE(epoch >= 0);
    return sampler->kind->draw(sampler, (uint64_t)epoch);
}
