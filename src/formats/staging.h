/* Replacing a set of a folder's files together. All are written and synced under hidden names before any
 * takes its place, so a failure changes nothing. The folder's other files are left alone. */
#ifndef LS_FORMATS_STAGING_H
#define LS_FORMATS_STAGING_H

#include "core/files.h"

enum {
    LS_MAX_STAGED = 16
};

typedef struct ls_staging {
    const char *folder;
    bool made_folder;
    const char *names[LS_MAX_STAGED];
    size_t count;
    int fd;       /* of the latest file, while it is open */
    ls_path path; /* the latest file's final name, for messages */
} ls_staging;

/* Fails unless `bytes` could be written into `folder`, which need not exist. It leaves nothing behind. */
LS_NODISCARD ls_status ls_staging_check(const char *folder, uint64_t bytes);

/* Call ls_staging_end() afterwards, whatever happens. */
LS_NODISCARD ls_status ls_staging_begin(ls_staging *staging, const char *folder);

/* Finishes the latest file and opens `fd` for another. `name` must outlive the staging. */
LS_NODISCARD ls_status ls_staging_add(ls_staging *staging, const char *name);

/* Puts the files in place, and removes those of `outdated` (glob patterns, then NULL) that were not staged.
 * The last file added is absent while the others move, so a crash cannot leave a mixture that passes for
 * whole. */
LS_NODISCARD ls_status ls_staging_commit(ls_staging *staging, const char *const *outdated);

void ls_staging_end(ls_staging *staging);

#endif
