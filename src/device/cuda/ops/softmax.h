/* Softmax and cross-entropy over a row that a whole block shares. Every thread must make each call. Shared
 * memory starts with LS_ROW_STAGING floats for them. */
#ifndef LS_DEVICE_CUDA_OPS_SOFTMAX_H
#define LS_DEVICE_CUDA_OPS_SOFTMAX_H

#include "device/cuda/ops/maths.h"

#include "device/cuda/ops/rows.h"
#include "graph/ops.h"

LS_DEVICE float block_largest(float own) {
    float *staging = (float *)ls_shared(), largest = -INFINITY;
    staging[ls_thread()] = own;
    ls_barrier();
    LS_EACH_IN_LANE(i, ls_threads())
        largest = ls_vf_max(largest, staging[i]);
    ls_barrier();
    return lanes_largest(largest);
}

typedef struct distribution {
    float largest, sum; /* of exp(x - largest) */
} distribution;

/* The block makes the terms, which is most of the work, and 16 lanes add them. */
LS_DEVICE distribution distribution_of(const float *x, unsigned n) {
    float *staging = (float *)ls_shared(), largest = -INFINITY, sum = 0;
    LS_EACH_IN_BLOCK(i, n)
        largest = ls_vf_max(largest, x[i]);
    largest = block_largest(largest);
    for (unsigned first = 0; first < n; first += LS_ROW_STAGING) {
        unsigned count = LS_MIN(n - first, (unsigned)LS_ROW_STAGING);
        LS_EACH_IN_BLOCK(i, count)
            staging[i] = vector_exp(x[first + i] - largest);
        ls_barrier();
        LS_EACH_IN_LANE(i, count)
            sum += staging[i];
        ls_barrier();
    }
    distribution found = {largest, lanes_sum(sum)};
    return found;
}

LS_DEVICE float probability_of(distribution d, float x) {
    return vector_exp(x - d.largest) * (1 / d.sum);
}

/* One row's logits and what they should be, as in graph/ops/cross_entropy.c. */
typedef struct guess {
    const float *logits;
    unsigned classes;
    int32_t label;
    const float *weights; /* NULL if all are 1 */
    double on_label, spread;
    distribution softmax;
} guess;

LS_DEVICE guess guess_of(const float *logits, unsigned classes, int32_t label, double smoothing,
                         const float *weights) {
    guess g = {logits, classes, label, weights, 0, smoothing / classes, {0, 0}};
    if (label != LS_NO_TARGET) {
        g.on_label = (1 - smoothing) * (weights ? weights[label] : 1);
        g.softmax = distribution_of(logits, classes);
    }
    return g;
}

LS_DEVICE double spread_on(const guess *g, unsigned c) {
    return g->weights ? g->spread * g->weights[c] : g->spread;
}

LS_DEVICE void store_loss(const guess *g, float *out) {
    if (ls_thread() >= LS_LANES)
        return;
    double loss = 0;
    if (g->label != LS_NO_TARGET) {
        double log_sum = ls_log(g->softmax.sum), largest = g->softmax.largest, lane = 0;
        loss = g->on_label * (log_sum + (largest - g->logits[g->label]));
        if (g->spread > 0) {
            LS_EACH_IN_LANE(c, g->classes)
                lane += spread_on(g, c) * (log_sum + (largest - g->logits[c]));
            loss += lanes_sum_double(lane);
        }
    }
    if (ls_thread() == 0)
        *out = (float)loss;
}

/* Of `factor` times the loss. `out` may be the logits. */
LS_DEVICE void store_loss_gradient(const guess *g, float *out, float factor) {
    if (g->label == LS_NO_TARGET) {
        LS_EACH_IN_BLOCK(c, g->classes)
            out[c] = 0;
    } else if (g->spread > 0) {
        double lane = 0;
        LS_EACH_IN_LANE(c, g->classes)
            lane += spread_on(g, c);
        double total = g->on_label + lanes_sum_double(lane);
        LS_EACH_IN_BLOCK(c, g->classes) {
            double target = spread_on(g, c) + (c == (unsigned)g->label ? g->on_label : 0);
            out[c] = (float)(probability_of(g->softmax, g->logits[c]) * total - target) * factor;
        }
    } else {
        LS_EACH_IN_BLOCK(c, g->classes)
            out[c] = (probability_of(g->softmax, g->logits[c]) - (c == (unsigned)g->label ? 1.0F : 0.0F)) *
                     (factor * (float)g->on_label);
    }
}

/* The loss, and whether the label is the first of the likeliest classes. */
LS_DEVICE void store_marks(const guess *g, float marks[2]) {
    bool beaten = g->label == LS_NO_TARGET;
    if (!beaten) {
        float own = g->logits[g->label];
        LS_EACH_IN_BLOCK(c, g->classes)
            beaten = beaten || !(c < (unsigned)g->label ? g->logits[c] < own : g->logits[c] <= own);
    }
    float any = block_largest(beaten ? 1 : 0);
    store_loss(g, marks);
    if (ls_thread() == 0)
        marks[1] = 1 - any;
}

#endif
