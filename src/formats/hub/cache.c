#include "formats/hub/cache.h"

#include "core/memory.h"
#include "formats/hub/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

ls_status ls_cache_locate(ls_cache *cache, const char *model) {
    ls_path root, name;
    LS_TRY(ls_hub_cache_root(&root));
    int owner = (int)strcspn(model, "/");
    if (model[owner])
        LS_TRY(ls_path_format(&name, "models--%.*s--%s", owner, model, model + owner + 1));
    else
        LS_TRY(ls_path_format(&name, "models--%s", model));
    LS_TRY(ls_path_format(&cache->folder, "%s/%s", root.text, name.text));
    return ls_path_format(&cache->locks, "%s/.locks/%s", root.text, name.text);
}

static ls_status make_parent(ls_path *path) {
    char *slash = strrchr(path->text, '/');
    *slash = '\0';
    ls_status status = ls_make_folders(path->text);
    *slash = '/';
    return status;
}

static ls_status write_file(const char *path, const char *text) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return ls_fail_errno("write", path);
    ls_status status = ls_write_all(fd, text, strlen(text), path);
    if (close(fd) != 0 && status == LS_OK)
        return ls_fail_errno("write", path);
    return status;
}

bool ls_cache_read_ref(const ls_cache *cache, const char *revision, ls_commit *commit) {
    if (ls_commit_parse(commit, revision))
        return true;
    ls_path path;
    char *text;
    size_t size;
    if (ls_path_format(&path, "%s/refs/%s", cache->folder.text, revision) != LS_OK ||
        ls_read_file(path.text, PATH_MAX, &text, &size) != LS_OK)
        return false;
    text[strcspn(text, "\r\n")] = '\0';
    bool found = ls_commit_parse(commit, text);
    ls_free(text);
    return found;
}

ls_status ls_cache_write_ref(const ls_cache *cache, const char *revision) {
    ls_commit known;
    if (ls_cache_read_ref(cache, revision, &known) && strcmp(known.text, cache->commit.text) == 0)
        return LS_OK;
    ls_path ref, draft;
    uint64_t unique;
    LS_TRY(ls_path_format(&ref, "%s/refs/%s", cache->folder.text, revision));
    if (getentropy(&unique, sizeof unique) != 0)
        return ls_fail_errno("name a temporary file for", ref.text);
    LS_TRY(ls_path_format(&draft, "%s/ref.%" PRIx64 ".tmp", cache->folder.text, unique));
    LS_TRY(make_parent(&ref));
    ls_status status = write_file(draft.text, cache->commit.text);
    if (status == LS_OK && rename(draft.text, ref.text) != 0)
        status = ls_fail_errno("write", ref.text);
    if (status != LS_OK)
        unlink(draft.text);
    return status;
}

ls_status ls_cache_snapshot(const ls_cache *cache, ls_path *folder) {
    return ls_path_format(folder, "%s/snapshots/%s", cache->folder.text, cache->commit.text);
}

static ls_status file_path(const ls_cache *cache, const char *area, const char *file, ls_path *path) {
    return ls_path_format(path, "%s/%s/%s/%s", cache->folder.text, area, cache->commit.text, file);
}

ls_cached ls_cache_look_up(const ls_cache *cache, const char *file) {
    ls_path path;
    if (file_path(cache, "snapshots", file, &path) == LS_OK && ls_is_file(path.text))
        return LS_CACHED_PRESENT;
    if (file_path(cache, ".no_exist", file, &path) == LS_OK && ls_is_file(path.text))
        return LS_CACHED_ABSENT;
    return LS_CACHED_UNKNOWN;
}

void ls_cache_note_absent(const ls_cache *cache, const char *file) {
    ls_path path;
    if (file_path(cache, ".no_exist", file, &path) == LS_OK && make_parent(&path) == LS_OK)
        write_file(path.text, "");
}

ls_status ls_cache_blob(const ls_cache *cache, const char *etag, ls_path *blob) {
    LS_TRY(ls_path_format(blob, "%s/blobs/%s", cache->folder.text, etag));
    return make_parent(blob);
}

/* Python's filelock may delete a lock file as it lets go. A lock on that file excludes nobody. */
static bool is_still_named(int fd, const char *path) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

ls_status ls_cache_try_lock(const ls_cache *cache, const char *etag, int *fd) {
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s/%s.lock", cache->locks.text, etag));
    LS_TRY(make_parent(&path));
    *fd = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (*fd < 0)
        return ls_fail_errno("lock", path.text);
    bool locked = flock(*fd, LOCK_EX | LOCK_NB) == 0;
    if (locked && is_still_named(*fd, path.text))
        return LS_OK;
    ls_status status = locked || errno == EWOULDBLOCK ? LS_OK : ls_fail_errno("lock", path.text);
    close(*fd);
    *fd = -1;
    return status;
}

ls_status ls_cache_link(const ls_cache *cache, const char *file, const char *etag) {
    ls_path link, target;
    LS_TRY(file_path(cache, "snapshots", file, &link));
    if (ls_is_file(link.text))
        return LS_OK;
    /* The link is relative, so that the cache can be moved. */
    LS_TRY(ls_path_format(&target, "../../blobs/%s", etag));
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/')) {
        ls_path nearer = target;
        LS_TRY(ls_path_format(&target, "../%s", nearer.text));
    }
    LS_TRY(make_parent(&link));
    unlink(link.text); /* it may be there and lead nowhere */
    return symlink(target.text, link.text) == 0 ? LS_OK : ls_fail_errno("create the link", link.text);
}
