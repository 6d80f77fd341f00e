/* A copy of a launch that reads the real operands but writes only memory of its own, so that it can be run
 * any number of times. */
#ifndef LS_DEVICE_CPU_REHEARSAL_H
#define LS_DEVICE_CPU_REHEARSAL_H

#include "device/cpu/cpu.h"

/* It points into itself, and cannot be moved. */
typedef struct ls_rehearsal {
    ls_launch launch;
    ls_stage stages[LS_MAX_STAGES];
    ls_pass pass;
    ls_host host;
    ls_cpu_buffer scratch;
} ls_rehearsal;

/* Whether the launch has a blocking to choose, and all that it writes is known. */
bool ls_can_rehearse(const ls_launch *launch);

/* It takes the first `rows` of the first operand's rows, or the whole groups that hold them. False if that
 * needs more than LS_REHEARSAL_BYTES, or memory runs out; otherwise end it with ls_rehearsal_end(). */
bool ls_rehearsal_begin(ls_rehearsal *rehearsal, const ls_host *host, const ls_launch *launch, size_t rows);
void ls_rehearsal_end(ls_rehearsal *rehearsal);

/* The seconds of one run; negative if memory runs out. */
double ls_rehearse(ls_rehearsal *rehearsal, ls_blocking blocking);

#endif
