#include "text/charsmap.h"

#include "core/memory.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <string.h>

#define FIELD "precompiled_charsmap"
#define IS_VALUE 0x80000000U /* the rest of such a unit is a place in the strings */

enum {
    UNIT_BYTES = 4,
    BLOCK_UNITS = 256,
    MAX_REPLACEMENT_BYTES = 64,
    LABEL_MASK = 0xFF,
    HAS_VALUE = 1 << 8,
    IS_FAR = 1 << 9
};

/* `out` has room for three quarters of the text. */
static bool decode_base64(ls_text text, unsigned char *out, size_t *size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int padding = 0; padding < 2 && text.size && text.data[text.size - 1] == '='; padding++)
        text.size--;
    uint32_t bits = 0;
    *size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if (i % 4)
            out[(*size)++] = (unsigned char)(bits >> (6 - 2 * (i % 4)));
    }
    return text.size % 4 != 1;
}

static uint32_t little_endian(const unsigned char *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static uint32_t unit_at(const ls_charsmap *map, size_t place) {
    return little_endian(map->bytes + UNIT_BYTES * (1 + place));
}

/* The place of a node's value. Its child for a byte is at that place XOR the byte. */
static size_t base_of(size_t place, uint32_t unit) {
    return place ^ (unit >> 10 << (unit & IS_FAR ? 8 : 0));
}

/* Checks every node, so that a search needs no checks. */
static ls_status check_trie(const ls_charsmap *map, size_t strings_size) {
    for (size_t place = 0; place < map->unit_count; place++) {
        uint32_t unit = unit_at(map, place);
        if (place > 0 && (unit & IS_VALUE))
            continue;
        size_t base = base_of(place, unit);
        if (base >= map->unit_count)
            return ls_fail(LS_ERR_FORMAT, "the trie of " FIELD " points outside itself");
        if (!(unit & HAS_VALUE))
            continue;
        size_t start = unit_at(map, base) & ~IS_VALUE;
        if (start >= strings_size || ls_utf8_continues(map->strings[start]))
            return ls_fail(LS_ERR_FORMAT, "the trie of " FIELD " points outside its replacements");
        if (strnlen(map->strings + start, MAX_REPLACEMENT_BYTES + 1) > MAX_REPLACEMENT_BYTES)
            return ls_fail(LS_ERR_UNSUPPORTED,
                           "a replacement of " FIELD " is longer than the limit of %d bytes",
                           MAX_REPLACEMENT_BYTES);
    }
    return LS_OK;
}

ls_status ls_charsmap_init(ls_charsmap *map, const json_t *json) {
    *map = (ls_charsmap){0};
    ls_text encoded = ls_json_text(ls_field(json, FIELD));
    /* The spare zeros end the last string, and make a size to read. */
    map->bytes = ls_alloc(encoded.size + UNIT_BYTES, 1);
    if (!map->bytes)
        return ls_fail_nomem();
    size_t size;
    if (!encoded.data || !decode_base64(encoded, map->bytes, &size))
        return ls_fail(LS_ERR_FORMAT, FIELD " is not valid base64");
    size_t trie_size = little_endian(map->bytes);
    if (trie_size == 0 || trie_size % (UNIT_BYTES * BLOCK_UNITS) || UNIT_BYTES + trie_size > size)
        return ls_fail(LS_ERR_FORMAT, FIELD " does not hold a whole trie");
    map->unit_count = trie_size / UNIT_BYTES;
    map->strings = (const char *)map->bytes + UNIT_BYTES + trie_size;
    ls_text strings = {map->strings, size - UNIT_BYTES - trie_size};
    if (ls_utf8_valid_size(strings) < strings.size)
        return ls_fail(LS_ERR_FORMAT, "the replacements of " FIELD " are not valid UTF-8");
    return check_trie(map, strings.size);
}

const char *ls_charsmap_find(const ls_charsmap *map, ls_text text) {
    size_t base = base_of(0, unit_at(map, 0));
    for (size_t i = 0; i < text.size && text.data[i]; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        uint32_t unit = unit_at(map, base ^ byte);
        if ((unit & (IS_VALUE | LABEL_MASK)) != byte)
            break;
        base = base_of(base ^ byte, unit);
        if (unit & HAS_VALUE)
            return map->strings + (unit_at(map, base) & ~IS_VALUE);
    }
    return NULL;
}

void ls_charsmap_release(ls_charsmap *map) {
    ls_free(map->bytes);
}
