/* Replacing a set of a folder's files together. The new ones are written and synced in a hidden subfolder,
 * and the old ones are moved aside before they are removed, so a failure changes nothing. Other files stay.
 */
#ifndef LS_FORMATS_STAGING_H
#define LS_FORMATS_STAGING_H

#include "core/files.h"

/* The set: glob patterns, then NULL. The first is the name of the file that marks the set as whole. It is
 * absent while the others move, so that a crash cannot leave a mixture that passes for one. A pattern that
 * ends in a slash is a subfolder's, which is replaced with all that it holds. */
typedef const char *const *ls_file_set;

typedef struct ls_staging {
    const char *folder;
    ls_file_set set;
    bool made_folder;
    ls_path hidden; /* holds new/ and old/ */
    int fd;         /* of the latest file, while it is open */
    ls_path path;   /* the latest file's final name, for messages */
} ls_staging;

/* LS_ERR_EXISTS if `folder`, which need not exist, holds any of the set. */
LS_NODISCARD ls_status ls_staging_check_absent(const char *folder, ls_file_set set);

/* Fails unless `bytes` could be written into `folder`, which need not exist. It leaves nothing behind. */
LS_NODISCARD ls_status ls_staging_check_room(const char *folder, uint64_t bytes);

/* Call ls_staging_end() afterwards, whatever happens. */
LS_NODISCARD ls_status ls_staging_begin(ls_staging *staging, const char *folder, ls_file_set set);

/* Finishes the latest file, and opens `fd` for another of the set, or of one of its subfolders. */
LS_NODISCARD ls_status ls_staging_add(ls_staging *staging, const char *name);
LS_NODISCARD ls_status ls_staging_add_bytes(ls_staging *staging, const char *name, const void *data,
                                            size_t size);

LS_NODISCARD ls_status ls_staging_commit(ls_staging *staging);
void ls_staging_end(ls_staging *staging);

/* Removes the hidden subfolders of stagings that crashed. None may be under way. */
void ls_staging_remove_leftovers(const char *folder);

#endif
