#include "text/pattern.h"

#include "core/memory.h"
#include "text/fields.h"
#include "text/traits.h"
#include "text/unicode.h"

#include <string.h>

enum {
    MAX_PATTERN_BYTES = 4096,
    MAX_HEAP_KIB = 256 << 10,
    /* How far one match may backtrack. */
    LEAST_STEPS = 100000,
    STEPS_PER_BYTE = 64
};

/* The size of a construct at `at` that PCRE2 would accept, but not read as Oniguruma does; or 0. */
static size_t foreign_size(const char *at, bool in_class) {
    if (at[0] == '\\')
        return at[1] && strchr("bBCEhHKQvVwWX", at[1]) ? 2 : 0;
    if (in_class)
        return at[0] == '[' ? 1 : at[0] == '&' && at[1] == '&' ? 2 : 0;
    if (at[0] == '(' && at[1] == '?') {
        size_t flags = strspn(at + 2, "i-");
        return at[2 + flags] && strchr("ms", at[2 + flags]) ? flags + 3 : 0;
    }
    if (at[0] == '{') {
        size_t counts = strspn(at + 1, "0123456789,");
        return at[1] == ',' || (counts && at[1 + counts] == '}' && at[2 + counts] == '+') ? counts + 2 : 0;
    }
    return at[0] == '(' && at[1] == '*' ? 2 : 0;
}

/* `source` has a NUL after it. */
static ls_status check_dialect(ls_text source) {
    bool in_class = false;
    for (size_t at = 0; at < source.size; at += source.data[at] == '\\' ? 2 : 1) {
        size_t size = foreign_size(source.data + at, in_class);
        if (size)
            return ls_fail(LS_ERR_UNSUPPORTED, "%.*s in the pattern \"%.200s\" is not supported", (int)size,
                           source.data + at, source.data);
        in_class = source.data[at] == '[' || (in_class && source.data[at] != ']');
    }
    return LS_OK;
}

static ls_status compile(ls_pattern *pattern, ls_text source) {
    LS_TRY(check_dialect(source));
    int error;
    size_t offset;
    pattern->regex = pcre2_compile((PCRE2_SPTR)source.data, source.size,
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, NULL);
    if (!pattern->regex) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(error, message, sizeof message);
        return ls_fail(LS_ERR_FORMAT, "the pattern \"%.200s\" is not valid at byte %zu: %s", source.data,
                       offset + 1, message);
    }
    uint32_t matches_empty = 0;
    pcre2_pattern_info(pattern->regex, PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty)
        return ls_fail(LS_ERR_UNSUPPORTED, "the pattern \"%.200s\" can match an empty text", source.data);
    /* Where the system allows no compiled code, pcre2_match() interprets. */
    pcre2_jit_compile(pattern->regex, PCRE2_JIT_COMPLETE);
    return LS_OK;
}

ls_status ls_pattern_init(ls_pattern *pattern, const json_t *stage) {
    *pattern = (ls_pattern){0};
    const json_t *regex = ls_field(ls_field(stage, "pattern"), "Regex");
    ls_text source = ls_json_text(regex ? regex : ls_field(ls_field(stage, "pattern"), "String"));
    if (!source.data)
        return ls_fail(LS_ERR_FORMAT, "a pattern must be a String or a Regex");
    if (source.size == 0 || source.size > MAX_PATTERN_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "a pattern must have 1 to %d bytes", MAX_PATTERN_BYTES);
    if (regex)
        return compile(pattern, source);
    pattern->size = source.size;
    pattern->string = ls_copy_string(source.data, source.size);
    return pattern->string ? LS_OK : ls_fail_nomem();
}

void ls_pattern_release(ls_pattern *pattern) {
    pcre2_code_free(pattern->regex);
    ls_free(pattern->string);
}

/* Swaps the characters whose category would depend on the version of PCRE2. */
static ls_status use_stand_ins(ls_matcher *matcher, ls_text text) {
    matcher->copy.size = 0;
    for (size_t at = 0, next = 0; at < text.size; at = next) {
        uint32_t stand_in = ls_stand_in_for(ls_utf8_next_code(text.data, &next));
        if (!stand_in)
            continue;
        if (matcher->copy.size == 0)
            LS_TRY(ls_text_buffer_add(&matcher->copy, text.data, text.size));
        ls_utf8_write(ls_char_of(stand_in), matcher->copy.data + at);
        matcher->subject.data = matcher->copy.data;
    }
    return LS_OK;
}

ls_status ls_matcher_start(ls_matcher *matcher, const ls_pattern *pattern, ls_text text) {
    matcher->subject = text;
    if (!pattern->regex)
        return LS_OK;
    if (!matcher->match)
        matcher->match = pcre2_match_data_create(1, NULL);
    if (!matcher->limits)
        matcher->limits = pcre2_match_context_create(NULL);
    if (!matcher->match || !matcher->limits)
        return ls_fail_nomem();
    pcre2_set_heap_limit(matcher->limits, MAX_HEAP_KIB);
    pcre2_set_match_limit(matcher->limits,
                          (uint32_t)LS_MIN(LEAST_STEPS + STEPS_PER_BYTE * text.size, UINT32_MAX));
    return use_stand_ins(matcher, text);
}

static int run(ls_matcher *matcher, const ls_pattern *pattern, size_t from, uint32_t options) {
    return pcre2_match(pattern->regex, (PCRE2_SPTR)matcher->subject.data, matcher->subject.size, from,
                       options | PCRE2_NO_UTF_CHECK, matcher->match, matcher->limits);
}

ls_status ls_matcher_find(ls_matcher *matcher, const ls_pattern *pattern, size_t from, ls_text_span *span) {
    if (!pattern->regex) {
        *span = ls_find_string(matcher->subject, from, (ls_text){pattern->string, pattern->size});
        return LS_OK;
    }
    int result = run(matcher, pattern, from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) /* the interpreter keeps its stack on the heap */
        result = run(matcher, pattern, from, PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMEMORY)
        return ls_fail_nomem();
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        return ls_fail(LS_ERR_UNSUPPORTED, "the tokenizer's pattern backtracks too much on this text");
    const size_t *ends = pcre2_get_ovector_pointer(matcher->match);
    size_t size = matcher->subject.size;
    *span = result < 0 ? (ls_text_span){size, size} : (ls_text_span){ends[0], ends[1]};
    return LS_OK;
}

void ls_matcher_release(ls_matcher *matcher) {
    ls_text_buffer_release(&matcher->copy);
    pcre2_match_data_free(matcher->match);
    pcre2_match_context_free(matcher->limits);
}

ls_text_span ls_find_string(ls_text text, size_t from, ls_text wanted) {
    const char *found = memmem(text.data + from, text.size - from, wanted.data, wanted.size);
    size_t start = found ? (size_t)(found - text.data) : text.size;
    return (ls_text_span){start, found ? start + wanted.size : start};
}
