/* Dropout, with Philox 4x32-10 run on 16 counters at once. */
#include "kernels/simd/vector.h"

#include <Random123/philox.h>

enum {
    MASK_RUN = 128,   /* elements that one set of counters serves */
    MASK_BATCH = 1024 /* elements whose bits are made before any is used */
};

/* Element e of run r is half e % 2 of word e / 32 of the counter (16 r + e % 32 / 2, stream, sample, site).
 */
LS_INLINE void mask_run(uint16_t *bits, const ls_dropout_mask *mask, size_t run) {
    ls_vu words[4] = {ls_vu_count_from((uint32_t)(run * LS_LANES)), ls_vu_set(mask->stream),
                      ls_vu_set(mask->sample), ls_vu_set(mask->site)};
    for (uint32_t round = 0; round < 10; round++) {
        ls_vu high0, low0 = ls_vu_multiply_wide(words[0], PHILOX_M4x32_0, &high0);
        ls_vu high2, low2 = ls_vu_multiply_wide(words[2], PHILOX_M4x32_1, &high2);
        words[0] = ls_vu_xor(high2, ls_vu_xor(words[1], ls_vu_set(mask->key.word[0] + round * PHILOX_W32_0)));
        words[2] = ls_vu_xor(high0, ls_vu_xor(words[3], ls_vu_set(mask->key.word[1] + round * PHILOX_W32_1)));
        words[1] = low2;
        words[3] = low0;
    }
    LS_UNROLL
    for (size_t i = 0; i < 4; i++)
        ls_vu_store_halves(bits + 32 * i, words[i]);
}

static void dropout(float *y, const float *x, size_t n, const ls_dropout_mask *mask, size_t first) {
    uint16_t bits[MASK_BATCH + MASK_RUN + LS_LANES];
    size_t skip = first % MASK_RUN;
    for (size_t done = 0; done < n; done += MASK_BATCH) {
        size_t count = LS_MIN(n - done, (size_t)MASK_BATCH), made = 0;
        for (; made < skip + count; made += MASK_RUN)
            mask_run(bits + made, mask, (first + done + made) / MASK_RUN);
        memset(bits + made, 0, LS_LANES * sizeof *bits);
        for (size_t i = 0; i < count; i += LS_LANES) {
            ls_vf scaled = ls_vf_mul(ls_vf_read(x + done + i, count - i), ls_vf_set(mask->scale));
            ls_vf_write(y + done + i, ls_vf_zero_if_bits_below(bits + skip + i, mask->threshold, scaled),
                        count - i);
        }
    }
}
