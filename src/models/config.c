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
    b->graph->status = ls_fail(status, "%s/config.json: %s", b->folder, message);
}

static double number_within(ls_builder *b, const char *key, double fallback, double low, double high) {
    const json_t *value = json_object_get(b->config, key);
    if (!value || json_is_null(value))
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
    return (float)number_within(b, key, fallback, 0, 1e6);
}

float ls_config_dropout(ls_builder *b, const char *key, double fallback) {
    return (float)(b->dropout >= 0 ? b->dropout : number_within(b, key, fallback, 0, 0.99));
}

int64_t ls_config_padding_row(ls_builder *b) {
    if (json_is_null(json_object_get(b->config, "pad_token_id")))
        return -1;
    return (int64_t)number_within(b, "pad_token_id", 0, -1, LS_MAX_TABLE_ROWS);
}

ls_activation ls_config_activation(ls_builder *b, const char *key) {
    static const struct {
        const char *name;
        ls_activation activation;
    } known[] = {
        {"gelu", LS_GELU},
        {"gelu_python", LS_GELU},
        {"gelu_new", LS_GELU_TANH},
        {"gelu_fast", LS_GELU_TANH},
        {"gelu_accurate", LS_GELU_TANH},
        {"gelu_pytorch_tanh", LS_GELU_TANH},
        {"relu", LS_RELU},
        {"tanh", LS_TANH},
    };
    const json_t *value = json_object_get(b->config, key);
    const char *name = !value ? "gelu" : json_is_string(value) ? json_string_value(value) : "";
    for (size_t i = 0; i < LS_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].activation;
    ls_config_refuse(b, LS_ERR_UNSUPPORTED, "%s \"%s\" is not supported; gelu, gelu_new, relu and tanh are",
                     key, name);
    return LS_GELU;
}
