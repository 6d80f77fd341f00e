/* The stage that finds whole tokens, such as [SEP], before text is split into words. */
#ifndef LS_TEXT_ADDED_TOKENS_H
#define LS_TEXT_ADDED_TOKENS_H

#include "core/status.h"

#include <lockstep/tokenizer.h>

typedef struct ls_added_token {
    ls_text content;
    int32_t id;
    bool single_word;    /* not next to a word character */
    bool lstrip, rstrip; /* takes the spaces before it, or after it */
    bool ignored;        /* stays text, though it still hides the tokens that overlap it */
} ls_added_token;

/* Zero it, add every token, then index it. */
typedef struct ls_added_tokens {
    ls_added_token *tokens; /* in byte order, once indexed */
    size_t count, capacity;
    size_t longest;      /* in bytes */
    uint32_t first[257]; /* tokens[first[b]] up to tokens[first[b + 1]] start with the byte b */
} ls_added_tokens;

/* Progress through one text. Zero it to start. */
typedef struct ls_added_search {
    size_t done;       /* the text before this is already ids; the caller advances it */
    size_t searched;   /* no further token starts before this */
    size_t spaces_end; /* of the latest run of spaces that a token took */
} ls_added_search;

/* Copies the content, which is not empty. */
LS_NODISCARD ls_status ls_added_tokens_add(ls_added_tokens *set, ls_added_token token);
void ls_added_tokens_index(ls_added_tokens *set);
void ls_added_tokens_release(ls_added_tokens *set);

/* The leftmost, then longest, further token of `text` that starts before `limit`, or NULL.
 * *span receives its place, with the spaces that it takes. */
const ls_added_token *ls_added_tokens_next(const ls_added_tokens *set, ls_text text, size_t limit,
                                           ls_added_search *search, ls_text_span *span);

#endif
