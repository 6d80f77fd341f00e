/* Ops that work by row. A block shares a row's elements. A sum along it has only 16 lanes, so every half warp
 * makes the same one, which is quicker than handing it round. */
#include "device/cuda/ops/elements.h"
#include "device/cuda/ops/softmax.h"

typedef struct moments {
    float mean, inverse_deviation;
} moments;

LS_DEVICE moments moments_of(const float *x, unsigned n, float epsilon) {
    float sum = 0, squares = 0;
    LS_EACH_IN_LANE(i, n)
        sum += x[i];
    float mean = lanes_sum(sum) / (float)n;
    LS_EACH_IN_LANE(i, n)
        squares = fmaf(x[i] - mean, x[i] - mean, squares);
    moments found = {mean, 1 / sqrtf(lanes_sum(squares) / (float)n + epsilon)};
    return found;
}

LS_DEVICE float standardised(float x, moments row) {
    return (x - row.mean) * row.inverse_deviation;
}

/* In these two the result may replace an operand, hence the barriers. */
LS_DEVICE void layer_norm(const ls_row_stage *s, float *y, const float *x, const float *gamma,
                          const float *beta) {
    moments row = moments_of(x, s->width, s->epsilon);
    ls_barrier();
    LS_EACH_IN_BLOCK(i, s->width) {
        float z = standardised(x[i], row);
        y[i] = beta ? fmaf(z, gamma[i], beta[i]) : gamma ? z * gamma[i] : z;
    }
}

LS_DEVICE void layer_norm_grad(const ls_row_stage *s, float *dx, const float *dy, const float *x,
                               const float *gamma) {
    moments row = moments_of(x, s->width, s->epsilon);
    float sum = 0, along = 0;
    LS_EACH_IN_LANE(i, s->width) {
        float g = dy[i] * gamma[i];
        sum += g;
        along = fmaf(g, standardised(x[i], row), along);
    }
    float mean = lanes_sum(sum) / (float)s->width, mean_along = lanes_sum(along) / (float)s->width;
    ls_barrier();
    LS_EACH_IN_BLOCK(i, s->width)
        dx[i] = fmaf(-standardised(x[i], row), mean_along, dy[i] * gamma[i] - mean) * row.inverse_deviation;
}

/* With dy, the gradient. Several heads get half a warp each, and a lone one the block. */
LS_DEVICE void rms_heads(const ls_row_stage *s, float *out, const float *dy, const float *x,
                         const float *gamma) {
    unsigned n = s->columns / s->heads, team = s->heads > 1 ? (unsigned)LS_LANES : ls_threads();
    for (unsigned at = ls_thread() / team * n; at < s->columns; at += ls_threads() / team * n) {
        float r = 1 / sqrtf(lanes_dot(x + at, x + at, n) / (float)n + s->epsilon), along = 0;
        if (dy) {
            LS_EACH_IN_LANE(i, n)
                along = fmaf(dy[at + i] * gamma[i], x[at + i], along);
            along = -(lanes_sum(along) / (float)n * r * r);
        }
        for (unsigned i = ls_thread() % team; i < n; i += team)
            out[at + i] = dy      ? fmaf(x[at + i], along, dy[at + i] * gamma[i]) * r
                          : gamma ? x[at + i] * r * gamma[i]
                                  : x[at + i] * r;
    }
}

LS_DEVICE void pass_other_columns(const ls_row_stage *s, float *out, const float *from) {
    LS_EACH_IN_BLOCK(i, s->width - s->columns) {
        unsigned column = i < s->first_column ? i : i + s->columns;
        out[column] = from[column];
    }
}

LS_DEVICE float inverse_length(const float *x, unsigned n) {
    return 1 / ls_vf_max(1e-12F, sqrtf(lanes_dot(x, x, n)));
}

LS_DEVICE void store_mean_loss(const ls_row_stage *s, float *out, const float *x, const float *targets) {
    float sum = 0;
    LS_EACH_IN_LANE(i, s->in_width[0]) {
        if (s->code == LS_ROW_SQUARED_ERROR)
            sum = fmaf(x[i] - targets[i], x[i] - targets[i], sum);
        else
            sum += fmaf(-x[i], targets[i], relu_value(x[i])) + vector_log1p(vector_exp(copysignf(x[i], -1)));
    }
    sum = lanes_sum(sum);
    if (ls_thread() == 0)
        *out = sum / (float)s->in_width[0];
}

LS_DEVICE void judge_row(const ls_row_stage *s, size_t row, float *out) {
    bool backward = s->code == LS_ROW_CROSS_ENTROPY_GRAD;
    const float *logits = row_of(&s->in[0], row);
    if (!logits) /* only optional operands are absent */
        __builtin_unreachable();
    guess g = guess_of(logits, s->in_width[0], integer_of(&s->in[1], row), s->smoothing,
                       row_of(&s->in[backward ? 3 : 2], row));
    if (backward)
        store_loss_gradient(&g, out, *row_of(&s->in[2], row));
    else if (s->code == LS_ROW_MARKS)
        store_marks(&g, out);
    else
        store_loss(&g, out);
}

LS_DEVICE void reduce_row(const ls_row_stage *s, size_t row) {
    const float *x = row_of(&s->in[0], row), *y = row_of(&s->in[1], row), *z = row_of(&s->in[2], row);
    float *out = row_of(&s->out, row);
    unsigned n = s->width, first = s->first_column;
    switch (s->code) {
    case LS_ROW_BINARY_LOSS:
    case LS_ROW_SQUARED_ERROR:
        store_mean_loss(s, out, x, y);
        break;
    case LS_ROW_LAYER_NORM:
        layer_norm(s, out, x, y, z);
        break;
    case LS_ROW_LAYER_NORM_GRAD:
        layer_norm_grad(s, out, x, y, z);
        break;
    case LS_ROW_RMS_NORM:
        pass_other_columns(s, out, x);
        rms_heads(s, out + first, NULL, x + first, y);
        break;
    case LS_ROW_RMS_NORM_GRAD:
        pass_other_columns(s, out, x);
        rms_heads(s, out + first, x + first, y + first, z);
        break;
    case LS_ROW_RMS_STANDARDISE:
        rms_heads(s, out, NULL, x + first, NULL);
        break;
    case LS_ROW_SOFTMAX: {
        distribution d = distribution_of(x, n);
        LS_EACH_IN_BLOCK(i, n)
            out[i] = probability_of(d, x[i]);
        break;
    }
    case LS_ROW_SOFTMAX_GRAD: {
        float sum = lanes_dot(y, x, n);
        LS_EACH_IN_BLOCK(i, n)
            out[i] = fmaf(-y[i], sum, y[i] * x[i]);
        break;
    }
    case LS_ROW_UNIT_LENGTH: {
        float inverse = inverse_length(x, n);
        LS_EACH_IN_BLOCK(i, n)
            out[i] = x[i] * inverse;
        break;
    }
    case LS_ROW_UNIT_LENGTH_GRAD: {
        float inverse = inverse_length(y, n), along = -inverse * lanes_dot(z, x, n);
        LS_EACH_IN_BLOCK(i, n)
            out[i] = fmaf(z[i], along, x[i] * inverse);
        break;
    }
    default:
        judge_row(s, row, out);
    }
}

/* x: rows */
LS_RESIDENT_KERNEL(run_rows, ls_row_program, LS_ROW_THREADS, 3) {
    row_place place = place_of_row(a, ls_block_x());
    for (unsigned i = 0; i < a->count; i++) {
        const ls_row_stage *s = &a->stages[i];
        if (s->code >= LS_ROW_FIRST_REDUCTION) {
            reduce_row(s, place.row);
        } else if (s->code >= LS_ROW_FIRST_GATHER) {
            LS_EACH_IN_BLOCK(column, s->width)
                store_element(s, place.row, column, gathered_element(s, place.row, column));
        } else {
            for (unsigned column = quad_start(ls_thread()); column < s->width;
                 column += QUAD * ls_threads()) {
                quad q = quad_at(place, column, s->width);
                run_stage(a, s, &q);
            }
        }
        ls_barrier();
    }
}

/* In these two, x: rows; y: pieces of a row. */
LS_KERNEL(run_elements, ls_row_program, LS_ROW_THREADS) {
    row_place place = place_of_row(a, ls_block_x());
    unsigned width = a->stages[0].width;
    for (unsigned column = quad_start(ls_block_y() * ls_threads() + ls_thread()); column < width;
         column += QUAD * ls_blocks_y() * ls_threads()) {
        quad q = quad_at(place, column, width);
        run_quad(a, &q);
    }
}

LS_KERNEL(gather_elements, ls_row_stage, LS_ROW_THREADS) {
    for (unsigned column = ls_block_y() * ls_threads() + ls_thread(); column < a->width;
         column += ls_blocks_y() * ls_threads())
        store_element(a, ls_block_x(), column, gathered_element(a, ls_block_x(), column));
}
