#include "text/pre_tokenizer.h"

#include "core/memory.h"
#include "text/byte_level.h"
#include "text/fields.h"
#include "text/traits.h"
#include "text/unicode.h"

#include <string.h>

static size_t index_of(const ls_splitter *splitter, const ls_split_step *step) {
    return (size_t)(step - splitter->pre_tokenizer->steps);
}

static ls_status split_from(ls_splitter *splitter, size_t index, ls_traced text) {
    if (text.size == 0 || splitter->stopped)
        return LS_OK;
    if (index == splitter->pre_tokenizer->step_count)
        return splitter->take_word(splitter->user, text);
    const ls_split_step *step = &splitter->pre_tokenizer->steps[index];
    return step->split(splitter, step, text);
}

static ls_status pass_on(ls_splitter *splitter, const ls_split_step *step, ls_traced text, size_t start,
                         size_t end) {
    return split_from(splitter, index_of(splitter, step) + 1, ls_traced_part(text, start, end));
}

ls_status ls_split(ls_splitter *splitter, ls_traced text) {
    return split_from(splitter, 0, text);
}

/* Spaces are dropped, and a punctuation mark is a word. */
static ls_status split_at_classes(ls_splitter *splitter, const ls_split_step *step, ls_traced text) {
    const uint16_t *ascii = splitter->pre_tokenizer->ascii;
    size_t start = 0;
    for (size_t at = 0, next = 0; at < text.size; at = next) {
        unsigned char byte = (unsigned char)text.data[at];
        unsigned found =
            step->classes & (byte < 0x80 ? (next++, ascii[byte]) : ls_utf8_next(text.data, &next));
        if (!found)
            continue;
        LS_TRY(pass_on(splitter, step, text, start, at));
        if (found == LS_CHAR_PUNCTUATION)
            LS_TRY(pass_on(splitter, step, text, at, next));
        if (splitter->stopped)
            return LS_OK;
        start = next;
    }
    return pass_on(splitter, step, text, start, text.size);
}

static bool joins_previous(ls_delimiters delimiters, bool previous_is_delimiter, bool is_delimiter) {
    if (previous_is_delimiter == is_delimiter)
        return delimiters == LS_CONTIGUOUS;
    return delimiters == (is_delimiter ? LS_MERGED_WITH_PREVIOUS : LS_MERGED_WITH_NEXT);
}

static ls_status split_at_delimiters(ls_splitter *splitter, const ls_split_step *step, ls_traced text) {
    size_t start = 0; /* of the piece that is being gathered */
    bool previous_is_delimiter = false;
    ls_text_span match = {0};
    for (size_t at = 0, end; at < text.size && !splitter->stopped; at = end) {
        if (at == match.end)
            LS_TRY(step->find(splitter, step, ls_traced_text(text), at, &match));
        bool is_delimiter = (at == match.start) != step->inverts;
        end = at == match.start ? match.end : match.start;
        if (!joins_previous(step->delimiters, previous_is_delimiter, is_delimiter)) {
            LS_TRY(pass_on(splitter, step, text, start, at));
            start = is_delimiter && step->delimiters == LS_REMOVED ? end : at;
        }
        previous_is_delimiter = is_delimiter;
    }
    return pass_on(splitter, step, text, start, text.size);
}

static ls_status find_pattern(ls_splitter *splitter, const ls_split_step *step, ls_text text, size_t from,
                              ls_text_span *span) {
    ls_matcher *matcher = &splitter->scratch[index_of(splitter, step)].matcher;
    if (from == 0)
        LS_TRY(ls_matcher_start(matcher, &step->pattern, text));
    return ls_matcher_find(matcher, &step->pattern, from, span);
}

static ls_status find_digit(ls_splitter *splitter, const ls_split_step *step, ls_text text, size_t from,
                            ls_text_span *span) {
    (void)splitter, (void)step;
    for (*span = (ls_text_span){from, from}; span->start < text.size; span->start = span->end)
        if (ls_traits_of(ls_utf8_next_code(text.data, &span->end)) & LS_TRAIT_DIGIT)
            break;
    return LS_OK;
}

static ls_status find_replacement(ls_splitter *splitter, const ls_split_step *step, ls_text text, size_t from,
                                  ls_text_span *span) {
    (void)splitter;
    *span = ls_find_string(text, from, (ls_text){step->replacement, strlen(step->replacement)});
    return LS_OK;
}

/* Empties `buffer`, and makes room for a respelling of `text`. */
static ls_status restart(ls_text_buffer *buffer, ls_traced text, size_t room) {
    buffer->size = 0;
    buffer->traces = text.origins != NULL;
    return ls_text_buffer_reserve(buffer, room);
}

static ls_status split_metaspace(ls_splitter *splitter, const ls_split_step *step, ls_traced text) {
    size_t index = index_of(splitter, step), size = strlen(step->replacement);
    ls_text_buffer *out = &splitter->scratch[index].respelled;
    LS_TRY(restart(out, text, size * (text.size + 1)));
    bool has_prefix =
        text.data[0] == ' ' || (text.size >= size && memcmp(text.data, step->replacement, size) == 0);
    if (!has_prefix &&
        (step->prefix == LS_PREFIX_ALWAYS || (step->prefix == LS_PREFIX_FIRST && ls_origin_at(text, 0) == 0)))
        ls_text_buffer_put(out, step->replacement, size, ls_origin_at(text, 0));
    for (size_t at = 0; at < text.size; at++) {
        bool blank = text.data[at] == ' ';
        ls_text_buffer_put(out, blank ? step->replacement : text.data + at, blank ? size : 1,
                           ls_origin_at(text, at));
    }
    return step->keeps_whole ? split_from(splitter, index + 1, ls_text_buffer_view(out))
                             : split_at_delimiters(splitter, step, ls_text_buffer_view(out));
}

static ls_status pass_on_bytes(ls_splitter *splitter, size_t index, ls_traced word) {
    ls_text_buffer *out = &splitter->scratch[index].respelled;
    LS_TRY(restart(out, word, 2 * word.size));
    for (size_t at = 0; at < word.size; at++) {
        char bytes[4];
        uint32_t code = ls_code_of_byte((unsigned char)word.data[at]);
        ls_text_buffer_put(out, bytes, ls_utf8_write(code << LS_CHAR_CLASS_BITS, bytes),
                           ls_origin_at(word, at));
    }
    return split_from(splitter, index + 1, ls_text_buffer_view(out));
}

static ls_status split_byte_level(ls_splitter *splitter, const ls_split_step *step, ls_traced text) {
    size_t index = index_of(splitter, step);
    if ((step->prefix == LS_PREFIX_ALWAYS || splitter->adds_prefix_space) && text.data[0] != ' ') {
        ls_text_buffer *prefixed = &splitter->scratch[index].prefixed;
        LS_TRY(restart(prefixed, text, text.size + 1));
        ls_text_buffer_put(prefixed, " ", 1, ls_origin_at(text, 0));
        for (size_t at = 0; at < text.size; at++)
            ls_text_buffer_put(prefixed, text.data + at, 1, ls_origin_at(text, at));
        text = ls_text_buffer_view(prefixed);
    }
    for (size_t at = 0, end; at < text.size && !splitter->stopped; at = end) {
        end = step->keeps_whole ? text.size : ls_byte_level_word_end(ls_traced_text(text), at);
        LS_TRY(pass_on_bytes(splitter, index, ls_traced_part(text, at, end)));
    }
    return LS_OK;
}

void ls_splitter_release(ls_splitter *splitter) {
    for (size_t i = 0; i < splitter->pre_tokenizer->step_count; i++) {
        ls_text_buffer_release(&splitter->scratch[i].prefixed);
        ls_text_buffer_release(&splitter->scratch[i].respelled);
        ls_matcher_release(&splitter->scratch[i].matcher);
    }
}

/* *choice receives the place of the field's value in `values`, if the field is there. */
static ls_status read_choice(const json_t *json, const char *name, const char *const *values, size_t count,
                             size_t *choice) {
    ls_text value = {0};
    LS_TRY(ls_field_text(json, name, &value));
    if (!value.data)
        return LS_OK;
    for (*choice = 0; *choice < count; ++*choice)
        if (strcmp(value.data, values[*choice]) == 0)
            return LS_OK;
    return ls_fail(LS_ERR_UNSUPPORTED, "the %s %.80s is not supported", name, value.data);
}

static ls_status read_split(ls_split_step *step, const json_t *json) {
    static const char *const behaviors[] = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext",
                                            "Contiguous"};
    size_t behavior = SIZE_MAX;
    LS_TRY(read_choice(json, "behavior", behaviors, LS_COUNT(behaviors), &behavior));
    if (behavior == SIZE_MAX)
        return ls_fail(LS_ERR_FORMAT, "the Split pre_tokenizer has no behavior");
    step->delimiters = (ls_delimiters)behavior;
    LS_TRY(ls_field_flag(json, "invert", &step->inverts));
    return ls_pattern_init(&step->pattern, json);
}

static ls_status read_digits(ls_split_step *step, const json_t *json) {
    bool individual = false;
    LS_TRY(ls_field_flag(json, "individual_digits", &individual));
    step->delimiters = individual ? LS_ISOLATED : LS_CONTIGUOUS;
    return LS_OK;
}

ls_status ls_metaspace_read(const json_t *json, char replacement[5], ls_prefix *prefix) {
    static const char *const schemes[] = {"never", "first", "always"};
    size_t scheme = LS_PREFIX_ALWAYS;
    bool adds = true;
    LS_TRY(read_choice(json, "prepend_scheme", schemes, LS_COUNT(schemes), &scheme));
    LS_TRY(ls_field_flag(json, "add_prefix_space", &adds));
    *prefix = adds ? (ls_prefix)scheme : LS_PREFIX_NEVER;
    return ls_field_character(json, "replacement", replacement);
}

static ls_status read_metaspace(ls_split_step *step, const json_t *json) {
    bool splits = true;
    LS_TRY(ls_field_flag(json, "split", &splits));
    step->keeps_whole = !splits;
    return ls_metaspace_read(json, step->replacement, &step->prefix);
}

static ls_status read_byte_level(ls_split_step *step, const json_t *json) {
    bool adds = true, splits = true;
    LS_TRY(ls_field_flag(json, "add_prefix_space", &adds));
    LS_TRY(ls_field_flag(json, "use_regex", &splits));
    step->prefix = adds ? LS_PREFIX_ALWAYS : LS_PREFIX_NEVER;
    step->keeps_whole = !splits;
    return LS_OK;
}

static const struct {
    const char *type;
    ls_split_step step;
    ls_status (*read)(ls_split_step *step, const json_t *json);
} known_steps[] = {
    {"BertPreTokenizer", {.split = split_at_classes, .classes = LS_CHAR_SPACE | LS_CHAR_PUNCTUATION}, NULL},
    {"WhitespaceSplit", {.split = split_at_classes, .classes = LS_CHAR_SPACE}, NULL},
    {"Split", {.split = split_at_delimiters, .find = find_pattern}, read_split},
    {"Digits", {.split = split_at_delimiters, .find = find_digit}, read_digits},
    {"Metaspace",
     {.split = split_metaspace, .find = find_replacement, .delimiters = LS_MERGED_WITH_NEXT},
     read_metaspace},
    {"ByteLevel", {.split = split_byte_level}, read_byte_level},
};

/* jansson's limit on nesting bounds the recursion. */
static ls_status add_steps(ls_pre_tokenizer *pre_tokenizer, const json_t *json) {
    const char *type;
    LS_TRY(ls_field_type(json, "pre_tokenizer", &type));
    if (strcmp(type, "Sequence") == 0) {
        const json_t *members;
        LS_TRY(ls_field_members(json, "pretokenizers", &members));
        for (size_t i = 0; i < json_array_size(members); i++)
            LS_TRY(add_steps(pre_tokenizer, json_array_get(members, i)));
        return LS_OK;
    }
    if (pre_tokenizer->step_count == LS_MAX_SPLIT_STEPS)
        return ls_fail(LS_ERR_UNSUPPORTED, "the pre_tokenizer has more than %d steps", LS_MAX_SPLIT_STEPS);
    for (size_t i = 0; i < LS_COUNT(known_steps); i++) {
        if (strcmp(type, known_steps[i].type) == 0) {
            ls_split_step *step = &pre_tokenizer->steps[pre_tokenizer->step_count++];
            *step = known_steps[i].step;
            return known_steps[i].read ? known_steps[i].read(step, json) : LS_OK;
        }
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "the pre_tokenizer %.80s is not supported", type);
}

ls_status ls_pre_tokenizer_init(ls_pre_tokenizer *pre_tokenizer, const json_t *json) {
    *pre_tokenizer = (ls_pre_tokenizer){0};
    if (json)
        LS_TRY(add_steps(pre_tokenizer, json));
    pre_tokenizer->separators = pre_tokenizer->steps[0].classes;
    for (size_t i = 0; i < pre_tokenizer->step_count; i++)
        pre_tokenizer->needs_origins |= pre_tokenizer->steps[i].prefix == LS_PREFIX_FIRST;
    for (uint32_t code = 0; code < LS_COUNT(pre_tokenizer->ascii); code++)
        pre_tokenizer->ascii[code] = (uint16_t)ls_char_of(code);
    return LS_OK;
}

void ls_pre_tokenizer_release(ls_pre_tokenizer *pre_tokenizer) {
    for (size_t i = 0; i < pre_tokenizer->step_count; i++)
        ls_pattern_release(&pre_tokenizer->steps[i].pattern);
}
