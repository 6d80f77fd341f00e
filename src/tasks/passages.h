/* Texts of any length as words and tokens, and the tagging of them in overlapping windows. */
#ifndef LS_TASKS_PASSAGES_H
#define LS_TASKS_PASSAGES_H

#include "tasks/scoring.h"

#define LS_NO_TOKEN SIZE_MAX

typedef struct ls_word {
    size_t token;       /* its first, counted in its passage; or LS_NO_TOKEN */
    ls_text_span bytes; /* in the text, or in the words joined by spaces */
} ls_word;

typedef struct ls_passage {
    size_t first_word, word_count;
    size_t first_token, token_count; /* with no special tokens */
} ls_passage;

typedef struct ls_passages {
    const ls_tokenizer *tokenizer;
    size_t room; /* for text in a window */
    ls_encoding *encoding;
    ls_passage *items;
    ls_word *words;
    ls_token_list tokens;
    size_t count, capacity, word_count, word_capacity;
} ls_passages;

/* `are_split` says which of the two calls will add to them. Release them whether or not this succeeds. */
LS_NODISCARD ls_status ls_passages_init(ls_passages *passages, const ls_tokenizer *tokenizer,
                                        size_t max_length, bool are_split);
void ls_passages_release(ls_passages *passages);

LS_NODISCARD ls_status ls_passages_add_text(ls_passages *passages, ls_text text);
LS_NODISCARD ls_status ls_passages_add_words(ls_passages *passages, const ls_text *words, size_t count);

/* Keeps only the first `count`. */
void ls_passages_truncate(ls_passages *passages, size_t count);

/* Appends a sample: the special tokens around as many of the passage's as fit, from `start` on. Its tags are
 * all -1, and *origin is where token `start` lies among all the samples' tokens. */
LS_NODISCARD ls_status ls_passages_add_window(const ls_passages *passages, size_t index, size_t start,
                                              ls_samples *samples, size_t *origin);

/* Tags the `count` passages that `indices` name, or with NULL the first so many. `tags` and `scores`, which
 * may be NULL, lie beside passages->words. A word with no token gets -1 and 0. */
LS_NODISCARD ls_status ls_passages_tag(const ls_passages *passages, const size_t *indices, size_t count,
                                       const ls_scoring *scoring, int32_t *tags, float *scores);

#endif
