/* Runs a text through the stages before the post-processor, and cuts the result to length. */
#ifndef LS_TEXT_ENCODE_H
#define LS_TEXT_ENCODE_H

#include "text/pipeline.h"

typedef struct ls_token_place {
    ls_text_span bytes;
    int32_t word;
    uint32_t leading_spaces, trailing_spaces; /* counted only if the post-processor trims offsets */
} ls_token_place;

/* Zero it to start. */
typedef struct ls_text_tokens {
    ls_token_list list;
    ls_token_place *places; /* beside the ids, if they were wanted */
    size_t place_capacity;
    ls_text_span kept; /* the tokens that ls_truncate() leaves */
} ls_text_tokens;

typedef struct ls_encode_request {
    size_t wanted; /* encoding may stop once the list is longer than this */
    bool wants_places, adds_prefix_space;
} ls_encode_request;

/* Appends to `out`. */
LS_NODISCARD ls_status ls_encode(const ls_tokenizer *tokenizer, ls_text text,
                                 const ls_encode_request *request, ls_text_tokens *out);

/* How many tokens of text fit in `max_length` beside the special ones. Refuses a template that is missing. */
LS_NODISCARD ls_status ls_room_for_texts(const ls_template *form, size_t special_count, size_t max_length,
                                         size_t *room);

/* Keeps at most `room` tokens of a pair, or of a text and an empty one. Returns whether it drops any. */
bool ls_truncate(const ls_tokenizer *tokenizer, ls_text_tokens texts[2], size_t room);

void ls_text_tokens_release(ls_text_tokens *tokens);

#endif
