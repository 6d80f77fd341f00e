#include "formats/hub/online/fetch.h"

#include "formats/hub/model_files.h"
#include "formats/hub/online/download.h"

typedef struct fetch {
    ls_remote remote;
    ls_cache *cache;
    const char *model;
    const ls_hub_options *options;
} fetch;

static ls_status supply(void *user, const char *file, bool wanted, bool *exists) {
    fetch *job = user;
    ls_remote_file found;
    ls_status status = ls_remote_describe(&job->remote, job->cache->commit.text, file, &found);
    if (status == LS_OK && !found.exists)
        ls_cache_note_absent(job->cache, file);
    else if (status == LS_OK && wanted)
        status = ls_download(&job->remote, job->cache, file, &found, job->options);
    *exists = found.exists;
    return status == LS_OK
               ? LS_OK
               : ls_fail(status, "cannot download %s of %s: %s", file, job->model, ls_last_error());
}

/* All files are then asked for by commit, so a push in the meantime cannot mix two versions. */
static ls_status pin_commit(fetch *job) {
    ls_remote_file config;
    const char *revision = job->options->revision;
    ls_status status = ls_remote_describe(&job->remote, revision, LS_CONFIG_FILE, &config);
    if (status == LS_OK && !config.exists)
        status = ls_fail(LS_ERR_NOT_FOUND, "%s has no " LS_CONFIG_FILE " for it", job->remote.host);
    if (status != LS_OK && ls_is_folder(job->cache->folder.text))
        return ls_fail(status, "cannot look up %s (revision %s): %s", job->model, revision, ls_last_error());
    if (status != LS_OK) /* a name never seen before may be a mistyped path */
        return ls_fail(status,
                       "there is no folder %s, and it cannot be downloaded as a hub model (revision %s): %s",
                       job->model, revision, ls_last_error());
    job->cache->commit = config.commit;
    return LS_OK;
}

/* The ref moves last, so an update that fails leaves the previous version in use. */
static ls_status fetch_snapshot(fetch *job) {
    LS_TRY(pin_commit(job));
    ls_model_files files = {job->model, job->cache, job->options->tokenizer_only, supply, job};
    LS_TRY(ls_model_files_gather(&files));
    return ls_cache_write_ref(job->cache, job->options->revision);
}

ls_status ls_hub_fetch(ls_cache *cache, const char *model, const ls_hub_options *options) {
    fetch job = {.cache = cache, .model = model, .options = options};
    ls_status status = ls_remote_open(&job.remote, model);
    if (status == LS_OK)
        status = fetch_snapshot(&job);
    ls_remote_close(&job.remote);
    return status;
}
