/* The part of int8_avx2.h that works on a panel's 16 columns, in pairs of AVX2 registers. */
#ifndef LS_KERNELS_SIMD_INT8_AVX2_STEPS_H
#define LS_KERNELS_SIMD_INT8_AVX2_STEPS_H

LS_INLINE void store_int8(int8_t *y, ls_vf first, ls_vf second) {
    __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(first.lo), _mm256_cvtps_epi32(first.hi));
    __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(second.lo), _mm256_cvtps_epi32(second.hi));
    _mm256_storeu_si256((void *)y, _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high),
                                                               _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

/* The main loop needs every register, and gcc spills. A step takes eight terms. A row's 16-bit sums are in
 * registers x and y, and the row before leaves p and q free. Of 300 orders, this one was the fastest. */
// clang-format off
#define INT8_OPEN(r, x, y)                                                                                   \
    "vpbroadcastd " #r "*%c[row](%[a]), %%ymm" #x "\n"                                                       \
    "vpmaddubsw %%ymm" #x ", %%ymm9, %%ymm" #y "\n vpmaddubsw %%ymm" #x ", %%ymm8, %%ymm" #x "\n"
#define INT8_WIDEN(r, x, y, p, q)                                                                            \
    "vpbroadcastd " #r "*%c[row]+4(%[a]), %%ymm" #p "\n"                                                     \
    "vpmaddubsw %%ymm" #p ", %%ymm11, %%ymm" #q "\n vpmaddubsw %%ymm" #p ", %%ymm10, %%ymm" #p "\n"          \
    "vpaddw %%ymm" #q ", %%ymm" #y ", %%ymm" #y "\n vpaddw %%ymm" #p ", %%ymm" #x ", %%ymm" #x "\n"          \
    "vpmaddwd %[ones], %%ymm" #y ", %%ymm" #y "\n vpmaddwd %[ones], %%ymm" #x ", %%ymm" #x "\n"
#define INT8_CLOSE(r, x, y)                                                                                  \
    "vpaddd %%ymm" #y ", %[hi" #r "], %[hi" #r "]\n vpaddd %%ymm" #x ", %[lo" #r "], %[lo" #r "]\n"
#define INT8_ROWS_1 INT8_OPEN(0, 12, 13) INT8_WIDEN(0, 12, 13, 14, 15)
#define INT8_ROWS_2 INT8_ROWS_1 INT8_OPEN(1, 14, 15) INT8_CLOSE(0, 12, 13) INT8_WIDEN(1, 14, 15, 12, 13)
#define INT8_ROWS_3 INT8_ROWS_2 INT8_OPEN(2, 12, 13) INT8_CLOSE(1, 14, 15) INT8_WIDEN(2, 12, 13, 14, 15)
#define INT8_ROWS_4 INT8_ROWS_3 INT8_OPEN(3, 14, 15) INT8_CLOSE(2, 12, 13) INT8_WIDEN(3, 14, 15, 12, 13)
#define INT8_SUMS(r) [lo##r] "+x"(sums[r].lo), [hi##r] "+x"(sums[r].hi)
#define INT8_LOOP(step, ...)                                                                                 \
    __asm__ volatile(                                                                                        \
        ".p2align 5\n"                                                                                       \
        "1: prefetcht1 (%[ahead])\n"                                                                         \
        "vmovdqu (%[b]), %%ymm8\n vmovdqu 32(%[b]), %%ymm9\n"                                                \
        "vmovdqu 64(%[b]), %%ymm10\n vmovdqu 96(%[b]), %%ymm11\n"                                            \
        step                                                                                                 \
        "add $8, %[a]\n add $128, %[b]\n add %[ahead_step], %[ahead]\n"                                      \
        "cmp %[end], %[a]\n jne 1b\n"                                                                        \
        : __VA_ARGS__, [a] "+&r"(a), [b] "+&r"(lines), [ahead] "+&r"(ahead)                                  \
        : [end] "r"(a + depth), [ahead_step] "r"(ahead_step), [row] "i"(BAND_ROW), [ones] "m"(ones)          \
        : "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory")
// clang-format on

/* `rows` is a constant. Each step prefetches one line, and moves `ahead` on. */
LS_INLINE void int8_steps(ls_vu *sums, size_t rows, const int8_t *a, const uint8_t *lines, size_t depth,
                          uintptr_t ahead, size_t ahead_step) {
    static const _Alignas(32) int16_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    if (rows == 4)
        INT8_LOOP(INT8_ROWS_4 INT8_CLOSE(3, 14, 15), INT8_SUMS(0), INT8_SUMS(1), INT8_SUMS(2), INT8_SUMS(3));
    else if (rows == 3)
        INT8_LOOP(INT8_ROWS_3 INT8_CLOSE(2, 12, 13), INT8_SUMS(0), INT8_SUMS(1), INT8_SUMS(2));
    else if (rows == 2)
        INT8_LOOP(INT8_ROWS_2 INT8_CLOSE(1, 14, 15), INT8_SUMS(0), INT8_SUMS(1));
    else
        INT8_LOOP(INT8_ROWS_1 INT8_CLOSE(0, 12, 13), INT8_SUMS(0));
}

LS_INLINE ls_vu load_line(const uint8_t *line) {
    return (ls_vu){load_bytes(line), load_bytes(line + LS_INT8_LINE / 2)};
}

LS_INLINE ls_vu extra_step(ls_vu sums, extra step, const uint8_t *lines) {
    __m256i values = _mm256_set1_epi32(step.values), ones = _mm256_set1_epi16(1);
    ls_vu line = load_line(lines + step.offset);
    return (ls_vu){_mm256_add_epi32(sums.lo, _mm256_madd_epi16(_mm256_maddubs_epi16(line.lo, values), ones)),
                   _mm256_add_epi32(sums.hi, _mm256_madd_epi16(_mm256_maddubs_epi16(line.hi, values), ones))};
}

LS_INLINE ls_vf sums_as_floats(ls_vu sums) {
    return (ls_vf){_mm256_cvtepi32_ps(sums.lo), _mm256_cvtepi32_ps(sums.hi)};
}

LS_INLINE ls_vf floats_of_bits(ls_vu bits) {
    return (ls_vf){_mm256_castsi256_ps(bits.lo), _mm256_castsi256_ps(bits.hi)};
}

LS_INLINE ls_vu bits_of_floats(ls_vf a) {
    return (ls_vu){_mm256_castps_si256(a.lo), _mm256_castps_si256(a.hi)};
}

#endif
