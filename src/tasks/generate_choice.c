/* Nothing is sorted: top-k and top-p each find the least logit to keep by counting, a digit at a time.
 * Probabilities become integers, so their sums are exact. */
#include "tasks/generate_choice.h"

#include "core/memory.h"

#include <float.h>
#include <math.h>

enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS
};

static const float WEIGHT_OF_ONE = 0x1p52F;

/* The tokens that are still in the running, in the order of their ids. */
typedef struct candidates {
    size_t count;
    uint64_t *weights;
    uint32_t *ranks;
    int32_t *ids;
    float *values;
} candidates;

size_t ls_choice_scratch(const ls_choice_rule *rule, size_t count) {
    size_t each = sizeof(uint64_t) + sizeof(uint32_t) + sizeof(int32_t) + sizeof(float);
    return rule->temperature > 0 ? ls_round_up(count * each, sizeof(uint64_t)) : 0;
}

/* An integer with the order of x. The two zeros are equal. */
static uint32_t rank_of(float x) {
    uint32_t bits;
    x += 0.0F;
    memcpy(&bits, &x, sizeof bits);
    return bits ^ (bits >> 31 ? UINT32_MAX : 1U << 31);
}

/* Finds the greatest rank from which the weights reach `wanted`, which is positive and at most their total.
 * On return, `wanted` is what those of that very rank must supply. NULL weights are all 1. */
static uint32_t least_rank(const uint32_t *ranks, const uint64_t *weights, size_t count, uint64_t *wanted) {
    uint64_t prefix = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint64_t totals[DIGITS] = {0};
        for (size_t i = 0; i < count; i++) {
            uint64_t digit = (ranks[i] >> shift) - prefix * DIGITS;
            if (digit < DIGITS)
                totals[digit] += weights ? weights[i] : 1;
        }
        size_t digit = DIGITS - 1;
        for (; totals[digit] < *wanted; digit--)
            *wanted -= totals[digit];
        prefix = prefix * DIGITS + digit;
    }
    return (uint32_t)prefix;
}

static void keep_top_k(candidates *kept, const float *logits, size_t count, uint64_t k) {
    for (size_t i = 0; i < count; i++)
        kept->ranks[i] = rank_of(logits[i]);
    uint32_t least = k && k < count ? least_rank(kept->ranks, NULL, count, &k) : 0;
    for (size_t i = 0; i < count; i++) {
        if (kept->ranks[i] < least)
            continue;
        kept->ranks[kept->count] = kept->ranks[i];
        kept->ids[kept->count] = (int32_t)i;
        kept->values[kept->count++] = logits[i];
    }
}

/* This and the next return the total weight. */
static uint64_t weigh(const ls_kernels *kernels, candidates *kept, double temperature) {
    float factor = (float)LS_MIN(LS_MAX(1 / temperature, FLT_MIN), FLT_MAX);
    kernels->softmax(kept->values, kept->values, 1, kept->count, kept->count, factor);
    uint64_t total = 0;
    for (size_t i = 0; i < kept->count; i++)
        total += kept->weights[i] = (uint64_t)(int64_t)(kept->values[i] * WEIGHT_OF_ONE);
    return total;
}

/* Of the tokens that tie at the edge, those with the lowest ids stay. */
static uint64_t keep_top_p(candidates *kept, uint64_t total, double p) {
    uint64_t wanted = (uint64_t)((double)total * p);
    wanted = LS_MIN(LS_MAX(wanted, 1), total);
    uint32_t least = least_rank(kept->ranks, kept->weights, kept->count, &wanted);
    total = 0;
    for (size_t i = 0; i < kept->count; i++) {
        if (kept->ranks[i] == least && wanted > 0)
            wanted -= LS_MIN(wanted, kept->weights[i]);
        else if (kept->ranks[i] <= least)
            kept->weights[i] = 0;
        total += kept->weights[i];
    }
    return total;
}

/* The first of the largest; LS_NO_CHOICE unless all are finite. */
static int32_t likeliest(const float *logits, size_t count) {
    size_t best = 0;
    float largest = -FLT_MAX;
    for (size_t i = 0; i < count; i++) {
        if (__builtin_expect(logits[i] <= largest && logits[i] >= -FLT_MAX, 1))
            continue;
        if (!isfinite(logits[i]))
            return LS_NO_CHOICE;
        largest = logits[i];
        best = i;
    }
    return (int32_t)best;
}

int32_t ls_choose_token(const ls_kernels *kernels, const ls_choice_rule *rule, const float *logits,
                        size_t count, uint64_t bits, void *scratch) {
    int32_t best = likeliest(logits, count);
    if (rule->temperature == 0 || best == LS_NO_CHOICE)
        return best;
    candidates kept = {.weights = scratch};
    kept.ranks = (void *)(kept.weights + count);
    kept.ids = (void *)(kept.ranks + count);
    kept.values = (void *)(kept.ids + count);
    keep_top_k(&kept, logits, count, rule->top_k);
    uint64_t total = weigh(kernels, &kept, rule->temperature);
    if (rule->top_p < 1)
        total = keep_top_p(&kept, total, rule->top_p);
    uint64_t draw = (uint64_t)((unsigned __int128)bits * total >> 64);
    for (size_t i = 0; i < kept.count; i++) {
        if (draw < kept.weights[i])
            return kept.ids[i];
        draw -= kept.weights[i];
    }
    return best;
}
