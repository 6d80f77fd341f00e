/* The ops whose elements can each be computed alone. */
#ifndef LS_DEVICE_CUDA_OPS_ELEMENTS_H
#define LS_DEVICE_CUDA_OPS_ELEMENTS_H

#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/rows.h"
#include "graph/ops/batch_norm.h"
#include "kernels/compact.h"

typedef struct row_place {
    size_t row;
    unsigned sample, position;
} row_place;

LS_DEVICE row_place place_of_row(const ls_row_program *program, size_t row) {
    row_place place = {row, (unsigned)row, 0};
    if (program->offsets) {
        place.sample = sample_of_token(program->offsets, program->samples, row);
        place.position = (unsigned)(row - (size_t)program->offsets[place.sample]);
    }
    return place;
}

/* NULL if the operand is absent, or in a register. */
LS_DEVICE float *row_of(const ls_row_operand *operand, size_t row) {
    return (float *)(operand->home == LS_HOME_SHARED   ? (char *)ls_shared() + operand->step
                     : operand->home == LS_HOME_MEMORY ? operand->base + row * operand->step
                                                       : NULL);
}

LS_DEVICE int32_t integer_of(const ls_row_operand *operand, size_t row) {
    return (int32_t)ls_float_bits(*row_of(operand, row));
}

/* `columns` is the number of channels. */
LS_DEVICE float channel_value(const ls_row_stage *s, unsigned input, size_t row, unsigned vector,
                              unsigned c) {
    return row_of(&s->in[input], row)[vector * s->columns + c];
}

LS_DEVICE float standardised_channel(const ls_row_stage *s, size_t row, unsigned c, float x) {
    return (x - channel_value(s, LS_BATCH_NORM_MOMENTS, row, LS_MOMENT_MEAN, c)) *
           channel_value(s, LS_BATCH_NORM_MOMENTS, row, LS_MOMENT_INVERSE_DEVIATION, c);
}

LS_DEVICE float batch_normed(const ls_row_stage *s, size_t row, unsigned c, float x) {
    return fmaf(standardised_channel(s, row, c, x), channel_value(s, LS_BATCH_NORM_GAMMA, row, 0, c),
                channel_value(s, LS_BATCH_NORM_BETA, row, 0, c));
}

/* 1 over the terms of a sample's group. `scale` is 1, or 0 if the statistics are frozen. */
LS_DEVICE float batch_norm_share(const ls_row_program *program, const ls_row_stage *s, unsigned sample) {
    size_t groups = ls_norm_groups(program->samples, program->group_size);
    ls_range samples = ls_norm_group(program->samples, program->group_size,
                                     LS_MIN(sample / program->group_size, groups - 1));
    size_t terms = (samples.end - samples.begin) * (s->width / s->columns);
    return s->scale / (float)terms;
}

LS_DEVICE float batch_norm_slope(const ls_row_stage *s, size_t row, unsigned c, float share, float x,
                                 float dy) {
    float common =
        fmaf(standardised_channel(s, row, c, x), channel_value(s, LS_BATCH_NORM_SUMS, row, LS_SUM_OF_DY_Z, c),
             channel_value(s, LS_BATCH_NORM_SUMS, row, LS_SUM_OF_DY, c));
    return fmaf(-common, share, dy) *
           (channel_value(s, LS_BATCH_NORM_MOMENTS, row, LS_MOMENT_INVERSE_DEVIATION, c) *
            channel_value(s, LS_BATCH_NORM_GAMMA, row, 0, c));
}

LS_DEVICE float widened_at(const float *elements, size_t index, ls_float_type type) {
    if (type == LS_FLOAT32)
        return elements[index];
    uint16_t narrow = ((const uint16_t *)elements)[index];
    return type == LS_BFLOAT16 ? ls_from_bf16(narrow) : ls_from_f16(narrow);
}

/* A thread takes up to four elements of a row together, 32 columns apart. Their loads then overlap, and one
 * counter of a dropout mask often serves them all. */
enum {
    QUAD = 4,
    QUAD_SPAN = QUAD * LS_WARP /* the columns that a warp's quads cover */
};

typedef struct quad {
    row_place place;
    unsigned first_column, count;
    float values[QUAD];
} quad;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the counter
#define EACH_OF_QUAD(i, q)                                                                                   \
    LS_UNROLLED                                                                                              \
    for (unsigned i = 0; (i) < QUAD; (i)++)                                                                  \
        if ((i) < (q)->count)
// NOLINTEND(bugprone-macro-parentheses)

/* Its elements lie before column `end`, and `column` does. */
LS_DEVICE quad quad_at(row_place place, unsigned column, unsigned end) {
    quad q = {place, column, LS_MIN((end - column + LS_WARP - 1) / LS_WARP, (unsigned)QUAD), {0}};
    return q;
}

LS_DEVICE unsigned column_of(const quad *q, unsigned i) {
    return q->first_column + i * LS_WARP;
}

/* The first column of the quad that is number `index` in its row. */
LS_DEVICE unsigned quad_start(unsigned index) {
    return index / LS_WARP * QUAD_SPAN + index % LS_WARP;
}

LS_DEVICE void fetch_quad(float values[QUAD], const quad *q, const ls_row_operand *operand,
                          ls_float_type type) {
    const float *row = row_of(operand, q->place.row);
    EACH_OF_QUAD(i, q)
        values[i] = row ? widened_at(row, column_of(q, i), type) : q->values[i];
}

/* For codes below LS_ROW_FIRST_GATHER. A narrow result is left for store_element() to round. */
LS_DEVICE void compute_quad(const ls_row_program *program, const ls_row_stage *s, quad *q) {
    size_t row = q->place.row;
    float x[QUAD] = {0}, y[QUAD] = {0}, *out = q->values;
    mask_bits bits = {false, 0, {{0}}};
    fetch_quad(x, q, &s->in[0], s->code == LS_ROW_WIDEN ? s->precision : LS_FLOAT32);
    switch (s->code) {
    case LS_ROW_ACTIVATION:
        EACH_OF_QUAD(i, q)
            out[i] = activate(s->activation, x[i]);
        break;
    case LS_ROW_ACTIVATION_GRAD:
        fetch_quad(y, q, &s->in[1], LS_FLOAT32);
        EACH_OF_QUAD(i, q)
            out[i] = x[i] * slope_of(s->activation, y[i]);
        break;
    case LS_ROW_ADD:
        fetch_quad(y, q, &s->in[1], LS_FLOAT32);
        EACH_OF_QUAD(i, q)
            out[i] = x[i] + y[i];
        break;
    case LS_ROW_BATCH_NORM:
        EACH_OF_QUAD(i, q)
            out[i] = batch_normed(s, row, column_of(q, i) % s->columns, x[i]);
        break;
    case LS_ROW_BATCH_NORM_GRAD: {
        float share = batch_norm_share(program, s, (unsigned)row);
        fetch_quad(y, q, &s->in[LS_BATCH_NORM_DY], LS_FLOAT32);
        EACH_OF_QUAD(i, q)
            out[i] = batch_norm_slope(s, row, column_of(q, i) % s->columns, share, x[i], y[i]);
        break;
    }
    case LS_ROW_DROPOUT:
        EACH_OF_QUAD(i, q) {
            size_t element = (size_t)q->place.position * s->width + column_of(q, i);
            out[i] = is_dropped(&s->mask, q->place.sample, 0, element, &bits) ? 0 : x[i] * s->mask.scale;
        }
        break;
    case LS_ROW_FILL:
        EACH_OF_QUAD(i, q)
            out[i] = s->scale;
        break;
    case LS_ROW_SCALE_SHIFT:
        fetch_quad(y, q, &s->in[1], LS_FLOAT32);
        EACH_OF_QUAD(i, q)
            out[i] = s->in[2].home ? fmaf(x[i], y[i], row_of(&s->in[2], row)[column_of(q, i)]) : x[i] * y[i];
        break;
    case LS_ROW_TIMES:
        EACH_OF_QUAD(i, q)
            out[i] = x[i] * s->scale;
        break;
    default:
        EACH_OF_QUAD(i, q)
            out[i] = s->code == LS_ROW_ROUND ? round_to(x[i], s->precision) : x[i];
    }
}

LS_DEVICE void store_element(const ls_row_stage *s, size_t row, unsigned column, float value) {
    if (s->code == LS_ROW_NARROW)
        ((uint16_t *)row_of(&s->out, row))[column] =
            s->precision == LS_BFLOAT16 ? ls_to_bf16(value) : ls_to_f16(value);
    else if (s->out.home != LS_HOME_REGISTER)
        row_of(&s->out, row)[column] = value;
}

LS_DEVICE void run_stage(const ls_row_program *program, const ls_row_stage *s, quad *q) {
    compute_quad(program, s, q);
    EACH_OF_QUAD(i, q)
        store_element(s, q->place.row, column_of(q, i), q->values[i]);
}

/* Follows a program from ls_cuda_plan_elements(). The quad starts with the values of the stage before. */
LS_DEVICE void run_quad(const ls_row_program *program, quad *q) {
    LS_ROLLED
    for (unsigned i = 0; i < program->count; i++)
        run_stage(program, &program->stages[i], q);
}

/* `scale` is the direction. */
LS_DEVICE float rotated(const ls_row_stage *s, const float *x, const float *turns, unsigned column) {
    unsigned depth = s->in_width[1], half = depth / 2, i = column % half;
    if (column >= s->heads * depth)
        return x[column];
    float along = x[column] * turns[i], sine = turns[half + i] * s->scale;
    return fmaf(column % depth < half ? -x[column + half] : x[column - half], sine, along);
}

/* For codes from LS_ROW_FIRST_GATHER up to LS_ROW_FIRST_REDUCTION. */
LS_DEVICE float gathered_element(const ls_row_stage *s, size_t row, unsigned column) {
    const float *x = row_of(&s->in[0], row), *y = row_of(&s->in[1], row), *z = row_of(&s->in[2], row);
    unsigned half = s->width / 2, within = column - s->first_column;
    switch (s->code) {
    case LS_ROW_ADD_TO_COLUMNS:
        return within < s->in_width[1] ? fmaf(y[within], s->scale, x[column]) : x[column];
    case LS_ROW_ADD_TO_COLUMNS_GRAD:
        return x[s->first_column + column] * s->scale;
    case LS_ROW_BINARY_LOSS_GRAD:
        return (sigmoid_value(x[column]) - y[column]) * (*z / (float)s->width);
    case LS_ROW_BINARY_TARGETS_GRAD:
        return x[column] * (-*y / (float)s->width);
    case LS_ROW_COLUMNS:
        return x[s->first_column + column];
    case LS_ROW_GATE:
        return activate(s->activation, x[column]) * x[s->width + column];
    case LS_ROW_GATE_GRAD:
        return column < half ? y[column] * x[half + column] * slope_of(s->activation, x[column])
                             : activate(s->activation, x[column - half]) * y[column - half];
    case LS_ROW_INT8_REMAINDER: {
        const ls_int8_row *quantized = (const ls_int8_row *)y;
        return x[column] - (float)quantized->values[column] * quantized->scale;
    }
    case LS_ROW_JOIN:
        return column < s->in_width[0] ? x[column] : y[column - s->in_width[0]];
    case LS_ROW_LOOKUP:
        return widened_at(y, (size_t)integer_of(&s->in[0], row) * s->width + column, s->precision);
    case LS_ROW_POSITIONS_AFTER:
        return ls_float_from_bits(ls_float_bits(*x) + s->first_column);
    case LS_ROW_ROTATE:
        return rotated(s, x, y, column);
    default:
        return (x[column] - y[column]) * (2 * *z / (float)s->width);
    }
}

#endif
