/* The rewrites that normalizers are made of. Each gives its characters the origins that the reference does.
 */
#ifndef LS_TEXT_NORMALIZER_STEPS_H
#define LS_TEXT_NORMALIZER_STEPS_H

#include "text/charsmap.h"
#include "text/pattern.h"
#include "text/unicode.h"

typedef struct ls_traced_char {
    ls_char c;
    uint32_t origin;
} ls_traced_char;

typedef struct ls_char_list {
    ls_traced_char *chars;
    size_t count, capacity;
} ls_char_list;

/* The characters being normalised, and scratch. Zero it to start. */
typedef struct ls_char_run {
    ls_char_list list, spare;
    size_t limit; /* on the count, or a chain of replacements could grow without bound */
    ls_text_buffer spelled;
    ls_matcher matcher;
} ls_char_run;

typedef struct ls_normalizer_step ls_normalizer_step;
typedef ls_status ls_text_rewrite(const ls_normalizer_step *step, ls_char_run *run);

struct ls_normalizer_step {
    ls_text_rewrite *rewrite;
    unsigned classes;          /* ls_drop_classes */
    bool compatible, composes; /* ls_normal_form */
    bool left, right;          /* ls_strip */
    ls_pattern pattern;        /* ls_replace */
    char *content;
    size_t content_size;
    ls_charsmap map; /* ls_apply_charsmap */
};

ls_text_rewrite ls_drop_classes, ls_unify_spaces, ls_pad_ideographs, ls_lowercase, ls_normal_form;

/* These look further than a character and its marks, so they must see a text whole. */
ls_text_rewrite ls_strip, ls_replace, ls_apply_charsmap;

/* Starts a run with `text`, whose first byte is at `origin`. */
LS_NODISCARD ls_status ls_char_run_read(ls_char_run *run, ls_text text, size_t origin);

/* Appends it to `out`. */
LS_NODISCARD ls_status ls_char_run_write(const ls_char_run *run, ls_text_buffer *out);

void ls_char_run_release(ls_char_run *run);

#endif
