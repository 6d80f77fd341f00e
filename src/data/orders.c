/* The sequential, random and balanced orders are endless, and an epoch is the next `epoch_size` places of
 * one. So short epochs still reach every sample, and long ones repeat none before the others had a turn. */
#include "data/orders.h"

#include "core/hash.h"

#include <inttypes.h>

static size_t same_key(const void *samples, size_t index) {
    (void)samples, (void)index;
    return 0;
}

static size_t class_of(const void *samples, size_t index) {
    return (size_t)((const ls_samples *)samples)->labels[index];
}

static size_t length_of(const void *samples, size_t index) {
    const size_t *offsets = ((const ls_samples *)samples)->offsets;
    size_t each = ls_samples_texts_each(samples);
    return offsets[(index + 1) * each] - offsets[index * each];
}

static ls_status stratify(ls_sampler *sampler, ls_key_function *key_of) {
    LS_TRY(ls_strata_build(&sampler->strata, sampler->training, sampler->training_count, key_of,
                           sampler->samples));
    sampler->shuffled = ls_alloc(sampler->training_count, sizeof *sampler->shuffled);
    sampler->passes = ls_alloc(sampler->strata.count, sizeof *sampler->passes);
    return sampler->shuffled && sampler->passes ? LS_OK : ls_fail_nomem();
}

/* A stratum's members in the order of one pass over them. */
static const size_t *pass_over(ls_sampler *sampler, size_t stratum, uint64_t pass) {
    size_t start = sampler->strata.starts[stratum];
    if (sampler->passes[stratum] != pass + 1)
        ls_shuffle(sampler->shuffled + start, sampler->strata.members + start,
                   ls_stratum_size(&sampler->strata, stratum),
                   ls_random_key_for(sampler->seed, LS_RANDOM_SHUFFLE, pass), (uint32_t)stratum);
    sampler->passes[stratum] = pass + 1;
    return sampler->shuffled + start;
}

/* The sample at `place` in a stratum's endless run of passes. */
static size_t sample_at(ls_sampler *sampler, size_t stratum, uint64_t place) {
    size_t size = ls_stratum_size(&sampler->strata, stratum);
    return pass_over(sampler, stratum, place / size)[place % size];
}

static ls_status draw_sequential(ls_sampler *sampler, uint64_t epoch) {
    for (size_t i = 0; i < sampler->epoch_size; i++)
        sampler->order[i] = sampler->training[(epoch * sampler->epoch_size + i) % sampler->training_count];
    return LS_OK;
}

static ls_status prepare_random(ls_sampler *sampler, const ls_selection *selection) {
    (void)selection;
    return stratify(sampler, same_key);
}

static ls_status draw_random(ls_sampler *sampler, uint64_t epoch) {
    for (size_t i = 0; i < sampler->epoch_size; i++)
        sampler->order[i] = sample_at(sampler, 0, epoch * sampler->epoch_size + i);
    return LS_OK;
}

/* Weights become integers whose sum fits 63 bits. One that is not zero stays so. */
static ls_status prepare_weighted(ls_sampler *sampler, const ls_selection *selection) {
    const ls_record *records = selection->dataset->records;
    size_t count = sampler->training_count;
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = LS_MAX(largest, records[sampler->training[i]].weight);
    if (largest == 0)
        return ls_fail(LS_ERR_ARGUMENT,
                       "%s: the weight of every sample that trains is 0, so none can be drawn",
                       ls_selection_name(selection));
    if (!(sampler->cumulative_weights = ls_alloc(count, sizeof *sampler->cumulative_weights)))
        return ls_fail_nomem();
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = records[sampler->training[i]].weight;
        uint64_t units = (uint64_t)(weight / largest * (0x1p62 / (double)count));
        total += units ? units : weight > 0;
        sampler->cumulative_weights[i] = total;
    }
    return LS_OK;
}

static ls_status draw_weighted(ls_sampler *sampler, uint64_t epoch) {
    ls_random_key key = ls_random_key_for(sampler->seed, LS_RANDOM_SAMPLE, epoch);
    const uint64_t *cumulative = sampler->cumulative_weights;
    for (size_t i = 0; i < sampler->epoch_size; i++) {
        size_t low = 0, high = sampler->training_count - 1;
        uint64_t point = ls_random_below(key, i, 0, cumulative[high]);
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (cumulative[middle] > point)
                high = middle;
            else
                low = middle + 1;
        }
        sampler->order[i] = sampler->training[low];
    }
    return LS_OK;
}

static ls_status prepare_balanced(ls_sampler *sampler, const ls_selection *selection) {
    if (sampler->classes == 0)
        return ls_fail(LS_ERR_ARGUMENT, "the balanced sampler needs classes, and %s has none",
                       ls_selection_name(selection));
    LS_TRY(stratify(sampler, class_of));
    if (!(sampler->turns = ls_alloc(sampler->strata.count, sizeof *sampler->turns)))
        return ls_fail_nomem();
    for (size_t id = 0; id < sampler->strata.count; id++)
        if (ls_stratum_size(&sampler->strata, id))
            sampler->turns[sampler->turn_count++] = id;
    ls_shuffle(sampler->turns, sampler->turns, sampler->turn_count,
               ls_random_key_for(sampler->seed, LS_RANDOM_SAMPLE, UINT64_MAX), 0); /* no epoch has this key */
    return LS_OK;
}

/* The classes take turns, so their counts in any run of places differ by at most one. Shuffling each round
 * of turns on its own keeps the batches balanced too. */
static ls_status draw_balanced(ls_sampler *sampler, uint64_t epoch) {
    size_t size = sampler->epoch_size, classes = sampler->turn_count;
    for (size_t i = 0; i < size; i++) {
        uint64_t place = epoch * size + i;
        sampler->order[i] = sample_at(sampler, sampler->turns[place % classes], place / classes);
    }
    ls_random_key key = ls_random_key_for(sampler->seed, LS_RANDOM_SAMPLE, epoch);
    for (size_t first = 0; first < size; first += classes)
        ls_shuffle(sampler->order + first, sampler->order + first, LS_MIN(classes, size - first), key,
                   (uint32_t)first);
    return LS_OK;
}

static ls_status prepare_bucketed(ls_sampler *sampler, const ls_selection *selection) {
    (void)selection;
    if (sampler->epoch_size != sampler->training_count)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "the bucketed sampler takes each of the %zu training samples once, so an epoch cannot have %zu",
            sampler->training_count, sampler->epoch_size);
    return stratify(sampler, length_of);
}

/* Sorts by length, with ties in a random order, cuts the list into batches and shuffles the full ones. The
 * short batch is cut from a random place, which also moves the others' bounds from epoch to epoch. */
static ls_status draw_bucketed(ls_sampler *sampler, uint64_t epoch) {
    for (size_t length = 0; length < sampler->strata.count; length++)
        pass_over(sampler, length, epoch);
    const size_t *sorted = sampler->shuffled;
    size_t *order = sampler->order, size = sampler->batch_size;
    size_t full = sampler->epoch_size / size, rest = sampler->epoch_size % size;
    ls_random_key key = ls_random_key_for(sampler->seed, LS_RANDOM_SAMPLE, epoch);
    size_t short_batch = ls_random_below(key, 0, 1, full + 1);
    for (size_t batch = 0; batch < full; batch++) {
        size_t other = ls_random_below(key, batch, 0, batch + 1);
        memmove(order + batch * size, order + other * size, size * sizeof *order);
        memcpy(order + other * size, sorted + batch * size + (batch < short_batch ? 0 : rest),
               size * sizeof *order);
    }
    memcpy(order + full * size, sorted + short_batch * size, rest * sizeof *order);
    return LS_OK;
}

static ls_status ask_caller(ls_sampler *sampler, uint64_t epoch, size_t count) {
    for (size_t i = 0; i < count; i++)
        sampler->order[i] = SIZE_MAX;
    ls_status status = sampler->custom(sampler->user, (int64_t)epoch, sampler->order, count);
    if (status != LS_OK)
        return ls_fail(status, "the sampler function failed for epoch %" PRIu64 ", with status %d", epoch,
                       (int)status);
    for (size_t i = 0; i < count; i++) {
        if (sampler->order[i] == SIZE_MAX)
            return ls_fail(LS_ERR_ARGUMENT,
                           "the sampler function gave no index for position %zu of epoch %" PRIu64
                           ", which has %zu",
                           i, epoch, count);
        if (sampler->order[i] >= ls_samples_size(sampler->samples))
            return ls_fail(LS_ERR_ARGUMENT,
                           "the sampler function gave the index %zu for position %zu of epoch %" PRIu64
                           ", but the samples are numbered from 0 to %zu",
                           sampler->order[i], i, epoch, ls_samples_size(sampler->samples) - 1);
    }
    return LS_OK;
}

/* Position p of the order is rank (p mod ranks)'s, which undoes the usual way of dealing one out. */
static ls_status interleave_ranks(ls_sampler *sampler, uint64_t epoch) {
    _Static_assert(sizeof(size_t) == sizeof(int64_t), "the order is summed as it is");
    size_t ranks = ls_ranks_count(sampler->ranks), rank = ls_ranks_index(sampler->ranks);
    LS_TRY(ls_ranks_agree(sampler->ranks,
                          ask_caller(sampler, epoch, (sampler->epoch_size + ranks - 1 - rank) / ranks)));
    for (size_t position = sampler->epoch_size; position-- > 0;)
        sampler->order[position] = position % ranks == rank ? sampler->order[position / ranks] : 0;
    ls_ranks_combine(sampler->ranks, (int64_t *)sampler->order, sampler->epoch_size, LS_COMBINE_SUM);
    return LS_OK;
}

static ls_status draw_custom(ls_sampler *sampler, uint64_t epoch) {
    if (sampler->no_sharding)
        return interleave_ranks(sampler, epoch);
    LS_TRY(ask_caller(sampler, epoch, sampler->epoch_size));
    bool same = true;
    if (sampler->ranks)
        LS_TRY(ls_ranks_compare(sampler->ranks,
                                XXH3_64bits(sampler->order, sampler->epoch_size * sizeof *sampler->order),
                                &same));
    return same ? LS_OK
                : ls_fail(LS_ERR_ARGUMENT,
                          "the sampler function gave the ranks different orders for epoch %" PRIu64
                          ", but lockstep divides one order among them; drop the function for a built-in "
                          "sampler, or "
                          "set the recipe's no_sharding to use each rank's order as it is given",
                          epoch);
}

const ls_sampler_kind ls_sampler_sequential = {"sequential", NULL, .draw = draw_sequential};
const ls_sampler_kind ls_sampler_random = {"random", prepare_random, .draw = draw_random};
const ls_sampler_kind ls_sampler_subset = {"subset", prepare_random, .draw = draw_random};
const ls_sampler_kind ls_sampler_weighted = {"weighted", prepare_weighted, .draw = draw_weighted};
const ls_sampler_kind ls_sampler_balanced = {"balanced", prepare_balanced, .draw = draw_balanced};
const ls_sampler_kind ls_sampler_bucketed = {"bucketed", prepare_bucketed, .draw = draw_bucketed};
const ls_sampler_kind ls_sampler_custom = {"custom", NULL, .draw = draw_custom};
