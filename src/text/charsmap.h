/* SentencePiece's precompiled normaliser: a double-array trie from short strings to their replacements. */
#ifndef LS_TEXT_CHARSMAP_H
#define LS_TEXT_CHARSMAP_H

#include "core/status.h"

#include <jansson.h>

typedef struct ls_charsmap {
    unsigned char *bytes; /* the size of the trie, the trie, then strings that each end in a NUL */
    size_t unit_count;
    const char *strings;
} ls_charsmap;

/* `json` is a normalizer of the type Precompiled. Release the map even after a failure. */
LS_NODISCARD ls_status ls_charsmap_init(ls_charsmap *map, const json_t *json);

/* The replacement, in valid UTF-8, of the shortest key that `text` starts with; or NULL. */
const char *ls_charsmap_find(const ls_charsmap *map, ls_text text);

void ls_charsmap_release(ls_charsmap *map);

#endif
