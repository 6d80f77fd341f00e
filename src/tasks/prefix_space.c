#include "tasks/prefix_space.h"

#include "core/memory.h"

#include <string.h>

static ls_status set_flag(json_t *object) {
    return json_object_set_new(object, "add_prefix_space", json_true()) == 0 ? LS_OK : ls_fail_nomem();
}

/* `stage` is one step, or has a list of `steps`. The tokenizer has loaded, so it is not deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static ls_status amend_stage(json_t *stage, const char *steps) {
    json_t *list = json_object_get(stage, steps);
    for (size_t i = 0; i < json_array_size(list); i++)
        LS_TRY(amend_stage(json_array_get(list, i), steps));
    const char *type = json_string_value(json_object_get(stage, "type"));
    if (!type || (strcmp(type, "ByteLevel") != 0 && strcmp(type, "RobertaProcessing") != 0))
        return LS_OK;
    return set_flag(stage);
}

/* *content is NULL if there is no such file. The library wrote the text, so only memory can be lacking. */
static ls_status parse(json_t **content, const json_t *files, const char *name) {
    const char *text = json_string_value(json_object_get(files, name));
    *content = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    return text && !*content ? ls_fail_nomem() : LS_OK;
}

static ls_status store(json_t *files, const char *name, const json_t *content) {
    char *text = ls_json_dump(content);
    bool stored = text && json_object_set_new(files, name, json_string_nocheck(text)) == 0;
    ls_free(text);
    return stored ? LS_OK : ls_fail_nomem();
}

static ls_status amend(json_t *files, json_t **pipeline, json_t **config) {
    LS_TRY(parse(pipeline, files, "tokenizer.json"));
    if (*pipeline) {
        LS_TRY(amend_stage(json_object_get(*pipeline, "pre_tokenizer"), "pretokenizers"));
        LS_TRY(amend_stage(json_object_get(*pipeline, "post_processor"), "processors"));
        LS_TRY(store(files, "tokenizer.json", *pipeline));
    }
    LS_TRY(parse(config, files, "tokenizer_config.json"));
    LS_TRY(set_flag(*config));
    return store(files, "tokenizer_config.json", *config);
}

/* The first token of a one-letter word; -1 if it has none. */
static ls_status probe(const ls_tokenizer *tokenizer, bool add_prefix_space, int32_t *id) {
    ls_encoding_options options = {sizeof options, .no_special_tokens = true,
                                   .add_prefix_space = add_prefix_space};
    ls_encoding *encoding;
    LS_TRY(ls_encoding_create(&encoding, tokenizer, &options));
    ls_status status = ls_encoding_set_text(encoding, (ls_text){"a", 1});
    *id = ls_encoding_length(encoding) ? ls_encoding_ids(encoding)[0] : -1;
    ls_encoding_free(encoding);
    return status;
}

/* The tokenizer is asked, since its class may supply stages that its files lack. */
ls_status ls_record_prefix_space(json_t *files, const ls_tokenizer *tokenizer) {
    int32_t plain, prefixed;
    LS_TRY(probe(tokenizer, false, &plain));
    LS_TRY(probe(tokenizer, true, &prefixed));
    if (plain == prefixed)
        return LS_OK;
    json_t *pipeline = NULL, *config = NULL;
    ls_status status = amend(files, &pipeline, &config);
    json_decref(pipeline);
    json_decref(config);
    return status;
}
