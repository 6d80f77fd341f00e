/* The optimizers. A state of +0 with no gradient and no decay stays +0, and leaves its weight's bits alone.
 * Each kernel works on copies of its arguments, which no store can alias. */
#include "kernels/simd/narrow.h"

#define NEGLIGIBLE_STATE                                                                                     \
    0x1p-100F /* below this a state becomes zero, so that it never decays into subnormals */

enum {
    UPDATE_PREFETCH = 128, /* floats */
    SCAN_STREAMS = 4
};

LS_INLINE ls_vf drop_negligible(ls_vf state) {
    return ls_vf_zero_if_less(ls_vf_abs(state), ls_vf_set(NEGLIGIBLE_STATE), state);
}

LS_INLINE ls_vf rescaled_gradient(const ls_update_span *x, const ls_update_step *s, size_t i, size_t left) {
    return x->gradient ? ls_vf_mul(ls_vf_read(x->gradient + i, left), ls_vf_set(s->rescale)) : ls_vf_zero();
}

LS_INLINE ls_vf clipped_gradient(const ls_update_span *x, const ls_update_step *s, size_t i, size_t left) {
    ls_vf g = rescaled_gradient(x, s, i, left);
    return s->limit > 0 ? ls_vf_max(ls_vf_min(g, ls_vf_set(s->limit)), ls_vf_set(-s->limit)) : g;
}

LS_INLINE ls_vf with_decay(ls_vf direction, ls_vf w, const ls_update_step *s) {
    return s->weight_decay > 0 ? ls_vf_fma(w, ls_vf_set(s->weight_decay), direction) : direction;
}

static void sgd(const ls_update_span *span, const ls_update_step *step) {
    const ls_update_span x = *span;
    const ls_update_step s = *step;
    const ls_vf momentum = ls_vf_set(s.momentum);
    const ls_vf rate_before = ls_vf_set(s.rate_in_buffer ? s.step_size : 1);
    const ls_vf rate_after = ls_vf_set(s.rate_in_buffer ? 1 : s.step_size);
    for (size_t i = 0; i < x.n; i += LS_LANES) {
        size_t left = x.n - i;
        ls_vf w = ls_vf_read(x.weights + i, left);
        ls_vf move = ls_vf_mul(with_decay(clipped_gradient(&x, &s, i, left), w, &s), rate_before);
        if (x.states[0]) {
            ls_vf buffer = drop_negligible(ls_vf_fma(ls_vf_read(x.states[0] + i, left), momentum, move));
            ls_vf_write(x.states[0] + i, buffer, left);
            move = s.nesterov ? ls_vf_fma(buffer, momentum, move) : buffer;
        }
        ls_vf_write(x.weights + i, ls_vf_fnma(rate_after, move, w), left);
    }
}

LS_INLINE ls_vf normalised_mean(ls_vf m, ls_vf v, const ls_update_step *s) {
    return ls_vf_div(m, ls_vf_fma(ls_vf_sqrt(v), ls_vf_set(s->variance_scale), ls_vf_set(s->epsilon)));
}

/* Returns the new moments' normalised mean. */
LS_INLINE ls_vf advance_moments(const ls_update_span *x, const ls_update_step *s, ls_vf g, size_t i,
                                size_t left) {
    ls_vf m = ls_vf_read(x->states[0] + i, left), v = ls_vf_read(x->states[1] + i, left);
    m = drop_negligible(ls_vf_fma(ls_vf_sub(g, m), ls_vf_set(s->one_minus_beta1), m));
    v = ls_vf_fma(ls_vf_mul(g, ls_vf_set(s->one_minus_beta2)), g, ls_vf_mul(v, ls_vf_set(s->beta2)));
    v = ls_vf_zero_if_less(v, ls_vf_set(NEGLIGIBLE_STATE), v);
    ls_vf_write(x->states[0] + i, m, left);
    ls_vf_write(x->states[1] + i, v, left);
    return normalised_mean(m, v, s);
}

/* The address may lie past the end of the array, so it is not formed as a pointer into it. */
LS_INLINE void prefetch_ahead(const float *x, size_t i) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)((uintptr_t)x + (i + UPDATE_PREFETCH) * sizeof *x), 0, 3);
}

LS_INLINE void adam_vector(const ls_update_span *x, const ls_update_step *s, size_t i, size_t left) {
    ls_vf w = ls_vf_read(x->weights + i, left);
    ls_vf move = advance_moments(x, s, with_decay(clipped_gradient(x, s, i, left), w, s), i, left);
    w = ls_vf_mul(w, ls_vf_set(s->shrink));
    ls_vf_write(x->weights + i, ls_vf_fnma(ls_vf_set(s->step_size), move, w), left);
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

LS_INLINE ls_vf lamb_direction(ls_vf normalised, ls_vf w, const ls_update_step *s) {
    return with_decay(ls_vf_mul(normalised, ls_vf_set(s->mean_scale)), w, s);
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

/* Making the direction again costs less than storing it. */
static void lamb_apply(const ls_update_span *span, const ls_update_step *step) {
    const ls_update_span x = *span;
    const ls_update_step s = *step;
    for (size_t i = 0; i < x.n; i += LS_LANES) {
        size_t left = x.n - i;
        ls_vf w = ls_vf_read(x.weights + i, left), normalised = ls_vf_zero();
        if (x.states[0])
            normalised =
                normalised_mean(ls_vf_read(x.states[0] + i, left), ls_vf_read(x.states[1] + i, left), &s);
        ls_vf u = lamb_direction(normalised, w, &s);
        ls_vf_write(x.weights + i, ls_vf_fnma(ls_vf_set(s.step_size), u, w), left);
    }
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
