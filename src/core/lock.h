/* A folder's lock. The kernel drops it when its holder dies, so a dead process never blocks a folder. */
#ifndef LS_CORE_LOCK_H
#define LS_CORE_LOCK_H

#include "core/files.h"

#define LS_LOCK_FILE ".lockstep.lock"

/* All zeros is not held. */
typedef struct ls_lock {
    bool held;
    bool made_folder;
    bool abandoned; /* its last holder died */
    int fd;
    ls_path path;
} ls_lock;

/* Makes the folder if need be. LS_ERR_BUSY if someone else holds the lock. */
LS_NODISCARD ls_status ls_lock_take(ls_lock *lock, const char *folder);

/* Removes the folder too, if taking the lock made it and it is empty. While `abandoned` is set, the next
 * holder will find it so as well. */
void ls_lock_release(ls_lock *lock);

#endif
