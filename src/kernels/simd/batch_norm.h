/* BatchNorm over rows of channels. z is x standardised: (x - mean) inverse_deviation. */
#include "kernels/simd/product.h"

typedef enum channel_terms {
    PLAIN_TERMS,   /* x */
    SQUARED_TERMS, /* (x - mean)^2 */
    WEIGHTED_TERMS /* dy (x - mean), and dy for the second sum */
} channel_terms;

enum {
    PIXELS_TOGETHER = 4, /* share one trip of the sums to the L1 cache, so that memory is read in long runs */
    FLOATS_AHEAD = 2048
};

/* Adds `count` pixels' terms, in order. `kind` and `count` are constants. */
LS_INLINE void add_terms(channel_terms kind, size_t count, float *sums, float *second_sums, const float *dy,
                         const float *x, const float *mean, size_t stride, size_t n) {
    size_t ahead = ls_ceil_div(FLOATS_AHEAD, n) * stride * sizeof *x;
    for (size_t c = 0; c < n; c += LS_LANES) {
        size_t left = n - c;
        ls_vf sum = ls_vf_read(sums + c, left);
        ls_vf second = kind == WEIGHTED_TERMS ? ls_vf_read(second_sums + c, left) : ls_vf_zero();
        ls_vf centre = kind == PLAIN_TERMS ? ls_vf_zero() : ls_vf_read(mean + c, left);
        LS_UNROLL
        for (size_t i = 0, at = c; i < count; i++, at += stride) {
            ls_vf value = ls_vf_read(x + at, left), centred = ls_vf_sub(value, centre);
            if (kind != SQUARED_TERMS)
                prefetch_line((uintptr_t)(x + at) + ahead);
            if (kind == WEIGHTED_TERMS) {
                prefetch_line((uintptr_t)(dy + at) + ahead);
                ls_vf weight = ls_vf_read(dy + at, left);
                sum = ls_vf_fma(weight, centred, sum);
                second = ls_vf_add(second, weight);
            } else {
                sum = kind == PLAIN_TERMS ? ls_vf_add(sum, value) : ls_vf_fma(centred, centred, sum);
            }
        }
        ls_vf_write(sums + c, sum, left);
        if (kind == WEIGHTED_TERMS)
            ls_vf_write(second_sums + c, second, left);
    }
}

LS_INLINE void sum_terms(channel_terms kind, float *sums, float *second_sums, const float *dy, const float *x,
                         const float *mean, size_t pixels, size_t stride, size_t n) {
    memset(sums, 0, n * sizeof *sums);
    if (kind == WEIGHTED_TERMS)
        memset(second_sums, 0, n * sizeof *sums);
    size_t at = 0;
    for (; pixels >= PIXELS_TOGETHER; pixels -= PIXELS_TOGETHER, at += PIXELS_TOGETHER * stride)
        add_terms(kind, PIXELS_TOGETHER, sums, second_sums, dy + at, x + at, mean, stride, n);
    for (; pixels > 0; pixels--, at += stride)
        add_terms(kind, 1, sums, second_sums, dy + at, x + at, mean, stride, n);
}

static void channel_moments(float *sums, float *squares, float *mean, const float *x, size_t pixels,
                            size_t stride, size_t n) {
    sum_terms(PLAIN_TERMS, sums, NULL, x, x, NULL, pixels, stride, n);
    for (size_t c = 0; c < n; c += LS_LANES)
        ls_vf_write(mean + c, ls_vf_div(ls_vf_read(sums + c, n - c), ls_vf_set((float)pixels)), n - c);
    sum_terms(SQUARED_TERMS, squares, NULL, x, x, mean, pixels, stride, n);
}

static void centred_sums(float *along, float *plain, const float *dy, const float *x, const float *mean,
                         size_t pixels, size_t stride, size_t n) {
    sum_terms(WEIGHTED_TERMS, along, plain, dy, x, mean, pixels, stride, n);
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

static void finish_convolution(float *y, const ls_epilogue *epilogue) {
    const ls_epilogue e = *epilogue;
    const size_t n = e.norm.count, ahead = ls_ceil_div(FLOATS_AHEAD, n) * e.stride * sizeof *y;
    for (size_t at = 0; at < e.pixels * e.stride; at += e.stride) {
        for (size_t c = 0; c < n; c += LS_LANES) {
            ls_vf value = ls_vf_fma(standardised_channels(y + at, &e.norm, c),
                                    ls_vf_read(e.norm.gamma + c, n - c), ls_vf_read(e.beta + c, n - c));
            if (e.residual) {
                prefetch_line((uintptr_t)(e.residual + at + c) + ahead);
                value = ls_vf_add(value, ls_vf_read(e.residual + at + c, n - c));
            }
            ls_vf_write(y + at + c, e.rectify ? ls_vf_max(ls_vf_zero(), value) : value, n - c);
        }
    }
}

/* dx = (dy - mean(dy) - z mean(dy z)) gamma / deviation */
static void batch_norm_grad(float *dx, const float *dy, const float *x, size_t pixels,
                            const ls_channel_norm *channel_norm, const float *plain, const float *along,
                            float share) {
    const ls_channel_norm norm = *channel_norm;
    const size_t n = norm.count;
    for (; pixels > 0; pixels--, x += n, dy += n, dx += n) {
        for (size_t c = 0; c < n; c += LS_LANES) {
            ls_vf z = standardised_channels(x, &norm, c);
            ls_vf common = ls_vf_fma(z, ls_vf_read(along + c, n - c), ls_vf_read(plain + c, n - c));
            ls_vf own = ls_vf_fnma(common, ls_vf_set(share), ls_vf_read(dy + c, n - c));
            ls_vf slope =
                ls_vf_mul(ls_vf_read(norm.inverse_deviation + c, n - c), ls_vf_read(norm.gamma + c, n - c));
            ls_vf_write(dx + c, ls_vf_mul(own, slope), n - c);
        }
    }
}
