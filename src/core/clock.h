#ifndef LS_CORE_CLOCK_H
#define LS_CORE_CLOCK_H

#include <time.h>

static inline double ls_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
