/* The stage that splits normalised text into words. */
#ifndef LS_TEXT_PRE_TOKENIZER_H
#define LS_TEXT_PRE_TOKENIZER_H

#include "core/status.h"

#include <jansson.h>

/* The bytes from `start` up to `end`. */
typedef struct ls_span {
    size_t start, end;
} ls_span;

typedef struct ls_pre_tokenizer {
    uint8_t ascii[128]; /* LS_CHAR_SPACE, LS_CHAR_PUNCTUATION or 0 */
} ls_pre_tokenizer;

/* `json` is tokenizer.json's "pre_tokenizer". */
LS_NODISCARD ls_status ls_pre_tokenizer_init(ls_pre_tokenizer *pre_tokenizer, const json_t *json);

/* The first word of data[from, end): a punctuation mark, or a run without one or a space.
 * If there is none, the span is empty and lies at `end`. */
ls_span ls_next_word(const ls_pre_tokenizer *pre_tokenizer, const char *data, size_t from, size_t end);

#endif
