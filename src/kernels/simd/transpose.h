/* Transposition, a square of 16 x 16 at a time. */
#include "kernels/simd/product.h"

static void transpose(float *to, size_t to_row, const float *from, size_t from_row, size_t rows,
                      size_t columns) {
    _Alignas(64) float square[LS_LANES * LS_LANES];
    for (size_t row = 0; row < rows; row += LS_LANES) {
        for (size_t column = 0; column < columns; column += LS_LANES) {
            size_t lines = LS_MIN(columns - column, (size_t)LS_LANES);
            for (size_t i = row + LS_LANES; i < LS_MIN(row + 2 * LS_LANES, rows); i++)
                prefetch_line((uintptr_t)(from + i * from_row + column));
            pack_square(square, from + row * from_row + column, from_row,
                        LS_MIN(rows - row, (size_t)LS_LANES), lines, (ls_packing){0});
            for (size_t i = 0; i < lines; i++)
                ls_vf_write(to + (column + i) * to_row + row, ls_vf_load(square + i * LS_LANES), rows - row);
        }
    }
}
