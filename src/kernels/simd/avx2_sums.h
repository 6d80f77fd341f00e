/* The chains of a weight gradient's tile, which meanwhile turn the tile before it into integers. The chains
 * keep only the two multiplying pipes busy, and leave one register free, so the conversion costs no time. */
#ifndef LS_KERNELS_SIMD_AVX2_SUMS_H
#define LS_KERNELS_SIMD_AVX2_SUMS_H

#define LS_HAS_CONVERTING_TILE

enum {
    LS_STEPS_PER_CONVERSION = 8, /* of the chains, for each row that they convert */
    LS_LAST_STEPS = 4            /* which convert nothing */
};

/* What the conversion has no register for. */
typedef struct ls_converter {
    __m256d magic;
    __m256i magnitude; /* a mask */
    __m256i peaks[2];
} ls_converter;

LS_INLINE ls_converter ls_converter_for(ls_grid grid) {
    return (ls_converter){.magic = _mm256_set1_pd(grid.magic), .magnitude = _mm256_set1_epi32(INT32_MAX)};
}

LS_INLINE uint32_t ls_converter_peak_bits(const ls_converter *converter) {
    return ls_peak_bits(_mm256_max_epu32(converter->peaks[0], converter->peaks[1]));
}

/* Row r of the tile is in registers r and r + 6. */
// clang-format off
#define SUM_ROW(i, low, high)                                                                                \
    "vbroadcastss " #i "*24+" #low "*4(%[a]), %%ymm15\n"                                                     \
    "vfmadd231ps %%ymm13, %%ymm15, %%ymm" #low "\n"                                                          \
    "vfmadd231ps %%ymm14, %%ymm15, %%ymm" #high "\n"

#define SUM_EACH_ROW(DO, i) DO(i, 0, 6) DO(i, 1, 7) DO(i, 2, 8) DO(i, 3, 9) DO(i, 4, 10) DO(i, 5, 11)

#define SUM_LOAD(i) "vmovups " #i "*64(%[b]), %%ymm13\n vmovups " #i "*64+32(%[b]), %%ymm14\n"
#define SUM_STEP(i) SUM_LOAD(i) SUM_EACH_ROW(SUM_ROW, i)

#define SUM_CLEAR(i, low, high)                                                                              \
    "vxorps %%xmm" #low ", %%xmm" #low ", %%xmm" #low "\n"                                                   \
    "vxorps %%xmm" #high ", %%xmm" #high ", %%xmm" #high "\n"

#define SUM_STORE(i, low, high)                                                                              \
    "vmovups %%ymm" #low ", " #low "*64(%[tile])\n"                                                          \
    "vmovups %%ymm" #high ", " #low "*64+32(%[tile])\n"

/* Two rows' last steps. Twelve stores in a burst would stall the multiplying pipes for 25 cycles. */
#define SUM_PAIR(i, l0, h0, l1, h1) SUM_LOAD(i) SUM_ROW(i, l0, h0) SUM_ROW(i, l1, h1)
#define SUM_LAST_STEPS(l0, h0, l1, h1)                                                                       \
    SUM_PAIR(0, l0, h0, l1, h1) SUM_PAIR(1, l0, h0, l1, h1)                                                  \
    SUM_PAIR(2, l0, h0, l1, h1) SUM_PAIR(3, l0, h0, l1, h1) SUM_STORE(0, l0, h0) SUM_STORE(0, l1, h1)

#define SUM_CONVERT(quarter)                                                                                 \
    "vcvtps2pd " #quarter "*16(%[tile],%[done]), %%ymm12\n"                                                  \
    "vaddpd (%[converter]), %%ymm12, %%ymm12\n"                                                              \
    "vpaddq " #quarter "*32(%[from],%[done],2), %%ymm12, %%ymm12\n"                                          \
    "vmovdqu %%ymm12, " #quarter "*32(%[to],%[done],2)\n"

#define SUM_PEAK(half)                                                                                       \
    "vmovdqu " #half "*32(%[tile],%[done]), %%ymm12\n"                                                       \
    "vpand 32(%[converter]), %%ymm12, %%ymm12\n"                                                             \
    "vpmaxud 64+" #half "*32(%[converter]), %%ymm12, %%ymm12\n"                                              \
    "vmovdqa %%ymm12, 64+" #half "*32(%[converter])\n"

#define SUM_PREFETCH "prefetcht1 (%[ahead])\n add %[ahead_step], %[ahead]\n"
#define SUM_ADVANCE(steps) "add $" #steps "*24, %[a]\n add $" #steps "*64, %[b]\n"
// clang-format on

/* Writes to `tile` what chain() in product.h makes of a strip of 6 columns. First, the tile's first `rows`
 * old rows are added to `from`, as ls_vl_biased_units() counts them, and go to `to`. k is at least
 * LS_STEPS_PER_CONVERSION times `rows`, plus LS_LAST_STEPS. */
LS_INLINE void ls_converting_tile(float *tile, const float *a, const float *b, size_t k, size_t rows,
                                  const int64_t *from, int64_t *to, ls_converter *converter, uintptr_t *ahead,
                                  size_t ahead_step) {
    k -= LS_LAST_STEPS;
    const float *stop = b + k / 4 * 4 * LS_LANES, *end = b + k * LS_LANES;
    size_t done = 0, bytes = rows * LS_LANES * sizeof *tile;
    // clang-format off
    __asm__ volatile(
        SUM_EACH_ROW(SUM_CLEAR, 0)
        "cmp %[bytes], %[done]\n je 2f\n"
        ".p2align 5\n"
        "1:\n"
        SUM_PREFETCH SUM_STEP(0) SUM_STEP(1) SUM_CONVERT(0) SUM_STEP(2) SUM_PEAK(0) SUM_STEP(3) SUM_CONVERT(1)
        SUM_PREFETCH SUM_STEP(4) SUM_CONVERT(2) SUM_STEP(5) SUM_PEAK(1) SUM_STEP(6) SUM_CONVERT(3) SUM_STEP(7)
        SUM_ADVANCE(8) "add $64, %[done]\n"
        "cmp %[bytes], %[done]\n jne 1b\n"
        "2: cmp %[stop], %[b]\n je 4f\n"
        ".p2align 5\n"
        "3:\n"
        SUM_PREFETCH SUM_STEP(0) SUM_STEP(1) SUM_STEP(2) SUM_STEP(3) SUM_ADVANCE(4)
        "cmp %[stop], %[b]\n jne 3b\n"
        "4: cmp %[end], %[b]\n je 6f\n"
        "5:\n"
        SUM_STEP(0) SUM_ADVANCE(1)
        "cmp %[end], %[b]\n jne 5b\n"
        "6:\n"
        SUM_PREFETCH SUM_LAST_STEPS(0, 6, 1, 7) SUM_LAST_STEPS(2, 8, 3, 9) SUM_LAST_STEPS(4, 10, 5, 11)
        : [a] "+&r"(a), [b] "+&r"(b), [ahead] "+&r"(*ahead), [done] "+&r"(done)
        : [tile] "r"(tile), [from] "r"(from), [to] "r"(to), [converter] "r"(converter), [bytes] "rm"(bytes),
          [stop] "rm"(stop), [end] "rm"(end), [ahead_step] "rm"(ahead_step)
        : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
          "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
    // clang-format on
}

#endif
