/* Compiled once for each instruction set: see cmake/kernels.cmake. */
#include "kernels/simd/batch_norm.h"
#include "kernels/simd/compact.h"
#include "kernels/simd/dropout.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/lstm.h"
#include "kernels/simd/patches.h"
#include "kernels/simd/product.h"
#include "kernels/simd/reductions.h"
#include "kernels/simd/rotary.h"
#include "kernels/simd/sums.h"
#include "kernels/simd/transpose.h"
#include "kernels/simd/update.h"

const ls_kernels LS_ISA_TABLE = {
    .name = LS_ISA_NAME,
    .product_block = product_block,
    .spin_fma = spin_fma,
    .outer_sum = outer_sum,
    .pack = pack,
    .pack_transposed = pack_transposed,
    .transpose = transpose,
    .fill = fill,
    .add = add,
    .add_scaled = add_scaled,
    .scale = scale,
    .scale_difference = scale_difference,
    .scale_add = scale_add,
    .multiply = multiply,
    .multiply_add = multiply_add,
    .rotate = rotate,
    .maximum = maximum,
    .activate = {[LS_GELU] = gelu,
                 [LS_GELU_TANH] = gelu_tanh,
                 [LS_RELU] = relu,
                 [LS_TANH] = hyperbolic_tangent,
                 [LS_SIGMOID] = sigmoid,
                 [LS_SILU] = silu},
    .activate_grad = {[LS_GELU] = gelu_grad,
                      [LS_GELU_TANH] = gelu_tanh_grad,
                      [LS_RELU] = relu_grad,
                      [LS_TANH] = hyperbolic_tangent_grad,
                      [LS_SIGMOID] = sigmoid_grad,
                      [LS_SILU] = silu_grad},
    .dropout = dropout,
    .sum = row_sum,
    .dot = dot,
    .squared_distance = squared_distance,
    .logistic_loss = logistic_loss,
    .layer_norm = layer_norm,
    .layer_norm_grad = layer_norm_grad,
    .softmax = softmax,
    .softmax_scores = softmax_scores,
    .softmax_grad = softmax_grad,
    .exp_sum = exp_sum,
    .copy_runs = copy_runs,
    .add_runs = add_runs,
    .patch_maximum = patch_maximum,
    .patch_maximum_grad = patch_maximum_grad,
    .patch_average = patch_average,
    .patch_average_grad = patch_average_grad,
    .channel_moments = channel_moments,
    .centred_sums = centred_sums,
    .batch_norm = batch_norm,
    .finish_convolution = finish_convolution,
    .batch_norm_grad = batch_norm_grad,
    .lstm_cell = lstm_cell,
    .lstm_cell_grad = lstm_cell_grad,
    .column_sum = column_sum,
    .exact_add = exact_add,
    .exact_finish = exact_finish,
    .narrow = narrow,
    .widen = widen,
    .round_to = round_to,
    .compact = &compact_kernels,
    .update = LS_UPDATE_KERNELS,
};
