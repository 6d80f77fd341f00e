#include "models/sentence.h"

#include "core/files.h"
#include "formats/inner_path.h"

#include <stdio.h>

static const struct {
    const char *name, *flag;
} pooling_names[LS_MAX_POOLINGS] = {
    [LS_POOL_FIRST] = {"cls", "pooling_mode_cls_token"},
    [LS_POOL_MAX] = {"max", "pooling_mode_max_tokens"},
    [LS_POOL_MEAN] = {"mean", "pooling_mode_mean_tokens"},
    [LS_POOL_MEAN_SQRT_LENGTH] = {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    [LS_POOL_WEIGHTED_MEAN] = {"weightedmean", "pooling_mode_weightedmean_tokens"},
    [LS_POOL_LAST] = {"lasttoken", "pooling_mode_lasttoken"},
};

static const char *text_at(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

/* Modules and activations are named by Python paths, which have moved between releases. */
static bool names_class(const char *path, const char *package, const char *name) {
    const char *dot = strrchr(path, '.');
    return dot && strncmp(path, package, strlen(package)) == 0 && strcmp(dot + 1, name) == 0;
}

static ls_status add_named_pooling(ls_poolings *poolings, const json_t *name, const char *folder) {
    for (size_t mode = 0; mode < LS_MAX_POOLINGS && poolings->count < LS_MAX_POOLINGS; mode++) {
        if (json_is_string(name) && strcmp(json_string_value(name), pooling_names[mode].name) == 0) {
            poolings->modes[poolings->count++] = (ls_pooling)mode;
            return LS_OK;
        }
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "%s/config.json: pooling_mode \"%s\" is not supported", folder,
                   json_is_string(name) ? json_string_value(name) : "?");
}

static ls_status add_pooling(ls_sentence *sentence, ls_builder *b, ls_value hidden) {
    ls_poolings poolings = {0};
    const json_t *named = json_object_get(b->config, "pooling_mode");
    if (json_is_string(named))
        LS_TRY(add_named_pooling(&poolings, named, b->folder));
    for (size_t i = 0; i < json_array_size(named); i++)
        LS_TRY(add_named_pooling(&poolings, json_array_get(named, i), b->folder));
    for (size_t mode = 0, by_name = poolings.count; mode < LS_MAX_POOLINGS && !by_name; mode++)
        if (json_is_true(json_object_get(b->config, pooling_names[mode].flag)))
            poolings.modes[poolings.count++] = (ls_pooling)mode;
    if (poolings.count == 0)
        poolings = (ls_poolings){1, {LS_POOL_MEAN}};

    sentence->pool_prompt = !json_is_false(json_object_get(b->config, "include_prompt"));
    if (sentence->pool_prompt && poolings.count == 1 && poolings.modes[0] == LS_POOL_FIRST) {
        sentence->embedding = ls_first_row(b->graph, hidden); /* so that most of the last layer is dropped */
    } else {
        ls_value start = sentence->pool_prompt ? 0 : ls_batch_input(b->graph, LS_INPUT_POOLING_START);
        sentence->embedding = ls_pool_tokens(b->graph, hidden, start, poolings);
    }
    return b->graph->status;
}

static ls_status add_dense(ls_sentence *sentence, ls_builder *b) {
    const char *activation = text_at(b->config, "activation_function", "torch.nn.Tanh");
    bool squashes = names_class(activation, "torch.", "Tanh");
    if (!squashes && !names_class(activation, "torch.", "Identity"))
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "activation_function %s is not supported", activation);
    if (json_is_true(json_object_get(b->config, "use_residual")))
        ls_config_refuse(b, LS_ERR_UNSUPPORTED, "use_residual is not supported");
    LS_TRY(b->graph->status);

    ls_dense_module *dense = &sentence->dense[sentence->dense_count++];
    LS_TRY(ls_safetensors_open(&dense->tensors, b->folder));
    dense->first = b->graph->parameter_count;
    dense->place = json_array_size(sentence->modules);
    ls_value y = ls_block_linear(b, sentence->embedding, "", "linear",
                                 ls_config_size(b, "out_features", 1, LS_MAX_WIDTH),
                                 !json_is_false(json_object_get(b->config, "bias")));
    dense->end = b->graph->parameter_count;
    sentence->embedding = squashes ? ls_activate(b->graph, y, LS_TANH) : y;
    return b->graph->status;
}

static ls_status note_module(ls_sentence *sentence, const char *type, json_t *config) {
    json_t *module = json_pack("{s:s, s:O*}", "type", type, "config", config);
    return json_array_append_new(sentence->modules, module) == 0 ? LS_OK : ls_fail_nomem();
}

/* The modules must be the transformer, in the folder itself; then pooling; then any of the others. */
static ls_status add_module(ls_sentence *sentence, const ls_builder *b, ls_value hidden, const json_t *module,
                            size_t index) {
    const char *type = text_at(module, "type", "?"), *path = text_at(module, "path", "");
    const char *package = "sentence_transformers.";
    if (index == 0 && names_class(type, package, "Transformer") && !*path)
        return note_module(sentence, type, NULL);
    if (index > 1 && names_class(type, package, "Normalize")) {
        sentence->embedding = ls_unit_length(b->graph, sentence->embedding);
        LS_TRY(b->graph->status);
        return note_module(sentence, type, NULL);
    }
    if (index == 0 || !names_class(type, package, index == 1 ? "Pooling" : "Dense") ||
        !ls_is_inner_path((ls_text){path, strlen(path)}))
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "%s/modules.json: module %zu, %s in \"%s\", is not supported there", b->folder, index,
                       type, path);

    ls_path folder;
    json_t *config;
    LS_TRY(ls_path_format(&folder, "%s/%s", b->folder, path));
    LS_TRY(ls_json_load(&config, folder.text, "config.json", JSON_OBJECT, true));
    ls_builder own = {.graph = b->graph, .config = config, .folder = folder.text};
    if (strcmp(text_at(config, "module_input_name", "sentence_embedding"), "sentence_embedding") != 0)
        ls_config_refuse(&own, LS_ERR_UNSUPPORTED,
                         "only sentence_embedding is supported as module_input_name");
    ls_status status = index == 1 ? add_pooling(sentence, &own, hidden) : add_dense(sentence, &own);
    if (status == LS_OK)
        status = note_module(sentence, type, config);
    json_decref(config);
    return status;
}

static size_t positive_at(const json_t *object, const char *key, size_t fallback) {
    double number = json_number_value(json_object_get(object, key));
    return number >= 1 ? (size_t)LS_MIN(number, (double)INT32_MAX) : fallback;
}

static ls_status read_settings(ls_sentence *sentence, const char *folder) {
    json_t *config;
    LS_TRY(ls_json_load(&config, folder, "sentence_bert_config.json", JSON_OBJECT, false));
    sentence->max_length = positive_at(config, "max_seq_length", 0);
    sentence->lower_case = json_is_true(json_object_get(config, "do_lower_case"));
    bool chats = json_object_get(json_object_get(config, "modality_config"), "message") != NULL;
    json_decref(config);
    if (chats)
        return ls_fail(
            LS_ERR_UNSUPPORTED,
            "%s/sentence_bert_config.json: modality_config has \"message\", which puts each text in a chat "
            "template; that is not supported",
            folder);
    LS_TRY(
        ls_json_load(&sentence->settings, folder, "config_sentence_transformers.json", JSON_OBJECT, false));
    sentence->kept_width = positive_at(sentence->settings, "truncate_dim", SIZE_MAX);
    return LS_OK;
}

ls_status ls_sentence_build(ls_sentence *sentence, ls_builder *b, const ls_encoder *encoder) {
    *sentence = (ls_sentence){.modules = json_array()};
    if (!sentence->modules)
        return ls_fail_nomem();
    LS_TRY(read_settings(sentence, b->folder));
    json_t *modules;
    LS_TRY(ls_json_load(&modules, b->folder, "modules.json", JSON_ARRAY, false));
    size_t count = json_array_size(modules);
    ls_status status = LS_OK;
    if (count > LS_MAX_MODULES)
        status =
            ls_fail(LS_ERR_UNSUPPORTED, "%s/modules.json has over %d modules", b->folder, LS_MAX_MODULES);
    for (size_t i = 0; i < count && status == LS_OK; i++)
        status = add_module(sentence, b, encoder->hidden, json_array_get(modules, i), i);
    json_decref(modules);
    LS_TRY(status);
    if (count < 2) {
        ls_pooling usual = encoder->causal ? LS_POOL_LAST : LS_POOL_MEAN;
        sentence->pool_prompt = true;
        sentence->embedding = ls_pool_tokens(b->graph, encoder->hidden, 0, (ls_poolings){1, {usual}});
    }
    return b->graph->status;
}

void ls_sentence_release(ls_sentence *sentence) {
    json_decref(sentence->settings);
    json_decref(sentence->modules);
    for (size_t i = 0; i < sentence->dense_count; i++)
        ls_safetensors_close(sentence->dense[i].tensors);
    *sentence = (ls_sentence){0};
}

ls_status ls_sentence_prompt(const ls_sentence *sentence, const char *name, const char **prompt) {
    json_t *prompts = json_object_get(sentence->settings, "prompts");
    if (!name)
        name = text_at(sentence->settings, "default_prompt_name", NULL);
    *prompt = name ? text_at(prompts, name, "") : "";
    /* In sentence-transformers every model has these two, empty unless it sets them. */
    if (!name || json_object_get(prompts, name) || strcmp(name, "query") == 0 ||
        strcmp(name, "document") == 0)
        return LS_OK;

    char names[256] = "";
    size_t used = 0;
    for (void *at = json_object_iter(prompts); at && used < sizeof names;
         at = json_object_iter_next(prompts, at))
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "",
                                 json_object_iter_key(at));
    return ls_fail(LS_ERR_NOT_FOUND, "the model has no prompt called \"%s\"; it has %s", name,
                   used ? names : "none");
}
