#include "text/unicode.h"

#include "core/memory.h"

#include <string.h>
#include <utf8proc.h>

/* Every stride-th code point from first to last has its lower case `shift` away. */
typedef struct case_range {
    uint32_t first, last, stride;
    int32_t shift;
} case_range;

#include "text/unicode_tables.h"

enum {
    CLASS_MASK = (1 << LS_CHAR_CLASS_BITS) - 1
};

ls_char ls_char_of(uint32_t code) {
    ls_char bare = code << LS_CHAR_CLASS_BITS;
    if (code < LS_COUNT(ascii_classes))
        return bare | ascii_classes[code];
    const ls_char *run = class_runs;
    for (size_t count = LS_COUNT(class_runs); count > 1; count -= count / 2)
        run += run[count / 2] <= (bare | CLASS_MASK) ? count / 2 : 0;
    return bare | (*run & CLASS_MASK);
}

ls_char ls_char_lower(ls_char c) {
    if (!(c & LS_CHAR_CASED))
        return c;
    uint32_t code = ls_char_code(c);
    const case_range *range = case_ranges;
    for (size_t count = LS_COUNT(case_ranges); count > 1; count -= count / 2)
        range += range[count / 2].first <= code ? count / 2 : 0;
    return (code - range->first) % range->stride ? c : ls_char_of(code + (uint32_t)range->shift);
}

unsigned ls_char_combining_class(ls_char c) {
    if (!(c & LS_CHAR_COMBINES))
        return 0;
    return (unsigned)utf8proc_get_property((int32_t)ls_char_code(c))->combining_class;
}

size_t ls_char_decompose(ls_char c, bool compatible, ls_char out[LS_MAX_DECOMPOSITION]) {
    if (!(c & LS_CHAR_DECOMPOSES)) {
        out[0] = c;
        return 1;
    }
    int32_t codes[LS_MAX_DECOMPOSITION];
    utf8proc_option_t options = compatible ? UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT : UTF8PROC_DECOMPOSE;
    utf8proc_ssize_t count =
        utf8proc_decompose_char((int32_t)ls_char_code(c), codes, LS_MAX_DECOMPOSITION, options, NULL);
    for (utf8proc_ssize_t i = 0; i < count; i++)
        out[i] = ls_char_of((uint32_t)codes[i]);
    return (size_t)count;
}

bool ls_char_compose(ls_char *starter, ls_char next) {
    int32_t pair[] = {(int32_t)ls_char_code(*starter), (int32_t)ls_char_code(next)};
    if (utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1)
        return false;
    /* The result may be newer than the tables; and utf8proc 2.8 lets a Hangul syllable swallow U+11A7. */
    ls_char composed = ls_char_of((uint32_t)pair[0]);
    if (!(composed & LS_CHAR_DECOMPOSES) || composed == *starter)
        return false;
    *starter = composed;
    return true;
}

uint32_t ls_utf8_next_code(const char *data, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)data + *at;
    int32_t code = bytes[0];
    *at += code < 0x80 ? 1 : (size_t)utf8proc_iterate(bytes, -1, &code);
    return (uint32_t)code;
}

ls_char ls_utf8_next(const char *data, size_t *at) {
    return ls_char_of(ls_utf8_next_code(data, at));
}

ls_char ls_utf8_previous(const char *data, size_t *at) {
    size_t start = *at = ls_utf8_start(data, *at - 1);
    return ls_utf8_next(data, &start);
}

size_t ls_utf8_write(ls_char c, char *out) {
    return (size_t)utf8proc_encode_char((int32_t)ls_char_code(c), (uint8_t *)out);
}
