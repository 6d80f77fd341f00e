/* All samples go through their steps together, so that each step is one product and one kernel. */
#include "device/cuda/ops/lstm.h"

#include "device/cuda/ops/launchers.h"
#include "device/cuda/product.h"

static ls_status zeros(const ls_cuda_call *call, float **rows, size_t width) {
    size_t bytes = call->pass->samples * width * sizeof(float);
    LS_TRY(ls_cuda_scratch(call->device, rows, bytes));
    return ls_cuda_clear(call->device, *rows, bytes);
}

/* in[1] is the hidden weight. */
static ls_status run_steps(const ls_cuda_call *call, ls_lstm_step step, const float *bias) {
    bool backward = step.dgates;
    size_t hidden = call->node->in_type[1].width, gates = LS_LSTM_GATES * hidden, steps = call->pass->longest;
    ls_cuda_product product = {.m = call->pass->samples,
                               .n = backward ? hidden : gates,
                               .k = backward ? gates : hidden,
                               .b = call->in[1],
                               .bias = bias};
    LS_TRY(zeros(call, &step.left, product.k));
    LS_TRY(ls_cuda_scratch(call->device, &step.product, product.m * product.n * sizeof(float)));
    product.a = step.left;
    product.a_row = product.k;
    product.c = step.product;
    product.c_row = product.n;
    step.offsets = call->offsets;
    step.samples = product.m;
    step.hidden = hidden;
    for (size_t i = 0; i < steps; i++) {
        step.step = backward ? steps - 1 - i : i;
        LS_TRY(ls_cuda_multiply(call->device, &product));
        LS_TRY(LS_CUDA_RUN(call, backward ? "step_lstm_back" : "step_lstm",
                           ls_cuda_thread_each(step.samples * hidden), step));
    }
    return LS_OK;
}

/* in: the inputs' part of the gates, hidden weight, hidden bias */
ls_status ls_cuda_lstm_states(ls_cuda_call *call) {
    return run_steps(call, (ls_lstm_step){.x = call->in[0], .states = call->out}, call->in[2]);
}

/* in: dy, hidden weight, states */
ls_status ls_cuda_lstm_grad(ls_cuda_call *call) {
    ls_lstm_step step = {.x = call->in[0], .states = call->in[2], .dgates = call->out};
    LS_TRY(zeros(call, &step.dcells, call->node->in_type[1].width));
    return run_steps(call, step, NULL);
}

ls_status ls_cuda_lstm(ls_cuda_call *call) {
    size_t hidden = call->node->type.width;
    return ls_cuda_copy_rows(call, (ls_row_copy){.to = call->out,
                                                 .from = (const float *)call->in[0] + LS_LSTM_HIDDEN * hidden,
                                                 .to_row = hidden,
                                                 .from_row = LS_LSTM_VECTORS * hidden,
                                                 .rows = call->pass->tokens,
                                                 .width = hidden});
}
