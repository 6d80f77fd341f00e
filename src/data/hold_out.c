/* Samples with equal tokens are copies of one text, and a text is held out with all its copies or not at all.
 * Each class gets a quota, and texts are taken in a random order while they fit. Without duplicates that is
 * exact. With them the best choice is a subset-sum problem, so what is still missing is made up by exceeding
 * the quotas a little, and then by exchanging texts for ones with more copies. */
#include "data/hold_out.h"

#include <stdlib.h>

typedef struct class_share {
    size_t size, quota, held;
    size_t first; /* how many samples the classes before it have */
} class_share;

typedef struct division {
    const ls_sampler *sampler;
    size_t target, held; /* samples */
    class_share *classes;
    size_t class_count;
    size_t *text_of;  /* by sample */
    ls_strata copies; /* the samples, by text */
    size_t *texts;    /* in a random order */
    bool *is_held;    /* by text */
} division;

static size_t class_of(const division *d, size_t sample) {
    return d->sampler->classes ? (size_t)d->sampler->samples->labels[sample] : 0;
}

static size_t text_of(const void *d, size_t sample) {
    return ((const division *)d)->text_of[sample];
}

static size_t distance(size_t a, size_t b) {
    return a > b ? a - b : b - a;
}

/* Bytes that are equal only for copies: the first text's token ids, or the features that stand in for them.
 */
static ls_text identity_of(const void *user, size_t place) {
    const ls_sampler *sampler = user;
    const ls_samples *samples = sampler->samples;
    const ls_float_rows *features = &samples->features;
    size_t text = sampler->training[place] * ls_samples_texts_each(samples);
    bool per_token = !features->width || features->per_token;
    size_t first = per_token ? samples->offsets[text] : text;
    size_t rows = per_token ? samples->offsets[text + 1] - first : 1;
    if (rows == 0)
        return (ls_text){"", 0};
    if (features->width)
        return (ls_text){(const char *)(features->values + first * features->width),
                         rows * features->width * sizeof *features->values};
    return ls_samples_token_bytes(samples, text);
}

static ls_status find_copies(division *d) {
    const size_t *pool = d->sampler->training;
    size_t count = d->sampler->training_count, distinct, *numbers = d->texts; /* until they are shuffled */
    LS_TRY(ls_number_distinct(numbers, &distinct, count, identity_of, d->sampler));
    for (size_t i = 0; i < count; i++)
        d->text_of[pool[i]] = numbers[i];
    return ls_strata_build(&d->copies, pool, count, text_of, d);
}

typedef struct claim {
    uint64_t remainder, lot;
    size_t class_id;
} claim;

static int stronger_first(const void *first, const void *second) {
    const claim *a = first, *b = second;
    if (a->remainder != b->remainder)
        return a->remainder > b->remainder ? -1 : 1;
    if (a->lot != b->lot)
        return a->lot < b->lot ? -1 : 1;
    return (a->class_id > b->class_id) - (a->class_id < b->class_id);
}

/* Shares out the target by largest remainders, with ties drawn by lot. */
static ls_status set_quotas(division *d, ls_random_key key) {
    size_t count = d->sampler->training_count, left = d->target, first = 0;
    claim *claims = ls_alloc(d->class_count, sizeof *claims);
    if (!claims)
        return ls_fail_nomem();
    for (size_t id = 0; id < d->class_count; id++) {
        class_share *share = &d->classes[id];
        uint64_t exact = (uint64_t)d->target * share->size;
        claims[id] = (claim){exact % count, ls_random_bits(key, id, 1), id};
        share->quota = exact / count;
        share->first = first;
        first += share->size;
        left -= share->quota;
    }
    qsort(claims, d->class_count, sizeof *claims, stronger_first);
    for (size_t i = 0; i < d->class_count && left > 0; i++) {
        class_share *share = &d->classes[claims[i].class_id];
        if (share->quota + 1 < share->size) {
            share->quota++;
            left--;
        }
    }
    ls_free(claims);
    return LS_OK;
}

static void move(division *d, size_t text, bool held) {
    for (size_t i = d->copies.starts[text]; i < d->copies.starts[text + 1]; i++) {
        class_share *share = &d->classes[class_of(d, d->copies.members[i])];
        share->held = held ? share->held + 1 : share->held - 1;
        d->held = held ? d->held + 1 : d->held - 1;
    }
    d->is_held[text] = held;
}

/* Holds a text out, unless a class would then lose its last sample or be more than `slack` over its quota. */
static bool try_holding(division *d, size_t text, size_t slack) {
    move(d, text, true);
    for (size_t i = d->copies.starts[text]; i < d->copies.starts[text + 1]; i++) {
        const class_share *share = &d->classes[class_of(d, d->copies.members[i])];
        if (share->held == share->size || share->held > share->quota + slack) {
            move(d, text, false);
            return false;
        }
    }
    return true;
}

static void fill_quotas(division *d) {
    for (size_t slack = 0; slack < 2 * d->target; slack = slack ? 2 * slack : 1)
        for (size_t i = 0; i < d->copies.count && d->held < d->target; i++) {
            size_t text = d->texts[i];
            if (!d->is_held[text] && d->held + ls_stratum_size(&d->copies, text) <= d->target)
                try_holding(d, text, slack);
        }
}

/* The class of a text's first copy. */
static const class_share *home_of(const division *d, size_t text) {
    return &d->classes[class_of(d, d->copies.members[d->copies.starts[text]])];
}

/* Holds `text` out if that brings the total nearer: in place of a held text of its class with fewer copies,
 * or else as well as the others. by_copies[n - 1] is 1 + a held text of that class with n copies, or 0. */
static void try_exchanging(division *d, size_t text, size_t *by_copies) {
    size_t copies = ls_stratum_size(&d->copies, text), grown = d->held + copies, best = 0;
    size_t miss = distance(d->held, d->target);
    for (size_t n = 1; n < copies && n <= home_of(d, text)->size; n++)
        if (by_copies[n - 1] && distance(grown - n, d->target) < miss) {
            best = n;
            miss = distance(grown - n, d->target);
        }
    if (distance(grown, d->target) < miss && try_holding(d, text, d->sampler->training_count))
        return;
    if (!best)
        return;
    size_t other = by_copies[best - 1] - 1;
    move(d, other, false);
    if (try_holding(d, text, d->sampler->training_count))
        by_copies[best - 1] = 0;
    else
        move(d, other, true);
}

static ls_status close_gap(division *d) {
    size_t *by_copies = ls_alloc(d->sampler->training_count, sizeof *by_copies); /* a run for each class */
    if (!by_copies)
        return ls_fail_nomem();
    for (size_t i = 0; i < d->copies.count; i++) {
        size_t text = d->texts[i], copies = ls_stratum_size(&d->copies, text);
        if (d->is_held[text] && copies <= home_of(d, text)->size)
            by_copies[home_of(d, text)->first + copies - 1] = text + 1;
    }
    for (size_t i = 0; i < d->copies.count && d->held < d->target; i++)
        if (!d->is_held[d->texts[i]])
            try_exchanging(d, d->texts[i], by_copies + home_of(d, d->texts[i])->first);
    ls_free(by_copies);
    return LS_OK;
}

static ls_status divide(division *d) {
    size_t count = d->sampler->training_count;
    ls_random_key key = ls_random_key_for(d->sampler->seed, LS_RANDOM_HOLD_OUT, 0);
    d->classes = ls_alloc(d->class_count, sizeof *d->classes);
    d->text_of = ls_alloc(ls_samples_size(d->sampler->samples), sizeof *d->text_of);
    d->texts = ls_alloc(count, sizeof *d->texts);
    d->is_held = ls_alloc(count, sizeof *d->is_held);
    if (!d->classes || !d->text_of || !d->texts || !d->is_held)
        return ls_fail_nomem();
    for (size_t i = 0; i < count; i++)
        d->classes[class_of(d, d->sampler->training[i])].size++;
    LS_TRY(find_copies(d));
    LS_TRY(set_quotas(d, key));
    ls_shuffle(d->texts, NULL, d->copies.count, key, 0);
    fill_quotas(d);
    return d->held < d->target ? close_gap(d) : LS_OK;
}

static ls_status judge(const division *d, const char *name, ls_warnings *warnings) {
    const char *reason = "copies of a text stay together, and every class keeps a sample to train on";
    size_t count = d->sampler->training_count, present = 0, unseen = 0;
    if (d->held == 0)
        return ls_fail(LS_ERR_ARGUMENT,
                       "%s is too small to hold out %zu of its %zu samples for evaluation: %s", name,
                       d->target, count, reason);
    if (distance(d->held, d->target) * 10 > d->target)
        LS_TRY(ls_warn(warnings, "%s: held out %zu of %zu samples for evaluation instead of %zu, because %s",
                       name, d->held, count, d->target, reason));
    for (size_t id = 0; id < d->class_count; id++) {
        present += d->classes[id].size > 0;
        unseen += d->classes[id].size > 0 && d->classes[id].held == 0;
    }
    if (unseen)
        return ls_warn(
            warnings, "%s: the evaluation leaves out %zu of the %zu classes, too small to have a share of it",
            name, unseen, present);
    return LS_OK;
}

static ls_status separate(ls_sampler *sampler, const division *d) {
    if (!(sampler->held_out = ls_alloc(d->held, sizeof *sampler->held_out)))
        return ls_fail_nomem();
    size_t kept = 0;
    for (size_t i = 0; i < sampler->training_count; i++) {
        size_t sample = sampler->training[i];
        if (d->is_held[d->text_of[sample]])
            sampler->held_out[sampler->held_out_count++] = sample;
        else
            sampler->training[kept++] = sample;
    }
    sampler->training_count = kept;
    return LS_OK;
}

ls_status ls_hold_out(ls_sampler *sampler, double fraction, const char *name, ls_warnings *warnings) {
    double wanted = fraction * (double)sampler->training_count;
    if (wanted < 0.5)
        return ls_fail(
            LS_ERR_ARGUMENT,
            "%s is too small for an evaluation fraction of %g: it would hold out none of its %zu samples",
            name, fraction, sampler->training_count);
    division d = {.sampler = sampler,
                  .target = ((size_t)(2 * wanted) + 1) / 2,
                  .class_count = LS_MAX(sampler->classes, 1)};
    ls_status status = divide(&d);
    if (status == LS_OK)
        status = judge(&d, name, warnings);
    if (status == LS_OK)
        status = separate(sampler, &d);
    ls_free(d.classes);
    ls_free(d.text_of);
    ls_strata_release(&d.copies);
    ls_free(d.texts);
    ls_free(d.is_held);
    return status;
}
