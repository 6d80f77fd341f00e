/* XXH3-128, as text. */
#ifndef LS_CORE_HASH_H
#define LS_CORE_HASH_H

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    LS_HASH_TEXT_SIZE = 33 /* 32 hexadecimal digits and a NUL */
};

static inline void ls_hash_text(char text[LS_HASH_TEXT_SIZE], XXH128_hash_t hash) {
    (void)snprintf(text, LS_HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

#endif
