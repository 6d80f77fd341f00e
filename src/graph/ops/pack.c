/* Refreshing a parameter's packed copies. */
#include "graph/ops/pack.h"

#include "kernels/product.h"

void ls_pack_parameter_rows(const ls_kernels *kernels, const ls_packed_copies *copies, ls_range rows) {
    size_t height = copies->height, width = copies->width;
    ls_packing how = {.cold = true, .precision = copies->precision};
    if (copies->packed)
        ls_pack(kernels, (ls_packed){copies->packed, height, width, how}, copies->values, width, rows.begin,
                rows.end);
    if (copies->transposed)
        ls_pack_transposed(kernels, (ls_packed){copies->transposed, width, height, how}, copies->values,
                           width, rows.begin, rows.end);
}
