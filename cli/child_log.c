#include "child_log.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEPT = 4 << 20, /* bytes at each end */
    LONGEST = 4 * KEPT
};

/* -1 unless it is too long. */
static int open_long_log(const char *path, off_t *size) {
    struct stat info;
    if (stat(path, &info) != 0 || info.st_size <= LONGEST)
        return -1;
    *size = info.st_size;
    return open(path, O_RDWR | O_CLOEXEC);
}

void child_log_hollow(const char *path) {
    off_t size;
    int fd = open_long_log(path, &size);
    if (fd < 0)
        return;
    (void)!fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, KEPT, size - KEPT - KEPT);
    close(fd);
}

void child_log_close_up(const char *path) {
    off_t size;
    int fd = open_long_log(path, &size);
    if (fd < 0)
        return;
    char *end = malloc(KEPT);
    if (end && pread(fd, end, KEPT, size - KEPT) == KEPT && ftruncate(fd, KEPT) == 0 &&
        lseek(fd, 0, SEEK_END) == KEPT) {
        dprintf(fd, "\n[lockstep left out %lld bytes here]\n", (long long)(size - KEPT - KEPT));
        (void)!write(fd, end, KEPT);
    }
    free(end);
    close(fd);
}
