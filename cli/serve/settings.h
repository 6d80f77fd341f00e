/* What the flags of serve say. */
#ifndef CLI_SERVE_SETTINGS_H
#define CLI_SERVE_SETTINGS_H

#include <stdint.h>

#define API_KEY_VARIABLE "LOCKSTEP_API_KEY"

typedef struct serve_settings {
    const char *host, *api_key, *api_key_file;
    int32_t port, max_inputs, max_queue, max_connections;
    uint64_t max_body;
    double idle_time;
} serve_settings;

#define SERVE_DEFAULTS                                                                                       \
    {                                                                                                        \
        .host = "127.0.0.1", .port = 8000, .max_inputs = 2048, .max_queue = 128, .max_connections = 512,     \
        .max_body = 4 << 20, .idle_time = 60                                                                 \
    }

#endif
