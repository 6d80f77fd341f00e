/* What every form of the int8 product ends with. */
#ifndef LS_KERNELS_SIMD_INT8_FINISH_H
#define LS_KERNELS_SIMD_INT8_FINISH_H

#include "kernels/compact.h"
#include "kernels/simd/vector.h"

/* Turns the sums of one row and one panel, converted to f32, into the result. */
LS_INLINE void finish_int8(const ls_compact_product *p, size_t row, size_t column, const ls_int8_panel *panel,
                           ls_vf sums) {
    size_t left = p->b.n - column;
    ls_vf bias = p->bias ? ls_vf_read(p->bias + column, left) : ls_vf_zero();
    ls_vf scaled = ls_vf_mul(sums, ls_vf_set(ls_int8_row_of(p, row)->scale));
    ls_vf_write(p->c + row * p->c_row + column, ls_vf_fma(scaled, ls_vf_load(panel->scales), bias), left);
}

#endif
