#include "text/normalizer.h"

#include "core/memory.h"
#include "text/fields.h"

#include <string.h>

enum {
    FIRST_JAMO = 0x1100,
    LAST_JAMO = 0x11FF
};

static ls_status add_step(ls_normalizer *normalizer, bool wanted, ls_normalizer_step step) {
    if (!wanted)
        return LS_OK;
    if (normalizer->step_count == LS_MAX_NORMALIZER_STEPS)
        return ls_fail(LS_ERR_UNSUPPORTED, "the normalizer has more than %d steps", LS_MAX_NORMALIZER_STEPS);
    normalizer->steps[normalizer->step_count++] = step;
    return LS_OK;
}

#define STEP(...) ((ls_normalizer_step){.rewrite = __VA_ARGS__})

static ls_status add_bert_steps(ls_normalizer *normalizer, const json_t *json) {
    bool cleans = true, pads = true, lowers = true;
    LS_TRY(ls_field_flag(json, "clean_text", &cleans));
    LS_TRY(ls_field_flag(json, "handle_chinese_chars", &pads));
    LS_TRY(ls_field_flag(json, "lowercase", &lowers));
    bool strips = lowers;
    LS_TRY(ls_field_flag(json, "strip_accents", &strips));
    LS_TRY(add_step(normalizer, cleans, STEP(ls_drop_classes, .classes = LS_CHAR_CONTROL)));
    LS_TRY(add_step(normalizer, cleans, STEP(ls_unify_spaces)));
    LS_TRY(add_step(normalizer, pads, STEP(ls_pad_ideographs)));
    LS_TRY(add_step(normalizer, strips, STEP(ls_normal_form)));
    LS_TRY(add_step(normalizer, strips, STEP(ls_drop_classes, .classes = LS_CHAR_NONSPACING)));
    return add_step(normalizer, lowers, STEP(ls_lowercase));
}

static ls_status read_strip(ls_normalizer_step *step, const json_t *json) {
    LS_TRY(ls_field_flag(json, "strip_left", &step->left));
    return ls_field_flag(json, "strip_right", &step->right);
}

static ls_status read_replace(ls_normalizer_step *step, const json_t *json) {
    LS_TRY(ls_pattern_init(&step->pattern, json));
    ls_text content = ls_json_text(ls_field(json, "content"));
    if (!content.data)
        return ls_fail(LS_ERR_FORMAT, "the Replace normalizer has no content");
    step->content_size = content.size;
    step->content = ls_copy_string(content.data, content.size);
    return step->content ? LS_OK : ls_fail_nomem();
}

static ls_status read_precompiled(ls_normalizer_step *step, const json_t *json) {
    return ls_charsmap_init(&step->map, json);
}

/* The types that are one step. Those with fields to read are the ones that need a whole text. */
static const struct {
    const char *type;
    ls_normalizer_step step;
    ls_status (*read)(ls_normalizer_step *step, const json_t *json);
} single_steps[] = {
    {"Lowercase", {.rewrite = ls_lowercase}, NULL},
    {"StripAccents", {.rewrite = ls_drop_classes, .classes = LS_CHAR_MARK}, NULL},
    {"NFD", {.rewrite = ls_normal_form}, NULL},
    {"NFC", {.rewrite = ls_normal_form, .composes = true}, NULL},
    {"NFKD", {.rewrite = ls_normal_form, .compatible = true}, NULL},
    {"NFKC", {.rewrite = ls_normal_form, .compatible = true, .composes = true}, NULL},
    {"Strip", {.rewrite = ls_strip}, read_strip},
    {"Replace", {.rewrite = ls_replace}, read_replace},
    {"Precompiled", {.rewrite = ls_apply_charsmap}, read_precompiled},
};

/* jansson's limit on nesting bounds the recursion. */
static ls_status add_steps(ls_normalizer *normalizer, const json_t *json) {
    const char *type;
    LS_TRY(ls_field_type(json, "normalizer", &type));
    if (strcmp(type, "BertNormalizer") == 0)
        return add_bert_steps(normalizer, json);
    if (strcmp(type, "Sequence") == 0) {
        const json_t *members;
        LS_TRY(ls_field_members(json, "normalizers", &members));
        for (size_t i = 0; i < json_array_size(members); i++)
            LS_TRY(add_steps(normalizer, json_array_get(members, i)));
        return LS_OK;
    }
    for (size_t i = 0; i < LS_COUNT(single_steps); i++) {
        if (strcmp(type, single_steps[i].type) != 0)
            continue;
        LS_TRY(add_step(normalizer, true, single_steps[i].step));
        if (!single_steps[i].read)
            return LS_OK;
        normalizer->needs_whole_text = true;
        return single_steps[i].read(&normalizer->steps[normalizer->step_count - 1], json);
    }
    return ls_fail(LS_ERR_UNSUPPORTED, "the normalizer %.80s is not supported", type);
}

static ls_status append_by_steps(const ls_normalizer *normalizer, ls_text text, size_t origin,
                                 ls_normalized *out) {
    LS_TRY(ls_char_run_read(&out->run, text, origin));
    for (size_t i = 0; i < normalizer->step_count; i++)
        LS_TRY(normalizer->steps[i].rewrite(&normalizer->steps[i], &out->run));
    return ls_char_run_write(&out->run, &out->text);
}

static ls_status append_ascii(const ls_normalizer *normalizer, ls_text text, ls_text_buffer *out) {
    LS_TRY(ls_text_buffer_reserve(out, text.size));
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

static ls_status tabulate_ascii(ls_normalizer *normalizer) {
    ls_normalized mapped = {0};
    ls_status status = LS_OK;
    for (size_t code = 0; code < LS_COUNT(normalizer->ascii) && status == LS_OK; code++) {
        char byte = (char)code;
        mapped.text.size = 0;
        status = append_by_steps(normalizer, (ls_text){&byte, 1}, 0, &mapped);
        normalizer->ascii[code] = (int8_t)(mapped.text.size ? mapped.text.data[0] : -1);
    }
    ls_normalized_release(&mapped);
    return status;
}

ls_status ls_normalizer_init(ls_normalizer *normalizer, const json_t *json, bool lowers_first) {
    *normalizer = (ls_normalizer){0};
    LS_TRY(add_step(normalizer, lowers_first, STEP(ls_lowercase)));
    if (json)
        LS_TRY(add_steps(normalizer, json));
    return normalizer->needs_whole_text ? LS_OK : tabulate_ascii(normalizer);
}

void ls_normalizer_release(ls_normalizer *normalizer) {
    for (size_t i = 0; i < normalizer->step_count; i++) {
        ls_pattern_release(&normalizer->steps[i].pattern);
        ls_free(normalizer->steps[i].content);
        ls_charsmap_release(&normalizer->steps[i].map);
    }
}

static bool is_ascii(char byte) {
    return (unsigned char)byte < 0x80;
}

static bool is_kept_ascii(const ls_normalizer *normalizer, char byte) {
    return is_ascii(byte) && normalizer->ascii[(unsigned char)byte] >= 0;
}

/* ASCII goes through a table. The steps see each stretch of other text, from the ASCII character before it,
 * with which it may compose, up to the next one, across which nothing composes or moves. */
ls_status ls_normalize(const ls_normalizer *normalizer, ls_text text, size_t origin, ls_normalized *out) {
    if (normalizer->step_count == 0 && !out->text.traces)
        return ls_text_buffer_add(&out->text, text.data, text.size);
    if (normalizer->needs_whole_text || out->text.traces)
        return append_by_steps(normalizer, text, origin, out);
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
            LS_TRY(append_ascii(normalizer, (ls_text){text.data + at, start - at}, &out->text));
        if (end > start)
            LS_TRY(append_by_steps(normalizer, (ls_text){text.data + start, end - start}, 0, out));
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
    ls_text_buffer_release(&normalized->text);
    ls_char_run_release(&normalized->run);
}
