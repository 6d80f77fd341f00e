#ifndef LS_DEVICE_CPU_PEAK_H
#define LS_DEVICE_CPU_PEAK_H

#include "kernels/kernels.h"

/* The floating-point operations a second of `threads` new threads that all do nothing but FMAs: the best of
 * some dozens of tries, of under a millisecond each. */
LS_NODISCARD ls_status ls_measure_peak(const ls_kernels *kernels, size_t threads, double *peak);

#endif
