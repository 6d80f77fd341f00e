#include <lockstep/hub.h>

#include "core/options.h"
#include "formats/hub/environment.h"
#include "formats/hub/model_files.h"
#include "formats/hub/online/fetch.h"

#include <string.h>
#include <unistd.h>

static const ls_hub_options defaults = {0};

void ls_hub_options_init(ls_hub_options *options, size_t size) {
    ls_options_init(options, size, &defaults, sizeof defaults);
}

static ls_status assume_absent(void *assumed, const char *file, bool wanted, bool *exists) {
    (void)file, (void)wanted;
    *(bool *)assumed = true;
    *exists = false;
    return LS_OK;
}

/* *partial says that some file is neither cached nor known to be absent. */
static ls_status find_in_cache(ls_cache *cache, const char *model, const ls_hub_options *options,
                               bool *partial) {
    if (!ls_cache_read_ref(cache, options->revision, &cache->commit))
        return ls_fail(LS_ERR_NOT_FOUND,
                       "there is no folder %s, and the cache (%s) has no revision %s of such a model", model,
                       cache->folder.text, options->revision);
    ls_model_files files = {model, cache, options->tokenizer_only, assume_absent, partial};
    ls_status status = ls_model_files_gather(&files);
    return status == LS_OK ? LS_OK : ls_fail(status, "in the cache, %s", ls_last_error());
}

static ls_status fill_snapshot(ls_cache *cache, const char *model, const ls_hub_options *options) {
    bool partial = false;
    ls_status cached = find_in_cache(cache, model, options, &partial);
#if LS_DOWNLOADS
    if (!options->offline && !ls_hub_flag("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")) {
        if (cached == LS_OK && !partial && !options->refresh)
            return LS_OK;
        ls_status status = ls_hub_fetch(cache, model, options);
        if (status == LS_OK || status == LS_ERR_CANCELLED || cached != LS_OK)
            return status;
        return ls_fail(status, "%s. The cache has a copy%s; set HF_HUB_OFFLINE=1 to use it", ls_last_error(),
                       partial ? " that may lack tokenizer or pooling settings" : "");
    }
#endif
    if (cached == LS_OK)
        return LS_OK;
    return ls_fail(cached, "%s; %s", ls_last_error(),
                   LS_DOWNLOADS ? "offline mode forbids downloads"
                                : "this lockstep was built without downloads");
}

static ls_status resolve_name(const char *model, const ls_hub_options *options, ls_path *snapshot) {
    if (access(model, F_OK) == 0)
        return ls_fail(LS_ERR_ARGUMENT, "%s is a file; give the folder that holds the model", model);
    if (!ls_is_model_name(model))
        return ls_fail(LS_ERR_NOT_FOUND,
                       "there is no folder %s, and that is not a hub name such as OWNER/MODEL", model);
    if (!ls_is_revision(options->revision))
        return ls_fail(LS_ERR_ARGUMENT, "\"%s\" is not a valid branch, tag or commit", options->revision);
    ls_cache cache;
    LS_TRY(ls_cache_locate(&cache, model));
    LS_TRY(fill_snapshot(&cache, model, options));
    return ls_cache_snapshot(&cache, snapshot);
}

ls_status ls_hub_resolve(const char *model, const ls_hub_options *options, char *folder, size_t capacity) {
    if (!model || !*model || !folder)
        return ls_fail(LS_ERR_ARGUMENT, "a model's name or folder is needed, and room for the result");
    ls_hub_options known = defaults;
    LS_TRY(ls_options_read(&known, sizeof known, options, "ls_hub_options"));
    if (!known.revision)
        known.revision = "main";

    ls_path found;
    LS_TRY(ls_is_folder(model) ? ls_path_format(&found, "%s", model) : resolve_name(model, &known, &found));
    size_t size = strlen(found.text) + 1;
    if (size > capacity)
        return ls_fail(LS_ERR_ARGUMENT, "the path %s does not fit in %zu bytes", found.text, capacity);
    memcpy(folder, found.text, size);
    return LS_OK;
}
