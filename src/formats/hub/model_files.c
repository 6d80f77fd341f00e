#include "formats/hub/model_files.h"

#include "formats/inner_path.h"
#include "formats/safetensors_index.h"

#include <string.h>

enum {
    MAX_MODULES = 64
};

static ls_status find(const ls_model_files *files, const char *file, bool wanted, bool *exists) {
    ls_cached cached = ls_cache_look_up(files->cache, file);
    *exists = cached == LS_CACHED_PRESENT;
    return cached == LS_CACHED_UNKNOWN ? files->supply(files->user, file, wanted, exists) : LS_OK;
}

static ls_status gather_optional(const ls_model_files *files, const char *file) {
    bool exists;
    return find(files, file, true, &exists);
}

static ls_status gather_essential(const ls_model_files *files, const char *file) {
    bool exists;
    LS_TRY(find(files, file, true, &exists));
    return exists ? LS_OK : ls_fail(LS_ERR_NOT_FOUND, "%s has no %s", files->model, file);
}

static ls_status gather_tokenizer(const ls_model_files *files) {
    bool exists;
    LS_TRY(find(files, "tokenizer.json", true, &exists));
    if (!exists)
        LS_TRY(find(files, "vocab.txt", true, &exists));
    if (!exists) {
        LS_TRY(find(files, "vocab.json", true, &exists));
        if (!exists)
            return ls_fail(LS_ERR_NOT_FOUND, "%s has no tokenizer.json, vocab.txt or vocab.json",
                           files->model);
        LS_TRY(gather_essential(files, "merges.txt"));
    }
    LS_TRY(gather_optional(files, "tokenizer_config.json"));
    LS_TRY(gather_optional(files, "special_tokens_map.json"));
    return gather_optional(files, "added_tokens.json");
}

/* `prefix` is a module's folder and a slash, or empty. */
static ls_status refuse_without_weights(const ls_model_files *files, const char *prefix) {
    for (int sharded = 0; sharded < 2; sharded++) {
        ls_path pickle;
        bool exists;
        LS_TRY(ls_path_format(&pickle, "%s" LS_PICKLE_FILE "%s", prefix, sharded ? ".index.json" : ""));
        LS_TRY(find(files, pickle.text, false, &exists));
        if (exists)
            return ls_fail(LS_ERR_UNSUPPORTED, "%s%s%s " LS_PICKLE_ADVICE, files->model, *prefix ? "/" : "",
                           prefix);
    }
    return ls_fail(LS_ERR_NOT_FOUND, "%s has no %s" LS_WEIGHTS_FILE, files->model, prefix);
}

static ls_status gather_weights(const ls_model_files *files, const char *snapshot) {
    bool exists;
    LS_TRY(find(files, LS_WEIGHTS_FILE, true, &exists));
    if (exists)
        return LS_OK;
    LS_TRY(find(files, LS_INDEX_FILE, true, &exists));
    if (!exists)
        return refuse_without_weights(files, "");
    ls_shard_index index;
    ls_status status = ls_shard_index_load(&index, snapshot);
    for (size_t i = 0; status == LS_OK && i < index.shard_count; i++)
        status = gather_essential(files, index.shards[i]);
    ls_shard_index_release(&index);
    return status;
}

static bool is_dense(const json_t *module) {
    const char *type = json_string_value(json_object_get(module, "type"));
    const char *class_name = type ? strrchr(type, '.') : NULL;
    return class_name && strcmp(class_name, ".Dense") == 0;
}

static ls_status gather_module(const ls_model_files *files, const json_t *module) {
    const json_t *value = json_object_get(module, "path");
    ls_text folder = {json_string_value(value), json_string_length(value)};
    if (folder.size == 0)
        return LS_OK;
    if (!ls_is_inner_path(folder))
        return ls_fail(LS_ERR_FORMAT,
                       "the modules.json of %s has a path that is not inside the model's folder",
                       files->model);
    ls_path prefix, file;
    LS_TRY(ls_path_format(&prefix, "%s/", folder.data));
    LS_TRY(ls_path_format(&file, "%s" LS_CONFIG_FILE, prefix.text));
    LS_TRY(gather_optional(files, file.text));
    if (files->tokenizer_only || !is_dense(module))
        return LS_OK;
    bool exists;
    LS_TRY(ls_path_format(&file, "%s" LS_WEIGHTS_FILE, prefix.text));
    LS_TRY(find(files, file.text, true, &exists));
    return exists ? LS_OK : refuse_without_weights(files, prefix.text);
}

static ls_status gather_sentence_files(const ls_model_files *files, const char *snapshot) {
    bool exists;
    LS_TRY(find(files, "modules.json", true, &exists));
    if (!exists)
        return LS_OK;
    LS_TRY(gather_optional(files, "sentence_bert_config.json"));
    LS_TRY(gather_optional(files, "config_sentence_transformers.json"));
    json_t *modules;
    LS_TRY(ls_json_load(&modules, snapshot, "modules.json", JSON_ARRAY, true));
    ls_status status = LS_OK;
    if (json_array_size(modules) > MAX_MODULES)
        status = ls_fail(LS_ERR_UNSUPPORTED, "the modules.json of %s lists more than %d modules",
                         files->model, MAX_MODULES);
    for (size_t i = 0; status == LS_OK && i < json_array_size(modules); i++)
        status = gather_module(files, json_array_get(modules, i));
    json_decref(modules);
    return status;
}

static bool generates_text(const json_t *config) {
    const char *class = json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    return class &&
           (strstr(class, "LMHead") || strstr(class, "CausalLM") || strstr(class, "ConditionalGeneration"));
}

/* What turns a user's input into the model's, and its output into text. */
static ls_status gather_processing(const ls_model_files *files, const char *snapshot, const json_t *config) {
    if (json_object_get(config, "num_channels") && !files->tokenizer_only)
        return gather_essential(files, "preprocessor_config.json");
    LS_TRY(gather_tokenizer(files));
    if (generates_text(config) && !files->tokenizer_only) {
        LS_TRY(gather_optional(files, "generation_config.json"));
        LS_TRY(gather_optional(files, "chat_template.jinja"));
    }
    return gather_sentence_files(files, snapshot);
}

/* The weights come last, so that a model that cannot be used is refused before the long wait. */
ls_status ls_model_files_gather(const ls_model_files *files) {
    ls_path snapshot;
    LS_TRY(ls_cache_snapshot(files->cache, &snapshot));
    LS_TRY(gather_essential(files, LS_CONFIG_FILE));
    json_t *config;
    LS_TRY(ls_json_load(&config, snapshot.text, LS_CONFIG_FILE, JSON_OBJECT, true));
    ls_status status = gather_processing(files, snapshot.text, config);
    json_decref(config);
    LS_TRY(status);
    return files->tokenizer_only ? LS_OK : gather_weights(files, snapshot.text);
}
