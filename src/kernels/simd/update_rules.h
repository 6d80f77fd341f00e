/* The optimizers, on the vector at element i of a span. A GPU's kernels share them. A state of +0 with no
 * gradient and no decay stays +0, and leaves its weight's bits alone. */
#ifndef LS_KERNELS_SIMD_UPDATE_RULES_H
#define LS_KERNELS_SIMD_UPDATE_RULES_H

#include "kernels/simd/vector.h"

#define NEGLIGIBLE_STATE                                                                                     \
    0x1p-100F /* below this a state becomes zero, so that it never decays into subnormals */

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

LS_INLINE void sgd_vector(const ls_update_span *x, const ls_update_step *s, size_t i, size_t left) {
    const ls_vf momentum = ls_vf_set(s->momentum);
    const ls_vf rate_before = ls_vf_set(s->rate_in_buffer ? s->step_size : 1);
    const ls_vf rate_after = ls_vf_set(s->rate_in_buffer ? 1 : s->step_size);
    ls_vf w = ls_vf_read(x->weights + i, left);
    ls_vf move = ls_vf_mul(with_decay(clipped_gradient(x, s, i, left), w, s), rate_before);
    if (x->states[0]) {
        ls_vf buffer = drop_negligible(ls_vf_fma(ls_vf_read(x->states[0] + i, left), momentum, move));
        ls_vf_write(x->states[0] + i, buffer, left);
        move = s->nesterov ? ls_vf_fma(buffer, momentum, move) : buffer;
    }
    ls_vf_write(x->weights + i, ls_vf_fnma(rate_after, move, w), left);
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

LS_INLINE void adam_vector(const ls_update_span *x, const ls_update_step *s, size_t i, size_t left) {
    ls_vf w = ls_vf_read(x->weights + i, left);
    ls_vf move = advance_moments(x, s, with_decay(clipped_gradient(x, s, i, left), w, s), i, left);
    w = ls_vf_mul(w, ls_vf_set(s->shrink));
    ls_vf_write(x->weights + i, ls_vf_fnma(ls_vf_set(s->step_size), move, w), left);
}

LS_INLINE ls_vf lamb_direction(ls_vf normalised, ls_vf w, const ls_update_step *s) {
    return with_decay(ls_vf_mul(normalised, ls_vf_set(s->mean_scale)), w, s);
}

/* Making the direction again costs less than storing it. */
LS_INLINE void lamb_vector(const ls_update_span *x, const ls_update_step *s, size_t i, size_t left) {
    ls_vf w = ls_vf_read(x->weights + i, left), normalised = ls_vf_zero();
    if (x->states[0])
        normalised =
            normalised_mean(ls_vf_read(x->states[0] + i, left), ls_vf_read(x->states[1] + i, left), s);
    ls_vf u = lamb_direction(normalised, w, s);
    ls_vf_write(x->weights + i, ls_vf_fnma(ls_vf_set(s->step_size), u, w), left);
}

#endif
