#include "text/settings.h"

#include "core/memory.h"
#include "formats/json.h"
#include "text/fields.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONFIG "tokenizer_config.json"

/* An absent file is NULL, which reads as an empty object. */
typedef struct sources {
    const char *folder;
    const json_t *file;
    json_t *config, *special_map, *added_ids;
} sources;

static ls_status read_sources(sources *from) {
    if (ls_field(from->config, "added_tokens_decoder"))
        return LS_OK;
    LS_TRY(ls_json_load(&from->special_map, from->folder, "special_tokens_map.json", JSON_OBJECT, false));
    return ls_json_load(&from->added_ids, from->folder, "added_tokens.json", JSON_OBJECT, false);
}

static ls_status find_class(ls_tokenizer_settings *settings, const json_t *model_config,
                            const char *vocabulary_file) {
    const json_t *naming = ls_field(settings->config, "tokenizer_class") ? settings->config : model_config;
    const char *name = json_string_value(ls_field(naming, "tokenizer_class"));
    const char *model_type = json_string_value(ls_field(model_config, "model_type"));
    bool is_described = strcmp(vocabulary_file, "tokenizer.json") == 0;
    if (!name && !model_type && !is_described)
        model_type = strcmp(vocabulary_file, "vocab.txt") == 0 ? "bert" : "gpt2";
    const ls_tokenizer_class *kind = settings->kind = ls_tokenizer_class_find(name, model_type);
    if (is_described ||
        (kind && kind->vocabulary_file && strcmp(kind->vocabulary_file, vocabulary_file) == 0))
        return LS_OK;
    return ls_fail(LS_ERR_UNSUPPORTED, "%s: the %s %.80s is not supported without a tokenizer.json",
                   settings->folder, name ? "tokenizer class" : "model type", name ? name : model_type);
}

ls_status ls_tokenizer_settings_open(ls_tokenizer_settings *settings, const char *folder,
                                     const char *vocabulary_file) {
    *settings = (ls_tokenizer_settings){.folder = folder, .max_length = SIZE_MAX};
    json_t *model_config;
    LS_TRY(ls_json_load(&settings->config, folder, CONFIG, JSON_OBJECT, false));
    LS_TRY(ls_json_load(&model_config, folder, "config.json", JSON_OBJECT, false));
    ls_status status = find_class(settings, model_config, vocabulary_file);
    json_decref(model_config);
    return status;
}

static ls_status read_options(ls_tokenizer_settings *settings, const sources *from) {
    const char *direction = json_string_value(ls_field(ls_field(from->file, "truncation"), "direction"));
    const char *file_side = direction && strcmp(direction, "Left") == 0 ? "left" : "right";
    ls_text side = {file_side, strlen(file_side)};
    LS_TRY(ls_field_text(from->config, "truncation_side", &side));
    settings->cuts_left = strcmp(side.data, "left") == 0;
    if (!settings->cuts_left && strcmp(side.data, "right") != 0)
        return ls_fail(LS_ERR_FORMAT, "truncation_side must be \"left\" or \"right\"");
    LS_TRY(ls_field_flag(from->config, "split_special_tokens", &settings->splits_special_tokens));
    const char *length_name =
        json_object_get(from->config, "model_max_length") ? "model_max_length" : "max_len";
    return ls_field_size(from->config, length_name, &settings->max_length);
}

static ls_status describe_stages(ls_tokenizer_settings *settings, const sources *from) {
    settings->stages.json = json_object();
    LS_TRY(settings->kind->describe(&settings->stages,
                                    &(ls_class_sources){from->config, from->file, settings->named_tokens}));
    return settings->stages.json ? LS_OK : ls_fail_nomem();
}

/* A token is a string, or an object with its content and flags. */
static json_t *content_of(json_t *token) {
    return json_is_string(token) ? token : ls_field(token, "content");
}

/* Adds `token` to `tokens`; one that is there already keeps its place, and its flags unless `replace`. */
static ls_status put_token(json_t *tokens, json_t *token, bool special, bool replace) {
    ls_text content = ls_json_text(content_of(token));
    if (!content.data)
        return ls_fail(LS_ERR_FORMAT, "an added or special token has no content");
    if (content.size == 0 || (!replace && json_object_getn(tokens, content.data, content.size)))
        return LS_OK;
    bool single_word = false, lstrip = false, rstrip = false;
    if (!special)
        LS_TRY(ls_field_flag(token, "special", &special));
    bool normalized = !special;
    LS_TRY(ls_field_flag(token, "normalized", &normalized));
    LS_TRY(ls_field_flag(token, "single_word", &single_word));
    LS_TRY(ls_field_flag(token, "lstrip", &lstrip));
    LS_TRY(ls_field_flag(token, "rstrip", &rstrip));
    json_t *flags = json_pack("{sb sb sb sb sb}", "special", special, "normalized", normalized, "single_word",
                              single_word, "lstrip", lstrip, "rstrip", rstrip);
    return json_object_setn_new(tokens, content.data, content.size, flags) == 0 ? LS_OK : ls_fail_nomem();
}

/* Adds a token, or every token of a list or of an object of names, as special. */
static ls_status put_special(json_t *tokens, json_t *value) {
    if (!value)
        return LS_OK;
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            LS_TRY(put_token(tokens, json_array_get(value, i), true, false));
        return LS_OK;
    }
    if (!json_is_object(value) || content_of(value))
        return put_token(tokens, value, true, false);
    const char *name;
    json_t *token;
    json_object_foreach(value, name, token) {
        LS_TRY(put_token(tokens, token, true, false));
    }
    return LS_OK;
}

static ls_status put_named(json_t *special, ls_tokenizer_settings *settings, const sources *from) {
    json_t *named = settings->named_tokens;
    for (size_t i = 0; i < LS_NAMED_TOKENS; i++) {
        const char *name = ls_token_names[i];
        bool in_map = ls_field(from->special_map, name) != NULL;
        json_t *token = ls_field(in_map ? from->special_map : from->config, name);
        if (!token)
            token = ls_field(named, name);
        if (!token)
            continue;
        LS_TRY(ls_in_file(put_token(special, token, true, false), from->folder,
                          in_map ? "special_tokens_map.json" : CONFIG));
        json_t *flags = json_is_string(token) ? ls_field(special, json_string_value(token)) : NULL;
        bool takes_space =
            flags && settings->kind && settings->kind->mask_takes_space && strcmp(name, "mask_token") == 0;
        if ((takes_space && json_object_set_new(flags, "lstrip", json_true()) != 0) ||
            json_object_set(named, name, content_of(token)) != 0)
            return ls_fail_nomem();
    }
    return LS_OK;
}

/* Adds the special tokens without a standard name: others such as image_token, then the lists. */
static ls_status put_extra(json_t *special, json_t *config, json_t *list) {
    const char *name;
    json_t *value;
    json_object_foreach(config, name, value) {
        const char *suffix = strrchr(name, '_');
        bool standard = false;
        for (size_t i = 0; i < LS_NAMED_TOKENS; i++)
            standard |= strcmp(name, ls_token_names[i]) == 0;
        if (suffix && strcmp(suffix, "_token") == 0 && json_is_string(value) && !standard)
            LS_TRY(put_special(special, value));
    }
    LS_TRY(put_special(special, ls_field(config, "extra_special_tokens")));
    return put_special(special, list);
}

static ls_status collect_special(json_t *special, ls_tokenizer_settings *settings, const sources *from) {
    for (size_t i = 0; settings->kind && i < LS_NAMED_TOKENS; i++) {
        const char *content = settings->kind->default_tokens[i];
        if (content &&
            json_object_set_new(settings->named_tokens, ls_token_names[i], json_string(content)) != 0)
            return ls_fail_nomem();
    }
    LS_TRY(put_named(special, settings, from));
    json_t *list = ls_field(from->config, "additional_special_tokens");
    return ls_in_file(put_extra(special, from->config, list), from->folder, CONFIG);
}

typedef struct numbered_token {
    int32_t id;
    json_t *token;
} numbered_token;

static int compare_ids(const void *left, const void *right) {
    const numbered_token *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* `by_id` is an object like added_tokens_decoder. Its ids give only the order, as in transformers. */
static ls_status put_in_id_order(json_t *tokens, json_t *by_id) {
    numbered_token *list = ls_alloc(json_object_size(by_id), sizeof *list);
    if (!list)
        return ls_fail_nomem();
    ls_status status = LS_OK;
    size_t count = 0;
    const char *key;
    json_t *token;
    json_object_foreach(by_id, key, token) {
        char *end;
        long id = strtol(key, &end, 10);
        if (end == key || *end || id < 0 || id >= INT32_MAX)
            status = ls_fail(LS_ERR_FORMAT, "\"%.80s\" is not a valid id for an added token", key);
        else
            list[count++] = (numbered_token){(int32_t)id, token};
    }
    qsort(list, count, sizeof *list, compare_ids);
    for (size_t i = 0; i < count && status == LS_OK; i++)
        status = put_token(tokens, list[i].token, false, true);
    ls_free(list);
    return status;
}

/* Takes over `token`. */
static ls_status set_by_id(json_t *by_id, const json_t *number, json_t *token) {
    int32_t id;
    if (!ls_json_token_id(number, &id)) {
        json_decref(token);
        return ls_fail(LS_ERR_FORMAT, "an added token has no valid id");
    }
    char key[16];
    snprintf(key, sizeof key, "%d", id);
    return json_object_set_new(by_id, key, token) == 0 ? LS_OK : ls_fail_nomem();
}

/* Before added_tokens_decoder, the tokens were in added_tokens.json and tokenizer.json, which wins. */
static ls_status put_legacy(json_t *tokens, json_t *by_id, const json_t *special, const sources *from) {
    const char *content;
    json_t *number;
    json_object_foreach(from->added_ids, content, number) {
        json_t *token =
            json_pack("{ss sb}", "content", content, "special", ls_field(special, content) != NULL);
        LS_TRY(ls_in_file(set_by_id(by_id, number, token), from->folder, "added_tokens.json"));
    }
    const json_t *listed = ls_field(from->file, "added_tokens");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *token = json_array_get(listed, i);
        LS_TRY(ls_in_file(set_by_id(by_id, ls_field(token, "id"), json_incref(token)), from->folder,
                          "tokenizer.json"));
    }
    return ls_in_file(put_in_id_order(tokens, by_id), from->folder, "tokenizer.json");
}

static ls_status put_listed(json_t *tokens, const json_t *listed) {
    if (listed && !json_is_array(listed))
        return ls_fail(LS_ERR_FORMAT, "added_tokens must be a list");
    for (size_t i = 0; i < json_array_size(listed); i++)
        LS_TRY(put_token(tokens, json_array_get(listed, i), false, true));
    return LS_OK;
}

/* `special` and `by_id` are empty objects to work in. */
static ls_status collect_tokens(ls_tokenizer_settings *settings, const sources *from, json_t *special,
                                json_t *by_id) {
    json_t *tokens = settings->added_tokens;
    LS_TRY(collect_special(special, settings, from));
    if (!settings->kind)
        LS_TRY(ls_in_file(put_listed(tokens, ls_field(from->file, "added_tokens")), from->folder,
                          "tokenizer.json"));
    settings->listed_count = json_object_size(tokens);
    json_t *decoder = ls_field(from->config, "added_tokens_decoder");
    if (decoder && !json_is_object(decoder))
        return ls_fail(LS_ERR_FORMAT, "%s/" CONFIG ": added_tokens_decoder must be an object", from->folder);
    if (decoder)
        LS_TRY(ls_in_file(put_in_id_order(tokens, decoder), from->folder, CONFIG));
    else
        LS_TRY(put_legacy(tokens, by_id, special, from));

    /* transformers reads the map's list too late for it to make tokens of added_tokens.json special. */
    bool has_list = ls_field(from->config, "additional_special_tokens") ||
                    json_is_array(ls_field(from->config, "extra_special_tokens"));
    json_t *list = has_list ? NULL : ls_field(from->special_map, "additional_special_tokens");
    LS_TRY(ls_in_file(put_extra(special, from->special_map, list), from->folder, "special_tokens_map.json"));
    /* json_object_update_missing() would not report a failure. */
    const char *content;
    size_t size;
    json_t *flags;
    json_object_keylen_foreach(special, content, size, flags) {
        if (!json_object_getn(tokens, content, size) && json_object_setn(tokens, content, size, flags) != 0)
            return ls_fail_nomem();
    }
    return LS_OK;
}

static ls_status mark_named_special(ls_tokenizer_settings *settings) {
    for (size_t i = 0; i < LS_NAMED_TOKENS; i++) {
        json_t *flags = ls_named_token_flags(settings, ls_token_names[i]);
        if (flags && json_object_set_new(flags, "special", json_true()) != 0)
            return ls_fail_nomem();
    }
    return LS_OK;
}

static ls_status read_settings(ls_tokenizer_settings *settings, sources *from) {
    LS_TRY(read_sources(from));
    LS_TRY(ls_in_file(read_options(settings, from), from->folder, CONFIG));

    settings->added_tokens = json_object();
    settings->named_tokens = json_object();
    json_t *special = json_object(), *by_id = json_object();
    ls_status status = settings->added_tokens && settings->named_tokens && special && by_id
                           ? collect_tokens(settings, from, special, by_id)
                           : ls_fail_nomem();
    json_decref(special);
    json_decref(by_id);
    LS_TRY(status);
    if (!settings->kind)
        return LS_OK;
    LS_TRY(mark_named_special(settings));
    return ls_in_file(describe_stages(settings, from), from->folder, CONFIG);
}

ls_status ls_tokenizer_settings_read(ls_tokenizer_settings *settings, const json_t *file) {
    sources from = {.folder = settings->folder, .file = file, .config = settings->config};
    if (ls_tokenizer_class_is_misnamed(settings->kind, file))
        settings->kind = NULL;
    ls_status status = read_settings(settings, &from);
    json_decref(from.special_map);
    json_decref(from.added_ids);
    return status;
}

void ls_tokenizer_settings_release(ls_tokenizer_settings *settings) {
    json_decref(settings->config);
    json_decref(settings->stages.json);
    json_decref(settings->added_tokens);
    json_decref(settings->named_tokens);
}

json_t *ls_named_token_flags(const ls_tokenizer_settings *settings, const char *name) {
    ls_text content = ls_json_text(ls_field(settings->named_tokens, name));
    return json_object_getn(settings->added_tokens, content.data, content.size);
}
