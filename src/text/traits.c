#include "text/traits.h"

#include "core/memory.h"

typedef struct stand_in_run {
    uint32_t first, stand_in;
} stand_in_run;

#include "text/trait_tables.h"

enum {
    TRAIT_MASK = (1 << LS_TRAIT_BITS) - 1,
    ZERO_WIDTH_JOINER = 0x200D,
    FIRST_SYLLABLE = 0xAC00,
    LAST_SYLLABLE = 0xD7A3,
    TAILS_PER_SYLLABLE = 28
};

unsigned ls_traits_of(uint32_t code) {
    if (code < LS_COUNT(ascii_traits))
        return ascii_traits[code];
    uint32_t key = code << LS_TRAIT_BITS | TRAIT_MASK;
    const uint32_t *run = trait_runs;
    for (size_t count = LS_COUNT(trait_runs); count > 1; count -= count / 2)
        run += run[count / 2] <= key ? count / 2 : 0;
    return *run & TRAIT_MASK;
}

uint32_t ls_stand_in_for(uint32_t code) {
    const stand_in_run *run = stand_in_runs;
    if (code < run[1].first)
        return 0;
    for (size_t count = LS_COUNT(stand_in_runs); count > 1; count -= count / 2)
        run += run[count / 2].first <= code ? count / 2 : 0;
    return run->stand_in;
}

static bool is_between(uint32_t code, uint32_t first, uint32_t last) {
    return code >= first && code <= last;
}

static bool is_lead(uint32_t code) {
    return is_between(code, 0x1100, 0x115F) || is_between(code, 0xA960, 0xA97C);
}

static bool is_vowel(uint32_t code) {
    return is_between(code, 0x1160, 0x11A7) || is_between(code, 0xD7B0, 0xD7C6);
}

static bool is_tail(uint32_t code) {
    return is_between(code, 0x11A8, 0x11FF) || is_between(code, 0xD7CB, 0xD7FB);
}

static bool continues_hangul(uint32_t previous, uint32_t code) {
    bool syllable = is_between(previous, FIRST_SYLLABLE, LAST_SYLLABLE);
    if (is_lead(previous))
        return is_lead(code) || is_vowel(code) || is_between(code, FIRST_SYLLABLE, LAST_SYLLABLE);
    if (is_vowel(previous) || (syllable && (previous - FIRST_SYLLABLE) % TAILS_PER_SYLLABLE == 0))
        return is_vowel(code) || is_tail(code);
    return (syllable || is_tail(previous)) && is_tail(code);
}

static bool continues(const ls_graphemes *state, uint32_t code, unsigned traits) {
    if (!state->previous || ((state->previous_traits | traits) & LS_TRAIT_ALONE))
        return state->previous == '\r' && code == '\n';
    return (traits & LS_TRAIT_JOINS) || (state->previous_traits & LS_TRAIT_PREPENDS) ||
           (state->picture_joined && (traits & LS_TRAIT_PICTURE)) ||
           (state->linked && (traits & LS_TRAIT_CONSONANT)) || continues_hangul(state->previous, code);
}

bool ls_grapheme_continues(ls_graphemes *state, uint32_t code) {
    unsigned traits = ls_traits_of(code);
    bool result = continues(state, code, traits);
    bool keeps_link = state->after_consonant && (traits & LS_TRAIT_KEEPS_LINK);
    *state = (ls_graphemes){
        .previous = code,
        .previous_traits = traits,
        .after_picture = (traits & LS_TRAIT_PICTURE) || (state->after_picture && (traits & LS_TRAIT_EXTENDS)),
        .picture_joined = state->after_picture && code == ZERO_WIDTH_JOINER,
        .after_consonant = keeps_link || (traits & LS_TRAIT_CONSONANT),
        .linked = keeps_link && (state->linked || (traits & LS_TRAIT_LINKS)),
    };
    return result;
}
