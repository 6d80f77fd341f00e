#include "digest.h"

#include "message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

digest *digest_create(void) {
    digest *sum = must_have(XXH3_createState());
    digest_reset(sum);
    return sum;
}

void digest_free(digest *sum) {
    XXH3_freeState(sum);
}

void digest_reset(digest *sum) {
    XXH3_128bits_reset(sum);
}

void digest_copy(digest *to, const digest *from) {
    XXH3_copyState(to, from);
}

void digest_add(digest *sum, const void *bytes, size_t size) {
    XXH3_128bits_update(sum, bytes, size);
}

bool digest_add_file(digest *sum, int fd, uint64_t start, uint64_t end, const char *name) {
    char piece[1 << 16];
    while (start < end) {
        size_t wanted = end - start < sizeof piece ? (size_t)(end - start) : sizeof piece;
        ssize_t count = pread(fd, piece, wanted, (off_t)start);
        if (count < 0 && errno != EINTR)
            fail_with_errno("read", name);
        if (count == 0)
            return false;
        if (count > 0) {
            digest_add(sum, piece, (size_t)count);
            start += (uint64_t)count;
        }
    }
    return true;
}

static digest_text spell(XXH128_hash_t hash) {
    digest_text spelt;
    snprintf(spelt.text, sizeof spelt.text, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return spelt;
}

digest_text digest_read(const digest *sum) {
    return spell(XXH3_128bits_digest(sum));
}

bool digest_is(const digest *sum, digest_text expected) {
    return strcmp(digest_read(sum).text, expected.text) == 0;
}

digest_text digest_of(const void *bytes, size_t size) {
    return spell(XXH3_128bits(bytes, size));
}
