/* A CPU device's tuner and profile. */
#ifndef LS_DEVICE_CPU_INSTRUMENTS_H
#define LS_DEVICE_CPU_INSTRUMENTS_H

#include "device/device.h"

#include <lockstep/layout.h>

enum {
    LS_REHEARSAL_BYTES = 64 << 20 /* the most that tuning holds at a time, beside the kernels' own scratch */
};

/* Turns on tuning, unless `tune_seconds` is 0, and profiling, unless `profile` is NULL. */
LS_NODISCARD ls_status ls_cpu_equip(ls_device *device, double tune_seconds, ls_profile *profile);

/* For tests: every launch of a device that does not tune takes this one. */
void ls_cpu_force_blocking(ls_device *device, ls_blocking blocking);

/* The rest take a device of any kind. */

/* Makes a pipeline's stage number `index` use the instruments of `home`, which must outlive its launches. */
void ls_device_lend_instruments(ls_device *home, ls_device *stage, size_t index);

/* Spent so far, by the device and the stages that it lends to. */
double ls_device_tuning_seconds(ls_device *device);

/* Monotonic seconds that leave those out. */
double ls_device_clock(ls_device *device);

#endif
