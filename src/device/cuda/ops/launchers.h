/* The ops' launchers, and what they share. Each op's file in graph/ops says what its operands are. */
#ifndef LS_DEVICE_CUDA_OPS_LAUNCHERS_H
#define LS_DEVICE_CUDA_OPS_LAUNCHERS_H

#include "device/cuda/launch.h"
#include "device/cuda/ops/rows.h"
#include "device/cuda/ops/texts.h"

typedef ls_status ls_cuda_launcher(ls_cuda_call *call);

/* attention.c */
ls_cuda_launcher ls_cuda_attention_forward, ls_cuda_attention_backward, ls_cuda_cached_attention;
/* batch_norm.c */
ls_cuda_launcher ls_cuda_batch_moments, ls_cuda_batch_norm_sums, ls_cuda_norm_parameter_sum,
    ls_cuda_statistic_sum, ls_cuda_update_statistic;
/* images.c */
ls_cuda_launcher ls_cuda_convolution, ls_cuda_convolution_grad, ls_cuda_filter_sum, ls_cuda_pack_filters,
    ls_cuda_max_pool, ls_cuda_max_pool_grad, ls_cuda_average_pool, ls_cuda_average_pool_grad;
/* language.c */
ls_cuda_launcher ls_cuda_score_head, ls_cuda_train_head;
/* lstm.c */
ls_cuda_launcher ls_cuda_lstm, ls_cuda_lstm_states, ls_cuda_lstm_grad;
/* similarity.c */
ls_cuda_launcher ls_cuda_cosine_loss, ls_cuda_gather_rows, ls_cuda_own_rows, ls_cuda_ranking_loss,
    ls_cuda_search;
/* texts.c */
ls_cuda_launcher ls_cuda_first_row, ls_cuda_first_row_grad, ls_cuda_last_row, ls_cuda_trigrams,
    ls_cuda_trigrams_grad, ls_cuda_lstm_previous, ls_cuda_patch_tokens, ls_cuda_patch_tokens_grad,
    ls_cuda_position_ids, ls_cuda_rotary_table, ls_cuda_pool, ls_cuda_pool_grad;
/* totals.c */
ls_cuda_launcher ls_cuda_total, ls_cuda_move_sums, ls_cuda_lookup_sum;
/* rows.c. It also takes as many of the following stages as it can. */
ls_cuda_launcher ls_cuda_run_rows;

/* The ops that it runs: each one's name and code. */
#define LS_CUDA_ROW_OPS(X)                                                                                   \
    X("activation", LS_ROW_ACTIVATION)                                                                       \
    X("activation_grad", LS_ROW_ACTIVATION_GRAD)                                                             \
    X("add", LS_ROW_ADD)                                                                                     \
    X("add_to_columns", LS_ROW_ADD_TO_COLUMNS)                                                               \
    X("add_to_columns_grad", LS_ROW_ADD_TO_COLUMNS_GRAD)                                                     \
    X("batch_norm", LS_ROW_BATCH_NORM)                                                                       \
    X("batch_norm_grad", LS_ROW_BATCH_NORM_GRAD)                                                             \
    X("binary_cross_entropy", LS_ROW_BINARY_LOSS)                                                            \
    X("binary_cross_entropy_grad", LS_ROW_BINARY_LOSS_GRAD)                                                  \
    X("binary_targets_grad", LS_ROW_BINARY_TARGETS_GRAD)                                                     \
    X("columns", LS_ROW_COLUMNS)                                                                             \
    X("cross_entropy", LS_ROW_CROSS_ENTROPY)                                                                 \
    X("cross_entropy_grad", LS_ROW_CROSS_ENTROPY_GRAD)                                                       \
    X("dropout", LS_ROW_DROPOUT)                                                                             \
    X("gate", LS_ROW_GATE)                                                                                   \
    X("gate_grad", LS_ROW_GATE_GRAD)                                                                         \
    X("head_losses", LS_ROW_COLUMNS)                                                                         \
    X("int8_pair", LS_ROW_JOIN)                                                                              \
    X("int8_remainder", LS_ROW_INT8_REMAINDER)                                                               \
    X("join", LS_ROW_JOIN)                                                                                   \
    X("language_loss", LS_ROW_CROSS_ENTROPY)                                                                 \
    X("language_marks", LS_ROW_MARKS)                                                                        \
    X("layer_norm", LS_ROW_LAYER_NORM)                                                                       \
    X("layer_norm_grad", LS_ROW_LAYER_NORM_GRAD)                                                             \
    X("lookup", LS_ROW_LOOKUP)                                                                               \
    X("loss_scale", LS_ROW_FILL)                                                                             \
    X("narrow", LS_ROW_NARROW)                                                                               \
    X("positions_after", LS_ROW_POSITIONS_AFTER)                                                             \
    X("rms_norm", LS_ROW_RMS_NORM)                                                                           \
    X("rms_norm_grad", LS_ROW_RMS_NORM_GRAD)                                                                 \
    X("rms_standardise", LS_ROW_RMS_STANDARDISE)                                                             \
    X("rotate", LS_ROW_ROTATE)                                                                               \
    X("rotate_grad", LS_ROW_ROTATE)                                                                          \
    X("round", LS_ROW_ROUND)                                                                                 \
    X("scale_shift", LS_ROW_SCALE_SHIFT)                                                                     \
    X("softmax", LS_ROW_SOFTMAX)                                                                             \
    X("softmax_grad", LS_ROW_SOFTMAX_GRAD)                                                                   \
    X("squared_error", LS_ROW_SQUARED_ERROR)                                                                 \
    X("squared_error_grad", LS_ROW_SQUARED_ERROR_GRAD)                                                       \
    X("standardise", LS_ROW_LAYER_NORM)                                                                      \
    X("times", LS_ROW_TIMES)                                                                                 \
    X("unit_length", LS_ROW_UNIT_LENGTH)                                                                     \
    X("unit_length_grad", LS_ROW_UNIT_LENGTH_GRAD)                                                           \
    X("widen", LS_ROW_WIDEN)

/* Absorbs the elementwise stages that follow a product, for run_quad() in its kernel. Returns whether the
 * product's own result must still be written. */
bool ls_cuda_plan_elements(ls_row_program *program, ls_cuda_call *call);

/* Logits, cosines and unfolded images are made a span of rows at a time, to bound their scratch. This is how
 * many rows of `width` floats a span has: a multiple of `unit` that keeps the processors busy, or all the
 * `rows`. */
static inline size_t ls_cuda_span(const ls_cuda_call *call, size_t rows, size_t width, size_t unit) {
    size_t floats = ls_cuda_processors(call->device) << 19;
    return LS_MIN(rows, LS_MAX(floats / width / unit, 1) * unit);
}

/* The mask of the chunk's first sample. */
ls_dropout_mask ls_cuda_mask(const ls_cuda_call *call);

/* A block for each row, with the shared memory that ops/softmax.h needs. */
ls_cuda_shape ls_cuda_block_each(size_t rows, size_t width);

LS_NODISCARD ls_status ls_cuda_fill(const ls_cuda_call *call, float *floats, float value, size_t count);
LS_NODISCARD ls_status ls_cuda_copy_rows(const ls_cuda_call *call, ls_row_copy copy);
LS_NODISCARD ls_status ls_cuda_make_total(const ls_cuda_call *call, ls_total *total, const float *terms,
                                          size_t count);

#endif
