#include "models/generation.h"

typedef struct reader {
    const char *folder, *file;
    const json_t *settings, *config;
    size_t vocabulary;
    ls_status status;
} reader;

static void refuse(reader *from, const char *key, const char *wanted) {
    if (from->status == LS_OK)
        from->status = ls_fail(LS_ERR_FORMAT, "%s/%s: %s must be %s", from->folder, from->file, key, wanted);
}

/* An id that the generation file does not mention is the model's. */
static const json_t *id_setting(const reader *from, const char *key) {
    const json_t *value = json_object_get(from->settings, key);
    return value ? value : json_object_get(from->config, key);
}

/* Small configurations often keep a default id that lies past their vocabulary, and so never occurs. */
static int32_t id_of(reader *from, const char *key, const json_t *value) {
    if (value && !json_is_null(value) && !json_is_integer(value))
        refuse(from, key, "a token's id");
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    return id >= 0 && (size_t)id < from->vocabulary ? (int32_t)id : -1;
}

static int32_t read_id(reader *from, const char *key) {
    const json_t *value = id_setting(from, key);
    return id_of(from, key, json_is_array(value) ? json_array_get(value, 0) : value);
}

static void read_end_tokens(reader *from, ls_generation_config *out) {
    const char *key = "eos_token_id";
    const json_t *value = id_setting(from, key);
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (count > LS_MAX_END_TOKENS)
        refuse(from, key, "a list of at most 16 ids");
    for (size_t i = 0; i < count && from->status == LS_OK; i++) {
        int32_t id = id_of(from, key, json_is_array(value) ? json_array_get(value, i) : value);
        if (id >= 0)
            out->eos[out->eos_count++] = id;
    }
}

ls_status ls_generation_config_read(ls_generation_config *out, const char *folder, json_t *config,
                                    size_t vocabulary, bool has_own_file) {
    reader from = {folder, "generation_config.json", .config = config, .vocabulary = vocabulary};
    *out = (ls_generation_config){0};
    if (has_own_file)
        LS_TRY(ls_json_load(&out->settings, folder, from.file, JSON_OBJECT, false));
    if (!out->settings) {
        out->settings = json_incref(config);
        from.file = "config.json";
    }
    from.settings = out->settings;
    out->bos = read_id(&from, "bos_token_id");
    out->pad = read_id(&from, "pad_token_id");
    out->decoder_start = read_id(&from, "decoder_start_token_id");
    if (out->decoder_start < 0)
        out->decoder_start = out->bos;
    out->forced_bos = read_id(&from, "forced_bos_token_id");
    read_end_tokens(&from, out);
    return from.status;
}

bool ls_is_end_token(const ls_generation_config *config, int32_t id) {
    for (size_t i = 0; i < config->eos_count; i++)
        if (config->eos[i] == id)
            return true;
    return false;
}
