/* From the caller's layout to a device. */
#ifndef LS_RUNTIME_LAYOUT_H
#define LS_RUNTIME_LAYOUT_H

#include "device/device.h"

#include <lockstep/layout.h>

/* NULL unless `given`, which may be NULL or invalid, has more than one. So are the resolved layout's. */
ls_ranks *ls_layout_ranks(const ls_layout *given);

static inline bool ls_layout_is_piped(const ls_layout *layout) {
    return layout->stages > 1 || layout->chunks > 0;
}

bool ls_layout_on_gpu(const ls_layout *resolved);

/* The N of "cuda:N", or -1 if the layout names no GPU by number. */
int ls_layout_gpu_number(const ls_layout *resolved);

/* A pipeline's chunks, before the batch has its say. */
size_t ls_layout_chunks(const ls_layout *layout);

/* `given` may be NULL. Of the caller's, *resolved points only to what ls_pipeline_create() reads. */
LS_NODISCARD ls_status ls_layout_open_device(ls_device **device, ls_layout *resolved, const ls_layout *given);

#endif
