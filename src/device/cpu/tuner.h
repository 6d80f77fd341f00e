/* Chooses each launch's blocking, by rehearsing the first launch of each kind. docs/tuning.md is the manual.
 */
#ifndef LS_DEVICE_CPU_TUNER_H
#define LS_DEVICE_CPU_TUNER_H

#include "device/device.h"

/* Devices may share one. While it rehearses for one, the others wait at their next product. */
typedef struct ls_tuner ls_tuner;

LS_NODISCARD ls_status ls_tuner_create(ls_tuner **out, const ls_kernels *kernels, double budget_seconds);
void ls_tuner_free(ls_tuner *tuner);

/* `host` is set up for `launch`. Whatever goes wrong, the defaults will do. */
ls_blocking ls_tuner_choose(ls_tuner *tuner, const ls_host *host, const ls_launch *launch);

/* Spent so far. */
double ls_tuner_seconds(ls_tuner *tuner);

#endif
