/* WordPiece takes the longest known piece, again and again. */
#include "text/token_model.h"

#include "core/memory.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <string.h>

enum {
    MAX_PREFIX_BYTES = 64
};

typedef struct wordpiece {
    ls_token_model base;
    char prefix[MAX_PREFIX_BYTES]; /* of every piece but a word's first */
    size_t prefix_size;
    size_t max_word_chars;
    int32_t unknown;
} wordpiece;

static bool is_too_long(const wordpiece *model, ls_text word) {
    if (word.size <= model->max_word_chars)
        return false;
    size_t chars = 0;
    for (size_t i = 0; i < word.size && chars <= model->max_word_chars; i++)
        chars += !ls_utf8_continues(word.data[i]);
    return chars > model->max_word_chars;
}

/* The size of the longest piece that `rest` starts with, or 0. */
static size_t longest_piece(const wordpiece *model, ls_text rest, bool continues, int32_t *id) {
    size_t size = LS_MIN(rest.size, model->base.vocabulary->longest);
    size_t prefix_size = continues ? model->prefix_size : 0;
    char joined[MAX_PREFIX_BYTES + LS_MAX_TOKEN_BYTES];
    const char *key = rest.data;
    if (continues) {
        memcpy(joined, model->prefix, MAX_PREFIX_BYTES);
        memcpy(joined + prefix_size, rest.data, size);
        key = joined;
    }
    for (; size > 0; size--) {
        if (size < rest.size && ls_utf8_continues(rest.data[size]))
            continue;
        *id = ls_vocabulary_find(model->base.vocabulary, (ls_text){key, prefix_size + size});
        if (*id != LS_NO_TOKEN)
            break;
    }
    return size;
}

/* A word that is too long, or that pieces cannot cover, gives one unknown token. */
static ls_status split(const ls_token_model *base, ls_text word, ls_pieces *pieces) {
    const wordpiece *model = (const wordpiece *)base;
    bool known = !is_too_long(model, word);
    for (size_t at = 0; known && at < word.size;) {
        ls_piece *piece = &pieces->items[pieces->count++];
        piece->size =
            (uint32_t)longest_piece(model, (ls_text){word.data + at, word.size - at}, at > 0, &piece->id);
        known = piece->size > 0;
        at += piece->size;
    }
    if (!known) {
        pieces->items[0] = (ls_piece){model->unknown, (uint32_t)word.size};
        pieces->count = 1;
    }
    return LS_OK;
}

ls_status ls_wordpiece_create(ls_token_model **out, const json_t *json, const ls_model_lists *lists) {
    wordpiece *model = ls_alloc(1, sizeof *model);
    if (!model)
        return ls_fail_nomem();
    *out = &model->base;
    *model = (wordpiece){.base = {split, lists->vocabulary}, .max_word_chars = 100};
    ls_text prefix = {"##", 2}, unknown = {"[UNK]", 5};
    LS_TRY(ls_field_size(json, "max_input_chars_per_word", &model->max_word_chars));
    LS_TRY(ls_field_text(json, "continuing_subword_prefix", &prefix));
    LS_TRY(ls_field_text(json, "unk_token", &unknown));
    if (prefix.size > MAX_PREFIX_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "continuing_subword_prefix is longer than the limit of %d bytes",
                       MAX_PREFIX_BYTES);
    memcpy(model->prefix, prefix.data, prefix.size);
    model->prefix_size = prefix.size;
    model->unknown = ls_vocabulary_find(lists->vocabulary, unknown);
    if (model->unknown == LS_NO_TOKEN)
        return ls_fail(LS_ERR_FORMAT, "the vocabulary lacks the unknown token \"%.80s\"", unknown.data);
    return LS_OK;
}
