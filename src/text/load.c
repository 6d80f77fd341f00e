#include "text/pipeline.h"

#include "core/files.h"
#include "core/float_env.h"
#include "core/memory.h"
#include "text/fields.h"
#include "text/settings.h"

#include <string.h>

static bool is_set(const json_t *flags, const char *name) {
    return json_is_true(json_object_get(flags, name));
}

static ls_status add_token(ls_tokenizer *tokenizer, ls_added_token token, const json_t *flags,
                           ls_normalized *scratch) {
    if (token.content.size > LS_MAX_TOKEN_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "added token %d is longer than the limit of %d bytes", token.id,
                       LS_MAX_TOKEN_BYTES);
    tokenizer->id_limit = LS_MAX(tokenizer->id_limit, (size_t)token.id + 1);
    if (is_set(flags, "special"))
        LS_TRY(ls_vocabulary_add(&tokenizer->special_tokens, token.content, token.id));
    bool normalized = is_set(flags, "normalized");
    if (normalized) {
        scratch->text.size = 0;
        LS_TRY(ls_normalize(&tokenizer->normalizer, token.content, 0, scratch));
        /* The reference would find it between any two characters, and split every word there. */
        if (scratch->text.size == 0)
            return ls_fail(LS_ERR_UNSUPPORTED, "added token %d is empty once it is normalized", token.id);
        token.content = (ls_text){scratch->text.data, scratch->text.size};
    }
    LS_TRY(ls_vocabulary_add(&tokenizer->added_vocabulary, token.content, token.id));
    return ls_added_tokens_add(normalized ? &tokenizer->normalized_tokens : &tokenizer->raw_tokens, token);
}

/* Tokens that the vocabulary lacks are numbered from its size, and those that tokenizer.json does not list
 * also from above all that it does. Each token's id is noted in its flags. */
static ls_status add_tokens(ls_tokenizer *tokenizer, const ls_tokenizer_settings *settings,
                            ls_normalized *scratch) {
    int32_t next_id = (int32_t)tokenizer->vocabulary.distinct_count, added_limit = 0;
    ls_text content;
    json_t *flags;
    json_object_keylen_foreach(settings->added_tokens, content.data, content.size, flags) {
        if (tokenizer->added_vocabulary.entry_count == settings->listed_count)
            next_id = LS_MAX(next_id, added_limit);
        int32_t id = ls_vocabulary_find(&tokenizer->vocabulary, content);
        if (id == LS_NO_TOKEN && next_id == INT32_MAX)
            return ls_fail(LS_ERR_UNSUPPORTED, "there is no id left for an added token");
        ls_added_token token = {
            .content = content,
            .id = id == LS_NO_TOKEN ? next_id++ : id,
            .single_word = is_set(flags, "single_word"),
            .lstrip = is_set(flags, "lstrip"),
            .rstrip = is_set(flags, "rstrip"),
            .ignored = settings->splits_special_tokens && is_set(flags, "special"),
        };
        LS_TRY(add_token(tokenizer, token, flags, scratch));
        added_limit = LS_MAX(added_limit, token.id + 1);
        if (json_object_set_new(flags, "id", json_integer(token.id)) != 0)
            return ls_fail_nomem();
    }
    ls_added_tokens_index(&tokenizer->raw_tokens);
    ls_added_tokens_index(&tokenizer->normalized_tokens);
    LS_TRY(ls_vocabulary_index(&tokenizer->special_tokens));
    return ls_vocabulary_index(&tokenizer->added_vocabulary);
}

/* Leaves *id alone if `name` is NULL. */
static ls_status find_named_token(const ls_tokenizer_settings *settings, const char *name, int32_t *id) {
    bool found = !name || ls_json_token_id(ls_field(ls_named_token_flags(settings, name), "id"), id);
    return found ? LS_OK : ls_fail(LS_ERR_FORMAT, "%s is empty", name);
}

static int32_t named_id_or_none(const ls_tokenizer_settings *settings, const char *name) {
    int32_t id;
    return ls_json_token_id(ls_field(ls_named_token_flags(settings, name), "id"), &id) ? id : LS_NO_TOKEN;
}

static void count_ids(ls_tokenizer *tokenizer, const ls_template *form) {
    for (size_t i = 0; i < form->count; i++)
        tokenizer->id_limit = LS_MAX(tokenizer->id_limit, (size_t)form->items[i].id + 1);
}

static ls_status build_templates(ls_tokenizer *tokenizer, const ls_tokenizer_settings *settings,
                                 const json_t *json) {
    ls_post_processor *processor = &tokenizer->post_processor;
    const ls_class_stages *stages = &settings->stages;
    LS_TRY(ls_post_processor_init(processor, json));
    if (stages->single) {
        int32_t opening = 0, closing = 0;
        LS_TRY(find_named_token(settings, stages->opening, &opening));
        LS_TRY(find_named_token(settings, stages->closing, &closing));
        ls_template_spell(&processor->single, stages->single, opening, closing);
        ls_template_spell(&processor->pair, stages->pair, opening, closing);
    }
    count_ids(tokenizer, &processor->single);
    count_ids(tokenizer, &processor->pair);
    return LS_OK;
}

/* Older files give no type, and their fields tell. */
static const char *model_type(const json_t *json) {
    const char *type = json_string_value(ls_field(json, "type"));
    if (type)
        return type;
    if (ls_field(json, "merges"))
        return "BPE";
    if (json_is_array(ls_field(json, "vocab")))
        return "Unigram";
    return ls_field(json, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

/* `json` describes the model, and `stored` is the one in tokenizer.json, if there is such a file. */
static ls_status build_model(ls_tokenizer *tokenizer, const json_t *json, const json_t *stored,
                             const ls_model_lists *lists) {
    const char *type = model_type(json);
    bool is_bpe = strcmp(type, "BPE") == 0, is_unigram = strcmp(type, "Unigram") == 0;
    if (!is_bpe && !is_unigram && strcmp(type, "WordPiece") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model %.80s is not supported", type);
    if (stored && strcmp(type, model_type(stored)) != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model is %.80s, but the tokenizer's class needs %s",
                       model_type(stored), type);
    if (stored && json_typeof(ls_field(stored, "vocab")) != (is_unigram ? JSON_ARRAY : JSON_OBJECT))
        return ls_fail(LS_ERR_FORMAT, "model.vocab must be %s", is_unigram ? "a list" : "an object");
    if (stored && is_bpe && !json_is_array(ls_field(stored, "merges")))
        return ls_fail(LS_ERR_FORMAT, "model.merges must be a list");
    LS_TRY(ls_vocabulary_index(&tokenizer->vocabulary));
    tokenizer->id_limit = tokenizer->vocabulary.id_limit;
    ls_token_model_create *create = is_bpe       ? ls_bpe_create
                                    : is_unigram ? ls_unigram_create
                                                 : ls_wordpiece_create;
    return create(&tokenizer->model, json, lists);
}

static ls_status build_stages(ls_tokenizer *tokenizer, const ls_tokenizer_settings *settings,
                              const json_t *file, const ls_model_lists *lists, bool lowers_first) {
    const json_t *stages = settings->kind ? settings->stages.json : file;
    if (file && !ls_field(ls_field(file, "model"), "vocab"))
        return ls_fail(LS_ERR_FORMAT, "model.vocab is missing");
    tokenizer->max_length = settings->max_length;
    tokenizer->cuts_left = settings->cuts_left;
    LS_TRY(ls_normalizer_init(&tokenizer->normalizer, ls_field(stages, "normalizer"), lowers_first));
    LS_TRY(ls_pre_tokenizer_init(&tokenizer->pre_tokenizer, ls_field(stages, "pre_tokenizer")));
    LS_TRY(build_model(tokenizer, ls_field(stages, "model"), ls_field(file, "model"), lists));
    LS_TRY(ls_decoder_init(&tokenizer->decoder, ls_field(stages, "decoder")));

    ls_normalized scratch = {0};
    ls_status status = add_tokens(tokenizer, settings, &scratch);
    ls_normalized_release(&scratch);
    LS_TRY(status);
    tokenizer->start_id = named_id_or_none(settings, "bos_token");
    tokenizer->end_id = named_id_or_none(settings, "eos_token");
    tokenizer->pad_id = named_id_or_none(settings, "pad_token");
    tokenizer->class_names = settings->kind ? settings->kind->names : NULL;
    return build_templates(tokenizer, settings, ls_field(stages, "post_processor"));
}

static ls_status find_vocabulary(const char *folder, const char **name) {
    static const char *const names[] = {"tokenizer.json", "vocab.txt", "vocab.json"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_path path;
        LS_TRY(ls_path_format(&path, "%s/%s", folder, *name = names[i]));
        if (ls_is_file(path.text))
            return LS_OK;
    }
    return ls_fail(LS_ERR_NOT_FOUND, "%s %s", folder,
                   ls_is_folder(folder) ? "has neither tokenizer.json, vocab.txt nor vocab.json"
                                        : "is not a folder");
}

bool ls_folder_has_tokenizer(const char *folder) {
    const char *name;
    return find_vocabulary(folder, &name) == LS_OK;
}

/* What is needed only while a tokenizer is built. */
typedef struct parts {
    ls_tokenizer_settings settings;
    ls_model_lists lists;
    json_t *file; /* tokenizer.json, or NULL */
} parts;

static ls_status build(ls_tokenizer *tokenizer, const char *folder, bool lowers_first, parts *from) {
    const char *name;
    LS_TRY(find_vocabulary(folder, &name));
    LS_TRY(ls_tokenizer_settings_open(&from->settings, folder, name));
    from->lists =
        (ls_model_lists){.vocabulary = &tokenizer->vocabulary, .rounds_scores_twice = !from->settings.kind};
    if (strcmp(name, "tokenizer.json") == 0)
        LS_TRY(ls_read_tokenizer_json(folder, &from->lists, &from->file));
    else if (strcmp(name, "vocab.txt") == 0)
        LS_TRY(ls_read_vocab_txt(folder, &from->lists));
    else
        LS_TRY(ls_read_vocab_json(folder, &from->lists));
    LS_TRY(ls_tokenizer_settings_read(&from->settings, from->file));
    return ls_in_file(build_stages(tokenizer, &from->settings, from->file, &from->lists, lowers_first),
                      folder, name);
}

/* Their tokenizer_config.json has an added_tokens_decoder, so that no older file is looked for. */
static ls_status build_from_files(ls_tokenizer *tokenizer, const json_t *files, parts *from) {
    from->file = json_incref(json_object_get(files, "tokenizer.json"));
    from->settings =
        (ls_tokenizer_settings){.folder = "the built-in tokenizer",
                                .config = json_incref(json_object_get(files, "tokenizer_config.json")),
                                .max_length = SIZE_MAX};
    from->lists = (ls_model_lists){.vocabulary = &tokenizer->vocabulary};
    LS_TRY(ls_add_parsed_lists(&from->lists, ls_field(from->file, "model")));
    LS_TRY(ls_tokenizer_settings_read(&from->settings, from->file));
    return build_stages(tokenizer, &from->settings, from->file, &from->lists, false);
}

/* From `folder`, or if that is NULL from `files`. */
static ls_status create(ls_tokenizer **out, const char *folder, const json_t *files, bool lowers_first) {
    ls_tokenizer *tokenizer = ls_alloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return ls_fail_nomem();
    parts from = {0};
    fenv_t callers = ls_float_env_enter();
    ls_status status =
        folder ? build(tokenizer, folder, lowers_first, &from) : build_from_files(tokenizer, files, &from);
    status = ls_float_env_leave(&callers, status);
    ls_tokenizer_settings_release(&from.settings);
    ls_model_lists_release(&from.lists);
    json_decref(from.file);
    if (status == LS_OK)
        *out = tokenizer;
    else
        ls_tokenizer_free(tokenizer);
    return status;
}

ls_status ls_tokenizer_open(ls_tokenizer **out, const char *folder, bool lowers_first) {
    return create(out, folder, NULL, lowers_first);
}

ls_status ls_tokenizer_from_files(ls_tokenizer **out, const json_t *files) {
    return create(out, NULL, files, false);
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
    ls_normalizer_release(&tokenizer->normalizer);
    ls_pre_tokenizer_release(&tokenizer->pre_tokenizer);
    ls_free(tokenizer->model);
    ls_decoder_release(&tokenizer->decoder);
    ls_vocabulary_release(&tokenizer->vocabulary);
    ls_vocabulary_release(&tokenizer->added_vocabulary);
    ls_vocabulary_release(&tokenizer->special_tokens);
    ls_free(tokenizer);
}

const ls_template *ls_tokenizer_single_template(const ls_tokenizer *tokenizer) {
    return &tokenizer->post_processor.single;
}

size_t ls_tokenizer_special_count(const ls_tokenizer *tokenizer) {
    return tokenizer->post_processor.single.special_count;
}

size_t ls_tokenizer_pair_special_count(const ls_tokenizer *tokenizer) {
    return tokenizer->post_processor.pair.special_count;
}

size_t ls_tokenizer_id_limit(const ls_tokenizer *tokenizer) {
    return tokenizer->id_limit;
}

size_t ls_tokenizer_max_length(const ls_tokenizer *tokenizer) {
    return tokenizer->max_length;
}

int32_t ls_tokenizer_start_id(const ls_tokenizer *tokenizer) {
    return tokenizer->start_id;
}

int32_t ls_tokenizer_end_id(const ls_tokenizer *tokenizer) {
    return tokenizer->end_id;
}

ls_text ls_tokenizer_spare_padding(const ls_tokenizer *tokenizer) {
    bool wanted = tokenizer->pad_id < 0 && tokenizer->end_id >= 0;
    return wanted ? ls_vocabulary_token(&tokenizer->added_vocabulary, tokenizer->end_id) : (ls_text){0};
}

bool ls_tokenizer_closes(const ls_tokenizer *tokenizer) {
    const ls_template *form = &tokenizer->post_processor.single;
    return form->count > 0 && form->items[form->count - 1].text == LS_NO_TEXT;
}

json_t *ls_tokenizer_class_name(const ls_tokenizer *tokenizer) {
    const char *names = tokenizer->class_names;
    return names ? json_sprintf("%.*sTokenizer", (int)strcspn(names, " "), names)
                 : json_string(LS_PLAIN_TOKENIZER_CLASS);
}
