/* What `lockstep generate` can be told. */
#ifndef CLI_GENERATE_SETTINGS_H
#define CLI_GENERATE_SETTINGS_H

#include "flags.h"

#include <jansson.h>
#include <lockstep/generate.h>
#include <stdlib.h>

typedef struct generate_settings {
    int32_t max_new_tokens; /* 0 unless it is given */
    int32_t top_k;          /* these three are LS_AUTO unless they are */
    double temperature, top_p;
    uint64_t seed;
    string_list stops;
    bool ignore_end_of_text, no_cache;
} generate_settings;

static inline void generate_settings_init(generate_settings *given) {
    *given = (generate_settings){.top_k = LS_AUTO, .temperature = LS_AUTO, .top_p = LS_AUTO};
}

static inline void generate_settings_free(generate_settings *given) {
    free(given->stops.items);
}

/* The library's options, with the command's defaults, but for the stop strings. */
ls_generate_options generate_options_of(const struct settings *given);

/* A new object of those that define the result, named as fields or else as flags. */
json_t *generate_recipe(const struct settings *given, bool as_flags);

/* Says which of the folder's generation settings would make transformers write something else. */
void note_unapplied_settings(const char *folder, const ls_generate_options *options);

#endif
