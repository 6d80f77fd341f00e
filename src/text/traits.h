/* What patterns and grapheme boundaries ask of a character, recorded from `tokenizers` like its classes. */
#ifndef LS_TEXT_TRAITS_H
#define LS_TEXT_TRAITS_H

#include "core/status.h"

enum {
    LS_TRAIT_LETTER = 1 << 0, /* a pattern's \p{L} */
    LS_TRAIT_NUMBER = 1 << 1, /* a pattern's \p{N} */
    LS_TRAIT_DIGIT = 1 << 2,  /* to the Digits pre-tokenizer */

    /* The rest are the properties of Unicode's annex 29. */
    LS_TRAIT_ALONE = 1 << 3,       /* Control, CR or LF */
    LS_TRAIT_PREPENDS = 1 << 4,    /* Prepend */
    LS_TRAIT_JOINS = 1 << 5,       /* Extend, ZWJ or SpacingMark */
    LS_TRAIT_EXTENDS = 1 << 6,     /* Extend */
    LS_TRAIT_PICTURE = 1 << 7,     /* Extended_Pictographic */
    LS_TRAIT_CONSONANT = 1 << 8,   /* InCB=Consonant */
    LS_TRAIT_LINKS = 1 << 9,       /* InCB=Linker */
    LS_TRAIT_KEEPS_LINK = 1 << 10, /* InCB=Linker or InCB=Extend */
    LS_TRAIT_BITS = 11
};

unsigned ls_traits_of(uint32_t code);

/* 0, or a code point that is as long in UTF-8 and that every PCRE2 puts in the general category which
 * `tokenizers` gives to `code`. */
uint32_t ls_stand_in_for(uint32_t code);

/* Progress through a text's graphemes. Zero it to start. */
typedef struct ls_graphemes {
    uint32_t previous;
    unsigned previous_traits;
    bool after_picture, picture_joined; /* a picture and marks that extend it; then a joiner */
    bool after_consonant, linked;       /* a consonant and marks that keep a link; one of them a linker */
} ls_graphemes;

/* Takes the next code point, and says whether it continues the grapheme of the one before. The halves of a
 * flag are left apart: only graphemes of under 6 bytes are ever treated as a whole. */
bool ls_grapheme_continues(ls_graphemes *state, uint32_t code);

#endif
