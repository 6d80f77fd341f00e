/* The int8 kernels in plain C. */
#ifndef LS_KERNELS_SIMD_INT8_PORTABLE_H
#define LS_KERNELS_SIMD_INT8_PORTABLE_H

/* Rounds 32 values, none beyond 127.5 in magnitude, to the nearest integers, ties to even. */
LS_INLINE void store_int8(int8_t *y, ls_vf first, ls_vf second) {
    const float magic = 0x1.8p23F; /* beside which a float's last place is 1 */
    float rounded[2 * LS_LANES];
    ls_vf_store(rounded, ls_vf_add(first, ls_vf_set(magic)));
    ls_vf_store(rounded + LS_LANES, ls_vf_add(second, ls_vf_set(magic)));
    for (size_t i = 0; i < LS_COUNT(rounded); i++)
        y[i] = (int8_t)(int32_t)(rounded[i] - magic);
}

/* `depth` is a multiple of 32. */
LS_INLINE int32_t sum_int8(const int8_t *values, size_t depth) {
    int32_t sum = 0;
    for (size_t i = 0; i < depth; i++)
        sum += values[i];
    return sum;
}

LS_INLINE ls_vf int8_sums(const int8_t *a, const uint8_t *line, size_t depth) {
    int32_t sums[LS_LANES] = {0};
    for (size_t i = 0; i < depth; i += LS_INT8_GROUP, line += LS_INT8_LINE)
        for (size_t lane = 0; lane < LS_LANES; lane++)
            for (size_t j = 0; j < LS_INT8_GROUP; j++)
                sums[lane] += a[i + j] * (int8_t)(line[lane * LS_INT8_GROUP + j] ^ LS_INT8_OFFSET);
    float converted[LS_LANES];
    for (size_t lane = 0; lane < LS_LANES; lane++)
        converted[lane] = (float)sums[lane];
    return ls_vf_load(converted);
}

static void int8_product(const ls_compact_product *p) {
    for (size_t column = 0; column < p->b.n; column += LS_LANES) {
        const ls_int8_panel *panel = ls_compact_panel(p->b, column);
        for (size_t row = 0; row < p->m; row++)
            finish_int8(p, row, column, panel,
                        int8_sums(ls_int8_row_of(p, row)->values, panel->lines, ls_int8_depth(p->b.k)));
    }
}

#endif
