#include "support/oracle.h"

#include "support/test.h"

#include <Random123/philox.h>
#include <math.h>

/* One sample's pass through one node. */
typedef struct step {
    const ls_node *node;
    const double *in[LS_MAX_INPUTS];
    double *out;
    size_t sample, length;
    size_t rows, width; /* of the result */
    ls_random_key key;
} step;

static double dropout_factor(const step *s, uint32_t stream, size_t element) {
    double rate = s->node->attr.dropout_rate;
    if (rate == 0)
        return 1;
    philox4x32_ctr_t counter = {
        {element / 128 * 16 + element % 32 / 2, stream, s->sample, s->node->attr.dropout_site}};
    uint32_t word =
        philox4x32(counter, ((philox4x32_key_t){{s->key.word[0], s->key.word[1]}})).v[element % 128 / 32];
    return (element % 2 ? word >> 16 : word & 0xFFFF) < round(rate * 65536) ? 0 : 1 / (1 - rate);
}

static double dot(const double *a, const double *b, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

static double sum_of_exp(const double *x, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += exp(x[i]);
    return sum;
}

/* Each of these gives the result's element at a row and column. */

static double add(const step *s, size_t row, size_t column) {
    return s->in[0][row * s->width + column] + s->in[1][row * s->width + column];
}

static double activation(const step *s, size_t row, size_t column) {
    double x = s->in[0][row * s->width + column];
    switch (s->node->attr.activation) {
    case LS_GELU:
        return x * (1 + erf(x / M_SQRT2)) / 2;
    case LS_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case LS_RELU:
        return fmax(x, 0);
    default:
        return tanh(x);
    }
}

static double dropout(const step *s, size_t row, size_t column) {
    return s->in[0][row * s->width + column] * dropout_factor(s, 0, row * s->width + column);
}

static double lookup(const step *s, size_t row, size_t column) {
    return s->in[1][(size_t)s->in[0][row] * s->width + column];
}

static double linear(const step *s, size_t row, size_t column) {
    size_t k = s->node->in_type[0].width;
    return dot(s->in[0] + row * k, s->in[1] + column * k, k) + (s->in[2] ? s->in[2][column] : 0);
}

static double layer_norm(const step *s, size_t row, size_t column) {
    const double *x = s->in[0] + row * s->width;
    double mean = 0, n = (double)s->width;
    for (size_t i = 0; i < s->width; i++)
        mean += x[i] / n;
    double deviation = sqrt(dot(x, x, s->width) / n - mean * mean + s->node->attr.epsilon);
    return (x[column] - mean) / deviation * s->in[1][column] + s->in[2][column];
}

static double first_row(const step *s, size_t row, size_t column) {
    return s->in[0][row + column];
}

static double unit_length(const step *s, size_t row, size_t column) {
    const double *x = s->in[0] + row * s->width;
    return x[column] / sqrt(dot(x, x, s->width));
}

static double softmax(const step *s, size_t row, size_t column) {
    return exp(s->in[0][row * s->width + column]) / sum_of_exp(s->in[0] + row * s->width, s->width);
}

static double cross_entropy(const step *s, size_t row, size_t column) {
    size_t classes = s->node->in_type[0].width;
    const double *logits = s->in[0] + row * classes;
    return log(sum_of_exp(logits, classes)) - logits[(size_t)s->in[1][row + column]];
}

static double pool(const step *s, size_t row, size_t column) {
    size_t width = s->node->in_type[0].width, start = s->in[1] ? (size_t)s->in[1][row] : 0;
    const double *x = s->in[0] + column % width;
    double largest = -INFINITY, sum = 0, weighted = 0, weights = 0, count = (double)(s->length - start);
    for (size_t t = start; t < s->length; t++) {
        largest = fmax(largest, x[t * width]);
        sum += x[t * width];
        weighted += x[t * width] * (double)(t + 1);
        weights += (double)(t + 1);
    }
    const double by_mode[] = {x[start * width],   largest,
                              sum / count,        sum / sqrt(count),
                              weighted / weights, x[(s->length - 1) * width]};
    return by_mode[s->node->attr.poolings.modes[column / width]];
}

/* Writes a whole head's results when asked for its first column. */
static double attention(const step *s, size_t row, size_t column) {
    size_t depth = s->width / s->node->attr.heads, stride = 3 * s->width;
    double *y = s->out + row * s->width + column, total = 0;
    if (column % depth)
        return *y;
    const double *q = s->in[0] + row * stride + column;
    for (size_t key = 0; key < s->length; key++) {
        const double *k = s->in[0] + key * stride + s->width + column;
        double weight = exp(dot(q, k, depth) / sqrt((double)depth));
        total += weight;
        weight *= dropout_factor(s, column / depth, row * ls_round_up(s->length, 16) + key);
        for (size_t i = 0; i < depth; i++)
            y[i] += weight * k[s->width + i];
    }
    for (size_t i = 0; i < depth; i++)
        y[i] /= total;
    return *y;
}

static void evaluate(const step *s) {
    static const struct {
        const char *name;
        double (*element)(const step *s, size_t row, size_t column);
    } ops[] = {
        {"add", add},
        {"activation", activation},
        {"dropout", dropout},
        {"lookup", lookup},
        {"linear", linear},
        {"layer_norm", layer_norm},
        {"first_row", first_row},
        {"unit_length", unit_length},
        {"softmax", softmax},
        {"cross_entropy", cross_entropy},
        {"pool", pool},
        {"attention", attention},
    };
    for (size_t op = 0; op < LS_COUNT(ops); op++) {
        if (strcmp(ops[op].name, s->node->op->name) != 0)
            continue;
        for (size_t i = 0; i < s->rows * s->width; i++)
            s->out[i] = ops[op].element(s, i / s->width, i % s->width);
        return;
    }
    fail_msg("the oracle lacks %s", s->node->op->name);
}

static void read_input(const step *s, const ls_batch *batch) {
    for (size_t row = 0; row < s->rows; row++) {
        const double by_input[] = {
            [LS_INPUT_TOKEN_IDS] = batch->ids[batch->offsets[s->sample] + row],
            [LS_INPUT_POSITIONS] = (double)row,
            [LS_INPUT_LABELS] = batch->labels[s->sample],
            [LS_INPUT_POOLING_START] = (double)batch->pooling_start,
        };
        s->out[row] = by_input[s->node->attr.input];
    }
}

double oracle_loss(const ls_graph *graph, ls_value losses, double *const *parameters, const ls_batch *batch,
                   ls_random_key dropout_key) {
    double total = 0, **values = ls_alloc(losses + 1, sizeof *values);
    for (size_t sample = 0; sample < batch->samples; sample++) {
        for (ls_value v = 1; v <= losses; v++) {
            const ls_node *node = &graph->nodes[v];
            step s = {node, .sample = sample, .length = batch->offsets[sample + 1] - batch->offsets[sample],
                      .width = node->type.width, .key = dropout_key};
            if (node->type.rows == LS_ROWS_FIXED) {
                values[v] = parameters[node->attr.parameter];
                continue;
            }
            s.rows = node->type.rows == LS_ROWS_TOKEN ? s.length : 1;
            s.out = values[v] = ls_alloc(s.rows * s.width, sizeof(double));
            for (size_t i = 0; i < LS_MAX_INPUTS; i++)
                s.in[i] = values[node->in[i]];
            if (node->op->kind == LS_OP_SOURCE)
                read_input(&s, batch);
            else
                evaluate(&s);
        }
        total += values[losses] ? values[losses][0] : NAN;
        for (ls_value v = 1; v <= losses; v++)
            if (graph->nodes[v].type.rows != LS_ROWS_FIXED)
                ls_free(values[v]);
    }
    ls_free(values);
    return total / (double)batch->samples;
}
