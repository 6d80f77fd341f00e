#include "text/wordpiece.h"

#include "core/memory.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <string.h>

/* Older files give no type, and their fields tell. */
static const char *type_of(const json_t *json) {
    const char *type = json_string_value(ls_field(json, "type"));
    if (type)
        return type;
    if (ls_field(json, "merges"))
        return "BPE";
    if (json_is_array(ls_field(json, "vocab")))
        return "Unigram";
    return ls_field(json, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

ls_status ls_wordpiece_check_type(const json_t *json) {
    if (!ls_field(json, "vocab"))
        return ls_fail(LS_ERR_FORMAT, "model.vocab is missing");
    if (strcmp(type_of(json), "WordPiece") != 0)
        return ls_fail(LS_ERR_UNSUPPORTED, "the model %.80s is not supported", type_of(json));
    if (!json_is_object(ls_field(json, "vocab")))
        return ls_fail(LS_ERR_FORMAT, "model.vocab must be an object");
    return LS_OK;
}

ls_status ls_wordpiece_init(ls_wordpiece *model, const json_t *json, const ls_vocabulary *vocabulary) {
    *model = (ls_wordpiece){.vocabulary = vocabulary, .max_word_chars = 100};
    ls_text prefix = {"##", 2}, unknown = {"[UNK]", 5};
    LS_TRY(ls_field_size(json, "max_input_chars_per_word", &model->max_word_chars));
    LS_TRY(ls_field_text(json, "continuing_subword_prefix", &prefix));
    LS_TRY(ls_field_text(json, "unk_token", &unknown));
    if (prefix.size > LS_MAX_PREFIX_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "continuing_subword_prefix is longer than the limit of %d bytes",
                       LS_MAX_PREFIX_BYTES);
    memcpy(model->prefix, prefix.data, prefix.size);
    model->prefix_size = prefix.size;
    model->unknown = ls_vocabulary_find(vocabulary, unknown);
    if (model->unknown == LS_NO_TOKEN)
        return ls_fail(LS_ERR_FORMAT, "the vocabulary lacks the unknown token \"%.80s\"", unknown.data);
    return LS_OK;
}

static bool is_too_long(const ls_wordpiece *model, ls_text word) {
    if (word.size <= model->max_word_chars)
        return false;
    size_t chars = 0;
    for (size_t i = 0; i < word.size && chars <= model->max_word_chars; i++)
        chars += !ls_utf8_continues(word.data[i]);
    return chars > model->max_word_chars;
}

/* The size of the longest piece that `rest` starts with, or 0. */
static size_t longest_piece(const ls_wordpiece *model, ls_text rest, bool continues, int32_t *id) {
    size_t size = LS_MIN(rest.size, model->vocabulary->longest);
    size_t prefix_size = continues ? model->prefix_size : 0;
    char joined[LS_MAX_PREFIX_BYTES + LS_MAX_TOKEN_BYTES];
    const char *key = rest.data;
    if (continues) {
        memcpy(joined, model->prefix, LS_MAX_PREFIX_BYTES);
        memcpy(joined + prefix_size, rest.data, size);
        key = joined;
    }
    for (; size > 0; size--) {
        if (size < rest.size && ls_utf8_continues(rest.data[size]))
            continue;
        *id = ls_vocabulary_find(model->vocabulary, (ls_text){key, prefix_size + size});
        if (*id != LS_NO_TOKEN)
            break;
    }
    return size;
}

ls_status ls_wordpiece_append(const ls_wordpiece *model, ls_text word, ls_token_list *list) {
    bool known = !is_too_long(model, word);
    LS_TRY(LS_RESERVE(list->ids, list->capacity, list->count + (known ? word.size : 1)));
    size_t count = list->count;
    for (size_t at = 0; known && at < word.size;) {
        size_t size =
            longest_piece(model, (ls_text){word.data + at, word.size - at}, at > 0, &list->ids[count++]);
        known = size > 0;
        at += size;
    }
    if (known)
        list->count = count;
    else
        list->ids[list->count++] = model->unknown;
    return LS_OK;
}
