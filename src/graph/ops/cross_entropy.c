/* Cross-entropy against the target t[c] = weight[c] ((1 - smoothing) [c = label] + smoothing / classes):
 * the loss is the sum of t[c] (-log p[c]), and its gradient is p sum(t) - t. */
#include "graph/ops/language.h"
#include "kernels/scalar.h"

enum {
    SUM_LANES = 16 /* as in every sum along a row */
};

typedef struct target {
    const float *weights; /* NULL if all are 1 */
    double on_label;      /* what the label has beyond its part of the spread */
    double spread;        /* each class's part, before its weight */
} target;

static target target_of(size_t classes, int32_t label, double smoothing, const float *weights) {
    return (target){weights, (1 - smoothing) * (weights ? weights[label] : 1), smoothing / (double)classes};
}

static double spread_on(const target *t, size_t c) {
    return t->weights ? t->spread * t->weights[c] : t->spread;
}

static double fold(double lanes[SUM_LANES]) {
    for (size_t half = SUM_LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

static bool cross_entropy_infer(ls_node *node) {
    ls_type weights = node->in_type[2];
    node->type.width = 1;
    return node->in_type[1].dtype == LS_I32 &&
           (!node->in[2] || (weights.dtype == LS_F32 && weights.rows == LS_ROWS_FIXED &&
                             ls_type_size(weights) == node->in_type[0].width));
}

static float loss_of(const ls_kernels *kernels, const float *logits, size_t classes, int32_t label,
                     float smoothing, const float *weights) {
    if (label == LS_NO_TARGET)
        return 0;
    target t = target_of(classes, label, smoothing, weights);
    float largest;
    double log_sum = ls_log(kernels->exp_sum(logits, classes, &largest));
    double loss = t.on_label * (log_sum + ((double)largest - logits[label]));
    if (t.spread > 0) {
        double lanes[SUM_LANES] = {0};
        for (size_t c = 0; c < classes; c++)
            lanes[c % SUM_LANES] += spread_on(&t, c) * (log_sum + ((double)largest - logits[c]));
        loss += fold(lanes);
    }
    return (float)loss;
}

/* in: logits, labels, class weights or none */
static void cross_entropy_row(const ls_row *row) {
    row->out[0] = loss_of(row->host->kernels, row->in[0], row->node->in_type[0].width,
                          *(const int32_t *)row->in[1], row->node->attr.smoothing, row->in[2]);
}

/* Turns p into p sum(t) - t. */
static void subtract_smoothed(float *p, size_t classes, const target *t, size_t label) {
    double lanes[SUM_LANES] = {0};
    for (size_t c = 0; c < classes; c++)
        lanes[c % SUM_LANES] += spread_on(t, c);
    double total = t->on_label + fold(lanes);
    for (size_t c = 0; c < classes; c++)
        p[c] = (float)(p[c] * total - (spread_on(t, c) + (c == label ? t->on_label : 0)));
}

static void gradient_of(const ls_kernels *kernels, float *out, const float *logits, size_t classes,
                        int32_t label, float factor, float smoothing, const float *weights) {
    if (label == LS_NO_TARGET) {
        memset(out, 0, classes * sizeof *out);
        return;
    }
    target t = target_of(classes, label, smoothing, weights);
    kernels->softmax(out, logits, 1, classes, classes, 1);
    if (t.spread > 0) {
        subtract_smoothed(out, classes, &t, (size_t)label);
    } else {
        out[label] -= 1;
        factor *= (float)t.on_label;
    }
    kernels->scale(out, out, factor, classes);
}

static void backward_row(const ls_row *row) {
    gradient_of(row->host->kernels, row->out, row->in[0], row->width, *(const int32_t *)row->in[1],
                *(const float *)row->in[2], row->node->attr.smoothing, row->in[3]);
}

/* in: logits, labels, dy, class weights or none */
static const ls_op backward = {.name = "cross_entropy_grad", .kind = LS_OP_ROWWISE, .row = backward_row};

static void cross_entropy_grad(ls_graph *graph, const ls_node *node, ls_value result, ls_value dy,
                               ls_value *din) {
    (void)result;
    din[0] = ls_graph_append(graph, (ls_node){.op = &backward,
                                              .in = {node->in[0], node->in[1], dy, node->in[2]},
                                              .attr.smoothing = node->attr.smoothing});
}

const ls_op ls_op_cross_entropy = {.name = "cross_entropy",
                                   .kind = LS_OP_ROWWISE,
                                   .infer = cross_entropy_infer,
                                   .grad = cross_entropy_grad,
                                   .row = cross_entropy_row};

ls_value ls_weighted_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels, ls_value class_weights,
                                   float smoothing) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_cross_entropy,
                                            .in = {logits, labels, class_weights},
                                            .attr.smoothing = smoothing});
}

ls_value ls_cross_entropy(ls_graph *graph, ls_value logits, ls_value labels) {
    return ls_weighted_cross_entropy(graph, logits, labels, 0, 0);
}

const ls_op ls_op_language_loss = {.name = "language_loss",
                                   .kind = LS_OP_ROWWISE,
                                   .infer = cross_entropy_infer,
                                   .grad = cross_entropy_grad,
                                   .row = cross_entropy_row};

ls_value ls_language_loss(ls_graph *graph, ls_value logits, ls_value targets) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_language_loss, .in = {logits, targets}});
}

ls_value ls_smoothed_language_loss(ls_graph *graph, ls_value logits, ls_value targets, float smoothing) {
    return ls_graph_append(
        graph, (ls_node){.op = &ls_op_language_loss, .in = {logits, targets}, .attr.smoothing = smoothing});
}

float ls_token_loss(const ls_kernels *kernels, const float *logits, size_t words, int32_t target_id,
                    float smoothing) {
    return loss_of(kernels, logits, words, target_id, smoothing, NULL);
}

void ls_token_loss_gradient(const ls_kernels *kernels, float *logits, size_t words, int32_t target_id,
                            float factor, float smoothing) {
    gradient_of(kernels, logits, logits, words, target_id, factor, smoothing, NULL);
}

void ls_token_marks(const ls_kernels *kernels, float marks[2], const float *logits, size_t words,
                    int32_t target_id) {
    bool first = target_id != LS_NO_TARGET;
    for (size_t word = 0; first && word < words; word++)
        first =
            word < (size_t)target_id ? logits[word] < logits[target_id] : logits[word] <= logits[target_id];
    marks[0] = ls_token_loss(kernels, logits, words, target_id, 0);
    marks[1] = first ? 1 : 0;
}

static bool marks_infer(ls_node *node) {
    node->type.width = 2;
    return node->in_type[1].dtype == LS_I32;
}

static void marks_row(const ls_row *row) {
    ls_token_marks(row->host->kernels, row->out, row->in[0], row->node->in_type[0].width,
                   *(const int32_t *)row->in[1]);
}

const ls_op ls_op_language_marks = {
    .name = "language_marks", .kind = LS_OP_ROWWISE, .infer = marks_infer, .row = marks_row};

ls_value ls_language_marks(ls_graph *graph, ls_value logits, ls_value targets) {
    return ls_graph_append(graph, (ls_node){.op = &ls_op_language_marks, .in = {logits, targets}});
}
