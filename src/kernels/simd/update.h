/* The optimizers. */
#include "kernels/simd/narrow.h"

static void adamw(float *weights, float *mean, float *variance, const float *gradient, size_t n,
                  const ls_adamw_step *step, float clip) {
    const ls_adamw_step s = *step;
    const ls_vf negligible = ls_vf_set(0x1p-100F); /* decaying moments never become subnormal */
    for (size_t i = 0; i < n; i += LS_LANES) {
        size_t left = n - i;
        ls_vf g = gradient ? ls_vf_mul(ls_vf_read(gradient + i, left), ls_vf_set(clip)) : ls_vf_zero();
        ls_vf m = ls_vf_read(mean + i, left), v = ls_vf_read(variance + i, left);
        m = ls_vf_fma(ls_vf_sub(g, m), ls_vf_set(s.one_minus_beta1), m);
        v = ls_vf_fma(ls_vf_mul(g, ls_vf_set(s.one_minus_beta2)), g, ls_vf_mul(v, ls_vf_set(s.beta2)));
        m = ls_vf_zero_if_less(ls_vf_abs(m), negligible, m);
        v = ls_vf_zero_if_less(v, negligible, v);
        ls_vf deviation = ls_vf_fma(ls_vf_sqrt(v), ls_vf_set(s.variance_scale), ls_vf_set(s.epsilon));
        ls_vf w = ls_vf_mul(ls_vf_read(weights + i, left), ls_vf_set(s.decay));
        ls_vf_write(weights + i, ls_vf_fnma(ls_vf_set(s.step_size), ls_vf_div(m, deviation), w), left);
        ls_vf_write(mean + i, m, left);
        ls_vf_write(variance + i, v, left);
    }
}

#define LS_UPDATE_KERNELS                                                                                    \
    { .adamw = adamw }
