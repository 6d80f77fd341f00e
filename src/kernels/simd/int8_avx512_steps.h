/* The part of int8_avx2.h that works on a panel's 16 columns, in one AVX-512 register. */
#ifndef LS_KERNELS_SIMD_INT8_AVX512_STEPS_H
#define LS_KERNELS_SIMD_INT8_AVX512_STEPS_H

LS_INLINE void store_int8(int8_t *y, ls_vf first, ls_vf second) {
    _mm_storeu_si128((void *)y, _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(first)));
    _mm_storeu_si128((void *)(y + LS_LANES), _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(second)));
}

/* The products of a line and a group of values, added in pairs. */
LS_INLINE ls_vu pair_sums(const uint8_t *line, const void *values) {
    uint32_t group;
    memcpy(&group, values, sizeof group);
    return _mm512_maddubs_epi16(_mm512_loadu_si512(line), ls_vu_set(group));
}

LS_INLINE ls_vu add_pair_sums(ls_vu sums, ls_vu pairs) {
    return _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
}

/* `rows` is a constant. Each step prefetches one line, and moves `ahead` on. */
LS_INLINE void int8_steps(ls_vu *sums, size_t rows, const int8_t *a, const uint8_t *lines, size_t depth,
                          uintptr_t ahead, size_t ahead_step) {
    for (const int8_t *end = a + depth; a < end;
         a += INT8_STEP, lines += 2 * LS_INT8_LINE, ahead += ahead_step) {
        prefetch_line(ahead);
        LS_UNROLL
        for (size_t r = 0; r < rows; r++) {
            ls_vu first = pair_sums(lines, a + r * BAND_ROW);
            ls_vu second = pair_sums(lines + LS_INT8_LINE, a + r * BAND_ROW + LS_INT8_GROUP);
            sums[r] = add_pair_sums(sums[r], _mm512_add_epi16(first, second));
        }
    }
}

LS_INLINE ls_vu extra_step(ls_vu sums, extra step, const uint8_t *lines) {
    return add_pair_sums(sums, pair_sums(lines + step.offset, &step.values));
}

LS_INLINE ls_vf sums_as_floats(ls_vu sums) {
    return _mm512_cvtepi32_ps(sums);
}

LS_INLINE ls_vf floats_of_bits(ls_vu bits) {
    return _mm512_castsi512_ps(bits);
}

LS_INLINE ls_vu bits_of_floats(ls_vf a) {
    return _mm512_castps_si512(a);
}

#endif
