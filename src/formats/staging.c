#include "formats/staging.h"

#include "core/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool names_subfolder(const char *pattern, const char *name) {
    char slashed[NAME_MAX + 2];
    snprintf(slashed, sizeof slashed, "%s/", name);
    return fnmatch(pattern, slashed, FNM_PATHNAME) == 0;
}

static bool in_set(ls_file_set set, const char *name) {
    for (; *set; set++)
        if (fnmatch(*set, name, 0) == 0 || names_subfolder(*set, name))
            return true;
    return false;
}

/* The next file of the set in `folder`; NULL at the end. */
static const char *next_of_set(DIR *folder, ls_file_set set) {
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (in_set(set, entry->d_name))
            return entry->d_name;
    return NULL;
}

ls_status ls_staging_check_absent(const char *folder, ls_file_set set) {
    DIR *entries;
    LS_TRY(ls_open_folder(&entries, folder));
    const char *name = next_of_set(entries, set);
    ls_status status = name ? ls_fail(LS_ERR_EXISTS, "%s exists", name) : LS_OK;
    if (entries)
        closedir(entries);
    return status;
}

ls_status ls_staging_check_room(const char *folder, uint64_t bytes) {
    ls_path nearest, probe;
    struct stat info;
    LS_TRY(ls_path_format(&nearest, "%s", folder));
    while (lstat(nearest.text, &info) != 0) {
        if (errno != ENOENT || !*folder || strcmp(nearest.text, ".") == 0)
            return ls_fail_errno("write to the folder", folder);
        const char *parent = dirname(nearest.text);
        memmove(nearest.text, parent, strlen(parent) + 1);
    }
    if (!ls_is_folder(nearest.text))
        return ls_fail(LS_ERR_ARGUMENT, "%s exists and is not a folder", nearest.text);

    LS_TRY(ls_path_format(&probe, "%s/.lockstep-staging-XXXXXX", nearest.text));
    int fd = mkostemp(probe.text, O_CLOEXEC);
    if (fd < 0)
        return ls_fail_errno("write to the folder", folder);
    unlink(probe.text);
    struct rlimit limit; /* going past it would raise a signal */
    bool allowed = getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= bytes;
    int error = allowed ? posix_fallocate(fd, 0, (off_t)bytes) : EFBIG;
    close(fd);
    if (error != ENOSPC && error != EDQUOT && error != EFBIG)
        return LS_OK;
    char text[128];
    return ls_fail(LS_ERR_IO, "cannot write %zu MiB to %s: %s", ls_ceil_div(bytes, 1 << 20), folder,
                   strerror_r(error, text, sizeof text));
}

ls_status ls_staging_begin(ls_staging *staging, const char *folder, ls_file_set set) {
    *staging = (ls_staging){.folder = folder, .set = set, .made_folder = !ls_is_folder(folder), .fd = -1};
    ls_path path;
    LS_TRY(ls_make_folders(folder));
    LS_TRY(ls_path_format(&path, "%s/.lockstep-staging-XXXXXX", folder));
    if (!mkdtemp(path.text))
        return ls_fail_errno("write to the folder", folder);
    staging->hidden = path;
    LS_TRY(ls_path_format(&path, "%s/old", staging->hidden.text));
    LS_TRY(ls_make_folders(path.text));
    LS_TRY(ls_path_format(&path, "%s/new", staging->hidden.text));
    return ls_make_folders(path.text);
}

static ls_status finish_file(ls_staging *staging) {
    if (staging->fd < 0)
        return LS_OK;
    ls_status status = fsync(staging->fd) == 0 ? LS_OK : ls_fail_errno("write", staging->path.text);
    if (close(staging->fd) != 0 && status == LS_OK)
        status = ls_fail_errno("write", staging->path.text);
    staging->fd = -1;
    return status;
}

ls_status ls_staging_add(ls_staging *staging, const char *name) {
    ls_path hidden, subfolder;
    const char *slash = strchr(name, '/');
    LS_TRY(finish_file(staging));
    LS_TRY(ls_path_format(&hidden, "%s/new/%s", staging->hidden.text, name));
    LS_TRY(ls_path_format(&staging->path, "%s/%s", staging->folder, name));
    if (slash) {
        LS_TRY(ls_path_format(&subfolder, "%s/new/%.*s", staging->hidden.text, (int)(slash - name), name));
        LS_TRY(ls_make_folders(subfolder.text));
    }
    staging->fd = open(hidden.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (staging->fd < 0)
        return ls_fail_errno("write", staging->path.text);
    if (slash)
        ls_sync_folder(subfolder.text);
    return LS_OK;
}

ls_status ls_staging_add_bytes(ls_staging *staging, const char *name, const void *data, size_t size) {
    LS_TRY(ls_staging_add(staging, name));
    return ls_write_all(staging->fd, data, size, staging->path.text);
}

/* Moves the set's files between two folders. The marker leaves a set first, and joins one last. */
static bool move_set(ls_file_set set, DIR *from, DIR *to, bool marker_first) {
    if (marker_first && renameat(dirfd(from), set[0], dirfd(to), set[0]) != 0 && errno != ENOENT)
        return false;
    rewinddir(from);
    for (const char *name; (name = next_of_set(from, set + 1));)
        if (renameat(dirfd(from), name, dirfd(to), name) != 0)
            return false;
    return marker_first || renameat(dirfd(from), set[0], dirfd(to), set[0]) == 0 || errno == ENOENT;
}

static ls_status swap_sets(ls_staging *staging, DIR *folder, DIR *old, DIR *new) {
    ls_file_set set = staging->set;
    bool cleared = move_set(set, folder, old, true);
    if (cleared && move_set(set, new, folder, false)) {
        fsync(dirfd(folder)); /* some file systems cannot, and the files are in place either way */
        return LS_OK;
    }
    ls_status status = ls_fail_errno("replace the files in", staging->folder);
    if ((!cleared || move_set(set, folder, new, true)) && move_set(set, old, folder, false))
        return status;
    status = ls_fail(status, "%s; both the old and the new ones are kept in %s", ls_last_error(),
                     staging->hidden.text);
    staging->hidden.text[0] = '\0';
    return status;
}

static DIR *open_hidden(const ls_staging *staging, const char *name) {
    ls_path path;
    return ls_path_format(&path, "%s/%s", staging->hidden.text, name) == LS_OK ? opendir(path.text) : NULL;
}

ls_status ls_staging_commit(ls_staging *staging) {
    LS_TRY(finish_file(staging));
    DIR *folders[] = {opendir(staging->folder), open_hidden(staging, "old"), open_hidden(staging, "new")};
    ls_status status = folders[0] && folders[1] && folders[2]
                           ? swap_sets(staging, folders[0], folders[1], folders[2])
                           : ls_fail_errno("open", staging->folder);
    for (size_t i = 0; i < LS_COUNT(folders); i++)
        if (folders[i])
            closedir(folders[i]);
    return status;
}

/* A subfolder that only has the name of one of the set's files is not emptied, and so survives, hidden. */
static void remove_hidden(const ls_staging *staging, const char *name) {
    DIR *folder = open_hidden(staging, name);
    if (!folder)
        return;
    ls_path path;
    for (const char *file; (file = next_of_set(folder, staging->set));) {
        unlinkat(dirfd(folder), file, 0);
        for (ls_file_set set = staging->set; *set; set++)
            if (names_subfolder(*set, file) &&
                ls_path_format(&path, "%s/%s/%s", staging->hidden.text, name, file) == LS_OK)
                ls_remove_tree(path.text);
    }
    closedir(folder);
    if (ls_path_format(&path, "%s/%s", staging->hidden.text, name) == LS_OK)
        rmdir(path.text);
}

void ls_staging_end(ls_staging *staging) {
    if (staging->fd >= 0)
        close(staging->fd);
    if (staging->hidden.text[0]) {
        remove_hidden(staging, "old");
        remove_hidden(staging, "new");
        rmdir(staging->hidden.text);
    }
    if (staging->made_folder)
        rmdir(staging->folder); /* which succeeds only if nothing was committed */
}

void ls_staging_remove_leftovers(const char *folder) {
    ls_remove_matching(folder, (const char *const[]){".lockstep-staging-??????", NULL});
}
