/* BatchNorm over rows of channels. z is x standardised: (x - mean) inverse_deviation. */
#include "kernels/simd/vector.h"

enum {
    CENTRED_STRIP = 256 /* columns whose sums wait in L1, so that memory is read in long runs */
};

/* Adds a block's sums to those of the blocks before it, if there are any. */
LS_INLINE void add_block_sums(float *y, const ls_vf *sums, size_t n, bool first) {
    for (size_t i = 0; i < n; i += LS_LANES, sums++)
        ls_vf_write(y + i, first ? *sums : ls_vf_add(ls_vf_read(y + i, n - i), *sums), n - i);
}

static void centred_sums(float *along, float *plain, const float *a, const float *x, const float *mean,
                         size_t rows, size_t stride, size_t n) {
    ls_vf alongs[CENTRED_STRIP / LS_LANES], plains[CENTRED_STRIP / LS_LANES];
    for (size_t first = 0; first < rows; first += LS_BLOCK) {
        for (size_t column = 0; column < n; column += CENTRED_STRIP) {
            size_t width = LS_MIN(n - column, (size_t)CENTRED_STRIP);
            for (size_t v = 0; v * LS_LANES < width; v++)
                alongs[v] = plains[v] = ls_vf_zero();
            for (size_t row = first; row < LS_MIN(first + LS_BLOCK, rows); row++) {
                for (size_t v = 0, i = column; i < column + width; v++, i += LS_LANES) {
                    ls_vf centred =
                        ls_vf_sub(ls_vf_read(x + row * stride + i, n - i), ls_vf_read(mean + i, n - i));
                    ls_vf factor = centred;
                    if (a) {
                        factor = ls_vf_read(a + row * stride + i, n - i);
                        plains[v] = ls_vf_add(plains[v], factor);
                    }
                    alongs[v] = ls_vf_fma(factor, centred, alongs[v]);
                }
            }
            add_block_sums(along + column, alongs, width, first == 0);
            if (a)
                add_block_sums(plain + column, plains, width, first == 0);
        }
    }
}

LS_INLINE ls_vf standardised_channels(const float *x, const ls_channel_norm *norm, size_t c) {
    size_t left = norm->count - c;
    return ls_vf_mul(ls_vf_sub(ls_vf_read(x + c, left), ls_vf_read(norm->mean + c, left)),
                     ls_vf_read(norm->inverse_deviation + c, left));
}

static void batch_norm(float *y, const float *x, size_t pixels, const ls_channel_norm *channel_norm,
                       const float *beta) {
    const ls_channel_norm norm = *channel_norm; /* a copy that no store can alias */
    const size_t n = norm.count;
    for (; pixels > 0; pixels--, x += n, y += n) {
        for (size_t c = 0; c < n; c += LS_LANES) {
            ls_vf z = standardised_channels(x, &norm, c);
            ls_vf_write(y + c, ls_vf_fma(z, ls_vf_read(norm.gamma + c, n - c), ls_vf_read(beta + c, n - c)),
                        n - c);
        }
    }
}

/* dx = (dy - mean(dy) - z mean(dy z)) gamma / deviation */
static void batch_norm_grad(float *dx, const float *dy, const float *x, size_t pixels,
                            const ls_channel_norm *channel_norm, const float *sums, float share) {
    const ls_channel_norm norm = *channel_norm;
    const size_t n = norm.count;
    for (; pixels > 0; pixels--, x += n, dy += n, dx += n) {
        for (size_t c = 0; c < n; c += LS_LANES) {
            ls_vf z = standardised_channels(x, &norm, c);
            ls_vf common = ls_vf_fma(z, ls_vf_read(sums + n + c, n - c), ls_vf_read(sums + c, n - c));
            ls_vf own = ls_vf_fnma(common, ls_vf_set(share), ls_vf_read(dy + c, n - c));
            ls_vf slope =
                ls_vf_mul(ls_vf_read(norm.inverse_deviation + c, n - c), ls_vf_read(norm.gamma + c, n - c));
            ls_vf_write(dx + c, ls_vf_mul(own, slope), n - c);
        }
    }
}
