#include "core/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_at(int fd, const char *path) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

/* A holder removes the file as it leaves, so one that was opened just before that is no lock. */
static ls_status try_once(ls_lock *lock, const char *folder) {
    lock->made_folder |= !ls_is_folder(folder);
    LS_TRY(ls_make_folders(folder));
    lock->abandoned = ls_is_file(lock->path.text);
    lock->fd = open(lock->path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (lock->fd < 0)
        return ls_fail_errno("write to the folder", folder);
    ls_status status = LS_OK;
    if (flock(lock->fd, LOCK_EX | LOCK_NB) == 0)
        lock->held = is_at(lock->fd, lock->path.text);
    else if (errno == EWOULDBLOCK)
        status = ls_fail(LS_ERR_BUSY, "%s is in use by another run", folder);
    else
        status = ls_fail_errno("lock", lock->path.text);
    if (!lock->held)
        close(lock->fd);
    return status;
}

ls_status ls_lock_take(ls_lock *lock, const char *folder) {
    *lock = (ls_lock){0};
    LS_TRY(ls_path_format(&lock->path, "%s/" LS_LOCK_FILE, folder));
    while (!lock->held)
        LS_TRY(try_once(lock, folder));
    return LS_OK;
}

void ls_lock_release(ls_lock *lock) {
    if (!lock->held)
        return;
    if (!lock->abandoned)
        unlink(lock->path.text);
    close(lock->fd);
    *strrchr(lock->path.text, '/') = '\0';
    if (lock->made_folder)
        rmdir(lock->path.text);
    *lock = (ls_lock){0};
}
