/* An LSTM's cell, as in kernels/simd/lstm.h. */
#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/lstm.h"

typedef struct unit {
    size_t sample, index, token;
    float *state; /* its element of the token's first vector */
    float cell_before;
} unit;

LS_DEVICE bool find_unit(const ls_lstm_step *a, unit *u) {
    u->sample = ls_grid_thread() / a->hidden;
    u->index = ls_grid_thread() % a->hidden;
    if (u->sample >= a->samples || a->offsets[u->sample] + a->step >= (size_t)a->offsets[u->sample + 1])
        return false;
    u->token = a->offsets[u->sample] + a->step;
    u->state = a->states + u->token * LS_LSTM_VECTORS * a->hidden + u->index;
    u->cell_before = a->step ? *(u->state - (LS_LSTM_VECTORS - LS_LSTM_CELL) * a->hidden) : 0;
    return true;
}

LS_DEVICE size_t gate_at(const ls_lstm_step *a, const unit *u, size_t row, size_t gate) {
    return (row * LS_LSTM_GATES + gate) * a->hidden + u->index;
}

LS_KERNEL(step_lstm, ls_lstm_step, 256) {
    unit u;
    if (!find_unit(a, &u))
        return;
    float gates[LS_LSTM_GATES];
    LS_UNROLLED
    for (size_t g = 0; g < LS_LSTM_GATES; g++) {
        float sum = a->x[gate_at(a, &u, u.token, g)] + a->product[gate_at(a, &u, u.sample, g)];
        u.state[g * a->hidden] = gates[g] = g == LS_LSTM_CANDIDATE ? vector_tanh(sum) : sigmoid_value(sum);
    }
    float cell = fmaf(gates[LS_LSTM_FORGET], u.cell_before, gates[LS_LSTM_INPUT] * gates[LS_LSTM_CANDIDATE]);
    u.state[LS_LSTM_CELL * a->hidden] = cell;
    u.state[LS_LSTM_HIDDEN * a->hidden] = a->left[ls_grid_thread()] =
        gates[LS_LSTM_OUTPUT] * vector_tanh(cell);
}

LS_DEVICE void store_gate_gradient(const ls_lstm_step *a, const unit *u, size_t gate, float dy) {
    float y = u->state[gate * a->hidden];
    a->dgates[gate_at(a, u, u->token, gate)] = a->left[gate_at(a, u, u->sample, gate)] =
        dy * fmaf(-y, y, gate == LS_LSTM_CANDIDATE ? 1 : y);
}

LS_KERNEL(step_lstm_back, ls_lstm_step, 256) {
    unit u;
    if (!find_unit(a, &u))
        return;
    size_t n = a->hidden, own = ls_grid_thread();
    float squashed = vector_tanh(u.state[LS_LSTM_CELL * n]),
          dh = a->x[u.token * n + u.index] + a->product[own];
    float dc = a->dcells[own] + dh * u.state[LS_LSTM_OUTPUT * n] * fmaf(-squashed, squashed, 1);
    store_gate_gradient(a, &u, LS_LSTM_INPUT, dc * u.state[LS_LSTM_CANDIDATE * n]);
    store_gate_gradient(a, &u, LS_LSTM_FORGET, dc * u.cell_before);
    store_gate_gradient(a, &u, LS_LSTM_CANDIDATE, dc * u.state[LS_LSTM_INPUT * n]);
    store_gate_gradient(a, &u, LS_LSTM_OUTPUT, dh * squashed);
    a->dcells[own] = dc * u.state[LS_LSTM_FORGET * n];
}
