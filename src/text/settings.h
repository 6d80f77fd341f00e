/* What transformers lays over a vocabulary: tokenizer_config.json and the older files beside it. */
#ifndef LS_TEXT_SETTINGS_H
#define LS_TEXT_SETTINGS_H

#include "core/status.h"

#include <jansson.h>

typedef struct ls_tokenizer_settings {
    /* Stands in for tokenizer.json's normalizer, pre_tokenizer and model; NULL unless the class is BERT's. */
    json_t *bert_stages;
    /* From content to flags, in the order that new ids are given out. */
    json_t *added_tokens;
    /* From names such as cls_token to content. */
    json_t *named_tokens;
    size_t max_length;
    bool cuts_left, splits_special_tokens;
} ls_tokenizer_settings;

/* `file` is the folder's tokenizer.json, or NULL if it has only vocab.txt. Release even after a failure. */
LS_NODISCARD ls_status ls_tokenizer_settings_read(ls_tokenizer_settings *settings, const char *folder,
                                                  const json_t *file);
void ls_tokenizer_settings_release(ls_tokenizer_settings *settings);

#endif
