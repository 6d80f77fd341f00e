/* Paths and whole files. */
#ifndef LS_CORE_FILES_H
#define LS_CORE_FILES_H

#include "core/status.h"

#include <dirent.h>
#include <limits.h>

typedef struct ls_path {
    char text[PATH_MAX];
} ls_path;

/* Formats a path; fails if it is too long. */
LS_NODISCARD LS_PRINTF(2) ls_status ls_path_format(ls_path *path, const char *format, ...);

/* Both follow links. */
bool ls_is_file(const char *path);
bool ls_is_folder(const char *path);

/* *out is NULL if there is no such folder. One that cannot be read is an error, and never passes for empty.
 */
LS_NODISCARD ls_status ls_open_folder(DIR **out, const char *path);

/* Makes a folder and any missing parents. */
LS_NODISCARD ls_status ls_make_folders(const char *path);

/* Reads a regular file of at most `limit` bytes, and adds a NUL. Release *data with ls_free(). */
LS_NODISCARD ls_status ls_read_file(const char *path, size_t limit, char **data, size_t *size);

/* Writes all of `data` to `fd`. `path` is for the message. */
LS_NODISCARD ls_status ls_write_all(int fd, const void *data, size_t size, const char *path);

/* Gives folder/name new contents in one rename, and syncs both. Callers must not race for one name. */
LS_NODISCARD ls_status ls_replace_file(const char *folder, const char *name, const void *data, size_t size);

/* Makes renames in a folder durable, on file systems that can. */
void ls_sync_folder(const char *path);

/* These remove as much as they can, and follow no link. `patterns` are globs, then NULL. */
void ls_remove_tree(const char *path);
void ls_remove_matching(const char *folder, const char *const *patterns);

#endif
