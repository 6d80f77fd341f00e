/* Characters as the `tokenizers` library sees them.
 *
 * Classes and case come from tables recorded from it. utf8proc is asked only about the normalisation of
 * characters that those tables list, which Unicode promises never to change, so its version cannot matter. */
#ifndef LS_TEXT_UNICODE_H
#define LS_TEXT_UNICODE_H

#include "core/status.h"
#include "core/utf8.h"

/* A code point, above LS_CHAR_CLASS_BITS bits that hold its classes. */
typedef uint32_t ls_char;

enum {
    LS_CHAR_CONTROL = 1 << 0, /* BERT's cleaning removes it */
    LS_CHAR_SPACE = 1 << 1,
    LS_CHAR_PUNCTUATION = 1 << 2,
    LS_CHAR_WORD = 1 << 3, /* a pattern's \w */
    LS_CHAR_IDEOGRAPH = 1 << 4,
    LS_CHAR_MARK = 1 << 5,
    LS_CHAR_NONSPACING = 1 << 6, /* this and the next are known only for canonically decomposed text */
    LS_CHAR_COMBINES = 1 << 7,   /* its combining class is not 0 */
    LS_CHAR_DECOMPOSES = 1 << 8,
    LS_CHAR_CASED = 1 << 9, /* it may have a lower case */
    LS_CHAR_CLASS_BITS = 10
};

enum {
    LS_MAX_DECOMPOSITION = 18
};

ls_char ls_char_of(uint32_t code);

static inline uint32_t ls_char_code(ls_char c) {
    return c >> LS_CHAR_CLASS_BITS;
}

/* The first character of the lower case; only that of U+0130 has a second. */
ls_char ls_char_lower(ls_char c);

unsigned ls_char_combining_class(ls_char c);

/* Returns the number of characters written. */
size_t ls_char_decompose(ls_char c, bool compatible, ls_char out[LS_MAX_DECOMPOSITION]);

/* Replaces *starter with its canonical composition with `next`, if they have one. */
bool ls_char_compose(ls_char *starter, ls_char next);

/* The rest take valid UTF-8. */

static inline bool ls_utf8_continues(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* The start of the character that holds data[at]. */
static inline size_t ls_utf8_start(const char *data, size_t at) {
    while (ls_utf8_continues(data[at]))
        at--;
    return at;
}

/* The size of the character that starts with `byte`. */
static inline size_t ls_utf8_size(char byte) {
    unsigned char first = (unsigned char)byte;
    return first < 0x80 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
}

/* Reads the code point at *at, and moves past it. */
uint32_t ls_utf8_next_code(const char *data, size_t *at);

/* The same, with its classes. */
ls_char ls_utf8_next(const char *data, size_t *at);

/* Reads the character that ends at *at, and moves to its start. */
ls_char ls_utf8_previous(const char *data, size_t *at);

/* Returns the number of bytes written, at most 4. */
size_t ls_utf8_write(ls_char c, char *out);

#endif
