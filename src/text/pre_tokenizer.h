/* The stage that splits normalised text into words, and may respell them. */
#ifndef LS_TEXT_PRE_TOKENIZER_H
#define LS_TEXT_PRE_TOKENIZER_H

#include "text/pattern.h"

enum {
    LS_MAX_SPLIT_STEPS = 8
};

/* What becomes of the delimiters that a step finds. */
typedef enum ls_delimiters {
    LS_REMOVED,
    LS_ISOLATED,
    LS_MERGED_WITH_PREVIOUS,
    LS_MERGED_WITH_NEXT,
    LS_CONTIGUOUS
} ls_delimiters;

/* Which pieces get a space, or its replacement, before them. */
typedef enum ls_prefix {
    LS_PREFIX_NEVER,
    LS_PREFIX_FIRST,
    LS_PREFIX_ALWAYS
} ls_prefix;

typedef struct ls_splitter ls_splitter;
typedef struct ls_split_step ls_split_step;

struct ls_split_step {
    /* Hands the pieces of `text`, which is not empty, to the next step. */
    ls_status (*split)(ls_splitter *splitter, const ls_split_step *step, ls_traced text);
    /* Some steps look for delimiters: the first from `from` on, or else an empty span at the end. */
    ls_status (*find)(ls_splitter *splitter, const ls_split_step *step, ls_text text, size_t from,
                      ls_text_span *span);
    ls_delimiters delimiters;
    bool inverts, keeps_whole;
    unsigned classes; /* of the characters that end a word */
    ls_prefix prefix;
    ls_pattern pattern;
    char replacement[5];
};

typedef struct ls_pre_tokenizer {
    ls_split_step steps[LS_MAX_SPLIT_STEPS];
    size_t step_count;
    unsigned separators; /* classes of character after which text can be cut and split piece by piece */
    bool needs_origins;
    uint16_t ascii[128]; /* the classes of each character */
} ls_pre_tokenizer;

/* Runs a pre-tokenizer. Set the first four fields, and zero the rest. */
struct ls_splitter {
    const ls_pre_tokenizer *pre_tokenizer;
    ls_status (*take_word)(void *user, ls_traced word);
    void *user;
    bool adds_prefix_space; /* in ByteLevel, whatever its own setting */
    bool stopped;           /* take_word sets it when it wants no more */
    struct {
        ls_text_buffer prefixed, respelled;
        ls_matcher matcher;
    } scratch[LS_MAX_SPLIT_STEPS];
};

/* `json` is tokenizer.json's "pre_tokenizer", or NULL for none. Release it even after a failure. */
LS_NODISCARD ls_status ls_pre_tokenizer_init(ls_pre_tokenizer *pre_tokenizer, const json_t *json);
void ls_pre_tokenizer_release(ls_pre_tokenizer *pre_tokenizer);

/* The fields that Metaspace's pre-tokenizer and its decoder share. */
LS_NODISCARD ls_status ls_metaspace_read(const json_t *json, char replacement[5], ls_prefix *prefix);

/* Calls take_word for each word of `text`. None is empty. */
LS_NODISCARD ls_status ls_split(ls_splitter *splitter, ls_traced text);
void ls_splitter_release(ls_splitter *splitter);

#endif
