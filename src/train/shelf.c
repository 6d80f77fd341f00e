#include "train/shelf.h"

#include "formats/checksums.h"
#include "train/checkpoint.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define STEP_NAME "step-%06" PRId64
#define PARTIAL ".partial" /* the name of one that is being written or removed */
#define DAMAGED ".damaged"

static ls_status path_of(ls_path *path, const char *folder, int64_t step, const char *suffix) {
    return ls_path_format(path, "%s/" LS_SHELF "/" STEP_NAME "%s", folder, step, suffix);
}

static ls_status find_with(const char *folder, int64_t limit, const char *suffix, int64_t *latest) {
    ls_path shelf;
    DIR *entries;
    *latest = -1;
    LS_TRY(ls_path_format(&shelf, "%s/" LS_SHELF, folder));
    LS_TRY(ls_open_folder(&entries, shelf.text));
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        int64_t step = strtoll(entry->d_name + strcspn(entry->d_name, "0123456789"), NULL, 10);
        char name[48];
        snprintf(name, sizeof name, STEP_NAME "%s", step, suffix);
        if (step < limit && step > *latest && strcmp(name, entry->d_name) == 0)
            *latest = step;
    }
    if (entries)
        closedir(entries);
    return LS_OK;
}

static int64_t latest_with(const char *folder, int64_t limit, const char *suffix) {
    int64_t latest;
    return find_with(folder, limit, suffix, &latest) == LS_OK ? latest : -1;
}

ls_status ls_shelf_find(const char *folder, int64_t limit, int64_t *latest) {
    return find_with(folder, limit, "", latest);
}

int64_t ls_shelf_latest(const char *folder, int64_t limit) {
    return latest_with(folder, limit, "");
}

bool ls_shelf_is_marked(const char *folder, int64_t step) {
    ls_path path;
    return path_of(&path, folder, step, "/" LS_CHECKSUMS_FILE) == LS_OK && ls_is_file(path.text);
}

/* Moves a checkpoint to a name with a suffix, which it takes from any that had it. */
static ls_status set_aside(const char *folder, int64_t step, const char *suffix) {
    ls_path from, to;
    LS_TRY(path_of(&from, folder, step, ""));
    LS_TRY(path_of(&to, folder, step, suffix));
    ls_remove_tree(to.text);
    return rename(from.text, to.text) == 0 ? LS_OK : ls_fail_errno("rename", from.text);
}

ls_status ls_shelf_resume(ls_trainer *trainer, const char *folder) {
    int64_t step;
    LS_TRY(ls_shelf_find(folder, INT64_MAX, &step));
    while (step >= 0) {
        ls_path path;
        LS_TRY(path_of(&path, folder, step, ""));
        ls_status status = ls_checkpoint_verify(path.text);
        if (status != LS_ERR_FORMAT) {
            LS_TRY(status);
            LS_TRY(ls_checkpoint_read(trainer, path.text, folder));
            trainer->progress.checkpoint_step = trainer->progress.step;
            break;
        }
        LS_TRY(ls_shelf_find(folder, step, &step));
        LS_TRY(ls_warn(&trainer->warnings, "the checkpoint %s is damaged (%s), so the run goes back to %s",
                       path.text, ls_last_error(), step >= 0 ? "the one before" : "its start"));
    }
    for (int64_t damaged; (damaged = ls_shelf_latest(folder, INT64_MAX)) > step;)
        LS_TRY(set_aside(folder, damaged, DAMAGED));
    return LS_OK;
}

ls_status ls_shelf_add(ls_trainer *trainer, const char *folder) {
    ls_path partial, whole;
    LS_TRY(path_of(&partial, folder, trainer->progress.step, PARTIAL));
    LS_TRY(path_of(&whole, folder, trainer->progress.step, ""));
    ls_remove_tree(partial.text);
    ls_status status = ls_checkpoint_write(trainer, partial.text);
    unsigned how = ls_is_folder(whole.text) ? RENAME_EXCHANGE : 0;
    if (status == LS_OK && renameat2(AT_FDCWD, partial.text, AT_FDCWD, whole.text, how) != 0)
        status = ls_fail_errno("write", whole.text);
    ls_remove_tree(partial.text);
    LS_TRY(status);
    *strrchr(whole.text, '/') = '\0';
    ls_sync_folder(whole.text);
    ls_sync_folder(folder);
    trainer->progress.checkpoint_step = trainer->progress.step;
    return LS_OK;
}

static void remove_all_with(const char *folder, const char *suffix) {
    ls_path path;
    for (int64_t step = INT64_MAX; (step = latest_with(folder, step, suffix)) >= 0;)
        if (path_of(&path, folder, step, suffix) == LS_OK)
            ls_remove_tree(path.text);
}

void ls_shelf_prune(const char *folder, size_t keep) {
    size_t seen = 0;
    for (int64_t step = INT64_MAX; (step = ls_shelf_latest(folder, step)) >= 0;)
        if (++seen > keep && set_aside(folder, step, PARTIAL) != LS_OK)
            break;
    remove_all_with(folder, PARTIAL);
}

void ls_shelf_clear(const char *folder, size_t keep) {
    ls_shelf_prune(folder, keep);
    remove_all_with(folder, DAMAGED);
    ls_path shelf;
    if (ls_path_format(&shelf, "%s/" LS_SHELF, folder) == LS_OK)
        rmdir(shelf.text); /* if it is empty */
}
