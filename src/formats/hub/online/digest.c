#include "formats/hub/online/digest.h"

#include "formats/hub/names.h"

#include <errno.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

ls_status ls_etag_matches(const char *etag, int fd, uint64_t size, const char *path, bool *matches) {
    bool git = ls_is_hex(etag, LS_SHA1_DIGITS);
    *matches = !ls_etag_is_hash(etag);
    if (*matches)
        return LS_OK;

    const struct nettle_hash *hash = git ? &nettle_sha1 : &nettle_sha256;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    uint8_t block[32 << 10];
    hash->init(&state);
    if (git) /* hashes "blob SIZE", a NUL, and then the bytes */
        hash->update(&state, (size_t)snprintf((char *)block, sizeof block, "blob %" PRIu64, size) + 1, block);
    off_t offset = 0;
    for (ssize_t count; (count = pread(fd, block, sizeof block, offset)) != 0;) {
        if (count < 0 && errno != EINTR)
            return ls_fail_errno("read", path);
        if (count > 0) {
            hash->update(&state, (size_t)count, block);
            offset += count;
        }
    }
    char digits[LS_SHA256_DIGITS + 1] = {0};
    hash->digest(&state, hash->digest_size, block);
    base16_encode_update(digits, hash->digest_size, block);
    *matches = strcmp(digits, etag) == 0;
    return LS_OK;
}
