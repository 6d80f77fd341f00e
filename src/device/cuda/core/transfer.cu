/* Copying and clearing within a device. */
#include "device/cuda/dialect.h"

#include "device/cuda/core/transfer.h"

/* In the widest pieces that both ends are aligned to, and then the bytes that are left. */
LS_KERNEL(transfer, ls_transfer_arguments, 256) {
    uintptr_t ends = (uintptr_t)a->to | (uintptr_t)a->from;
    size_t piece = ends % 16 == 0 ? 16 : ends % 4 == 0 ? 4 : 1, pieces = piece > 1 ? a->bytes / piece : 0;
    const ls_float4 zeros = {0, 0, 0, 0};
    for (size_t i = ls_grid_thread(); i < pieces; i += ls_grid_threads())
        if (piece == 16)
            ls_store4((float *)a->to + 4 * i, a->from ? ls_load4((const float *)a->from + 4 * i) : zeros);
        else
            ((uint32_t *)a->to)[i] = a->from ? ((const uint32_t *)a->from)[i] : 0;
    for (size_t i = pieces * piece + ls_grid_thread(); i < a->bytes; i += ls_grid_threads())
        ((uint8_t *)a->to)[i] = a->from ? ((const uint8_t *)a->from)[i] : 0;
}

LS_KERNEL(write_address, ls_address_arguments, 1) {
    *a->to = a->address;
}
