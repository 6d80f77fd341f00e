/* The stage that turns a word into ids: WordPiece takes the longest known piece, again and again. */
#ifndef LS_TEXT_WORDPIECE_H
#define LS_TEXT_WORDPIECE_H

#include "text/tokenizer.h"
#include "text/vocabulary.h"

#include <jansson.h>

enum {
    LS_MAX_PREFIX_BYTES = 64
};

typedef struct ls_wordpiece {
    const ls_vocabulary *vocabulary;
    char prefix[LS_MAX_PREFIX_BYTES]; /* of every piece but a word's first */
    size_t prefix_size;
    size_t max_word_chars;
    int32_t unknown;
} ls_wordpiece;

/* Refuses tokenizer.json's "model" unless it is WordPiece. */
LS_NODISCARD ls_status ls_wordpiece_check_type(const json_t *json);

/* `json` is tokenizer.json's "model". Keeps `vocabulary`. */
LS_NODISCARD ls_status ls_wordpiece_init(ls_wordpiece *model, const json_t *json,
                                         const ls_vocabulary *vocabulary);

/* A word that is too long, or that pieces cannot cover, gives one unknown token. */
LS_NODISCARD ls_status ls_wordpiece_append(const ls_wordpiece *model, ls_text word, ls_token_list *list);

#endif
