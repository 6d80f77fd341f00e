/* A folder's checksums, in the form that `xxhsum -c` reads. */
#ifndef LS_FORMATS_CHECKSUMS_H
#define LS_FORMATS_CHECKSUMS_H

#include "core/status.h"

#define LS_CHECKSUMS_FILE "checksums.xxh128"

/* Lists every file that is not hidden, in the folder and in its subfolders, with `last` at the end, which
 * shows that the list is whole. */
LS_NODISCARD ls_status ls_checksums_write(const char *folder, const char *last);

/* LS_ERR_FORMAT, naming the file, if one is damaged or missing. */
LS_NODISCARD ls_status ls_checksums_verify(const char *folder, const char *last);

/* `hash` has room for LS_HASH_TEXT_SIZE. */
LS_NODISCARD ls_status ls_hash_file(const char *path, char *hash);

#endif
