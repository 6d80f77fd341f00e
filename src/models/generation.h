/* What a folder says about generating text. */
#ifndef LS_MODELS_GENERATION_H
#define LS_MODELS_GENERATION_H

#include "models/builder.h"

enum {
    LS_MAX_END_TOKENS = 16
};

typedef struct ls_generation_config {
    int32_t bos, pad, forced_bos; /* within the vocabulary, or -1 */
    int32_t decoder_start;        /* the same; `bos` if none is named */
    int32_t eos[LS_MAX_END_TOKENS];
    size_t eos_count;
    json_t *settings; /* generation_config.json, or config.json if there is none */
} ls_generation_config;

/* Without `has_own_file`, only `config` is read.
 * Release out->settings with json_decref(), whether or not this succeeds. */
LS_NODISCARD ls_status ls_generation_config_read(ls_generation_config *out, const char *folder,
                                                 json_t *config, size_t vocabulary, bool has_own_file);

bool ls_is_end_token(const ls_generation_config *config, int32_t id);

#endif
