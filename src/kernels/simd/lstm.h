/* An LSTM's cell: c = forget c_before + input candidate, and h = output tanh(c). */
#include "kernels/simd/functions.h"

/* Units from i on of one of the vectors, each of n units, that lie side by side in `row`. */
LS_INLINE ls_vf read_units(const float *row, size_t vector, size_t i, size_t n) {
    return ls_vf_read(row + vector * n + i, n - i);
}

LS_INLINE void write_units(float *row, size_t vector, size_t i, size_t n, ls_vf units) {
    ls_vf_write(row + vector * n + i, units, n - i);
}

LS_INLINE ls_vf cell_before(const float *before, size_t i, size_t n) {
    return before ? read_units(before, LS_LSTM_CELL, i, n) : ls_vf_zero();
}

static void lstm_cell(float *state, const float *from_input, const float *from_hidden, const float *before,
                      size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf gates[LS_LSTM_GATES];
        LS_UNROLL
        for (size_t g = 0; g < LS_LSTM_GATES; g++) {
            ls_vf sum = ls_vf_add(read_units(from_input, g, i, n), read_units(from_hidden, g, i, n));
            gates[g] =
                g == LS_LSTM_CANDIDATE ? vector_tanh(sum) : logistic_of_minus(ls_vf_sub(ls_vf_zero(), sum));
            write_units(state, g, i, n, gates[g]);
        }
        ls_vf cell = ls_vf_fma(gates[LS_LSTM_FORGET], cell_before(before, i, n),
                               ls_vf_mul(gates[LS_LSTM_INPUT], gates[LS_LSTM_CANDIDATE]));
        write_units(state, LS_LSTM_CELL, i, n, cell);
        write_units(state, LS_LSTM_HIDDEN, i, n, ls_vf_mul(gates[LS_LSTM_OUTPUT], vector_tanh(cell)));
    }
}

/* These two take a gradient back through a function, given its result y. */
LS_INLINE ls_vf through_logistic(ls_vf dy, ls_vf y) {
    return ls_vf_mul(dy, ls_vf_fnma(y, y, y));
}

LS_INLINE ls_vf through_tanh(ls_vf dy, ls_vf y) {
    return ls_vf_mul(dy, ls_vf_fnma(y, y, ls_vf_set(1)));
}

static void lstm_cell_grad(float *dgates, float *dcell, const float *dy, const float *dy_later,
                           const float *state, const float *before, size_t n) {
    for (size_t i = 0; i < n; i += LS_LANES) {
        ls_vf input = read_units(state, LS_LSTM_INPUT, i, n),
              forget = read_units(state, LS_LSTM_FORGET, i, n);
        ls_vf candidate = read_units(state, LS_LSTM_CANDIDATE, i, n);
        ls_vf output = read_units(state, LS_LSTM_OUTPUT, i, n);
        ls_vf squashed = vector_tanh(read_units(state, LS_LSTM_CELL, i, n));
        ls_vf dh = ls_vf_add(ls_vf_read(dy + i, n - i), ls_vf_read(dy_later + i, n - i));
        ls_vf dc = ls_vf_add(ls_vf_read(dcell + i, n - i), through_tanh(ls_vf_mul(dh, output), squashed));
        write_units(dgates, LS_LSTM_INPUT, i, n, through_logistic(ls_vf_mul(dc, candidate), input));
        write_units(dgates, LS_LSTM_FORGET, i, n,
                    through_logistic(ls_vf_mul(dc, cell_before(before, i, n)), forget));
        write_units(dgates, LS_LSTM_CANDIDATE, i, n, through_tanh(ls_vf_mul(dc, input), candidate));
        write_units(dgates, LS_LSTM_OUTPUT, i, n, through_logistic(ls_vf_mul(dh, squashed), output));
        ls_vf_write(dcell + i, ls_vf_mul(dc, forget), n - i);
    }
}
