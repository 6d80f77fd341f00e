/* The stage that turns a word into tokens. tokenizer.json calls it the model. */
#ifndef LS_TEXT_TOKEN_MODEL_H
#define LS_TEXT_TOKEN_MODEL_H

#include "text/vocabulary_files.h"

typedef struct ls_piece {
    int32_t id;
    uint32_t size; /* in bytes */
} ls_piece;

/* The tokens of one word, end to end, and the room that a model needs to find them. Zero it to start. */
typedef struct ls_pieces {
    ls_piece *items;
    size_t count, capacity;
    char *scratch;
    size_t scratch_capacity;
} ls_pieces;

/* Each type of model keeps a struct that starts with this, in one block of memory. */
typedef struct ls_token_model ls_token_model;
struct ls_token_model {
    /* `pieces` is empty, with room for a piece a byte. `word` is not empty, and is under 1 GiB. */
    ls_status (*split)(const ls_token_model *model, ls_text word, ls_pieces *pieces);
    const ls_vocabulary *vocabulary;
};

/* `json` is tokenizer.json's "model", and `lists` its lists. Keeps lists->vocabulary, which is indexed.
 * Release *out with ls_free(), even after a failure. */
typedef ls_status ls_token_model_create(ls_token_model **out, const json_t *json,
                                        const ls_model_lists *lists);

ls_token_model_create ls_wordpiece_create, ls_bpe_create, ls_unigram_create;

#endif
