/* From the caller's layout to a device. */
#ifndef LS_RUNTIME_LAYOUT_H
#define LS_RUNTIME_LAYOUT_H

#include "device/device.h"

#include <lockstep/layout.h>

/* NULL unless `given`, which may be NULL or invalid, has more than one. So are the resolved layout's. */
ls_ranks *ls_layout_ranks(const ls_layout *given);

/* `given` may be NULL. *resolved points to nothing of the caller's. */
LS_NODISCARD ls_status ls_layout_open_device(ls_device **device, ls_layout *resolved, const ls_layout *given);

#endif
