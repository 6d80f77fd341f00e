/* What transformers lays over a vocabulary: tokenizer_config.json and the older files beside it. */
#ifndef LS_TEXT_SETTINGS_H
#define LS_TEXT_SETTINGS_H

#include "text/classes.h"

typedef struct ls_tokenizer_settings {
    const char *folder;
    json_t *config;
    const ls_tokenizer_class *kind; /* NULL: tokenizer.json is taken at its word */

    ls_class_stages stages; /* of `kind` */
    /* From content to flags, in the order that new ids are given out. */
    json_t *added_tokens;
    size_t listed_count; /* of the first of them, which `tokenizers` adds before transformers adds the rest */
    /* From names such as cls_token to content. */
    json_t *named_tokens;
    size_t max_length;
    bool cuts_left, splits_special_tokens;
} ls_tokenizer_settings;

/* Sets the first three fields, for a folder whose vocabulary is in `vocabulary_file`. Keeps `folder`.
 * Release the settings even after a failure. */
LS_NODISCARD ls_status ls_tokenizer_settings_open(ls_tokenizer_settings *settings, const char *folder,
                                                  const char *vocabulary_file);

/* Sets the rest. `file` is the folder's tokenizer.json, or NULL if it has none. */
LS_NODISCARD ls_status ls_tokenizer_settings_read(ls_tokenizer_settings *settings, const json_t *file);
void ls_tokenizer_settings_release(ls_tokenizer_settings *settings);

/* The entry in added_tokens of a token such as "cls_token", or NULL. */
json_t *ls_named_token_flags(const ls_tokenizer_settings *settings, const char *name);

#endif
