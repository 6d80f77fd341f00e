#ifndef LS_DEVICE_CPU_ARITHMETIC_H
#define LS_DEVICE_CPU_ARITHMETIC_H

#include "device/device.h"

/* The multiplications and additions of a launch's matrix products: those that its result needs, and none that
 * a kernel spends on padding, on masked keys or on making a value again. `host` is set up for the launch. */
double ls_launch_arithmetic(const ls_host *host, const ls_launch *launch);

#endif
