/* Shared by the CPU device's files. */
#ifndef LS_DEVICE_CPU_CPU_H
#define LS_DEVICE_CPU_CPU_H

#include "device/device.h"

typedef struct ls_cpu_buffer {
    ls_buffer base;
    char *data;
    size_t owned_bytes;
} ls_cpu_buffer;

static inline void *ls_cpu_address(ls_operand operand) {
    return operand.buffer ? ((ls_cpu_buffer *)operand.buffer)->data + operand.offset : NULL;
}

/* Runs any launch, with the blocking that `host` has. */
LS_NODISCARD ls_status ls_cpu_run(ls_host *host, const ls_launch *launch);

/* Runs a launch of a product, of ops that work by row, or of both. */
LS_NODISCARD ls_status ls_cpu_run_fused(ls_host *host, const ls_launch *launch);

#endif
