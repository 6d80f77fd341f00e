/* The stage that cleans text and folds its case and accents. */
#ifndef LS_TEXT_NORMALIZER_H
#define LS_TEXT_NORMALIZER_H

#include "text/unicode.h"

#include <jansson.h>

typedef struct ls_char_list {
    ls_char *chars;
    size_t count, capacity;
} ls_char_list;

/* Normalised UTF-8, and the room needed to make more. Zero it to start. */
typedef struct ls_normalized {
    char *data;
    size_t size, capacity;
    ls_char_list run, spare;
} ls_normalized;

/* Rewrites `run`; `spare` is scratch. */
typedef ls_status ls_normalizer_step(ls_char_list *run, ls_char_list *spare);

enum {
    LS_MAX_NORMALIZER_STEPS = 32
};

typedef struct ls_normalizer {
    ls_normalizer_step *steps[LS_MAX_NORMALIZER_STEPS];
    size_t step_count;
    int8_t ascii[128]; /* what all the steps make of each ASCII character; -1 if they drop it */
} ls_normalizer;

/* `json` is tokenizer.json's "normalizer", or NULL for none. `lowers_first` puts a step before its own. */
LS_NODISCARD ls_status ls_normalizer_init(ls_normalizer *normalizer, const json_t *json, bool lowers_first);

/* Appends to `out`. `text` is valid UTF-8. */
LS_NODISCARD ls_status ls_normalize(const ls_normalizer *normalizer, ls_text text, ls_normalized *out);

/* Whether text that is cut before `c` normalises, piece by piece, to what it would whole. */
bool ls_normalizer_can_cut_before(ls_char c);

void ls_normalized_release(ls_normalized *normalized);

#endif
