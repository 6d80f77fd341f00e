#ifndef LS_DEVICE_CUDA_OPS_LSTM_H
#define LS_DEVICE_CUDA_OPS_LSTM_H

#include "kernels/kernels.h"

/* One step of every sample that has it, with a thread for each unit of each. */
typedef struct ls_lstm_step {
    const float *x; /* a row for each token: what its input gives to the gates, or dy */
    float *states, *dgates;
    /* A row for each sample: this step's product with the hidden weight, and the left side of the next. */
    float *product, *left;
    float *dcells;
    const int32_t *offsets;
    size_t samples, hidden, step;
} ls_lstm_step;

#endif
