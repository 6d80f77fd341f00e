/* Checking a file against its etag. */
#ifndef LS_FORMATS_HUB_DIGEST_H
#define LS_FORMATS_HUB_DIGEST_H

#include "core/status.h"

/* An etag of 64 digits is the file's SHA-256, and one of 40 its git object id. Any other says nothing about
 * the bytes, and matches. `fd` holds `size` bytes; `path` is for messages. */
LS_NODISCARD ls_status ls_etag_matches(const char *etag, int fd, uint64_t size, const char *path,
                                       bool *matches);

#endif
