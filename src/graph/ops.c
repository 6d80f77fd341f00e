#include "graph/ops.h"

#include "graph/ops/language.h"

extern const ls_op ls_op_activation, ls_op_add, ls_op_cross_entropy, ls_op_layer_norm, ls_op_lookup,
    ls_op_pool, ls_op_softmax, ls_op_unit_length, ls_op_average_pool, ls_op_batch_norm, ls_op_convolution,
    ls_op_lstm, ls_op_max_pool, ls_op_squared_error, ls_op_binary_cross_entropy, ls_op_gate, ls_op_join,
    ls_op_rms_norm, ls_op_rotate, ls_op_scale_shift, ls_op_times, ls_op_trigrams;

const ls_op *const ls_differentiable_ops[] = {
    &ls_op_activation,    &ls_op_add,
    &ls_op_attention,     &ls_op_average_pool,
    &ls_op_batch_norm,    &ls_op_binary_cross_entropy,
    &ls_op_convolution,   &ls_op_cross_attention,
    &ls_op_cross_entropy, &ls_op_dropout,
    &ls_op_first_row,     &ls_op_gate,
    &ls_op_join,          &ls_op_language_loss,
    &ls_op_layer_norm,    &ls_op_linear,
    &ls_op_lookup,        &ls_op_lstm,
    &ls_op_max_pool,      &ls_op_multiply,
    &ls_op_pool,          &ls_op_rms_norm,
    &ls_op_rotate,        &ls_op_scale_shift,
    &ls_op_softmax,       &ls_op_squared_error,
    &ls_op_times,         &ls_op_trigrams,
    &ls_op_unit_length,   NULL,
};
