/* A run of ops that work by row, as a program that one kernel follows. */
#ifndef LS_DEVICE_CUDA_OPS_ROWS_H
#define LS_DEVICE_CUDA_OPS_ROWS_H

#include "kernels/kernels.h"

/* Each has the operands of the op in graph/ops that it is named after. */
typedef enum ls_row_code {
    /* An element of the result needs only the same element of each batched operand. */
    LS_ROW_ACTIVATION,
    LS_ROW_ACTIVATION_GRAD,
    LS_ROW_ADD,
    LS_ROW_BATCH_NORM,
    LS_ROW_BATCH_NORM_GRAD,
    LS_ROW_DROPOUT,
    LS_ROW_FILL,
    LS_ROW_NARROW,
    LS_ROW_ROUND,
    LS_ROW_SCALE_SHIFT,
    LS_ROW_TIMES,
    LS_ROW_WIDEN,
    /* It needs a few elements from elsewhere in the row. */
    LS_ROW_FIRST_GATHER,
    LS_ROW_ADD_TO_COLUMNS = LS_ROW_FIRST_GATHER,
    LS_ROW_ADD_TO_COLUMNS_GRAD,
    LS_ROW_BINARY_LOSS_GRAD,
    LS_ROW_BINARY_TARGETS_GRAD,
    LS_ROW_COLUMNS,
    LS_ROW_GATE,
    LS_ROW_GATE_GRAD,
    LS_ROW_INT8_REMAINDER,
    LS_ROW_JOIN,
    LS_ROW_LOOKUP,
    LS_ROW_POSITIONS_AFTER,
    LS_ROW_ROTATE,
    LS_ROW_SQUARED_ERROR_GRAD,
    /* It needs sums along the row. */
    LS_ROW_FIRST_REDUCTION,
    LS_ROW_BINARY_LOSS = LS_ROW_FIRST_REDUCTION,
    LS_ROW_CROSS_ENTROPY,
    LS_ROW_CROSS_ENTROPY_GRAD,
    LS_ROW_LAYER_NORM,
    LS_ROW_LAYER_NORM_GRAD,
    LS_ROW_MARKS,
    LS_ROW_RMS_NORM,
    LS_ROW_RMS_NORM_GRAD,
    LS_ROW_RMS_STANDARDISE,
    LS_ROW_SOFTMAX,
    LS_ROW_SOFTMAX_GRAD,
    LS_ROW_SQUARED_ERROR,
    LS_ROW_UNIT_LENGTH,
    LS_ROW_UNIT_LENGTH_GRAD
} ls_row_code;

enum {
    LS_ROW_STAGES = 8, /* of one program */
    LS_ROW_INPUTS = 5,
    LS_ROW_THREADS = 256,
    LS_ROW_STAGING = 1024, /* floats at the start of shared memory, through which a block's sums pass */
    LS_ROW_PIECE = 1024    /* elements that a block takes, if it need not take a whole row */
};

typedef enum ls_row_home {
    LS_HOME_NONE,
    LS_HOME_MEMORY,
    LS_HOME_SHARED,
    LS_HOME_REGISTER /* the result of the stage just before */
} ls_row_home;

typedef struct ls_row_operand {
    char *base;
    uint32_t step; /* in bytes: from row to row or, in shared memory, from its start */
    ls_row_home home;
} ls_row_operand;

typedef struct ls_row_stage {
    ls_row_code code;
    ls_row_operand in[LS_ROW_INPUTS], out;
    unsigned width, in_width[2];
    unsigned first_column, columns, heads;
    ls_activation activation;
    ls_float_type precision;
    float scale, epsilon, smoothing;
    ls_dropout_mask mask;
} ls_row_stage;

typedef struct ls_row_program {
    unsigned count, samples, group_size;
    const int32_t *offsets; /* NULL unless the rows are tokens and a stage asks whose */
    ls_row_stage stages[LS_ROW_STAGES];
} ls_row_program;

#endif
