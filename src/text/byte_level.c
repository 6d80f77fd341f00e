#include "text/byte_level.h"

#include "core/memory.h"
#include "text/traits.h"
#include "text/unicode.h"

#include <string.h>

int ls_byte_of_code(uint32_t code) {
    uint32_t byte = code <= 0x120 ? code & 0xFF : code < 0x143 ? code - 0x121 + 0x7F : 0xAD;
    return ls_code_of_byte((unsigned char)byte) == code ? (int)byte : -1;
}

typedef enum kind {
    LETTER,
    NUMBER,
    SPACE,
    OTHER
} kind;

static kind next_kind(const char *data, size_t *at) {
    uint32_t code = ls_utf8_next_code(data, at);
    unsigned traits = ls_traits_of(code);
    if (traits & (LS_TRAIT_LETTER | LS_TRAIT_NUMBER))
        return traits & LS_TRAIT_LETTER ? LETTER : NUMBER;
    return ls_char_of(code) & LS_CHAR_SPACE ? SPACE : OTHER;
}

static size_t contraction_size(ls_text rest) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < LS_COUNT(contractions) && rest.data[0] == '\''; i++) {
        size_t size = strlen(contractions[i]);
        if (size <= rest.size && memcmp(rest.data, contractions[i], size) == 0)
            return size;
    }
    return 0;
}

size_t ls_byte_level_word_end(ls_text text, size_t from) {
    size_t contraction = contraction_size((ls_text){text.data + from, text.size - from});
    if (contraction)
        return from + contraction;
    /* A leading blank goes with whatever follows it. */
    size_t last = from + (text.data[from] == ' ' && from + 1 < text.size), end = last;
    kind run = next_kind(text.data, &end);
    for (size_t next = end; end < text.size && next_kind(text.data, &next) == run; end = next)
        last = end;
    /* A run of spaces leaves its last for the next word. */
    return run == SPACE && end < text.size && last > from ? last : end;
}
