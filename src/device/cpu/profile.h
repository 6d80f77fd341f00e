/* What a device tells a profile. */
#ifndef LS_DEVICE_CPU_PROFILE_H
#define LS_DEVICE_CPU_PROFILE_H

#include "device/device.h"

#include <lockstep/profile.h>

typedef struct ls_timed_launch {
    const ls_host *host; /* that ran it */
    const ls_launch *launch;
    size_t stage; /* of a pipeline, from 1; else 0 */
    double started, ended;
} ls_timed_launch;

/* From any thread. */
LS_NODISCARD ls_status ls_profile_add(ls_profile *profile, ls_timed_launch timed);

#endif
