/* The string or regular expression that Replace and Split look for. */
#ifndef LS_TEXT_PATTERN_H
#define LS_TEXT_PATTERN_H

#include "text/traced.h"

#include <jansson.h>
#include <lockstep/tokenizer.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* It never matches an empty text. */
typedef struct ls_pattern {
    pcre2_code *regex; /* NULL for a string */
    char *string;
    size_t size;
} ls_pattern;

/* Searches one text at a time. Zero it to start. */
typedef struct ls_matcher {
    ls_text subject;
    ls_text_buffer copy; /* of the text, if it needs stand-ins */
    pcre2_match_data *match;
    pcre2_match_context *limits;
} ls_matcher;

/* Reads the "pattern" of `stage`. Release it even after a failure. */
LS_NODISCARD ls_status ls_pattern_init(ls_pattern *pattern, const json_t *stage);
void ls_pattern_release(ls_pattern *pattern);

/* Keeps `text`, which is valid UTF-8 and not empty. */
LS_NODISCARD ls_status ls_matcher_start(ls_matcher *matcher, const ls_pattern *pattern, ls_text text);

/* The first match from `from` on. If there is none, the span is empty and lies at the end of the text. */
LS_NODISCARD ls_status ls_matcher_find(ls_matcher *matcher, const ls_pattern *pattern, size_t from,
                                       ls_text_span *span);
void ls_matcher_release(ls_matcher *matcher);

/* The same for a plain string. */
ls_text_span ls_find_string(ls_text text, size_t from, ls_text wanted);

#endif
