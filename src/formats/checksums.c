#include "formats/checksums.h"

#include "core/files.h"
#include "core/hash.h"
#include "core/memory.h"
#include "formats/inner_path.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LIST_BYTES = 1 << 20,
    NAME_COLUMN = LS_HASH_TEXT_SIZE + 1 /* after the digits and two spaces */
};

ls_status ls_hash_file(const char *path, char *hash) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return ls_fail_errno("read", path);
    XXH3_state_t *state = XXH3_createState();
    ls_status status = state ? LS_OK : ls_fail_nomem();
    if (state) {
        char piece[1 << 15];
        XXH3_128bits_reset(state);
        for (size_t count; (count = fread(piece, 1, sizeof piece, file)) > 0;)
            XXH3_128bits_update(state, piece, count);
        ls_hash_text(hash, XXH3_128bits_digest(state));
        status = ferror(file) ? ls_fail_errno("read", path) : LS_OK;
    }
    XXH3_freeState(state);
    fclose(file);
    return status;
}

static ls_status add_line(char **list, const char *folder, const char *name) {
    ls_path path;
    char hash[LS_HASH_TEXT_SIZE];
    LS_TRY(ls_path_format(&path, "%s/%s", folder, name));
    LS_TRY(ls_hash_file(path.text, hash));
    char *longer = ls_format("%s%s  %s\n", *list ? *list : "", hash, name);
    ls_free(*list);
    *list = longer;
    return longer ? LS_OK : ls_fail_nomem();
}

/* Lists all but `last`. From the folder itself, whose `subfolder` is "", it goes one level down. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static ls_status add_files(char **list, const char *folder, const char *subfolder, const char *last) {
    ls_path name, path;
    LS_TRY(ls_path_format(&path, "%s/%s", folder, subfolder));
    DIR *entries = opendir(path.text);
    if (!entries)
        return ls_fail_errno("read", path.text);
    ls_status status = LS_OK;
    for (const struct dirent *entry; status == LS_OK && (entry = readdir(entries));) {
        status = ls_path_format(&name, "%s%s%s", subfolder, *subfolder ? "/" : "", entry->d_name);
        if (status == LS_OK)
            status = ls_path_format(&path, "%s/%s", folder, name.text);
        if (status != LS_OK || entry->d_name[0] == '.' || strcmp(name.text, last) == 0)
            continue;
        status = !*subfolder && ls_is_folder(path.text) ? add_files(list, folder, name.text, last)
                                                        : add_line(list, folder, name.text);
    }
    closedir(entries);
    return status;
}

ls_status ls_checksums_write(const char *folder, const char *last) {
    char *list = NULL;
    ls_status status = add_files(&list, folder, "", last);
    if (status == LS_OK)
        status = add_line(&list, folder, last);
    if (status == LS_OK)
        status = ls_replace_file(folder, LS_CHECKSUMS_FILE, list, strlen(list));
    ls_free(list);
    return status;
}

/* An error of the disk's is damage; one of permissions, of memory or of open files is not. */
static ls_status verify_file(const char *folder, const char *name, const char *wanted) {
    ls_path path;
    char hash[LS_HASH_TEXT_SIZE];
    if (ls_path_format(&path, "%s/%s", folder, name) != LS_OK || !ls_is_file(path.text))
        return ls_fail(LS_ERR_FORMAT, "%.100s is missing", name);
    ls_status status = ls_hash_file(path.text, hash);
    LS_TRY(status == LS_ERR_IO && errno != EMFILE && errno != ENFILE ? LS_ERR_FORMAT : status);
    return strncmp(hash, wanted, LS_HASH_TEXT_SIZE - 1) == 0
               ? LS_OK
               : ls_fail(LS_ERR_FORMAT, "%s does not match its checksum", name);
}

static ls_status verify_list(const char *folder, char *list, const char *last) {
    for (char *line = list, *end; (end = strchr(line, '\n')) && end - line > NAME_COLUMN; line = end + 1) {
        *end = '\0';
        const char *name = line + NAME_COLUMN;
        if (!ls_is_inner_path((ls_text){name, strlen(name)}))
            break;
        LS_TRY(verify_file(folder, name, line));
        if (strcmp(name, last) == 0)
            return LS_OK;
    }
    return ls_fail(LS_ERR_FORMAT, LS_CHECKSUMS_FILE " is cut short or garbled");
}

ls_status ls_checksums_verify(const char *folder, const char *last) {
    ls_path path;
    char *list;
    size_t size;
    LS_TRY(ls_path_format(&path, "%s/" LS_CHECKSUMS_FILE, folder));
    if (!ls_is_file(path.text))
        return ls_fail(LS_ERR_FORMAT, LS_CHECKSUMS_FILE " is missing");
    LS_TRY(ls_read_file(path.text, MAX_LIST_BYTES, &list, &size));
    ls_status status = verify_list(folder, list, last);
    ls_free(list);
    return status;
}
