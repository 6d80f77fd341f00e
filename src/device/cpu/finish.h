/* The stages of a launch that its product can do on the way out of the registers. */
#ifndef LS_DEVICE_CPU_FINISH_H
#define LS_DEVICE_CPU_FINISH_H

#include "device/device.h"

typedef struct ls_finish_plan {
    size_t last;             /* of those stages; 0 if there are none */
    ls_product_finish steps; /* for the whole result; `out` is NULL if that stage's value stays local */
} ls_finish_plan;

/* `launch` starts with a product. */
ls_finish_plan ls_plan_finish(const ls_launch *launch);

/* The steps for a block with this corner. */
ls_product_finish ls_finish_at(const ls_finish_plan *plan, size_t row, size_t column);

#endif
