#include "device/cuda/ops/softmax.h"

#include "device/cuda/ops/losses.h"

LS_KERNEL(judge_logits, ls_cuda_logits, LS_ROW_THREADS) {
    float *logits = a->logits + ls_block_x() * a->logits_row,
          *result = a->results + ls_block_x() * a->results_row;
    bool marks = a->verdict == LS_VERDICT_MARKS;
    guess g = guess_of(logits, a->words, a->targets[ls_block_x()], marks ? 0 : a->smoothing, NULL);
    if (marks)
        store_marks(&g, result);
    else
        store_loss(&g, result);
    ls_barrier();
    if (a->verdict == LS_VERDICT_GRADIENT)
        store_loss_gradient(&g, logits, a->loss_scale);
}

/* A block for each pair. */
LS_KERNEL(compare_pairs, ls_cuda_pairs, LS_ROW_THREADS) {
    size_t first = 2 * (size_t)ls_block_x();
    const float *x = a->x + first * a->width, *other = x + a->width;
    float error = lanes_dot(x, other, a->width) - a->targets[first];
    if (!a->dy) {
        if (ls_thread() < 2)
            a->out[first + ls_thread()] = ls_thread() ? 0 : error * error;
        return;
    }
    float factor = 2 * error * a->dy[first], *dx = a->out + first * a->width;
    LS_EACH_IN_BLOCK(i, a->width) {
        dx[i] = other[i] * factor;
        dx[a->width + i] = x[i] * factor;
    }
}

/* Turns the block's row of cosines into logits. */
LS_DEVICE float *make_logits(const ls_cuda_cosines *a) {
    float *row = a->cosines + (size_t)ls_block_x() * a->documents;
    LS_EACH_IN_BLOCK(i, a->documents)
        row[i] *= a->scale;
    ls_barrier();
    return row;
}

LS_KERNEL(rank_documents, ls_cuda_cosines, LS_ROW_THREADS) {
    float *row = make_logits(a);
    unsigned positive = ls_block_x() * a->documents_each;
    distribution d = distribution_of(row, a->documents);
    LS_EACH_IN_BLOCK(i, a->documents) {
        if (i == positive)
            a->losses[ls_block_x()] = (float)(ls_log(d.sum) + d.largest - row[i]);
        row[i] = (probability_of(d, row[i]) - (i == positive ? 1.0F : 0.0F)) * (a->scale * a->loss_scale);
        a->turned[(size_t)i * ls_blocks_x() + ls_block_x()] = row[i];
    }
}

/* Fills `best` with the highest logits of the relevant documents, in falling order, and strikes those out. */
LS_DEVICE float relevant_loss(float *row, const uint32_t *relevant, unsigned count, distribution d,
                              float *best) {
    for (unsigned i = 0; i < LS_SEARCH_DEPTH; i++)
        best[i] = -INFINITY;
    for (unsigned i = 0; i < count; i++) {
        float value = row[relevant[i]];
        for (unsigned place = 0; place < LS_SEARCH_DEPTH; place++) {
            float held = best[place];
            best[place] = ls_vf_max(value, held);
            value = value > held ? held : value;
        }
    }
    double share = 0;
    for (unsigned i = 0; i < count; i++) {
        share += ls_exp(LS_MAX((double)row[relevant[i]] - best[0], -700));
        row[relevant[i]] = -INFINITY;
    }
    double loss = ls_log(d.sum) + d.largest - best[0] - ls_log(share);
    return (float)LS_MAX(loss, 0);
}

LS_KERNEL(search_documents, ls_cuda_cosines, LS_ROW_THREADS) {
    float *row = make_logits(a), *best = (float *)ls_shared();
    distribution d = distribution_of(row, a->documents);
    ls_search_result *result = a->results + ls_block_x();
    unsigned first = a->starts[ls_block_x()], count = a->starts[ls_block_x() + 1] - first;
    if (ls_thread() == 0)
        result->loss = relevant_loss(row, a->relevant + first, count, d, best);
    if (ls_thread() < LS_SEARCH_DEPTH)
        result->ranks[ls_thread()] = ls_thread() < count ? ls_thread() + 1 : 0;
    ls_barrier();
    for (unsigned place = 0; place < LS_MIN(count, (unsigned)LS_SEARCH_DEPTH); place++) {
        int32_t ahead = 0;
        LS_EACH_IN_BLOCK(i, a->documents)
            ahead += row[i] >= best[place];
        if (ahead)
            ls_atomic_add((int32_t *)&result->ranks[place], ahead);
    }
}
