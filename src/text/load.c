#include "text/pipeline.h"

#include "core/files.h"
#include "core/memory.h"
#include "text/fields.h"
#include "text/settings.h"
#include "text/vocabulary_files.h"

static bool is_set(const json_t *flags, const char *name) {
    return json_is_true(json_object_get(flags, name));
}

static ls_status add_token(ls_tokenizer *tokenizer, ls_added_token token, bool normalized,
                           ls_normalized *scratch) {
    if (token.content.size > LS_MAX_TOKEN_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "added token %d is longer than the limit of %d bytes", token.id,
                       LS_MAX_TOKEN_BYTES);
    tokenizer->id_limit = LS_MAX(tokenizer->id_limit, (size_t)token.id + 1);
    if (!normalized)
        return ls_added_tokens_add(&tokenizer->raw_tokens, token);
    scratch->size = 0;
    LS_TRY(ls_normalize(&tokenizer->normalizer, token.content, scratch));
    /* The reference would find it between any two characters, and split every word there. */
    if (scratch->size == 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "added token %d is empty once it is normalized", token.id);
    token.content = (ls_text){scratch->data, scratch->size};
    return ls_added_tokens_add(&tokenizer->normalized_tokens, token);
}

/* Tokens that the vocabulary lacks are numbered from its size. Each token's id is noted in its flags. */
static ls_status add_tokens(ls_tokenizer *tokenizer, const ls_tokenizer_settings *settings,
                            ls_normalized *scratch) {
    int32_t next_id = (int32_t)tokenizer->vocabulary.distinct_count;
    ls_text content;
    json_t *flags;
    json_object_keylen_foreach(settings->added_tokens, content.data, content.size, flags) {
        int32_t id = ls_vocabulary_find(&tokenizer->vocabulary, content);
        ls_added_token token = {
            .content = content,
            .id = id == LS_NO_TOKEN ? next_id++ : id,
            .single_word = is_set(flags, "single_word"),
            .lstrip = is_set(flags, "lstrip"),
            .rstrip = is_set(flags, "rstrip"),
            .ignored = settings->splits_special_tokens && is_set(flags, "special"),
        };
        LS_TRY(add_token(tokenizer, token, is_set(flags, "normalized"), scratch));
        if (json_object_set_new(flags, "id", json_integer(token.id)) != 0)
            return ls_fail_nomem();
    }
    ls_added_tokens_index(&tokenizer->raw_tokens);
    ls_added_tokens_index(&tokenizer->normalized_tokens);
    return LS_OK;
}

static ls_status find_named_token(const ls_tokenizer_settings *settings, const char *name, int32_t *id) {
    ls_text content = ls_json_text(ls_field(settings->named_tokens, name));
    const json_t *flags = json_object_getn(settings->added_tokens, content.data, content.size);
    return ls_json_token_id(ls_field(flags, "id"), id) ? LS_OK : ls_fail(LS_ERR_FORMAT, "%s is empty", name);
}

static ls_status build_template(ls_template *single, const ls_tokenizer_settings *settings,
                                const json_t *file) {
    if (!settings->bert_stages)
        return ls_template_init(single, ls_field(file, "post_processor"));
    *single = (ls_template){.count = 2, .text_at = 1};
    LS_TRY(find_named_token(settings, "cls_token", &single->ids[0]));
    return find_named_token(settings, "sep_token", &single->ids[1]);
}

static ls_status build_stages(ls_tokenizer *tokenizer, const ls_tokenizer_settings *settings,
                              const json_t *file, bool lowers_first) {
    const json_t *stages = settings->bert_stages ? settings->bert_stages : file;
    LS_TRY(ls_vocabulary_index(&tokenizer->vocabulary));
    tokenizer->id_limit = tokenizer->vocabulary.id_limit;
    tokenizer->max_length = settings->max_length;
    tokenizer->cuts_left = settings->cuts_left;
    LS_TRY(ls_normalizer_init(&tokenizer->normalizer, ls_field(stages, "normalizer"), lowers_first));
    LS_TRY(ls_pre_tokenizer_init(&tokenizer->pre_tokenizer, ls_field(stages, "pre_tokenizer")));
    LS_TRY(ls_wordpiece_init(&tokenizer->model, ls_field(stages, "model"), &tokenizer->vocabulary));

    ls_normalized scratch = {0};
    ls_status status = add_tokens(tokenizer, settings, &scratch);
    ls_normalized_release(&scratch);
    LS_TRY(status);

    LS_TRY(build_template(&tokenizer->single, settings, file));
    for (size_t i = 0; i < tokenizer->single.count; i++)
        tokenizer->id_limit = LS_MAX(tokenizer->id_limit, (size_t)tokenizer->single.ids[i] + 1);
    return LS_OK;
}

/* *file stays NULL if the vocabulary is vocab.txt. */
static ls_status read_vocabulary(ls_vocabulary *vocabulary, const char *folder, json_t **file) {
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s/tokenizer.json", folder));
    if (ls_is_file(path.text)) {
        LS_TRY(ls_read_tokenizer_json(folder, vocabulary, file));
        return ls_in_file(ls_wordpiece_check_type(ls_field(*file, "model")), folder, "tokenizer.json");
    }
    LS_TRY(ls_path_format(&path, "%s/vocab.txt", folder));
    if (ls_is_file(path.text))
        return ls_read_vocab_txt(folder, vocabulary);
    return ls_fail(LS_ERR_NOT_FOUND, "%s %s", folder,
                   ls_is_folder(folder) ? "has neither tokenizer.json nor vocab.txt" : "is not a folder");
}

ls_status ls_tokenizer_open(ls_tokenizer **out, const char *folder, bool lowers_first) {
    ls_tokenizer *tokenizer = ls_alloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return ls_fail_nomem();
    json_t *file = NULL;
    ls_tokenizer_settings settings = {0};
    ls_status status = read_vocabulary(&tokenizer->vocabulary, folder, &file);
    if (status == LS_OK)
        status = ls_tokenizer_settings_read(&settings, folder, file);
    if (status == LS_OK)
        status = ls_in_file(build_stages(tokenizer, &settings, file, lowers_first), folder,
                            file ? "tokenizer.json" : "vocab.txt");
    ls_tokenizer_settings_release(&settings);
    json_decref(file);
    if (status == LS_OK)
        *out = tokenizer;
    else
        ls_tokenizer_free(tokenizer);
    return status;
}

ls_status ls_tokenizer_load(ls_tokenizer **out, const char *folder) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(folder);
    return ls_tokenizer_open(out, folder, false);
}

void ls_tokenizer_free(ls_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    ls_added_tokens_release(&tokenizer->raw_tokens);
    ls_added_tokens_release(&tokenizer->normalized_tokens);
    ls_vocabulary_release(&tokenizer->vocabulary);
    ls_free(tokenizer);
}

size_t ls_tokenizer_special_count(const ls_tokenizer *tokenizer) {
    return tokenizer->single.count;
}

size_t ls_tokenizer_id_limit(const ls_tokenizer *tokenizer) {
    return tokenizer->id_limit;
}

size_t ls_tokenizer_max_length(const ls_tokenizer *tokenizer) {
    return tokenizer->max_length;
}
