/* The stage that puts special tokens around a text or a pair. */
#ifndef LS_TEXT_POST_PROCESSOR_H
#define LS_TEXT_POST_PROCESSOR_H

#include "core/status.h"

#include <jansson.h>

enum {
    LS_MAX_TEMPLATE_IDS = 64,
    LS_NO_TEXT = -1
};

typedef struct ls_template_item {
    int32_t text; /* 0 or 1; LS_NO_TEXT for the special token `id` */
    int32_t id, type_id;
} ls_template_item;

typedef struct ls_template {
    ls_template_item items[LS_MAX_TEMPLATE_IDS + 2];
    size_t count, special_count;
} ls_template;

typedef struct ls_post_processor {
    ls_template single, pair; /* `pair` is empty if the file gives none */
    bool trims_offsets;       /* of the spaces at a token's ends */
    bool has_prefix_space;    /* so that the first token's one space is not in the text */
} ls_post_processor;

/* `json` is tokenizer.json's "post_processor", or NULL for none. */
LS_NODISCARD ls_status ls_post_processor_init(ls_post_processor *processor, const json_t *json);

/* Builds a template from a short form, in which A and B are the texts, < and > are the tokens `opening` and
 * `closing`, and type ids are 1 after a |. */
void ls_template_spell(ls_template *out, const char *form, int32_t opening, int32_t closing);

#define LS_BERT_PAIR "<A>|B>"
#define LS_ROBERTA_PAIR "<A>>B>"

#endif
