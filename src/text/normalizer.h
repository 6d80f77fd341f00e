/* The stage that cleans text and folds its case and accents. */
#ifndef LS_TEXT_NORMALIZER_H
#define LS_TEXT_NORMALIZER_H

#include "text/normalizer_steps.h"

/* Normalised text, and the room needed to make more. Zero it to start. */
typedef struct ls_normalized {
    ls_text_buffer text;
    ls_char_run run;
} ls_normalized;

enum {
    LS_MAX_NORMALIZER_STEPS = 32
};

typedef struct ls_normalizer {
    ls_normalizer_step steps[LS_MAX_NORMALIZER_STEPS];
    size_t step_count;
    bool needs_whole_text;
    int8_t ascii[128]; /* otherwise, what all the steps make of each ASCII character; -1 if they drop it */
} ls_normalizer;

/* `json` is tokenizer.json's "normalizer", or NULL for none. `lowers_first` puts a step before its own.
 * Release it even after a failure. */
LS_NODISCARD ls_status ls_normalizer_init(ls_normalizer *normalizer, const json_t *json, bool lowers_first);
void ls_normalizer_release(ls_normalizer *normalizer);

/* Appends to `out`. `text` is valid UTF-8, and its first byte is at `origin`. */
LS_NODISCARD ls_status ls_normalize(const ls_normalizer *normalizer, ls_text text, size_t origin,
                                    ls_normalized *out);

/* Whether text that is cut before `c` normalises, piece by piece, to what it would whole, for a normalizer
 * that does not need the whole text. */
bool ls_normalizer_can_cut_before(ls_char c);

void ls_normalized_release(ls_normalized *normalized);

#endif
