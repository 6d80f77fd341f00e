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

ls_status ls_staging_check(const char *folder, uint64_t bytes) {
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

    LS_TRY(ls_path_format(&probe, "%s/.lockstep-XXXXXX", nearest.text));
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

static ls_status hidden_path(ls_path *path, const ls_staging *staging, size_t index) {
    return ls_path_format(path, "%s/.%s.%d.part", staging->folder, staging->names[index], (int)gettid());
}

ls_status ls_staging_begin(ls_staging *staging, const char *folder) {
    *staging = (ls_staging){.folder = folder, .made_folder = !ls_is_folder(folder), .fd = -1};
    return ls_make_folders(folder);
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
    LS_TRY(finish_file(staging));
    if (staging->count == LS_MAX_STAGED)
        return ls_fail(LS_ERR_INTERNAL, "too many files for %s", staging->folder);
    staging->names[staging->count++] = name;
    ls_path hidden;
    LS_TRY(hidden_path(&hidden, staging, staging->count - 1));
    LS_TRY(ls_path_format(&staging->path, "%s/%s", staging->folder, name));
    if (ls_is_folder(staging->path.text))
        return ls_fail(LS_ERR_ARGUMENT, "cannot write %s: it is a folder", staging->path.text);
    unlink(hidden.text);
    staging->fd = open(hidden.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return staging->fd < 0 ? ls_fail_errno("write", staging->path.text) : LS_OK;
}

static bool must_go(const ls_staging *staging, const char *name, const char *const *outdated) {
    for (size_t i = 0; i < staging->count; i++)
        if (strcmp(name, staging->names[i]) == 0)
            return false;
    for (; *outdated; outdated++)
        if (fnmatch(*outdated, name, 0) == 0)
            return true;
    return false;
}

static ls_status swap_files(ls_staging *staging, DIR *folder, const char *const *outdated) {
    if (unlink(staging->path.text) != 0 && errno != ENOENT)
        return ls_fail_errno("replace", staging->path.text);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (must_go(staging, entry->d_name, outdated) && unlinkat(dirfd(folder), entry->d_name, 0) != 0)
            return ls_fail_errno("remove an old file from", staging->folder);
    for (size_t i = 0; i < staging->count; i++) {
        ls_path hidden;
        LS_TRY(hidden_path(&hidden, staging, i));
        if (renameat(AT_FDCWD, hidden.text, dirfd(folder), staging->names[i]) != 0)
            return ls_fail_errno("rename", hidden.text);
    }
    /* Some file systems cannot sync a folder, and the files are in place either way. */
    fsync(dirfd(folder));
    return LS_OK;
}

ls_status ls_staging_commit(ls_staging *staging, const char *const *outdated) {
    LS_TRY(finish_file(staging));
    DIR *folder = opendir(staging->folder);
    if (!folder)
        return ls_fail_errno("open", staging->folder);
    ls_status status = swap_files(staging, folder, outdated);
    closedir(folder);
    return status;
}

void ls_staging_end(ls_staging *staging) {
    if (staging->fd >= 0)
        close(staging->fd);
    for (size_t i = 0; i < staging->count; i++) {
        ls_path hidden;
        if (hidden_path(&hidden, staging, i) == LS_OK)
            unlink(hidden.text);
    }
    if (staging->made_folder)
        rmdir(staging->folder); /* which succeeds only if nothing was committed */
}
