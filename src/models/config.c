/* Reading config.json's settings. */
#include "models/builder.h"

#include <stdarg.h>
#include <stdio.h>

void ls_config_refuse(ls_builder *b, ls_status status, const char *format, ...) {
    if (b->graph->status != LS_OK)
        return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    b->graph->status = ls_fail(status, "%s/%s: %s", b->folder, b->file ? b->file : "config.json", message);
}

/* NULL if it is absent or null. */
static const json_t *setting(const ls_builder *b, const char *key) {
    const json_t *value = json_object_get(b->config, key);
    return json_is_null(value) ? NULL : value;
}

static double number_within(ls_builder *b, const char *key, double fallback, double low, double high) {
    const json_t *value = setting(b, key);
    if (!value)
        return fallback;
    double number = json_number_value(value);
    if (json_is_number(value) && number >= low && number <= high)
        return number;
    ls_config_refuse(b, LS_ERR_FORMAT, "%s must be a number from %.9g to %.9g", key, low, high);
    return fallback;
}

size_t ls_config_size(ls_builder *b, const char *key, size_t fallback, size_t limit) {
    double number = number_within(b, key, (double)fallback, 1, (double)limit);
    if (number != (double)(size_t)number)
        ls_config_refuse(b, LS_ERR_FORMAT, "%s must be a whole number", key);
    return (size_t)number;
}

float ls_config_number(ls_builder *b, const char *key, double fallback) {
    return (float)number_within(b, key, fallback, 0, 1e12);
}

float ls_config_dropout(ls_builder *b, const char *key, double fallback) {
    return (float)(b->dropout >= 0 ? b->dropout : number_within(b, key, fallback, 0, 0.99));
}

bool ls_config_flag(ls_builder *b, const char *key, bool fallback) {
    const json_t *value = setting(b, key);
    if (value && !json_is_boolean(value))
        ls_config_refuse(b, LS_ERR_FORMAT, "%s must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

const char *ls_config_text(ls_builder *b, const char *key, const char *fallback) {
    const json_t *value = setting(b, key);
    if (value && !json_is_string(value))
        ls_config_refuse(b, LS_ERR_FORMAT, "%s must be a string", key);
    return json_is_string(value) ? json_string_value(value) : fallback;
}

void ls_config_require_flag(ls_builder *b, const char *key, bool supported) {
    if (ls_config_flag(b, key, supported) != supported)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "%s is %s, which is not supported", key,
                         supported ? "false" : "true");
}

void ls_config_require_text(ls_builder *b, const char *key, const char *supported) {
    const char *text = ls_config_text(b, key, supported);
    if (strcmp(text, supported) != 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "%s \"%s\" is not supported; %s is", key, text, supported);
}

double ls_config_initializer_range(ls_builder *b) {
    return number_within(b, "initializer_range", 0.02, 0, 1e12);
}

int64_t ls_config_padding_row(ls_builder *b, int64_t fallback) {
    if (json_is_null(json_object_get(b->config, "pad_token_id")))
        return -1;
    return (int64_t)number_within(b, "pad_token_id", (double)fallback, -1, LS_MAX_TABLE_ROWS);
}

size_t ls_config_heads(ls_builder *b, const char *key, size_t fallback, size_t width) {
    size_t heads = ls_config_size(b, key, fallback, LS_MAX_WIDTH);
    if (width % heads != 0)
        ls_config_refuse(b, LS_ERR_FORMAT, "a hidden size of %zu cannot be shared by %zu attention heads",
                         width, heads);
    if (json_object_size(setting(b, "pruned_heads")) > 0)
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "pruned_heads is not supported");
    return heads;
}

ls_activation ls_config_activation(ls_builder *b, const char *key, const char *fallback) {
    static const struct {
        const char *name;
        ls_activation activation;
    } known[] = {
        {"gelu", LS_GELU},
        {"gelu_python", LS_GELU},
        {"gelu_new", LS_GELU_TANH},
        {"silu", LS_SILU},
        {"swish", LS_SILU},
        {"gelu_fast", LS_GELU_TANH},
        {"gelu_accurate", LS_GELU_TANH},
        {"gelu_pytorch_tanh", LS_GELU_TANH},
        {"relu", LS_RELU},
        {"tanh", LS_TANH},
    };
    const char *name = ls_config_text(b, key, fallback);
    for (size_t i = 0; i < LS_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].activation;
    ls_config_refuse(b, LS_ERR_UNSUPPORTED,
                     "%s \"%s\" is not supported; gelu, gelu_new, relu, silu and tanh are", key, name);
    return LS_GELU;
}
