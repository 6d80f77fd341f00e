#include "small_models.h"

#include "core/files.h"
#include "graph/ops.h"
#include "kernels/scalar.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    CLASSES = 10,
    SEQUENCES = 300,
    SEQUENCE_LENGTH = 100,
    LSTM_INPUTS = 10,
    LSTM_HIDDEN = 20,
    LSTM_OUTPUTS = LSTM_INPUTS / 2,
    MNIST_IMAGES = 10000,
    MNIST_PIXELS = 28 * 28,
    MLP_HIDDEN = 128,
    CIFAR_SIDE = 32,
    CIFAR_CHANNELS = 3,
    CIFAR_VALUES = CIFAR_SIDE * CIFAR_SIDE * CIFAR_CHANNELS,
    MAX_CSV_BYTES = 1 << 28
};

/* The data. */

/* The target is the first half of a token's features plus the second half, rotated by one. */
static ls_status make_sequences(small_model *model, const char *data_folder) {
    (void)data_folder;
    ls_samples *samples = &model->samples;
    samples->features = (ls_float_rows){.width = LSTM_INPUTS, .per_token = true};
    samples->targets = (ls_float_rows){.width = LSTM_OUTPUTS, .per_token = true};
    for (size_t s = 0; s < SEQUENCES; s++)
        LS_TRY(ls_samples_add_features(samples, SEQUENCE_LENGTH, NULL, NULL));
    ls_random_key key = ls_random_key_for(model->seed, LS_RANDOM_INITIALISE, SMALL_MODEL_MAX_PARAMETERS);
    for (size_t token = 0; token < samples->tokens.count; token++) {
        float *x = samples->features.values + token * LSTM_INPUTS;
        for (size_t i = 0; i < LSTM_INPUTS; i++)
            x[i] = (float)ls_random_normal(key, token * LSTM_INPUTS + i);
        for (size_t i = 0; i < LSTM_OUTPUTS; i++)
            samples->targets.values[token * LSTM_OUTPUTS + i] =
                x[i] + x[LSTM_OUTPUTS + (i + LSTM_OUTPUTS - 1) % LSTM_OUTPUTS];
    }
    return LS_OK;
}

static ls_status add_image(ls_samples *samples, const uint8_t *bytes, uint8_t label, const char *path) {
    if (label >= CLASSES)
        return ls_fail(LS_ERR_FORMAT, "%s: image %zu has the label %d", path, samples->count + 1, label);
    size_t index = samples->count, width = samples->features.width;
    LS_TRY(ls_samples_add_features(samples, 1, NULL, NULL));
    for (size_t i = 0; i < width; i++)
        samples->features.values[index * width + i] = (float)bytes[i] / 255;
    samples->labels[index] = label;
    return LS_OK;
}

/* Opens an IDX file of bytes with `rank` axes, past its header. */
static ls_status open_idx(gzFile *file, const char *path, uint8_t rank) {
    *file = gzopen(path, "rb");
    if (!*file)
        return ls_fail_errno("read", path);
    uint8_t header[16];
    int size = 4 + 4 * rank;
    if (gzread(*file, header, (unsigned)size) != size || memcmp(header, (uint8_t[]){0, 0, 8, rank}, 4) != 0)
        return ls_fail(LS_ERR_FORMAT, "%s is not an IDX file of bytes with %d axes", path, rank);
    return LS_OK;
}

static ls_status read_digit(ls_samples *samples, gzFile images, gzFile labels, const char *folder) {
    uint8_t pixels[MNIST_PIXELS], label;
    if (gzread(images, pixels, sizeof pixels) != (int)sizeof pixels || gzread(labels, &label, 1) != 1)
        return ls_fail(LS_ERR_FORMAT, "%s: image %zu is cut short or damaged", folder, samples->count + 1);
    return add_image(samples, pixels, label, folder);
}

static ls_status read_mnist(small_model *model, const char *data_folder) {
    ls_path folder, image_path, label_path;
    LS_TRY(ls_path_format(&folder, "%s/mnist", data_folder));
    LS_TRY(ls_path_format(&image_path, "%s/t10k-images-idx3-ubyte.gz", folder.text));
    LS_TRY(ls_path_format(&label_path, "%s/t10k-labels-idx1-ubyte.gz", folder.text));
    model->samples.features.width = MNIST_PIXELS;
    LS_TRY(ls_samples_reserve(&model->samples, MNIST_IMAGES, MNIST_IMAGES));
    gzFile images = NULL, labels = NULL;
    ls_status status = open_idx(&images, image_path.text, 3);
    if (status == LS_OK)
        status = open_idx(&labels, label_path.text, 1);
    while (status == LS_OK && model->samples.count < MNIST_IMAGES)
        status = read_digit(&model->samples, images, labels, folder.text);
    gzclose(images);
    gzclose(labels);
    return status;
}

/* A line is the label, and then each pixel's red, green and blue. */
static ls_status read_cifar_line(ls_samples *samples, char **text, const char *path) {
    uint8_t bytes[1 + CIFAR_VALUES];
    for (size_t i = 0; i < sizeof bytes; i++) {
        const char *start = *text;
        long value = strtol(start, text, 10);
        if (*text == start || value < 0 || value > UINT8_MAX || (**text == ',') != (i < CIFAR_VALUES))
            return ls_fail(LS_ERR_FORMAT, "%s, line %zu: expected %zu numbers from 0 to 255", path,
                           samples->count + 1, sizeof bytes);
        bytes[i] = (uint8_t)value;
        *text += i < CIFAR_VALUES ? 1 : strspn(*text, "\r\n");
    }
    return add_image(samples, bytes + 1, bytes[0], path);
}

static ls_status read_cifar(small_model *model, const char *data_folder) {
    ls_path path;
    char *text;
    size_t size;
    LS_TRY(ls_path_format(&path, "%s/cifar10/cifar10_test.csv", data_folder));
    LS_TRY(ls_read_file(path.text, MAX_CSV_BYTES, &text, &size));
    model->samples.features.width = CIFAR_VALUES;
    ls_status status;
    char *next = text;
    do
        status = read_cifar_line(&model->samples, &next, path.text);
    while (status == LS_OK && next < text + size);
    ls_free(text);
    return status;
}

/* The models. As in PyTorch, a layer's weights and biases start uniform within 1 / sqrt(fan_in). */

static ls_status read_fresh(const void *user, size_t index, float *values) {
    const small_model *model = user;
    const ls_parameter *parameter = &model->graph.parameters[index];
    ls_random_key key = ls_random_key_for(model->seed, LS_RANDOM_INITIALISE, index);
    float bound = model->bounds[index];
    for (size_t i = 0; i < ls_parameter_size(parameter); i++)
        values[i] = bound > 0 ? bound * ((float)(ls_random_bits(key, i, 0) >> 40) * 0x1p-23F - 1)
                              : ls_role_fresh_value(parameter->role);
    return LS_OK;
}

static ls_value declare(small_model *model, const char *layer, const char *name, ls_parameter parameter,
                        size_t fan_in) {
    snprintf(parameter.names[0], LS_MAX_NAME, "%s.%s", layer, name);
    parameter.parts = 1;
    model->bounds[model->graph.parameter_count] = fan_in ? 1 / sqrtf((float)fan_in) : 0;
    return ls_graph_declare(&model->graph, &parameter);
}

static ls_parameter matrix(size_t height, size_t width) {
    return (ls_parameter){.part_height = height, .width = width, .role = LS_ROLE_MATRIX};
}

static ls_parameter vector(ls_role role, size_t width) {
    return (ls_parameter){.part_height = 1, .width = width, .role = role};
}

static ls_value dense(small_model *model, const char *layer, ls_value x, size_t inputs, size_t outputs) {
    ls_value weight = declare(model, layer, "weight", matrix(outputs, inputs), inputs);
    return ls_linear(&model->graph, x, weight,
                     declare(model, layer, "bias", vector(LS_ROLE_BIAS, outputs), inputs));
}

static ls_value batch_norm(small_model *model, const char *layer, ls_value x, size_t channels) {
    ls_batch_norm_parameters p;
    p.gamma = declare(model, layer, "weight", vector(LS_ROLE_SCALE, channels), 0);
    p.beta = declare(model, layer, "bias", vector(LS_ROLE_BIAS, channels), 0);
    p.running_mean = declare(model, layer, "running_mean", vector(LS_ROLE_RUNNING_MEAN, channels), 0);
    p.running_variance = declare(model, layer, "running_var", vector(LS_ROLE_RUNNING_VARIANCE, channels), 0);
    return ls_batch_norm(&model->graph, x, p, 1e-5F, 0.1F);
}

static ls_value classify(small_model *model, ls_value x, size_t inputs) {
    ls_value labels = ls_batch_input(&model->graph, LS_INPUT_LABELS);
    return ls_cross_entropy(&model->graph, dense(model, "classifier", x, inputs, CLASSES), labels);
}

static ls_value build_lstm(small_model *model) {
    ls_graph *graph = &model->graph;
    ls_value x = ls_float_input(graph, LS_INPUT_FEATURES, LS_ROWS_TOKEN, LSTM_INPUTS);
    ls_value targets = ls_float_input(graph, LS_INPUT_TARGETS, LS_ROWS_TOKEN, LSTM_OUTPUTS);
    const size_t gates = LS_LSTM_GATES * LSTM_HIDDEN;
    ls_lstm_parameters p;
    p.input_weight = declare(model, "lstm", "weight_ih_l0", matrix(gates, LSTM_INPUTS), LSTM_HIDDEN);
    p.hidden_weight = declare(model, "lstm", "weight_hh_l0", matrix(gates, LSTM_HIDDEN), LSTM_HIDDEN);
    p.input_bias = declare(model, "lstm", "bias_ih_l0", vector(LS_ROLE_BIAS, gates), LSTM_HIDDEN);
    p.hidden_bias = declare(model, "lstm", "bias_hh_l0", vector(LS_ROLE_BIAS, gates), LSTM_HIDDEN);
    return ls_squared_error(graph, dense(model, "regressor", ls_lstm(graph, x, p), LSTM_HIDDEN, LSTM_OUTPUTS),
                            targets);
}

static ls_value build_mlp(small_model *model) {
    ls_graph *graph = &model->graph;
    ls_value x = ls_float_input(graph, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, MNIST_PIXELS);
    x = ls_activate(graph, dense(model, "hidden", x, MNIST_PIXELS, MLP_HIDDEN), LS_TANH);
    x = ls_dropout(graph, batch_norm(model, "norm", x, MLP_HIDDEN), 0.3F);
    return classify(model, x, MLP_HIDDEN);
}

static ls_value build_cnn(small_model *model) {
    static const struct {
        const char *convolution, *norm;
        size_t filters;
    } blocks[] = {{"conv1", "norm1", 16}, {"conv2", "norm2", 32}, {"conv3", "norm3", 64}};
    ls_graph *graph = &model->graph;
    ls_image x = {ls_float_input(graph, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, CIFAR_VALUES), CIFAR_SIDE,
                  CIFAR_SIDE};
    size_t channels = CIFAR_CHANNELS;
    for (size_t i = 0; i < LS_COUNT(blocks); i++) {
        ls_parameter filters = matrix(blocks[i].filters, channels * 3 * 3);
        filters.filter_height = filters.filter_width = 3;
        x = ls_convolve(graph, x, declare(model, blocks[i].convolution, "weight", filters, filters.width), 0,
                        1, 1);
        channels = blocks[i].filters;
        x.value = ls_activate(graph, batch_norm(model, blocks[i].norm, x.value, channels), LS_RELU);
        x = i + 1 < LS_COUNT(blocks) ? ls_max_pool(graph, x, (ls_window){2, 2, 2, 0})
                                     : ls_average_pool(graph, x, ls_whole_image(x));
    }
    return classify(model, x.value, channels);
}

ls_status small_model_load(small_model *model, const char *name, const char *data_folder, uint64_t seed) {
    static const struct {
        const char *name;
        ls_value (*build)(small_model *model);
        ls_status (*read)(small_model *model, const char *data_folder);
        size_t batch_size, group_size;
        double learning_rate;
    } kinds[] = {
        {"lstm", build_lstm, make_sequences, 30, 5, 0.02},
        {"mlp", build_mlp, read_mnist, 128, 32, 0.02},
        {"cnn", build_cnn, read_cifar, 32, 16, 1e-3},
    };
    *model = (small_model){.weights = {.read = read_fresh, .user = model}, .seed = seed};
    for (size_t i = 0; i < LS_COUNT(kinds); i++) {
        if (strcmp(name, kinds[i].name) != 0)
            continue;
        model->batch_size = kinds[i].batch_size;
        model->group_size = kinds[i].group_size;
        model->learning_rate = kinds[i].learning_rate;
        model->losses = kinds[i].build(model);
        LS_TRY(model->graph.status);
        return kinds[i].read(model, data_folder);
    }
    return ls_fail(LS_ERR_ARGUMENT, "there is no small model called \"%s\"; there are lstm, mlp and cnn",
                   name);
}
