/* The optimizers over spans. Each kernel works on copies of its arguments, which no store can alias. */
#include "kernels/simd/narrow.h"
#include "kernels/simd/update_rules.h"

enum {
    UPDATE_PREFETCH = 128, /* floats */
    SCAN_STREAMS = 4
};

static void sgd(const ls_update_span *span, const ls_update_step *step) {
    const ls_update_span x = *span;
    const ls_update_step s = *step;
    for (size_t i = 0; i < x.n; i += LS_LANES)
        sgd_vector(&x, &s, i, x.n - i);
}

/* The address may lie past the end of the array, so it is not formed as a pointer into it. */
LS_INLINE void prefetch_ahead(const float *x, size_t i) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)((uintptr_t)x + (i + UPDATE_PREFETCH) * sizeof *x), 0, 3);
}

LS_INLINE void adam_span(const ls_update_span x, const ls_update_step s) {
    size_t i = 0;
    for (; i + LS_LANES <= x.n; i += LS_LANES) {
        prefetch_ahead(x.weights, i);
        prefetch_ahead(x.states[0], i);
        prefetch_ahead(x.states[1], i);
        if (x.gradient)
            prefetch_ahead(x.gradient, i);
        adam_vector(&x, &s, i, LS_LANES);
    }
    if (i < x.n)
        adam_vector(&x, &s, i, x.n - i);
}

static void adam(const ls_update_span *span, const ls_update_step *step) {
    ls_update_step s = *step;
    if (!span->gradient || s.limit > 0 || s.weight_decay > 0) {
        adam_span(*span, s);
    } else { /* the usual case gets a loop of its own, with no tests in it */
        s.limit = s.weight_decay = 0;
        adam_span(*span, s);
    }
}

static ls_trust_squares lars_measure(const ls_update_span *span, const ls_update_step *step) {
    ls_vf weights = ls_vf_zero(), direction = ls_vf_zero();
    for (size_t i = 0; i < span->n; i += LS_LANES) {
        ls_vf w = ls_vf_read(span->weights + i, span->n - i);
        ls_vf g = rescaled_gradient(span, step, i, span->n - i);
        weights = ls_vf_fma(w, w, weights);
        direction = ls_vf_fma(g, g, direction);
    }
    return (ls_trust_squares){ls_vf_sum(weights), ls_vf_sum(direction)};
}

static ls_trust_squares lamb_measure(const ls_update_span *span, const ls_update_step *step) {
    const ls_update_span x = *span;
    const ls_update_step s = *step;
    ls_vf weights = ls_vf_zero(), direction = ls_vf_zero();
    for (size_t i = 0; i < x.n; i += LS_LANES) {
        size_t left = x.n - i;
        ls_vf w = ls_vf_read(x.weights + i, left), normalised = ls_vf_zero();
        if (x.states[0])
            normalised = advance_moments(&x, &s, clipped_gradient(&x, &s, i, left), i, left);
        ls_vf u = lamb_direction(normalised, w, &s);
        weights = ls_vf_fma(w, w, weights);
        direction = ls_vf_fma(u, u, direction);
    }
    return (ls_trust_squares){ls_vf_sum(weights), ls_vf_sum(direction)};
}

static void lamb_apply(const ls_update_span *span, const ls_update_step *step) {
    const ls_update_span x = *span;
    const ls_update_step s = *step;
    for (size_t i = 0; i < x.n; i += LS_LANES)
        lamb_vector(&x, &s, i, x.n - i);
}

/* One stream alone leaves much of a core's memory bandwidth unused. */
static uint32_t largest_magnitude(const float *x, size_t n) {
    ls_peak peak = ls_peak_zero();
    size_t length = n / SCAN_STREAMS / LS_LANES * LS_LANES;
    for (size_t i = 0; i < length; i += LS_LANES) {
        LS_UNROLL
        for (size_t stream = 0; stream < SCAN_STREAMS; stream++)
            peak = ls_peak_update(peak, ls_vf_load(x + stream * length + i));
    }
    for (size_t i = SCAN_STREAMS * length; i < n; i += LS_LANES)
        peak = ls_peak_update(peak, ls_vf_read(x + i, n - i));
    return ls_peak_bits(peak);
}

#define LS_UPDATE_KERNELS                                                                                    \
    {                                                                                                        \
        .sgd = sgd, .adam = adam, .lars_measure = lars_measure, .lamb_measure = lamb_measure,                \
        .lamb_apply = lamb_apply, .largest = largest_magnitude                                               \
    }
