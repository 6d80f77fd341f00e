/* Which of a repository's files make up a model. */
#ifndef LS_FORMATS_HUB_MODEL_FILES_H
#define LS_FORMATS_HUB_MODEL_FILES_H

#include "formats/hub/cache.h"

#define LS_CONFIG_FILE "config.json"

/* Says whether a file that the cache knows nothing of exists. If it does and is `wanted`, caches it. */
typedef ls_status ls_file_supplier(void *user, const char *file, bool wanted, bool *exists);

typedef struct ls_model_files {
    const char *model; /* for messages */
    const ls_cache *cache;
    bool tokenizer_only;
    ls_file_supplier *supply;
    void *user;
} ls_model_files;

/* Goes through the model's files in the cache's snapshot, and fails if an essential one does not exist. */
LS_NODISCARD ls_status ls_model_files_gather(const ls_model_files *files);

#endif
