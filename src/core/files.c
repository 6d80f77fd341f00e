#include "core/files.h"

#include "core/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ls_status ls_path_format(ls_path *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path->text)
        return ls_fail(LS_ERR_ARGUMENT, "the path %.200s... is too long", path->text);
    return LS_OK;
}

bool ls_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool ls_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

ls_status ls_open_folder(DIR **out, const char *path) {
    *out = opendir(path);
    return *out || errno == ENOENT || errno == ENOTDIR ? LS_OK : ls_fail_errno("read", path);
}

ls_status ls_make_folders(const char *path) {
    ls_path prefix;
    LS_TRY(ls_path_format(&prefix, "%s/", path));
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!ls_is_folder(prefix.text) && mkdir(prefix.text, 0777) != 0) {
            if (errno != EEXIST)
                return ls_fail_errno("create the folder", prefix.text);
            if (!ls_is_folder(prefix.text))
                return ls_fail(LS_ERR_ARGUMENT, "%s exists and is not a folder", prefix.text);
        }
        *slash = '/';
    }
    return LS_OK;
}

ls_status ls_read_file(const char *path, size_t limit, char **data, size_t *size) {
    *data = NULL;
    *size = 0;
    struct stat info;
    if (stat(path, &info) != 0)
        return ls_fail_errno("read", path);
    if (!S_ISREG(info.st_mode))
        return ls_fail(LS_ERR_FORMAT, "%s is not a regular file", path);
    if ((uint64_t)info.st_size > limit)
        return ls_fail(LS_ERR_FORMAT, "%s is larger than the limit of %zu MiB", path, limit >> 20);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return ls_fail_errno("read", path);
    char *bytes = ls_alloc((size_t)info.st_size + 1, 1);
    size_t count = bytes ? fread(bytes, 1, (size_t)info.st_size, file) : 0;
    ls_status status = !bytes ? ls_fail_nomem() : ferror(file) ? ls_fail_errno("read", path) : LS_OK;
    fclose(file);
    if (status != LS_OK) {
        ls_free(bytes);
        return status;
    }
    *data = bytes;
    *size = count;
    return LS_OK;
}

ls_status ls_write_all(int fd, const void *data, size_t size, const char *path) {
    for (const char *next = data; size > 0;) {
        ssize_t written = write(fd, next, size);
        if (written < 0 && errno != EINTR)
            return ls_fail_errno("write", path);
        if (written > 0) {
            next += written;
            size -= (size_t)written;
        }
    }
    return LS_OK;
}

ls_status ls_replace_file(const char *folder, const char *name, const void *data, size_t size) {
    ls_path draft, path;
    LS_TRY(ls_path_format(&draft, "%s/.%s.partial", folder, name));
    LS_TRY(ls_path_format(&path, "%s/%s", folder, name));
    int fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return ls_fail_errno("write", path.text);
    ls_status status = ls_write_all(fd, data, size, path.text);
    if (status == LS_OK && (fsync(fd) != 0 || rename(draft.text, path.text) != 0))
        status = ls_fail_errno("write", path.text);
    close(fd);
    if (status == LS_OK)
        ls_sync_folder(folder);
    else
        unlink(draft.text);
    return status;
}

void ls_sync_folder(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void ls_remove_tree(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void ls_remove_matching(const char *folder, const char *const *patterns) {
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    ls_path path;
    for (; *patterns; patterns++, rewinddir(entries))
        for (const struct dirent *entry; (entry = readdir(entries));)
            if (fnmatch(*patterns, entry->d_name, 0) == 0 &&
                ls_path_format(&path, "%s/%s", folder, entry->d_name) == LS_OK)
                ls_remove_tree(path.text);
    closedir(entries);
}
