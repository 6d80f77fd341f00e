/* Ops that move, count or pool a sample's tokens. */
#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/texts.h"

LS_KERNEL(copy_rows, ls_row_copy, 256) {
    size_t row = ls_grid_thread() / a->width, column = ls_grid_thread() % a->width;
    if (row < a->rows)
        a->to[row * a->to_row + column] =
            a->from[(a->picks ? (size_t)(a->picks[row] + a->shift) : row) * a->from_row + column];
}

/* This thread's element of a result that has a row for each token. */
typedef struct token {
    size_t row, column;
    unsigned sample;
    int position, length;
} token;

LS_DEVICE bool find_token(const ls_cuda_texts *a, token *t) {
    t->row = ls_grid_thread() / a->width;
    t->column = ls_grid_thread() % a->width;
    t->sample = sample_of_token(a->offsets, a->samples, t->row);
    t->position = (int)t->row - a->offsets[t->sample];
    t->length = a->offsets[t->sample + 1] - a->offsets[t->sample];
    return t->row < a->rows;
}

LS_DEVICE const float *floats_in(const ls_cuda_texts *a, int input) {
    return (const float *)a->in[input];
}

LS_DEVICE void store_own(const ls_cuda_texts *a, float value) {
    ((float *)a->out)[ls_grid_thread()] = value;
}

LS_KERNEL(spread_first_rows, ls_cuda_texts, 256) {
    token t;
    if (find_token(a, &t))
        store_own(a, t.position ? 0 : floats_in(a, 0)[t.sample * a->width + t.column]);
}

/* The next token's row, its own, and the previous one's. */
LS_KERNEL(make_trigrams, ls_cuda_texts, 256) {
    token t;
    if (!find_token(a, &t))
        return;
    int step = 1 - (int)(t.column / a->in_width);
    bool inside = t.position + step >= 0 && t.position + step < t.length;
    store_own(a, inside ? floats_in(a, 0)[(t.row + step) * a->in_width + t.column % a->in_width] : 0);
}

LS_KERNEL(merge_trigrams, ls_cuda_texts, 256) {
    token t;
    if (!find_token(a, &t))
        return;
    const float *own = floats_in(a, 0) + t.row * a->in_width + a->width + t.column;
    float sum = *own;
    if (t.position > 0)
        sum += *(own - a->in_width - a->width);
    if (t.position + 1 < t.length)
        sum += own[a->in_width + a->width];
    store_own(a, sum);
}

/* The hidden vector, which ends a row of states, of the step before. */
LS_KERNEL(previous_hidden, ls_cuda_texts, 256) {
    token t;
    if (find_token(a, &t))
        store_own(a, t.position ? floats_in(a, 0)[t.row * a->in_width - a->width + t.column] : 0);
}

/* in: patches, the class token, positions */
LS_KERNEL(make_patch_tokens, ls_cuda_texts, 256) {
    size_t size = a->width + a->in_width, sample = ls_grid_thread() / size, at = ls_grid_thread() % size;
    if (sample < a->samples)
        store_own(
            a, (at < a->width ? floats_in(a, 1)[at] : floats_in(a, 0)[sample * a->in_width + at - a->width]) +
                   floats_in(a, 2)[at]);
}

/* A warp for each sample. */
LS_KERNEL(count_positions, ls_cuda_texts, LS_WARP) {
    int32_t last = a->padding_row, end = a->offsets[ls_block_x() + 1];
    for (int32_t first = a->offsets[ls_block_x()]; first < end; first += LS_WARP) {
        int32_t row = first + (int32_t)ls_lane(), own = a->padding_row;
        bool counts = row < end && ((const int32_t *)a->in[0])[row] != a->padding_row;
        uint32_t counted = ls_ballot(LS_WHOLE_WARP, counts);
        for (unsigned lane = 0; lane < LS_WARP; lane++) {
            last += (int32_t)(counted >> lane & 1);
            own = counts && lane == ls_lane() ? last : own;
        }
        if (row < end)
            ((int32_t *)a->out)[row] = own;
    }
}

LS_KERNEL(make_rotary_table, ls_rotary_table, 256) {
    size_t row = ls_grid_thread() / a->pairs, pair = ls_grid_thread() % a->pairs;
    if (row >= a->rows)
        return;
    ls_turn turn = ls_cos_sin((float)a->positions[row] * a->frequencies[pair]);
    a->table[2 * row * a->half + pair] = (float)turn.cos;
    a->table[(2 * row + 1) * a->half + pair] = (float)turn.sin;
}

/* Pooling.  in: x, where each sample's pooling starts or none, dy */

/* One column of a sample's tokens: those in [start, length) are pooled. */
typedef struct span {
    const float *x;
    size_t stride;
    int start, length;
} span;

LS_DEVICE span span_of(const ls_cuda_texts *a, size_t sample, size_t column) {
    int length = a->offsets[sample + 1] - a->offsets[sample];
    const uint32_t *starts = (const uint32_t *)a->in[1];
    span tokens = {floats_in(a, 0) + a->offsets[sample] * a->in_width + column, a->in_width,
                   starts ? (int)LS_MIN(starts[sample], (uint32_t)length - 1) : 0, length};
    return tokens;
}

LS_DEVICE float token_weight(ls_pooling mode, span tokens, int position) {
    return mode == LS_POOL_FIRST           ? (position == tokens.start ? 1.0F : 0.0F)
           : mode == LS_POOL_LAST          ? (position == tokens.length - 1 ? 1.0F : 0.0F)
           : mode == LS_POOL_WEIGHTED_MEAN ? (float)(position + 1)
                                           : 1.0F;
}

LS_DEVICE float final_factor(ls_pooling mode, span tokens) {
    float total = 0;
    for (int t = tokens.start; t < tokens.length; t++)
        total += token_weight(mode, tokens, t);
    return 1 / (mode == LS_POOL_MEAN_SQRT_LENGTH ? sqrtf(total) : total);
}

/* The first token that holds the maximum. */
LS_DEVICE int best_token(span tokens) {
    int best = tokens.start;
    for (int t = best + 1; t < tokens.length; t++)
        best = tokens.x[t * tokens.stride] > tokens.x[best * tokens.stride] ? t : best;
    return best;
}

LS_DEVICE float weighted_mean(ls_pooling mode, span tokens) {
    float lanes[LS_LANES] = {0};
    for (int first = 0; first < tokens.length; first += LS_LANES) {
        LS_UNROLLED
        for (int lane = 0; lane < LS_LANES; lane++) {
            int t = first + lane;
            if (t >= tokens.start && t < tokens.length && token_weight(mode, tokens, t) != 0)
                lanes[lane] = fmaf(tokens.x[t * tokens.stride], token_weight(mode, tokens, t), lanes[lane]);
        }
    }
    return fold_lanes(lanes) * final_factor(mode, tokens);
}

LS_KERNEL(pool_tokens, ls_cuda_texts, 256) {
    size_t sample = ls_grid_thread() / a->width, column = ls_grid_thread() % a->width;
    if (sample >= a->rows)
        return;
    span tokens = span_of(a, sample, column % a->in_width);
    ls_pooling mode = a->poolings.modes[column / a->in_width];
    store_own(a, mode == LS_POOL_MAX ? tokens.x[best_token(tokens) * tokens.stride]
                                     : weighted_mean(mode, tokens));
}

/* A thread for each column of each sample. It adds to zeros. */
LS_KERNEL(unpool_tokens, ls_cuda_texts, 256) {
    size_t sample = ls_grid_thread() / a->width, column = ls_grid_thread() % a->width;
    if (sample >= a->samples)
        return;
    span tokens = span_of(a, sample, column);
    float *dx = (float *)a->out + a->offsets[sample] * a->width + column;
    for (size_t i = 0; i < a->poolings.count; i++) {
        ls_pooling mode = a->poolings.modes[i];
        float dy = floats_in(a, 2)[(sample * a->poolings.count + i) * a->width + column];
        if (mode == LS_POOL_MAX) {
            dx[best_token(tokens) * a->width] += dy;
            continue;
        }
        float factor = final_factor(mode, tokens);
        for (int t = tokens.start; t < tokens.length; t++)
            dx[t * a->width] = fmaf(dy, factor * token_weight(mode, tokens, t), dx[t * a->width]);
    }
}
