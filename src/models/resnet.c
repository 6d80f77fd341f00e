#include "models/vision.h"

#include <math.h>

#define PREFIX "resnet."

enum {
    MAX_STAGES = 8,
    REDUCTION = 4 /* of a bottleneck's channels */
};

typedef struct stage_sizes {
    size_t count, values[MAX_STAGES];
} stage_sizes;

typedef struct layer_style {
    bool bottleneck, downsample_in_bottleneck;
    ls_activation activation;
} layer_style;

static stage_sizes read_sizes(ls_builder *b, const char *key, stage_sizes fallback, size_t limit) {
    const json_t *list = json_object_get(b->config, key);
    if (!list || json_is_null(list))
        return fallback;
    stage_sizes sizes = {.count = json_array_size(list)};
    bool valid = sizes.count >= 1 && sizes.count <= MAX_STAGES;
    for (size_t i = 0; valid && i < sizes.count; i++) {
        sizes.values[i] = (size_t)json_integer_value(json_array_get(list, i));
        valid = sizes.values[i] >= 1 && sizes.values[i] <= limit;
    }
    if (!valid)
        ls_config_refuse(b, LS_ERR_FORMAT, "%s must be a list of 1 to %d whole numbers from 1 to %zu", key,
                         MAX_STAGES, limit);
    return valid ? sizes : fallback;
}

static ls_image normed_convolution(ls_builder *b, ls_image x, ls_scope scope, size_t filters, size_t size,
                                   size_t stride) {
    x = ls_block_convolution(b, x, scope.text, "convolution", filters,
                             (ls_window){size, size, stride, size / 2}, false);
    return ls_block_batch_norm(b, x, scope.text, "normalization");
}

static ls_image activate(ls_builder *b, ls_image x, ls_activation activation) {
    x.value = ls_activate(b->graph, x.value, activation);
    return x;
}

static ls_image residual_layer(ls_builder *b, ls_image x, const char *scope, size_t width, size_t stride,
                               const layer_style *style) {
    ls_image shortcut = x;
    if (ls_image_channels(b, x) != width || stride != 1)
        shortcut = normed_convolution(b, x, ls_scope_format("%sshortcut.", scope), width, 1, stride);
    size_t count = style->bottleneck ? 3 : 2, strided = style->bottleneck && !style->downsample_in_bottleneck;
    for (size_t i = 0; i < count; i++) {
        bool last = i + 1 == count;
        x = normed_convolution(b, x, ls_scope_format("%slayer.%zu.", scope, i),
                               style->bottleneck && !last ? width / REDUCTION : width,
                               style->bottleneck && i != 1 ? 1 : 3, i == strided ? stride : 1);
        if (!last) /* transformers gives hidden_act only to a layer's end */
            x = activate(b, x, LS_RELU);
    }
    x.value = ls_add(b->graph, x.value, shortcut.value);
    return activate(b, x, style->activation);
}

static ls_scope layer_scope(size_t stage, size_t layer) {
    return ls_scope_format(PREFIX "encoder.stages.%zu.layers.%zu.", stage, layer);
}

/* Any stage may be cut short and still fit its neighbours, so each is checked for a surplus. */
static void refuse_layer(ls_builder *b, size_t stage, size_t layer) {
    ls_scope name = ls_scope_format("%slayer.0.convolution.weight", layer_scope(stage, layer).text);
    if (b->tensors && (ls_safetensors_find(b->tensors, name.text) ||
                       ls_safetensors_find(b->tensors, name.text + strlen(PREFIX))))
        ls_config_refuse(b, LS_ERR_FORMAT, "the weights have more layers than depths says: they hold %s",
                         name.text);
}

static ls_encoder encode(ls_builder *b) {
    stage_sizes widths =
        read_sizes(b, "hidden_sizes", (stage_sizes){4, {256, 512, 1024, 2048}}, LS_MAX_WIDTH);
    stage_sizes depths = read_sizes(b, "depths", (stage_sizes){4, {3, 4, 6, 3}}, LS_MAX_LAYERS);
    const char *layer_type = ls_config_text(b, "layer_type", "bottleneck");
    layer_style style = {
        .bottleneck = strcmp(layer_type, "bottleneck") == 0,
        .downsample_in_bottleneck = ls_config_flag(b, "downsample_in_bottleneck", false),
        .activation = ls_config_activation(b, "hidden_act", "relu"),
    };
    bool downsample_first = ls_config_flag(b, "downsample_in_first_stage", false);
    if (!style.bottleneck && strcmp(layer_type, "basic") != 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED,
                         "layer_type \"%s\" is not supported; basic and bottleneck are", layer_type);
    if (depths.count != widths.count)
        ls_config_refuse(b, LS_ERR_FORMAT, "depths has %zu stages, but hidden_sizes has %zu", depths.count,
                         widths.count);

    ls_image x = ls_block_images(b, (ls_image_size){224, 224});
    x = normed_convolution(b, x, ls_scope_format(PREFIX "embedder.embedder."),
                           ls_config_size(b, "embedding_size", 64, LS_MAX_WIDTH), 7, 2);
    x = ls_max_pool(b->graph, activate(b, x, style.activation), (ls_window){3, 3, 2, 1});
    for (size_t stage = 0; stage < widths.count; stage++) {
        if (style.bottleneck && widths.values[stage] < REDUCTION)
            ls_config_refuse(b, LS_ERR_FORMAT, "hidden_sizes must be %d or more for bottlenecks", REDUCTION);
        for (size_t i = 0; i < depths.values[stage]; i++)
            x = residual_layer(b, x, layer_scope(stage, i).text, widths.values[stage],
                               i == 0 && (stage > 0 || downsample_first) ? 2 : 1, &style);
        refuse_layer(b, stage, depths.values[stage]);
    }
    refuse_layer(b, widths.count, 0);
    size_t width = widths.values[widths.count - 1];
    ls_block_end_layers(b, layer_scope(widths.count, 0).text, "shortcut.normalization", width);
    return (ls_encoder){
        .hidden = ls_average_pool(b->graph, x, ls_whole_image(x)).value, .width = width, .positions = 1};
}

static ls_value classify(ls_builder *b, const ls_encoder *encoder, size_t labels) {
    return ls_block_linear(b, encoder->hidden, "classifier.", "1", labels, true);
}

/* Kaiming's for filters, by their fan-out. The classifier has that of PyTorch's uniform default. */
static double deviation(ls_builder *b, const ls_parameter *parameter, size_t part) {
    (void)b, (void)part;
    size_t fan_out = parameter->part_height * parameter->filter_height * parameter->filter_width;
    return fan_out ? sqrt(2 / (double)fan_out) : sqrt(1 / (3 * (double)parameter->width));
}

const ls_architecture ls_resnet = {
    .family = LS_VISION,
    .model_type = "resnet",
    .prefix = PREFIX,
    .class_stem = "ResNet",
    .encode = encode,
    .classify = classify,
    .deviation = deviation,
};
