/* The stage that puts special tokens around a text. */
#ifndef LS_TEXT_POST_PROCESSOR_H
#define LS_TEXT_POST_PROCESSOR_H

#include "core/status.h"

#include <jansson.h>

enum {
    LS_MAX_TEMPLATE_IDS = 64
};

typedef struct ls_template {
    int32_t ids[LS_MAX_TEMPLATE_IDS];
    size_t count;
    size_t text_at; /* how many of them come before the text */
} ls_template;

/* The template for a single text. `json` is tokenizer.json's "post_processor", or NULL for none. */
LS_NODISCARD ls_status ls_template_init(ls_template *single, const json_t *json);

#endif
