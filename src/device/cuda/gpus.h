/* Working with several GPUs. */
#ifndef LS_DEVICE_CUDA_GPUS_H
#define LS_DEVICE_CUDA_GPUS_H

#include "device/device.h"

/* It fails if there is none. */
LS_NODISCARD ls_status ls_cuda_count_gpus(int *count);

/* Copies from any GPU's buffer, in order with the device's other work. Nothing may write `from` until the
 * device has finished. */
LS_NODISCARD ls_status ls_cuda_fetch(ls_device *device, ls_operand to, ls_operand from, size_t bytes);

#endif
