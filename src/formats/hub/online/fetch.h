/* A whole model, from the hub into the cache. */
#ifndef LS_FORMATS_HUB_FETCH_H
#define LS_FORMATS_HUB_FETCH_H

#include <lockstep/hub.h>

#include "formats/hub/cache.h"

/* Sets the cache's commit to the newest of options->revision, and downloads what that snapshot lacks. */
LS_NODISCARD ls_status ls_hub_fetch(ls_cache *cache, const char *model, const ls_hub_options *options);

#endif
