/* One file, from the hub into the cache. */
#ifndef LS_FORMATS_HUB_DOWNLOAD_H
#define LS_FORMATS_HUB_DOWNLOAD_H

#include <lockstep/hub.h>

#include "formats/hub/cache.h"
#include "formats/hub/online/remote.h"

/* Puts `file` in the cache's snapshot, unless its bytes fail their checks. Any number of threads and
 * processes may ask for one file at once: the first downloads it and the others wait. */
LS_NODISCARD ls_status ls_download(ls_remote *remote, const ls_cache *cache, const char *file,
                                   const ls_remote_file *expected, const ls_hub_options *options);

#endif
