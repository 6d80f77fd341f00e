#include "support/oracle.h"

#include "support/test.h"

#include <Random123/philox.h>
#include <math.h>

/* One sample's pass through one node. */
typedef struct step {
    const ls_node *node;
    const double *in[LS_MAX_INPUTS];
    double *out;
    size_t sample, length, source_length;
    size_t rows, width; /* of the result */
    ls_random_key key;
    const double *group; /* in[0] for the first of the group's samples */
    size_t group_samples;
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

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static double activate(ls_activation activation, double x) {
    switch (activation) {
    case LS_GELU:
        return x * (1 + erf(x / M_SQRT2)) / 2;
    case LS_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case LS_RELU:
        return fmax(x, 0);
    case LS_SIGMOID:
        return logistic(x);
    case LS_SILU:
        return x * logistic(x);
    default:
        return tanh(x);
    }
}

/* Each of these gives the result's element at a row and column. */

static double add(const step *s, size_t row, size_t column) {
    return s->in[0][row * s->width + column] + s->in[1][row * s->width + column];
}

static double times(const step *s, size_t row, size_t column) {
    return s->in[0][row * s->width + column] * s->node->attr.scale;
}

static double positions_after(const step *s, size_t row, size_t column) {
    return s->in[0][row + column] + (double)s->node->attr.padding_row + 1;
}

static double activation(const step *s, size_t row, size_t column) {
    return activate(s->node->attr.activation, s->in[0][row * s->width + column]);
}

static double gate(const step *s, size_t row, size_t column) {
    const double *x = s->in[0] + row * 2 * s->width + column;
    return activate(s->node->attr.activation, x[0]) * x[s->width];
}

static double scale_shift(const step *s, size_t row, size_t column) {
    return s->in[0][row * s->width + column] * s->in[1][column] + (s->in[2] ? s->in[2][column] : 0);
}

static double join(const step *s, size_t row, size_t column) {
    size_t left = s->node->in_type[0].width;
    return column < left ? s->in[0][row * left + column] : s->in[1][row * (s->width - left) + column - left];
}

static double trigrams(const step *s, size_t row, size_t column) {
    size_t n = s->width / 3, token = row + 1 - column / n; /* wraps around if it is negative */
    return token < s->length ? s->in[0][token * n + column % n] : 0;
}

static double position_ids(const step *s, size_t row, size_t column) {
    double pad = (double)s->node->attr.padding_row, position = pad;
    for (size_t t = 0; t <= row; t++)
        position += s->in[0][t] != pad;
    return s->in[0][row + column] == pad ? pad : position;
}

static double stretched(double frequency, ls_rotary_scaling by) {
    double turns = by.original_positions * frequency / (2 * M_PI);
    double share = (turns - by.low_frequency_factor) / (by.high_frequency_factor - by.low_frequency_factor);
    share = fmin(fmax(share, 0), 1);
    return frequency * (share + (1 - share) / by.factor);
}

/* The angle is an f32 by definition. */
static double rotate(const step *s, size_t row, size_t column) {
    const ls_attributes *attr = &s->node->attr;
    size_t half = s->width / (attr->heads + 2 * attr->key_heads) / 2;
    const double *x = s->in[0] + row * s->width + column;
    if (column / (2 * half) >= attr->heads + attr->key_heads)
        return *x;
    float frequency = 1 / powf(attr->rotary_base, (float)(column % half) / (float)half);
    if (attr->rotary_scaling.factor > 0)
        frequency = (float)stretched(frequency, attr->rotary_scaling);
    double angle = (float)row * frequency;
    return *x * cos(angle) + (column / half % 2 ? *(x - half) : -x[half]) * sin(angle);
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

static double multiply(const step *s, size_t row, size_t column) {
    size_t k = s->node->in_type[0].width;
    double sum = s->in[2] ? s->in[2][column] : 0;
    for (size_t i = 0; i < k; i++)
        sum += s->in[0][row * k + i] * s->in[1][i * s->width + column];
    return sum;
}

static double layer_norm(const step *s, size_t row, size_t column) {
    const double *x = s->in[0] + row * s->width;
    double mean = 0, n = (double)s->width;
    for (size_t i = 0; i < s->width; i++)
        mean += x[i] / n;
    double deviation = sqrt(dot(x, x, s->width) / n - mean * mean + s->node->attr.epsilon);
    return (x[column] - mean) / deviation * s->in[1][column] + (s->in[2] ? s->in[2][column] : 0);
}

static double rms_norm(const step *s, size_t row, size_t column) {
    size_t n = s->node->in_type[1].width, place = column - s->node->attr.first_column; /* may wrap around */
    const double *x = s->in[0] + row * s->width + column;
    if (place >= s->node->attr.heads * n)
        return *x;
    const double *head = x - place % n;
    return *x / sqrt(dot(head, head, n) / (double)n + s->node->attr.epsilon) * s->in[1][place % n];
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
    double label = s->in[1][row + column];
    return label < 0 ? 0 : log(sum_of_exp(logits, classes)) - logits[(size_t)label];
}

static double binary_cross_entropy(const step *s, size_t row, size_t column) {
    size_t width = s->node->in_type[0].width;
    double sum = 0;
    for (size_t i = (row + column) * width; i < (row + 1) * width; i++)
        sum -= s->in[1][i] * log(logistic(s->in[0][i])) + (1 - s->in[1][i]) * log(logistic(-s->in[0][i]));
    return sum / (double)width;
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

static double relative_bias(const step *s, size_t head, size_t distance, bool ahead) {
    size_t per_side = s->node->in_type[1].height / (s->node->attr.causal ? 1 : 2), exact = per_side / 2,
           bucket = distance;
    if (distance >= exact) {
        double share =
            log((double)distance / (double)exact) / log((double)s->node->attr.max_distance / (double)exact);
        bucket = LS_MIN(per_side - 1, exact + (size_t)(share * (double)(per_side - exact) + 1e-9));
    }
    return s->in[1][(ahead * per_side + bucket) * s->node->attr.heads + head];
}

/* Writes a whole head's results when asked for its first column. */
static double attention(const step *s, size_t row, size_t column) {
    const ls_attributes *attr = &s->node->attr;
    size_t depth = s->width / attr->heads, head = column / depth;
    double *y = s->out + row * s->width + column, total = 0;
    if (column % depth)
        return *y;
    const double *q = s->in[0] + row * s->node->in_type[0].width + column;
    const double *keys = s->in[2] ? s->in[2] : s->in[0] + s->width;
    size_t stride = s->node->in_type[s->in[2] ? 2 : 0].width,
           length = s->in[2] ? s->source_length : s->length;
    for (size_t key = 0; key < (attr->causal ? row + 1 : length); key++) {
        const double *k = keys + key * stride + head * attr->key_heads / attr->heads * depth;
        size_t distance = key > row ? key - row : row - key;
        if (attr->window && distance >= attr->window)
            continue;
        double bias = s->in[1] ? relative_bias(s, head, distance, key > row) : 0;
        double weight =
            exp(dot(q, k, depth) * (attr->scale > 0 ? attr->scale : 1 / sqrt((double)depth)) + bias);
        total += weight;
        weight *= dropout_factor(s, head, row * ls_round_up(length, 16) + key);
        for (size_t i = 0; i < depth; i++)
            y[i] += weight * k[attr->key_heads * depth + i];
    }
    for (size_t i = 0; i < depth; i++)
        y[i] /= total;
    return *y;
}

static double squared_error(const step *s, size_t row, size_t column) {
    size_t width = s->node->in_type[0].width;
    double sum = 0;
    for (size_t i = (row + column) * width; i < (row + 1) * width; i++)
        sum += pow(s->in[0][i] - s->in[1][i], 2);
    return sum / (double)width;
}

/* The channels under place `tap` of the window that makes `pixel`, or NULL in the padding. */
static const double *under_window(const step *s, size_t pixel, size_t tap) {
    const ls_sweep *sweep = &s->node->attr.sweep;
    ls_window w = sweep->window;
    size_t across = (sweep->width + 2 * w.padding - w.width) / w.stride + 1;
    size_t y = pixel / across * w.stride + tap / w.width - w.padding; /* wraps around if it is negative */
    size_t x = pixel % across * w.stride + tap % w.width - w.padding;
    return y < sweep->height && x < sweep->width ? s->in[0] + (y * sweep->width + x) * sweep->channels : NULL;
}

static size_t window_area(const step *s) {
    return s->node->attr.sweep.window.height * s->node->attr.sweep.window.width;
}

static double convolution(const step *s, size_t row, size_t column) {
    size_t filters = s->node->in_type[1].height, filter = column % filters,
           channels = s->node->attr.sweep.channels;
    double sum = s->in[2] ? s->in[2][filter] : 0;
    for (size_t tap = 0; tap < window_area(s); tap++) {
        const double *x = under_window(s, row + column / filters, tap);
        for (size_t c = 0; x && c < channels; c++)
            sum += x[c] * s->in[1][(filter * channels + c) * window_area(s) + tap];
    }
    return sum;
}

static double max_pool(const step *s, size_t row, size_t column) {
    size_t channels = s->node->attr.sweep.channels;
    double largest = -INFINITY;
    for (size_t tap = 0; tap < window_area(s); tap++) {
        const double *x = under_window(s, row + column / channels, tap);
        largest = x ? fmax(largest, x[column % channels]) : largest;
    }
    return largest;
}

static double average_pool(const step *s, size_t row, size_t column) {
    size_t channels = s->node->attr.sweep.channels;
    double sum = 0;
    for (size_t tap = 0; tap < window_area(s); tap++) {
        const double *x = under_window(s, row + column / channels, tap);
        sum += x ? x[column % channels] : 0;
    }
    return sum / (double)window_area(s);
}

/* Writes a whole channel when asked for its first pixel. */
static double batch_norm(const step *s, size_t row, size_t column) {
    size_t channels = s->node->in_type[2].width, size = s->group_samples * s->width;
    if (column >= channels)
        return s->out[row + column];
    double mean = 0, variance = 0, share = (double)channels / (double)size;
    for (size_t i = column; i < size; i += channels)
        mean += s->group[i] * share;
    for (size_t i = column; i < size; i += channels)
        variance += (s->group[i] - mean) * (s->group[i] - mean) * share;
    double slope = s->in[2][column] / sqrt(variance + s->node->attr.epsilon);
    for (size_t i = column; i < s->width; i += channels)
        s->out[i] = (s->in[0][i] - mean) * slope + s->in[3][column];
    return s->out[column];
}

/* Writes a unit's hidden value, and keeps its cell in the room of the states, in[0]. */
static double lstm(const step *s, size_t row, size_t column) {
    size_t n = s->width;
    double gates[4], *cell = (double *)s->in[0] + column;
    for (size_t g = 0, i = column; g < 4; g++, i += n)
        gates[g] = s->in[1][row * 4 * n + i] + (s->in[3] ? s->in[3][i] : 0) +
                   (row ? dot(s->out + (row - 1) * n, s->in[2] + i * n, n) : 0);
    *cell = logistic(gates[1]) * *cell + logistic(gates[0]) * tanh(gates[2]);
    return logistic(gates[3]) * tanh(*cell);
}

static void evaluate(const step *s) {
    static const struct {
        const char *name;
        double (*element)(const step *s, size_t row, size_t column);
    } ops[] = {
        {"add", add},
        {"rms_norm", rms_norm},
        {"language_loss", cross_entropy},
        {"times", times},
        {"positions_after", positions_after},
        {"activation", activation},
        {"dropout", dropout},
        {"lookup", lookup},
        {"linear", linear},
        {"multiply", multiply},
        {"layer_norm", layer_norm},
        {"first_row", first_row},
        {"unit_length", unit_length},
        {"softmax", softmax},
        {"cross_entropy", cross_entropy},
        {"pool", pool},
        {"attention", attention},
        {"cross_attention", attention},
        {"squared_error", squared_error},
        {"convolution", convolution},
        {"max_pool", max_pool},
        {"average_pool", average_pool},
        {"batch_norm", batch_norm},
        {"lstm", lstm},
        {"gate", gate},
        {"scale_shift", scale_shift},
        {"join", join},
        {"trigrams", trigrams},
        {"position_ids", position_ids},
        {"rotate", rotate},
        {"binary_cross_entropy", binary_cross_entropy},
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

static size_t source_start(const ls_batch *batch, size_t sample) {
    assert_non_null(batch->source_offsets);
    return batch->source_offsets ? batch->source_offsets[sample] : 0;
}

static double input_at(const ls_batch *batch, ls_input input, size_t sample, size_t first, size_t index) {
    switch (input) {
    case LS_INPUT_TOKEN_IDS:
        return batch->ids[batch->offsets[sample] + index];
    case LS_INPUT_SOURCE_IDS:
        return batch->source_ids[source_start(batch, sample) + index];
    case LS_INPUT_POSITIONS:
    case LS_INPUT_SOURCE_POSITIONS:
        return (double)index;
    case LS_INPUT_SEGMENTS:
        return batch->segments ? batch->segments[batch->offsets[sample] + index] : 0;
    case LS_INPUT_TAGS:
        return batch->tags[batch->offsets[sample] + index];
    case LS_INPUT_LABELS:
        return batch->labels[sample];
    case LS_INPUT_POOLING_START:
        return (double)batch->pooling_start;
    case LS_INPUT_FEATURES:
        return batch->features[first + index];
    case LS_INPUT_TARGETS:
        return batch->targets[first + index];
    default:
        return 0;
    }
}

/* Where a sample's elements start in a value that holds the whole batch's. */
static size_t start_of(const ls_batch *batch, ls_type type, size_t sample) {
    if (type.rows == LS_ROWS_SOURCE)
        return type.width * (source_start(batch, sample) - source_start(batch, 0));
    return type.width * (type.rows == LS_ROWS_TOKEN    ? batch->offsets[sample] - batch->offsets[0]
                         : type.rows == LS_ROWS_SAMPLE ? sample
                                                       : 0);
}

static void run_sample(const ls_node *node, double *const *values, double *result, const ls_batch *batch,
                       size_t sample, size_t group_size, ls_random_key key) {
    size_t start = start_of(batch, node->type, sample), first = sample - sample % group_size;
    if (group_size > 1 && first > 0 && first + 1 == batch->samples)
        first -= group_size;
    size_t left = batch->samples - first;
    step s = {node,
              .out = result + start,
              .sample = sample,
              .length = batch->offsets[sample + 1] - batch->offsets[sample],
              .width = node->type.width,
              .key = key,
              .group_samples = left <= group_size + (group_size > 1) ? left : group_size};
    if (batch->source_offsets)
        s.source_length = batch->source_offsets[sample + 1] - batch->source_offsets[sample];
    if (node->type.rows == LS_ROWS_SOURCE)
        s.length = s.source_length;
    s.rows = node->type.rows == LS_ROWS_SAMPLE ? 1 : s.length;
    if (node->op->kind == LS_OP_SOURCE) {
        for (size_t i = 0; i < s.rows * s.width; i++)
            s.out[i] = input_at(batch, node->attr.input, sample, start, i);
        return;
    }
    for (size_t i = 0; i < LS_MAX_INPUTS; i++)
        s.in[i] = node->in[i] ? values[node->in[i]] + start_of(batch, node->in_type[i], sample) : NULL;
    s.group = values[node->in[0]] + start_of(batch, node->in_type[0], first);
    evaluate(&s);
}

double oracle_grouped_loss(const ls_graph *graph, ls_value losses, double *const *parameters,
                           const ls_batch *batch, ls_random_key dropout_key, size_t group_size) {
    double total = 0, **values = ls_alloc(losses + 1, sizeof *values);
    for (ls_value v = 1; v <= losses; v++) {
        const ls_node *node = &graph->nodes[v];
        if (node->type.rows == LS_ROWS_FIXED) {
            values[v] = parameters[node->attr.parameter];
            continue;
        }
        values[v] = ls_alloc(start_of(batch, node->type, batch->samples), sizeof(double));
        /* An opaque value is the library's own working, so it is left as zeros. */
        for (size_t sample = 0; sample < batch->samples && node->type.dtype != LS_OPAQUE; sample++)
            run_sample(node, values, values[v], batch, sample, group_size, dropout_key);
    }
    size_t count = start_of(batch, graph->nodes[losses].type, batch->samples);
    for (size_t i = 0; i < count; i++)
        total += values[losses] ? values[losses][i] : NAN;
    for (ls_value v = 1; v <= losses; v++)
        if (graph->nodes[v].type.rows != LS_ROWS_FIXED)
            ls_free(values[v]);
    ls_free(values);
    return total / (double)count;
}

double oracle_loss(const ls_graph *graph, ls_value losses, double *const *parameters, const ls_batch *batch,
                   ls_random_key dropout_key) {
    return oracle_grouped_loss(graph, losses, parameters, batch, dropout_key, batch->samples);
}
