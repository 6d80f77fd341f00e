/* What `lockstep generate` can be told. */
#ifndef CLI_GENERATE_SETTINGS_H
#define CLI_GENERATE_SETTINGS_H

#include <stdint.h>

typedef struct generate_settings {
    int32_t max_new_tokens;
} generate_settings;

static inline void generate_settings_init(generate_settings *given) {
    *given = (generate_settings){0};
}

static inline void generate_settings_free(generate_settings *given) {
    (void)given;
}

#endif
