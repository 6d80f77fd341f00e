/* BatchNorm's sums over groups. First each block of pixels has its own, and then those are combined in order.
 */
#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/images.h"
#include "graph/ops/batch_norm.h"

/* One channel of a group. */
typedef struct channel {
    size_t index, terms;
    ls_range samples;
    float *block_sums; /* of the first block */
} channel;

LS_DEVICE channel channel_of(const ls_cuda_norm *a, size_t group) {
    size_t index = ls_grid_thread() % a->channels;
    ls_range samples = ls_norm_group(a->samples, a->group_size, group);
    channel found = {index, (samples.end - samples.begin) * a->pixels, samples,
                     a->block_sums + group * a->blocks * LS_BLOCK_VECTORS * a->channels + index};
    return found;
}

LS_DEVICE float *block_sum(const ls_cuda_norm *a, const channel *c, size_t block, size_t vector) {
    return c->block_sums + (block * LS_BLOCK_VECTORS + vector) * a->channels;
}

/* In the backward pass. */
LS_DEVICE float moment_of(const ls_cuda_norm *a, const channel *c, size_t vector) {
    return a->in[2][(c->samples.begin * LS_MOMENT_VECTORS + vector) * a->channels + c->index];
}

/* A thread for each channel of each block. Sets *at to its first element, and returns how many it has. */
LS_DEVICE size_t own_block(const ls_cuda_norm *a, channel *c, size_t *block, size_t *at) {
    *block = ls_grid_thread() / a->channels % a->blocks;
    *c = channel_of(a, ls_grid_thread() < a->count ? ls_grid_thread() / a->channels / a->blocks : 0);
    size_t first = *block * LS_BLOCK;
    *at = (c->samples.begin * a->pixels + first) * a->channels + c->index;
    return ls_grid_thread() < a->count && first < c->terms ? LS_MIN(c->terms - first, (size_t)LS_BLOCK) : 0;
}

enum {
    SUM,
    SQUARES, /* about the block's own mean */
    MEAN
};

LS_KERNEL(find_block_moments, ls_cuda_norm, 256) {
    channel c;
    size_t block, at, count = own_block(a, &c, &block, &at);
    if (count == 0)
        return;
    const float *x = a->in[0] + at;
    float sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += x[i * a->channels];
    float mean = sum / (float)count;
    for (size_t i = 0; i < count; i++)
        squares = fmaf(x[i * a->channels] - mean, x[i * a->channels] - mean, squares);
    *block_sum(a, &c, block, SUM) = sum;
    *block_sum(a, &c, block, SQUARES) = squares;
    *block_sum(a, &c, block, MEAN) = mean;
}

/* in: dy, x, moments */
LS_KERNEL(find_block_slopes, ls_cuda_norm, 256) {
    channel c;
    size_t block, at, count = own_block(a, &c, &block, &at);
    if (count == 0)
        return;
    float mean = moment_of(a, &c, LS_MOMENT_MEAN), plain = 0, along = 0;
    for (size_t i = 0; i < count; i++, at += a->channels) {
        along = fmaf(a->in[0][at], a->in[1][at] - mean, along);
        plain += a->in[0][at];
    }
    *block_sum(a, &c, block, LS_SUM_OF_DY) = plain;
    *block_sum(a, &c, block, LS_SUM_OF_DY_Z) = along;
}

LS_DEVICE float add_blocks(const ls_cuda_norm *a, const channel *c, size_t vector) {
    float sum = *block_sum(a, c, 0, vector);
    for (size_t block = 1; block * LS_BLOCK < c->terms; block++)
        sum += *block_sum(a, c, block, vector);
    return sum;
}

LS_DEVICE void store_moments(const ls_cuda_norm *a, size_t sample, float mean, float variance,
                             float unbiased) {
    float *out = a->out + sample * LS_MOMENT_VECTORS * a->channels + ls_grid_thread() % a->channels;
    out[LS_MOMENT_MEAN * a->channels] = mean;
    out[LS_MOMENT_INVERSE_DEVIATION * a->channels] = ls_inverse_deviation(variance, a->epsilon);
    out[LS_MOMENT_UNBIASED_VARIANCE * a->channels] = unbiased;
}

/* In these two, a thread for each channel of each group. */
LS_KERNEL(combine_block_moments, ls_cuda_norm, 256) {
    if (ls_grid_thread() >= a->count)
        return;
    channel c = channel_of(a, ls_grid_thread() / a->channels);
    float mean = add_blocks(a, &c, SUM) / (float)c.terms, squares = 0;
    for (size_t block = 0; block * LS_BLOCK < c.terms; block++) {
        float count = (float)LS_MIN(c.terms - block * LS_BLOCK, (size_t)LS_BLOCK);
        float shift = *block_sum(a, &c, block, MEAN) - mean;
        squares += *block_sum(a, &c, block, SQUARES) + count * (shift * shift);
    }
    for (size_t sample = c.samples.begin; sample < c.samples.end; sample++)
        store_moments(a, sample, mean, squares / (float)c.terms, squares / (float)LS_MAX(c.terms - 1, 1));
}

LS_KERNEL(combine_block_slopes, ls_cuda_norm, 256) {
    if (ls_grid_thread() >= a->count)
        return;
    channel c = channel_of(a, ls_grid_thread() / a->channels);
    float plain = add_blocks(a, &c, LS_SUM_OF_DY);
    float along = add_blocks(a, &c, LS_SUM_OF_DY_Z) * moment_of(a, &c, LS_MOMENT_INVERSE_DEVIATION);
    for (size_t sample = c.samples.begin; sample < c.samples.end; sample++) {
        a->out[(sample * LS_SUM_VECTORS + LS_SUM_OF_DY) * a->channels + c.index] = plain;
        a->out[(sample * LS_SUM_VECTORS + LS_SUM_OF_DY_Z) * a->channels + c.index] = along;
    }
}

/* A thread for each channel of each sample.  in: x, running mean, running variance */
LS_KERNEL(use_running_moments, ls_cuda_norm, 256) {
    size_t c = ls_grid_thread() % a->channels;
    if (ls_grid_thread() < a->count)
        store_moments(a, ls_grid_thread() / a->channels, a->in[1][c], a->in[2][c], a->in[2][c]);
}

/* A thread for each channel of each group. Statistics count by their groups' samples. */
LS_KERNEL(add_group_vectors, ls_group_vectors, 256) {
    if (ls_grid_thread() >= a->count)
        return;
    size_t c = ls_grid_thread() % a->channels;
    ls_range samples = ls_norm_group(a->samples, a->group_size, ls_grid_thread() / a->channels);
    float value = a->vectors[samples.begin * a->stride + c], weight = (float)(samples.end - samples.begin);
    if (a->sums) {
        contribute(a->sums + c, a->largest, value, a->grid);
        return;
    }
    add_to_total(&a->totals[c], weight * value);
    if (c == 0)
        add_to_total(&a->totals[a->channels], weight);
}

LS_KERNEL(update_statistic, ls_statistic_update, 256) {
    size_t c = ls_grid_thread();
    double weight = ls_total_value(&a->totals[a->count]);
    if (c < a->count && weight > 0)
        a->running[c] = (float)((1 - a->momentum) * a->running[c] +
                                a->momentum * (ls_total_value(&a->totals[c]) / weight));
}
