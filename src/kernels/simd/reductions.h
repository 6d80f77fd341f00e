/* Kernels that reduce along a row. Element i goes to lane i mod 16, and ls_vf_sum() folds the lanes. */
#include "kernels/simd/functions.h"

#include <math.h>

static float row_sum(const float *x, size_t n) {
    ls_vf sum = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES)
        sum = ls_vf_add(sum, ls_vf_read(x + i, n - i));
    return ls_vf_sum(sum);
}

static float dot(const float *a, const float *b, size_t n) {
    ls_vf sum = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES)
        sum = ls_vf_fma(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i), sum);
    return ls_vf_sum(sum);
}

static float squared_distance(const float *a, const float *b, size_t n) {
    ls_vf sum = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf difference = ls_vf_sub(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i));
        sum = ls_vf_fma(difference, difference, sum);
    }
    return ls_vf_sum(sum);
}

/* Each term is max(x, 0) - x target + log(1 + exp(-|x|)), which cannot overflow. */
static float logistic_loss(const float *x, const float *targets, size_t n) {
    ls_vf sum = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf logit = ls_vf_read(x + i, n - i);
        ls_vf hinge = ls_vf_fnma(logit, ls_vf_read(targets + i, n - i), ls_vf_max(ls_vf_zero(), logit));
        ls_vf rest = vector_log1p(vector_exp(ls_vf_copy_sign(logit, ls_vf_set(-1))));
        sum = ls_vf_add(sum, ls_vf_fill_past_end(ls_vf_add(hinge, rest), 0, n - i));
    }
    return ls_vf_sum(sum);
}

typedef struct moments {
    ls_vf mean, inverse_deviation;
} moments;

LS_INLINE moments row_moments(const float *x, size_t n, float epsilon) {
    ls_vf sum = ls_vf_zero(), squares = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES)
        sum = ls_vf_add(sum, ls_vf_read(x + i, n - i));
    ls_vf mean = ls_vf_set(ls_vf_sum(sum) / (float)n);
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf centred = ls_vf_fill_past_end(ls_vf_sub(ls_vf_read(x + i, n - i), mean), 0, n - i);
        squares = ls_vf_fma(centred, centred, squares);
    }
    return (moments){mean, ls_vf_set(1 / sqrtf(ls_vf_sum(squares) / (float)n + epsilon))};
}

LS_INLINE ls_vf read_standardised(const float *x, size_t left, moments row) {
    return ls_vf_mul(ls_vf_sub(ls_vf_read(x, left), row.mean), row.inverse_deviation);
}

static void layer_norm(float *y, const float *x, const float *gamma, const float *beta, size_t n,
                       float epsilon) {
    moments row = row_moments(x, n, epsilon);
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf value = read_standardised(x + i, n - i, row);
        if (beta)
            value = ls_vf_fma(value, ls_vf_read(gamma + i, n - i), ls_vf_read(beta + i, n - i));
        else if (gamma)
            value = ls_vf_mul(value, ls_vf_read(gamma + i, n - i));
        ls_vf_write(y + i, value, n - i);
    }
}

/* With g = dy gamma and z the standardised x: dx = (g - mean(g) - z mean(g z)) / deviation. */
static void layer_norm_grad(float *dx, const float *dy, const float *x, const float *gamma, size_t n,
                            float epsilon) {
    moments row = row_moments(x, n, epsilon);
    ls_vf sum = ls_vf_zero(), along = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf g = ls_vf_mul(ls_vf_read(dy + i, n - i), ls_vf_read(gamma + i, n - i));
        sum = ls_vf_add(sum, g);
        along = ls_vf_fma(g, read_standardised(x + i, n - i, row), along);
    }
    ls_vf mean = ls_vf_set(ls_vf_sum(sum) / (float)n), mean_along = ls_vf_set(ls_vf_sum(along) / (float)n);
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf g = ls_vf_sub(ls_vf_mul(ls_vf_read(dy + i, n - i), ls_vf_read(gamma + i, n - i)), mean);
        g = ls_vf_fnma(read_standardised(x + i, n - i, row), mean_along, g);
        ls_vf_write(dx + i, ls_vf_mul(g, row.inverse_deviation), n - i);
    }
}

LS_INLINE float row_largest(const float *x, size_t n) {
    ls_vf largest = ls_vf_set(-INFINITY);
    for (size_t i = 0; i < n; i += LS_LANES)
        largest = ls_vf_max(largest, ls_vf_fill_past_end(ls_vf_read(x + i, n - i), -INFINITY, n - i));
    return ls_vf_largest(largest);
}

/* The sum of exp(factor (x - largest)), whose terms go to y unless it is NULL. */
LS_INLINE float row_exp(float *y, const float *x, size_t n, float largest, float factor) {
    ls_vf sum = ls_vf_zero();
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf below = ls_vf_mul(ls_vf_sub(ls_vf_read(x + i, n - i), ls_vf_set(largest)), ls_vf_set(factor));
        ls_vf term = ls_vf_fill_past_end(vector_exp(below), 0, n - i);
        sum = ls_vf_add(sum, term);
        if (y)
            ls_vf_write(y + i, term, n - i);
    }
    return ls_vf_sum(sum);
}

static float exp_sum(const float *x, size_t n, float *largest) {
    *largest = row_largest(x, n);
    return row_exp(NULL, x, n, *largest, 1);
}

/* Each pass covers several rows before the next starts, so that short rows' latencies overlap. */
static void softmax(float *y, const float *x, size_t rows, size_t stride, size_t n, float factor) {
    float per_row[8];
    for (size_t first = 0; first < rows; first += LS_COUNT(per_row)) {
        size_t count = LS_MIN(rows - first, LS_COUNT(per_row));
        for (size_t r = 0; r < count; r++)
            per_row[r] = row_largest(x + (first + r) * stride, n);
        for (size_t r = 0; r < count; r++)
            per_row[r] =
                1 / row_exp(y + (first + r) * stride, x + (first + r) * stride, n, per_row[r], factor);
        for (size_t r = 0; r < count; r++) {
            float *row = y + (first + r) * stride;
            for (size_t i = 0; i < n; i += LS_LANES)
                ls_vf_write(row + i, ls_vf_mul(ls_vf_read(row + i, n - i), ls_vf_set(per_row[r])), n - i);
        }
    }
}

/* Hides the elements from `seen` on, and returns the largest. `width` is in whole vectors. */
LS_INLINE float hide_and_find_largest(float *x, size_t seen, size_t width) {
    ls_vf hidden = ls_vf_set(-INFINITY), largest = hidden;
    size_t i = 0;
    for (; i + LS_LANES <= seen; i += LS_LANES)
        largest = ls_vf_max(largest, ls_vf_load(x + i));
    for (; i < width; i += LS_LANES) {
        ls_vf line = i < seen ? ls_vf_blend_tail(ls_vf_load(x + i), hidden, seen - i) : hidden;
        ls_vf_store(x + i, line);
        largest = ls_vf_max(largest, line);
    }
    return ls_vf_largest(largest);
}

/* row_exp() on whole vectors, with no tests for the end or for y in its loop. */
LS_INLINE float exp_in_place(float *x, size_t width, float largest, float factor) {
    ls_vf sum = ls_vf_zero();
    for (size_t i = 0; i < width; i += LS_LANES) {
        ls_vf term =
            vector_exp(ls_vf_mul(ls_vf_sub(ls_vf_load(x + i), ls_vf_set(largest)), ls_vf_set(factor)));
        sum = ls_vf_add(sum, term);
        ls_vf_store(x + i, term);
    }
    return ls_vf_sum(sum);
}

static void softmax_scores(float *x, size_t rows, size_t stride, size_t n, size_t seen, float factor) {
    float per_row[8];
    size_t width = ls_round_up(n, LS_LANES);
    for (size_t first = 0; first < rows; first += LS_COUNT(per_row)) {
        size_t count = LS_MIN(rows - first, LS_COUNT(per_row));
        float *group = x + first * stride;
        for (size_t r = 0; r < count; r++)
            per_row[r] = hide_and_find_largest(group + r * stride, LS_MIN(seen + first + r, n), width);
        for (size_t r = 0; r < count; r++)
            per_row[r] = 1 / exp_in_place(group + r * stride, width, per_row[r], factor);
        for (size_t r = 0; r < count; r++) {
            ls_vf inverse = ls_vf_set(per_row[r]);
            for (float *line = group + r * stride; line < group + r * stride + width; line += LS_LANES)
                ls_vf_store(line, ls_vf_mul(ls_vf_load(line), inverse));
        }
    }
}

/* dx = factor (kept dy - p sum(kept dy)), which needs no second look at the mask. */
static void softmax_grad(float *dx, const float *dy, const float *p, const float *kept, size_t rows,
                         size_t stride, size_t n, float factor) {
    for (size_t row = 0; row < rows * stride; row += stride) {
        ls_vf sum = ls_vf_set(dot(kept + row, dy + row, n));
        for (size_t i = 0; i < n; i += LS_LANES) {
            ls_vf own = ls_vf_mul(ls_vf_read(kept + row + i, n - i), ls_vf_read(dy + row + i, n - i));
            ls_vf slope = ls_vf_fnma(ls_vf_read(p + row + i, n - i), sum, own);
            ls_vf_write(dx + row + i, ls_vf_mul(slope, ls_vf_set(factor)), n - i);
        }
    }
}
