/* What the ops' kernels share: the CPU's own functions, sums across 16 lanes, and dropout. Include this
 * first.
 */
#ifndef LS_DEVICE_CUDA_OPS_MATHS_H
#define LS_DEVICE_CUDA_OPS_MATHS_H

#include <Random123/philox.h> /* before the dialect, since it marks its own functions for the device */

#include "device/cuda/dialect.h"

#if !defined(LS_COMPACT_KERNELS)
#define LS_COMPACT_KERNELS /* nvcc inlines and unrolls these functions unasked, and lacks the pragmas */
#endif

#include "kernels/narrow.h"
#include "kernels/scalar.h"
#include "kernels/simd/activations.h"

/* Loops over n elements: this thread's lane of a sum along a row, and its share of what its block does. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares the counter
#define LS_EACH_IN_LANE(i, n) for (unsigned i = ls_thread() % LS_LANES; (i) < (n); (i) += LS_LANES)
#define LS_EACH_IN_BLOCK(i, n) for (unsigned i = ls_thread(); (i) < (n); (i) += ls_threads())
// NOLINTEND(bugprone-macro-parentheses)

/* The fixed tree. Addition commutes, so all 16 lanes get the same bits. */
LS_DEVICE float lanes_sum(float lane) {
    LS_UNROLLED
    for (unsigned half = LS_LANES / 2; half > 0; half /= 2)
        lane += ls_shuffle_xor(ls_half_warp(), lane, half);
    return lane;
}

LS_DEVICE double lanes_sum_double(double lane) {
    for (unsigned half = LS_LANES / 2; half > 0; half /= 2) {
        uint64_t bits = ls_double_bits(lane);
        uint64_t high = ls_shuffle_bits(ls_half_warp(), (uint32_t)(bits >> 32), ls_lane() ^ half);
        bits = high << 32 | ls_shuffle_bits(ls_half_warp(), (uint32_t)bits, ls_lane() ^ half);
        double other;
        memcpy(&other, &bits, sizeof other);
        lane += other;
    }
    return lane;
}

/* Order decides only a zero's sign, which exp() loses, and a NaN's fate, which makes its own term NaN. */
LS_DEVICE float lanes_largest(float lane) {
    LS_UNROLLED
    for (unsigned half = LS_LANES / 2; half > 0; half /= 2)
        lane = ls_vf_max(lane, ls_shuffle_xor(ls_half_warp(), lane, half));
    return lane;
}

LS_DEVICE float lanes_dot(const float *a, const float *b, unsigned n) {
    float sum = 0;
    LS_EACH_IN_LANE(i, n)
        sum = fmaf(a[i], b[i], sum);
    return lanes_sum(sum);
}

/* The same tree within one thread, for sums down a column. */
LS_DEVICE float fold_lanes(float lanes[LS_LANES]) {
    LS_UNROLLED
    for (unsigned half = LS_LANES / 2; half > 0; half /= 2) {
        LS_UNROLLED
        for (unsigned i = 0; i < LS_LANES / 2; i++)
            if (i < half)
                lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

LS_DEVICE float activate(ls_activation activation, float x) {
    switch (activation) {
    case LS_GELU:
        return gelu_value(x);
    case LS_GELU_TANH:
        return gelu_tanh_value(x);
    case LS_RELU:
        return relu_value(x);
    case LS_TANH:
        return vector_tanh(x);
    case LS_SIGMOID:
        return sigmoid_value(x);
    default:
        return silu_value(x);
    }
}

LS_DEVICE float slope_of(ls_activation activation, float x) {
    switch (activation) {
    case LS_GELU:
        return gelu_slope(x);
    case LS_GELU_TANH:
        return gelu_tanh_slope(x);
    case LS_RELU:
        return relu_slope(x);
    case LS_TANH:
        return tanh_slope(x);
    case LS_SIGMOID:
        return sigmoid_slope(x);
    default:
        return silu_slope(x);
    }
}

LS_DEVICE float round_to(float x, ls_float_type type) {
    return type == LS_BFLOAT16  ? ls_from_bf16(ls_to_bf16(x))
           : type == LS_FLOAT16 ? ls_from_f16(ls_to_f16(x))
                                : x;
}

LS_DEVICE unsigned sample_of_token(const int32_t *offsets, unsigned samples, size_t token) {
    unsigned low = 0, high = samples;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        if ((size_t)offsets[middle] <= token)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* From any thread, to a total in global or shared memory. */
LS_DEVICE void add_to_total(ls_total *total, float term) {
    ls_total_term parts = ls_total_term_of(term);
    if (!parts.finite)
        ls_atomic_add_64(&total->not_finite, 1);
    if (parts.low)
        ls_atomic_add_64(&total->limbs[parts.limb], parts.low);
    if (parts.high)
        ls_atomic_add_64(&total->limbs[parts.limb + 1], parts.high);
}

/* From any thread: adds a contribution, rounded to the grid, and notes its magnitude. */
LS_DEVICE void contribute(int64_t *sum, uint32_t *largest, float value, ls_grid grid) {
    uint32_t magnitude = ls_float_bits(value) & INT32_MAX;
    ls_atomic_add_64(sum, (int64_t)(ls_double_bits((double)value + grid.magic) - ls_double_bits(grid.magic)));
    if (magnitude > *largest) /* it only rises, so a stale value costs only time */
        ls_atomic_max(largest, magnitude);
}

/* A counter's bits serve eight elements, so the last ones are kept. Zero it to start. */
typedef struct mask_bits {
    bool made;
    uint32_t counter;
    philox4x32_ctr_t words;
} mask_bits;

/* The elements lie as kernels/simd/dropout.h describes. `sample` counts from the mask's. */
LS_DEVICE bool is_dropped(const ls_dropout_mask *mask, uint32_t sample, uint32_t stream, size_t element,
                          mask_bits *bits) {
    uint32_t counter = (uint32_t)(element / 128 * LS_LANES + element % 32 / 2);
    if (!bits->made || bits->counter != counter) {
        philox4x32_ctr_t address = {{counter, stream, mask->sample + sample, mask->site}};
        philox4x32_key_t key = {{mask->key.word[0], mask->key.word[1]}};
        bits->words = philox4x32_R(10, address, key);
        bits->counter = counter;
        bits->made = true;
    }
    uint32_t low = element & 32 ? bits->words.v[1] : bits->words.v[0];
    uint32_t high = element & 32 ? bits->words.v[3] : bits->words.v[2];
    return ((element & 64 ? high : low) >> element % 2 * 16 & 0xFFFF) < mask->threshold;
}

#endif
