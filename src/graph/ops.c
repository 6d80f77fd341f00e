#include "graph/ops.h"

extern const ls_op ls_op_activation, ls_op_add, ls_op_attention, ls_op_cross_entropy, ls_op_layer_norm,
    ls_op_linear, ls_op_lookup, ls_op_pool, ls_op_softmax, ls_op_unit_length;

const ls_op *const ls_differentiable_ops[] = {
    &ls_op_activation,
    &ls_op_add,
    &ls_op_attention,
    &ls_op_cross_entropy,
    &ls_op_dropout,
    &ls_op_first_row,
    &ls_op_layer_norm,
    &ls_op_linear,
    &ls_op_lookup,
    &ls_op_pool,
    &ls_op_softmax,
    &ls_op_unit_length,
    NULL,
};
