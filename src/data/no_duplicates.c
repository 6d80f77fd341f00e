/* Batches in which no text comes twice. Each sample joins the group of its most frequent text, and the groups
 * are dealt out to the batches like cards. That is the best possible if a sample shares at most one text.
 * With more the problem is a graph colouring, so a bounded number of random exchanges mends what is left.
 * Those that do no harm are kept too, which mixes the batches. */
#include "data/orders.h"

#include <inttypes.h>

enum {
    ROUNDS = 6,
    TRIES = 128
};

#define UNSHARED SIZE_MAX

typedef struct tally {
    size_t batch, text, count; /* a count of 0 marks an empty slot */
} tally;

struct ls_spread {
    size_t each, batches, distinct;
    size_t *texts;        /* [samples, each]: its number, or UNSHARED for a repeat within the sample */
    size_t *totals;       /* by text: how many of the epoch's samples have it */
    size_t *sizes, *next; /* by text: its group's size, and 1 + its next place in the deal */
    size_t *drawn;        /* [epoch_size] */
    size_t *seats;        /* the full batches, in the order in which they are dealt to */
    tally *tallies;       /* a hash table, of the texts that several samples have */
    size_t slots;
};

static ls_text tokens_of(const void *samples, size_t text) {
    return ls_samples_token_bytes(samples, text);
}

static ls_status prepare(ls_sampler *sampler, const ls_selection *selection) {
    const ls_samples *samples = sampler->samples;
    if (samples->features.width || !samples->tokens.count)
        return ls_fail(LS_ERR_ARGUMENT,
                       "the no-duplicates sampler needs texts, and the samples of %s have none",
                       ls_selection_name(selection));
    LS_TRY(ls_sampler_random.prepare(sampler, selection));
    ls_spread *s = sampler->spread = ls_alloc(1, sizeof *s);
    if (!s || !(s->texts = ls_alloc(samples->count, sizeof *s->texts)))
        return ls_fail_nomem();
    LS_TRY(ls_number_distinct(s->texts, &s->distinct, samples->count, tokens_of, samples));
    s->each = ls_samples_texts_each(samples);
    s->batches = ls_ceil_div(sampler->epoch_size, sampler->batch_size);
    s->slots = 2 * sampler->epoch_size * s->each;
    s->totals = ls_alloc(s->distinct, sizeof *s->totals);
    s->sizes = ls_alloc(s->distinct, sizeof *s->sizes);
    s->next = ls_alloc(s->distinct, sizeof *s->next);
    s->drawn = ls_alloc(sampler->epoch_size, sizeof *s->drawn);
    s->seats = ls_alloc(s->batches, sizeof *s->seats);
    s->tallies = ls_alloc(s->slots, sizeof *s->tallies);
    if (!s->totals || !s->sizes || !s->next || !s->drawn || !s->seats || !s->tallies)
        return ls_fail_nomem();
    size_t *last_seen = s->next; /* 1 + the sample */
    for (size_t i = 0; i < samples->count; i++) {
        size_t text = s->texts[i];
        if (last_seen[text] == i / s->each + 1)
            s->texts[i] = UNSHARED;
        last_seen[text] = i / s->each + 1;
    }
    return LS_OK;
}

void ls_spread_free(ls_spread *s) {
    if (!s)
        return;
    void *const lists[] = {s->texts, s->totals, s->sizes, s->next, s->drawn, s->seats, s->tallies, s};
    for (size_t i = 0; i < LS_COUNT(lists); i++)
        ls_free(lists[i]);
}

static size_t home_of(const ls_spread *s, size_t batch, size_t text) {
    return XXH3_64bits((const uint64_t[]){batch, text}, 2 * sizeof(uint64_t)) % s->slots;
}

static tally *find(const ls_spread *s, size_t batch, size_t text) {
    size_t slot = home_of(s, batch, text);
    while (s->tallies[slot].count && (s->tallies[slot].batch != batch || s->tallies[slot].text != text))
        slot = (slot + 1) % s->slots;
    return &s->tallies[slot];
}

/* The entries after an emptied slot are put in afresh, so that none is cut off from its home. */
static void close_gap(ls_spread *s, size_t slot) {
    while (s->tallies[slot = (slot + 1) % s->slots].count) {
        tally moved = s->tallies[slot];
        s->tallies[slot].count = 0;
        *find(s, moved.batch, moved.text) = moved;
    }
}

static bool is_shared(const ls_spread *s, size_t text) {
    return text != UNSHARED && s->totals[text] > 1;
}

/* Counts the sample at `place` in or out of its batch, and returns how many copies of its texts it meets. */
static size_t count(const ls_sampler *sampler, size_t place, bool joins) {
    ls_spread *s = sampler->spread;
    const size_t *texts = s->texts + sampler->order[place] * s->each;
    size_t batch = place / sampler->batch_size, met = 0;
    for (size_t i = 0; i < s->each; i++) {
        if (!is_shared(s, texts[i]))
            continue;
        tally *entry = find(s, batch, texts[i]);
        *entry = (tally){batch, texts[i], joins ? entry->count + 1 : entry->count - 1};
        met += entry->count - joins;
        if (entry->count == 0)
            close_gap(s, (size_t)(entry - s->tallies));
    }
    return met;
}

/* Which of its texts the batch has too often, or else `each`. `fairly` allows a text its even share. */
static size_t crowded_text(const ls_sampler *sampler, size_t place, bool fairly) {
    const ls_spread *s = sampler->spread;
    const size_t *texts = s->texts + sampler->order[place] * s->each;
    for (size_t i = 0; i < s->each; i++)
        if (is_shared(s, texts[i]) && find(s, place / sampler->batch_size, texts[i])->count >
                                          (fairly ? ls_ceil_div(s->totals[texts[i]], s->batches) : 1))
            return i;
    return s->each;
}

static size_t group_of(const ls_spread *s, size_t sample) {
    const size_t *texts = s->texts + sample * s->each;
    size_t group = texts[0];
    for (size_t i = 1; i < s->each; i++)
        if (texts[i] != UNSHARED && s->totals[texts[i]] > s->totals[group])
            group = texts[i];
    return group;
}

/* The first rounds of the deal include the short batch, which is the last. */
static size_t place_of_card(const ls_sampler *sampler, size_t card) {
    const ls_spread *s = sampler->spread;
    size_t size = sampler->batch_size, full = sampler->epoch_size / size, rest = sampler->epoch_size % size;
    bool early = card < rest * s->batches || full == 0;
    size_t players = early ? s->batches : full, turn = early ? card : card - rest * s->batches;
    size_t seat = turn % players, round = turn / players + (early ? 0 : rest);
    return (seat < full ? s->seats[seat] : full) * size + round;
}

static void deal(ls_sampler *sampler, ls_random_key key) {
    ls_spread *s = sampler->spread;
    size_t samples = sampler->epoch_size, full = samples / sampler->batch_size, cards = 0;
    memcpy(s->drawn, sampler->order, samples * sizeof *s->drawn);
    ls_shuffle(s->seats, NULL, full, key, 0);
    memset(s->sizes, 0, s->distinct * sizeof *s->sizes);
    memset(s->next, 0, s->distinct * sizeof *s->next);
    for (size_t i = 0; i < samples; i++)
        s->sizes[group_of(s, s->drawn[i])]++;
    /* The groups that need the short batch go first. */
    for (size_t pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < samples; i++) {
            size_t group = group_of(s, s->drawn[i]);
            if ((s->sizes[group] > full) != (pass == 0))
                continue;
            if (!s->next[group]) {
                s->next[group] = cards + 1;
                cards += s->sizes[group];
            }
            sampler->order[place_of_card(sampler, s->next[group]++ - 1)] = s->drawn[i];
        }
}

/* Exchanges two samples, and returns how many more copies meet for it. */
static ptrdiff_t exchange(ls_sampler *sampler, size_t a, size_t b) {
    size_t before = count(sampler, a, false), held = sampler->order[a];
    before += count(sampler, b, false);
    sampler->order[a] = sampler->order[b];
    sampler->order[b] = held;
    size_t after = count(sampler, a, true);
    after += count(sampler, b, true);
    return (ptrdiff_t)after - (ptrdiff_t)before;
}

/* The first round also tries one exchange for every sample. Returns whether there was anything to try. */
static bool mend(ls_sampler *sampler, ls_random_key key, uint32_t round) {
    size_t each = sampler->spread->each, size = sampler->batch_size;
    bool tried = false;
    for (size_t place = 0; place < sampler->epoch_size; place++) {
        bool due = round == 0 || crowded_text(sampler, place, true) < each;
        tried |= due;
        for (uint32_t try = 0; due && try < TRIES; try++) {
            size_t other = ls_random_below(key, place, 1 + round * TRIES + try, sampler->epoch_size);
            /* Merely handing a clash on to another sample is the last resort. */
            ptrdiff_t allowed = (round == 0 && try == 0) || try >= TRIES * 3 / 4 ? 0 : -1;
            if (other / size != place / size && exchange(sampler, place, other) > allowed)
                exchange(sampler, place, other);
            due = crowded_text(sampler, place, true) < each;
        }
    }
    return tried;
}

static ls_status draw(ls_sampler *sampler, uint64_t epoch) {
    ls_spread *s = sampler->spread;
    LS_TRY(ls_sampler_random.draw(sampler, epoch));
    memset(s->totals, 0, s->distinct * sizeof *s->totals);
    bool shares = false;
    for (size_t i = 0; i < sampler->epoch_size * s->each; i++) {
        size_t text = s->texts[sampler->order[i / s->each] * s->each + i % s->each];
        shares |= text != UNSHARED && ++s->totals[text] > 1;
    }
    if (!shares)
        return LS_OK;
    ls_random_key key = ls_random_key_for(sampler->seed, LS_RANDOM_SAMPLE, epoch);
    deal(sampler, key);
    memset(s->tallies, 0, s->slots * sizeof *s->tallies);
    for (size_t place = 0; place < sampler->epoch_size; place++)
        count(sampler, place, true);
    for (uint32_t round = 0; round < ROUNDS; round++)
        if (!mend(sampler, key, round))
            break;
    return LS_OK;
}

static ls_status review(ls_sampler *sampler, const ls_selection *selection, ls_warnings *warnings) {
    const ls_spread *s = sampler->spread;
    LS_TRY(draw(sampler, 0));
    size_t crowded = 0, most = 0, example = 0;
    for (size_t place = 0; place < sampler->epoch_size; place++) {
        if (crowded_text(sampler, place, false) == s->each)
            continue;
        crowded++;
        size_t sample = sampler->order[place], total = s->totals[group_of(s, sample)];
        if (total > most || (total == most && sample < example)) {
            most = total;
            example = sample;
        }
    }
    if (!crowded)
        return LS_OK;
    return ls_warn(warnings,
                   "%s: %zu of the first epoch's %zu samples share a text with another in their batch; there "
                   "are %zu batches, and a text of line %" PRIu64
                   " is in %zu samples. A smaller batch size would keep more of them apart",
                   ls_selection_name(selection), crowded, sampler->epoch_size, s->batches,
                   selection->dataset ? selection->dataset->records[example].line : (uint64_t)example + 1,
                   most);
}

const ls_sampler_kind ls_sampler_no_duplicates = {"no-duplicates", prepare, draw, review};
