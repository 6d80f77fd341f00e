/* The chains of a tile of 4 to 6 rows, where three quarters of the time goes. Compiled from C, this loop has
 * a tenth more instructions, and inference is 2% slower. */
#ifndef LS_KERNELS_SIMD_AVX2_TILE_H
#define LS_KERNELS_SIMD_AVX2_TILE_H

#define LS_HAS_WHOLE_TILE

// clang-format off
#define TILE_ROW(r, address)                                                                                 \
    ".if " #r " < %c[rows]\n" \
    "vbroadcastss " address ", %%ymm15\n"                                                                    \
    "vfmadd231ps %%ymm13, %%ymm15, %[lo" #r "]\n"                                                            \
    "vfmadd231ps %%ymm14, %%ymm15, %[hi" #r "]\n" \
    ".endif\n"

/* Step i from the current pointers. `step` is the bytes from one of a's columns to the next. */
#define TILE_STEP(i, step)                                                                                   \
    "vmovups " #i "*64(%[b]), %%ymm13\n"                                                                     \
    "vmovups " #i "*64+32(%[b]), %%ymm14\n"                                                                  \
    TILE_ROW(0, #i "*" #step "(%[a])")                                                                       \
    TILE_ROW(1, #i "*" #step "(%[a],%[row])")                                                                \
    TILE_ROW(2, #i "*" #step "(%[a],%[row],2)")                                                              \
    TILE_ROW(3, #i "*" #step "(%[a],%[row3])")                                                               \
    TILE_ROW(4, #i "*" #step "(%[a],%[row],4)")                                                              \
    TILE_ROW(5, #i "*" #step "(%[a],%[row5])")

#define TILE_PREFETCH \
    "prefetcht1 (%[ahead])\n prefetcht1 (%[ahead],%[half_step])\n lea (%[ahead],%[half_step],2), %[ahead]\n"
#define TILE_CLEAR(r) "vxorps %[lo" #r "], %[lo" #r "], %[lo" #r "]\n vxorps %[hi" #r "], %[hi" #r "], %[hi" #r "]\n"
#define TILE_RESULT(r) [lo##r] "=&x"(tile[r].lo), [hi##r] "=&x"(tile[r].hi)

/* Eight steps at a time up to `stop`, then one at a time up to `end`. */
#define TILE_CHAINS(height, step)                                                                                    \
    __asm__ volatile(                                                                                        \
        TILE_CLEAR(0) TILE_CLEAR(1) TILE_CLEAR(2) TILE_CLEAR(3) TILE_CLEAR(4) TILE_CLEAR(5)                  \
        "cmp %[stop], %[b]\n je 2f\n"                                                                        \
        ".p2align 5\n"                                                                                       \
        "1:\n"                                                                                               \
        TILE_PREFETCH TILE_STEP(0, step) TILE_STEP(1, step) TILE_STEP(2, step) TILE_STEP(3, step)            \
        TILE_PREFETCH TILE_STEP(4, step) TILE_STEP(5, step) TILE_STEP(6, step) TILE_STEP(7, step)            \
        "add $8*" #step ", %[a]\n add $8*64, %[b]\n"                                                         \
        "cmp %[stop], %[b]\n jne 1b\n"                                                                       \
        "2: cmp %[end], %[b]\n je 4f\n"                                                                      \
        "3:\n"                                                                                               \
        TILE_STEP(0, step)                                                                                   \
        "add $" #step ", %[a]\n add $64, %[b]\n"                                                             \
        "cmp %[end], %[b]\n jne 3b\n"                                                                        \
        "4:\n"                                                                                               \
        : TILE_RESULT(0), TILE_RESULT(1), TILE_RESULT(2), TILE_RESULT(3), TILE_RESULT(4), TILE_RESULT(5),    \
          [a] "+&r"(a), [b] "+&r"(b), [ahead] "+&r"(*ahead)                                                  \
        : [row] "r"(row), [row3] "r"(3 * row), [row5] "r"(5 * row), [stop] "r"(stop), [end] "r"(end),        \
          [half_step] "r"(half_step), [rows] "i"(height)                                                                       \
        : "xmm13", "xmm14", "xmm15", "cc", "memory")
// clang-format on

/* As chain() in product.h, for 4 to 6 rows and an `a_step` of 1, or 6 rows and an `a_step` of 6. */
LS_INLINE void ls_whole_tile(ls_vf *tile, size_t rows, const float *a, size_t a_row, size_t a_step,
                             const float *b, size_t k, uintptr_t *ahead, size_t ahead_step) {
    const float *stop = b + k / 8 * 8 * LS_LANES, *end = b + k * LS_LANES;
    size_t row = a_row * sizeof *a, half_step = (ahead_step + 1) / 2;
    if (a_step != 1)
        TILE_CHAINS(6, 24);
    else if (rows == 6)
        TILE_CHAINS(6, 4);
    else if (rows == 5)
        TILE_CHAINS(5, 4);
    else
        TILE_CHAINS(4, 4);
}

#endif
