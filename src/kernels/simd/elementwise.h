/* Kernels whose outputs each depend on one element of each input. */
#include "kernels/simd/activations.h"

static void fill(float *y, float value, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_set(value), n - i);
}

static void add(float *y, const float *a, const float *b, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_add(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i)), n - i);
}

static void add_scaled(float *y, const float *x, float factor, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_fma(ls_vf_read(x + i, n - i), ls_vf_set(factor), ls_vf_read(y + i, n - i)),
                    n - i);
}

static void scale(float *y, const float *x, float factor, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_mul(ls_vf_read(x + i, n - i), ls_vf_set(factor)), n - i);
}

static void scale_difference(float *y, const float *a, const float *b, float factor, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf difference = ls_vf_sub(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i));
        ls_vf_write(y + i, ls_vf_mul(difference, ls_vf_set(factor)), n - i);
    }
}

static void scale_add(float *y, const float *a, float factor, const float *b, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_fma(ls_vf_read(a + i, n - i), ls_vf_set(factor), ls_vf_read(b + i, n - i)),
                    n - i);
}

static void multiply(float *y, const float *a, const float *b, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_mul(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i)), n - i);
}

static void multiply_add(float *y, const float *a, const float *b, const float *c, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf sum = ls_vf_fma(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i), ls_vf_read(c + i, n - i));
        ls_vf_write(y + i, sum, n - i);
    }
}

static void maximum(float *y, const float *a, const float *b, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES)
        ls_vf_write(y + i, ls_vf_max(ls_vf_read(a + i, n - i), ls_vf_read(b + i, n - i)), n - i);
}

#define DEFINE_ACTIVATION(forward, backward, value, slope)                                                   \
    static void forward(float *y, const float *x, size_t n) {                                                \
        for (size_t i = 0; i < n; i += LS_LANES)                                                             \
            ls_vf_write(y + i, value(ls_vf_read(x + i, n - i)), n - i);                                      \
    }                                                                                                        \
    static void backward(float *dx, const float *dy, const float *x, size_t n) {                             \
        for (size_t i = 0; i < n; i += LS_LANES) {                                                           \
            ls_vf factor = slope(ls_vf_read(x + i, n - i));                                                  \
            ls_vf_write(dx + i, ls_vf_mul(ls_vf_read(dy + i, n - i), factor), n - i);                        \
        }                                                                                                    \
    }

DEFINE_ACTIVATION(gelu, gelu_grad, gelu_value, gelu_slope)
DEFINE_ACTIVATION(gelu_tanh, gelu_tanh_grad, gelu_tanh_value, gelu_tanh_slope)
DEFINE_ACTIVATION(relu, relu_grad, relu_value, relu_slope)
DEFINE_ACTIVATION(hyperbolic_tangent, hyperbolic_tangent_grad, vector_tanh, tanh_slope)
DEFINE_ACTIVATION(sigmoid, sigmoid_grad, sigmoid_value, sigmoid_slope)
DEFINE_ACTIVATION(silu, silu_grad, silu_value, silu_slope)
