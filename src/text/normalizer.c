#include "text/normalizer.h"

#include "core/memory.h"
#include "text/fields.h"

#include <string.h>

enum {
    CAPITAL_I_WITH_DOT = 0x130,
    DOT_ABOVE = 0x307,
    FIRST_JAMO = 0x1100,
    LAST_JAMO = 0x11FF,
    COMBINING_CLASSES = 256
};

static ls_status make_room(ls_char_list *list, size_t more) {
    size_t needed = list->count + more;
    return needed <= list->capacity ? LS_OK : LS_RESERVE(list->chars, list->capacity, LS_MAX(needed, 256));
}

static void swap_lists(ls_char_list *a, ls_char_list *b) {
    ls_char_list first = *a;
    *a = *b;
    *b = first;
}

static void drop_class(ls_char_list *run, unsigned classes) {
    size_t kept = 0;
    for (size_t i = 0; i < run->count; i++)
        if (!(run->chars[i] & classes))
            run->chars[kept++] = run->chars[i];
    run->count = kept;
}

static ls_status clean(ls_char_list *run, ls_char_list *spare) {
    (void)spare;
    drop_class(run, LS_CHAR_CONTROL);
    for (size_t i = 0; i < run->count; i++)
        if (run->chars[i] & LS_CHAR_SPACE)
            run->chars[i] = ls_char_of(' ');
    return LS_OK;
}

static ls_status drop_marks(ls_char_list *run, ls_char_list *spare) {
    (void)spare;
    drop_class(run, LS_CHAR_MARK);
    return LS_OK;
}

static ls_status drop_nonspacing_marks(ls_char_list *run, ls_char_list *spare) {
    (void)spare;
    drop_class(run, LS_CHAR_NONSPACING);
    return LS_OK;
}

static ls_status pad_ideographs(ls_char_list *run, ls_char_list *spare) {
    ls_char space = ls_char_of(' ');
    spare->count = 0;
    for (size_t i = 0; i < run->count; i++) {
        ls_char c = run->chars[i];
        LS_TRY(make_room(spare, 3));
        if (c & LS_CHAR_IDEOGRAPH)
            spare->chars[spare->count++] = space;
        spare->chars[spare->count++] = c;
        if (c & LS_CHAR_IDEOGRAPH)
            spare->chars[spare->count++] = space;
    }
    swap_lists(run, spare);
    return LS_OK;
}

/* Character by character, as the reference does it: a final sigma gets no special form. */
static ls_status lowercase(ls_char_list *run, ls_char_list *spare) {
    spare->count = 0;
    for (size_t i = 0; i < run->count; i++) {
        LS_TRY(make_room(spare, 2));
        spare->chars[spare->count++] = ls_char_lower(run->chars[i]);
        if (ls_char_code(run->chars[i]) == CAPITAL_I_WITH_DOT)
            spare->chars[spare->count++] = ls_char_of(DOT_ABOVE);
    }
    swap_lists(run, spare);
    return LS_OK;
}

/* A counting sort: stable, and linear however many marks are piled up. */
static ls_status sort_marks(ls_char *marks, size_t count, ls_char_list *spare) {
    spare->count = 0;
    LS_TRY(make_room(spare, count));
    size_t next[COMBINING_CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[ls_char_combining_class(marks[i]) + 1]++;
    for (size_t i = 1; i < COMBINING_CLASSES; i++)
        next[i] += next[i - 1];
    for (size_t i = 0; i < count; i++)
        spare->chars[next[ls_char_combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare->chars, count * sizeof *marks);
    return LS_OK;
}

static ls_status order_marks(ls_char_list *run, ls_char_list *spare) {
    ls_char *chars = run->chars;
    for (size_t start = 0, end = 0; start < run->count; start = end + 1) {
        bool sorted = true;
        for (end = start; end < run->count && (chars[end] & LS_CHAR_COMBINES); end++)
            if (end > start && ls_char_combining_class(chars[end - 1]) > ls_char_combining_class(chars[end]))
                sorted = false;
        if (!sorted)
            LS_TRY(sort_marks(chars + start, end - start, spare));
    }
    return LS_OK;
}

static ls_status decompose(ls_char_list *run, ls_char_list *spare, bool compatible) {
    spare->count = 0;
    for (size_t i = 0; i < run->count; i++) {
        LS_TRY(make_room(spare, LS_MAX_DECOMPOSITION));
        spare->count += ls_char_decompose(run->chars[i], compatible, spare->chars + spare->count);
    }
    swap_lists(run, spare);
    return order_marks(run, spare);
}

static ls_status decompose_canonical(ls_char_list *run, ls_char_list *spare) {
    return decompose(run, spare, false);
}

static ls_status decompose_compatible(ls_char_list *run, ls_char_list *spare) {
    return decompose(run, spare, true);
}

/* Takes decomposed text. A character joins the latest starter unless one of its class or above is between. */
static ls_status compose(ls_char_list *run, ls_char_list *spare) {
    (void)spare;
    ls_char *starter = NULL, *out = run->chars;
    for (size_t i = 0; i < run->count; i++) {
        ls_char c = run->chars[i];
        bool reaches =
            starter && (starter == out - 1 || ls_char_combining_class(out[-1]) < ls_char_combining_class(c));
        if (reaches && ls_char_compose(starter, c))
            continue;
        if (!(c & LS_CHAR_COMBINES))
            starter = out;
        *out++ = c;
    }
    run->count = (size_t)(out - run->chars);
    return LS_OK;
}

static ls_status add_step(ls_normalizer *normalizer, bool wanted, ls_normalizer_step *step) {
    if (!wanted)
        return LS_OK;
    if (normalizer->step_count == LS_MAX_NORMALIZER_STEPS)
        return ls_fail(LS_ERR_UNSUPPORTED, "the normalizer has more than %d steps", LS_MAX_NORMALIZER_STEPS);
    normalizer->steps[normalizer->step_count++] = step;
    return LS_OK;
}

static ls_status add_bert_steps(ls_normalizer *normalizer, const json_t *json) {
    bool cleans = true, pads = true, lowers = true;
    LS_TRY(ls_field_flag(json, "clean_text", &cleans));
    LS_TRY(ls_field_flag(json, "handle_chinese_chars", &pads));
    LS_TRY(ls_field_flag(json, "lowercase", &lowers));
    bool strips = lowers;
    LS_TRY(ls_field_flag(json, "strip_accents", &strips));
    LS_TRY(add_step(normalizer, cleans, clean));
    LS_TRY(add_step(normalizer, pads, pad_ideographs));
    LS_TRY(add_step(normalizer, strips, decompose_canonical));
    LS_TRY(add_step(normalizer, strips, drop_nonspacing_marks));
    return add_step(normalizer, lowers, lowercase);
}

/* jansson's limit on nesting bounds the recursion. */
static ls_status add_steps(ls_normalizer *normalizer, const json_t *json) {
    static const struct {
        const char *type;
        ls_normalizer_step *first, *second;
    } plain[] = {
        {"Lowercase", lowercase, NULL},       {"StripAccents", drop_marks, NULL},
        {"NFD", decompose_canonical, NULL},   {"NFC", decompose_canonical, compose},
        {"NFKD", decompose_compatible, NULL}, {"NFKC", decompose_compatible, compose},
    };
    const char *type;
    LS_TRY(ls_field_type(json, "normalizer", &type));
    if (strcmp(type, "BertNormalizer") == 0)
        return add_bert_steps(normalizer, json);
    if (strcmp(type, "Sequence") == 0) {
        const json_t *members = ls_field(json, "normalizers");
        if (!json_is_array(members))
            return ls_fail(LS_ERR_FORMAT, "the Sequence normalizer has no list of normalizers");
        for (size_t i = 0; i < json_array_size(members); i++)
            LS_TRY(add_steps(normalizer, json_array_get(members, i)));
        return LS_OK;
    }
    for (size_t i = 0; i < LS_COUNT(plain); i++) {
        if (strcmp(type, plain[i].type) == 0) {
            LS_TRY(add_step(normalizer, true, plain[i].first));
            return add_step(normalizer, plain[i].second != NULL, plain[i].second);
        }
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "the normalizer %.80s is not supported", type);
}

static ls_status append_by_steps(const ls_normalizer *normalizer, ls_text text, ls_normalized *out) {
    ls_char_list *run = &out->run;
    run->count = 0;
    LS_TRY(make_room(run, text.size));
    for (size_t at = 0; at < text.size;)
        run->chars[run->count++] = ls_utf8_next(text.data, &at);
    for (size_t i = 0; i < normalizer->step_count; i++)
        LS_TRY(normalizer->steps[i](run, &out->spare));
    LS_TRY(LS_RESERVE(out->data, out->capacity, out->size + 4 * run->count));
    for (size_t i = 0; i < run->count; i++)
        out->size += ls_utf8_write(run->chars[i], out->data + out->size);
    return LS_OK;
}

static ls_status append_ascii(const ls_normalizer *normalizer, ls_text text, ls_normalized *out) {
    LS_TRY(LS_RESERVE(out->data, out->capacity, out->size + text.size));
    char *data = out->data;
    size_t size = out->size;
    for (size_t i = 0; i < text.size; i++) {
        int8_t mapped = normalizer->ascii[(unsigned char)text.data[i]];
        data[size] = (char)mapped;
        size += mapped >= 0;
    }
    out->size = size;
    return LS_OK;
}

ls_status ls_normalizer_init(ls_normalizer *normalizer, const json_t *json, bool lowers_first) {
    normalizer->step_count = 0;
    LS_TRY(add_step(normalizer, lowers_first, lowercase));
    if (json)
        LS_TRY(add_steps(normalizer, json));
    ls_normalized mapped = {0};
    ls_status status = LS_OK;
    for (size_t code = 0; code < LS_COUNT(normalizer->ascii) && status == LS_OK; code++) {
        char byte = (char)code;
        mapped.size = 0;
        status = append_by_steps(normalizer, (ls_text){&byte, 1}, &mapped);
        normalizer->ascii[code] = (int8_t)(mapped.size ? mapped.data[0] : -1);
    }
    ls_normalized_release(&mapped);
    return status;
}

static bool is_ascii(char byte) {
    return (unsigned char)byte < 0x80;
}

static bool is_kept_ascii(const ls_normalizer *normalizer, char byte) {
    return is_ascii(byte) && normalizer->ascii[(unsigned char)byte] >= 0;
}

/* ASCII goes through a table. The steps see each stretch of other text, from the ASCII character before it,
 * with which it may compose, up to the next one, across which nothing composes or moves. */
ls_status ls_normalize(const ls_normalizer *normalizer, ls_text text, ls_normalized *out) {
    for (size_t at = 0; at < text.size;) {
        size_t end = at;
        while (end < text.size && is_ascii(text.data[end]))
            end++;
        size_t start = end;
        if (end < text.size)
            while (start > at && !is_kept_ascii(normalizer, text.data[start]))
                start--;
        while (end < text.size && !is_kept_ascii(normalizer, text.data[end]))
            end++;
        if (start > at)
            LS_TRY(append_ascii(normalizer, (ls_text){text.data + at, start - at}, out));
        if (end > start)
            LS_TRY(append_by_steps(normalizer, (ls_text){text.data + start, end - start}, out));
        at = end;
    }
    return LS_OK;
}

bool ls_normalizer_can_cut_before(ls_char c) {
    unsigned unsafe =
        LS_CHAR_CONTROL | LS_CHAR_MARK | LS_CHAR_NONSPACING | LS_CHAR_COMBINES | LS_CHAR_DECOMPOSES;
    return !(c & unsafe) && (ls_char_code(c) < FIRST_JAMO || ls_char_code(c) > LAST_JAMO);
}

void ls_normalized_release(ls_normalized *normalized) {
    ls_free(normalized->data);
    ls_free(normalized->run.chars);
    ls_free(normalized->spare.chars);
}
