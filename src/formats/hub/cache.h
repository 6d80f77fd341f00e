/* One model's part of the cache that huggingface_hub keeps:
 *
 *   models--OWNER--NAME/refs/REVISION           holds a commit
 *                       snapshots/COMMIT/FILE   links to a blob
 *                       blobs/ETAG              a file's bytes
 *                       .no_exist/COMMIT/FILE   records that the commit has no such file
 *   .locks/models--OWNER--NAME/ETAG.lock        is held while a blob is written */
#ifndef LS_FORMATS_HUB_CACHE_H
#define LS_FORMATS_HUB_CACHE_H

#include "core/files.h"
#include "formats/hub/names.h"

typedef struct ls_cache {
    ls_path folder, locks;
    ls_commit commit; /* of the snapshot in use */
} ls_cache;

typedef enum ls_cached {
    LS_CACHED_UNKNOWN,
    LS_CACHED_ABSENT,
    LS_CACHED_PRESENT
} ls_cached;

/* Touches nothing on disk. */
LS_NODISCARD ls_status ls_cache_locate(ls_cache *cache, const char *model);

/* Finds the commit that `revision` meant when it was last fetched. */
bool ls_cache_read_ref(const ls_cache *cache, const char *revision, ls_commit *commit);
LS_NODISCARD ls_status ls_cache_write_ref(const ls_cache *cache, const char *revision);

LS_NODISCARD ls_status ls_cache_snapshot(const ls_cache *cache, ls_path *folder);
ls_cached ls_cache_look_up(const ls_cache *cache, const char *file);

/* Failure is ignored: it only means that the hub is asked again next time. */
void ls_cache_note_absent(const ls_cache *cache, const char *file);

/* Makes the folder of blobs too. */
LS_NODISCARD ls_status ls_cache_blob(const ls_cache *cache, const char *etag, ls_path *blob);

/* *fd is -1 if someone else holds the blob's lock. Otherwise close it to unlock. */
LS_NODISCARD ls_status ls_cache_try_lock(const ls_cache *cache, const char *etag, int *fd);

/* Puts a blob in the snapshot. The caller holds its lock. */
LS_NODISCARD ls_status ls_cache_link(const ls_cache *cache, const char *file, const char *etag);

#endif
