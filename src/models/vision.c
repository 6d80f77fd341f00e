#include "models/vision.h"

#include <stdio.h>

enum {
    COLOURS = 3
};

ls_image ls_block_images(ls_builder *b, ls_image_size usual) {
    if (ls_config_size(b, "num_channels", COLOURS, LS_MAX_WIDTH) != COLOURS)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "num_channels must be 3: images are read as RGB");
    ls_image_size size = b->image.height ? b->image : usual;
    size_t width = size.height * size.width * COLOURS;
    return (ls_image){ls_float_input(b->graph, LS_INPUT_FEATURES, LS_ROWS_SAMPLE, width), size.height,
                      size.width};
}

static ls_value declare(ls_builder *b, const char *scope, const char *name, const char *suffix,
                        ls_parameter parameter) {
    parameter.parts = 1;
    snprintf(parameter.names[0], sizeof parameter.names[0], "%s%s.%s", scope, name, suffix);
    return ls_graph_declare(b->graph, &parameter);
}

static ls_parameter vector(ls_role role, size_t width) {
    return (ls_parameter){.part_height = 1, .width = width, .role = role};
}

ls_image ls_block_convolution(ls_builder *b, ls_image x, const char *scope, const char *name, size_t filters,
                              ls_window window, bool has_bias) {
    ls_value weight = declare(b, scope, name, "weight",
                              (ls_parameter){.part_height = filters,
                                             .width = ls_image_channels(b, x) * window.height * window.width,
                                             .role = LS_ROLE_MATRIX,
                                             .filter_height = window.height,
                                             .filter_width = window.width});
    ls_value bias = has_bias ? declare(b, scope, name, "bias", vector(LS_ROLE_BIAS, filters)) : 0;
    return ls_convolve(b->graph, x, weight, bias, window.stride, window.padding);
}

ls_image ls_block_batch_norm(ls_builder *b, ls_image x, const char *scope, const char *name) {
    size_t channels = ls_image_channels(b, x);
    ls_batch_norm_parameters norm;
    norm.gamma = declare(b, scope, name, "weight", vector(LS_ROLE_SCALE, channels));
    norm.beta = declare(b, scope, name, "bias", vector(LS_ROLE_BIAS, channels));
    norm.running_mean = declare(b, scope, name, "running_mean", vector(LS_ROLE_RUNNING_MEAN, channels));
    norm.running_variance =
        declare(b, scope, name, "running_var", vector(LS_ROLE_RUNNING_VARIANCE, channels));
    x.value = ls_batch_norm(b->graph, x.value, norm, 1e-5F, 0.1F);
    return x;
}
