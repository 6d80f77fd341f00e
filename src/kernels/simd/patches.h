/* Copying and pooling the patches of an image, 16 channels at a time. Pixels are taken in reading order. */
#include "kernels/simd/vector.h"

#include <math.h>

static void copy_runs(float *to, size_t to_row, const float *from, size_t from_row, size_t runs, size_t n) {
    for (; runs > 0; runs--, to += to_row, from += from_row) {
        if (n < LS_LANES) {
            ls_vf_write(to, ls_vf_read(from, n), n);
            continue;
        }
        /* The last vector overlaps the one before it, which is faster than a masked one. */
        for (size_t i = 0; i < n - LS_LANES; i += LS_LANES)
            ls_vf_store(to + i, ls_vf_load(from + i));
        ls_vf_store(to + n - LS_LANES, ls_vf_load(from + n - LS_LANES));
    }
}

static void add_runs(float *to, size_t to_row, const float *from, size_t from_row, size_t runs, size_t n) {
    for (; runs > 0; runs--, to += to_row, from += from_row)
        for (size_t i = 0; i < n; i += LS_LANES)
            ls_vf_write(to + i, ls_vf_add(ls_vf_read(to + i, n - i), ls_vf_read(from + i, n - i)), n - i);
}

LS_INLINE size_t pixel_at(const ls_patch *patch, size_t row, size_t column) {
    return row * patch->row_stride + column * patch->channels;
}

static void patch_maximum(float *y, const float *x, const ls_patch *patch) {
    const ls_patch p = *patch; /* a copy that no store can alias */
    for (size_t c = 0; c < p.channels; c += LS_LANES) {
        ls_vf best = ls_vf_set(-INFINITY);
        for (size_t row = 0; row < p.rows; row++) {
            for (size_t column = 0; column < p.columns; column++) {
                ls_vf value = ls_vf_read(x + pixel_at(&p, row, column) + c, p.channels - c);
                /* The maximum keeps a NaN that it holds, and the comparison lets one in. */
                best = ls_vf_if_less(value, ls_vf_set(INFINITY), ls_vf_max(value, best), value);
            }
        }
        ls_vf_write(y + c, best, p.channels - c);
    }
}

/* Each channel's gradient goes to the first pixel that holds its maximum. */
static void patch_maximum_grad(float *dx, const float *dy, const float *x, const ls_patch *patch) {
    const ls_patch p = *patch;
    for (size_t c = 0; c < p.channels; c += LS_LANES) {
        size_t left = p.channels - c;
        ls_vf best = ls_vf_set(-INFINITY), unclaimed = ls_vf_read(dy + c, left);
        for (size_t row = 0; row < p.rows; row++)
            for (size_t column = 0; column < p.columns; column++)
                best = ls_vf_max(ls_vf_read(x + pixel_at(&p, row, column) + c, left), best);
        for (size_t row = 0; row < p.rows; row++) {
            for (size_t column = 0; column < p.columns; column++) {
                size_t at = pixel_at(&p, row, column) + c;
                ls_vf value = ls_vf_read(x + at, left), claimed = ls_vf_zero_if_less(value, best, unclaimed);
                ls_vf_write(dx + at, ls_vf_add(ls_vf_read(dx + at, left), claimed), left);
                unclaimed = ls_vf_if_less(value, best, unclaimed, ls_vf_zero());
            }
        }
    }
}

/* A row reduction turned on its side: pixel i goes to lanes[i mod 16]. Lanes that get none are left out. */
static void patch_average(float *y, const float *x, const ls_patch *patch, float area) {
    const ls_patch p = *patch;
    size_t used = LS_MIN(p.rows * p.columns, (size_t)LS_LANES);
    for (size_t c = 0; c < p.channels; c += LS_LANES) {
        ls_vf lanes[LS_LANES];
        lanes[0] = ls_vf_zero();
        for (size_t row = 0, i = 0; row < p.rows; row++)
            for (size_t column = 0; column < p.columns; column++, i++)
                lanes[i % LS_LANES] =
                    ls_vf_add(i < LS_LANES ? ls_vf_zero() : lanes[i % LS_LANES],
                              ls_vf_read(x + pixel_at(&p, row, column) + c, p.channels - c));
        for (size_t half = LS_LANES / 2; half > 0; half /= 2)
            for (size_t i = 0; i < half && i + half < used; i++)
                lanes[i] = ls_vf_add(lanes[i], lanes[i + half]);
        ls_vf_write(y + c, ls_vf_div(lanes[0], ls_vf_set(area)), p.channels - c);
    }
}

static void patch_average_grad(float *dx, const float *dy, const ls_patch *patch, float area) {
    const ls_patch p = *patch;
    for (size_t c = 0; c < p.channels; c += LS_LANES) {
        size_t left = p.channels - c;
        ls_vf share = ls_vf_div(ls_vf_read(dy + c, left), ls_vf_set(area));
        for (size_t row = 0; row < p.rows; row++) {
            for (size_t column = 0; column < p.columns; column++) {
                float *pixel = dx + pixel_at(&p, row, column) + c;
                ls_vf_write(pixel, ls_vf_add(ls_vf_read(pixel, left), share), left);
            }
        }
    }
}
