/* Text goes through the stages a window at a time, so that work stops soon after the last id that is wanted.
 */
#include "text/pipeline.h"

#include "core/memory.h"

#include <string.h>

enum {
    WINDOW_BYTES = 1024
};

typedef struct encoder {
    const ls_tokenizer *tokenizer;
    ls_token_list *list;
    size_t wanted;            /* the list's count, past which ids are not needed */
    ls_normalized normalized; /* the text since the latest raw added token */
    ls_added_search search;   /* in `normalized` */
} encoder;

static bool has_enough(const encoder *e) {
    return e->list->count > e->wanted;
}

static ls_status append_ids(ls_token_list *list, const int32_t *ids, size_t count) {
    LS_TRY(LS_RESERVE(list->ids, list->capacity, list->count + count));
    for (size_t i = 0; i < count; i++)
        list->ids[list->count++] = ids[i];
    return LS_OK;
}

/* Encodes the words of the normalised text up to `end`. Unless `end` is known to close the last, it waits. */
static ls_status encode_words(encoder *e, size_t end, bool closed) {
    const char *data = e->normalized.data;
    while (e->search.done < end && !has_enough(e)) {
        ls_span word = ls_next_word(&e->tokenizer->pre_tokenizer, data, e->search.done, end);
        e->search.done = word.start;
        if (word.start == end || (word.end == end && !closed))
            break;
        ls_text text = {data + word.start, word.end - word.start};
        LS_TRY(ls_wordpiece_append(&e->tokenizer->model, text, e->list));
        e->search.done = word.end;
    }
    return LS_OK;
}

/* Encodes the normalised text. Unless it is `complete`, a tail that more text could change waits. */
static ls_status encode_normalized(encoder *e, bool complete) {
    const ls_added_tokens *added = &e->tokenizer->normalized_tokens;
    ls_text text = {e->normalized.data, e->normalized.size};
    size_t limit = text.size;
    if (!complete && added->count)
        limit = text.size > added->longest ? ls_utf8_start(text.data, text.size - added->longest) : 0;
    while (!has_enough(e)) {
        ls_span span;
        const ls_added_token *token = ls_added_tokens_next(added, text, limit, &e->search, &span);
        if (!token)
            return encode_words(e, limit, complete);
        LS_TRY(encode_words(e, span.start, true));
        LS_TRY(append_ids(e->list, &token->id, 1));
        e->search.done = span.end;
    }
    return LS_OK;
}

/* The first place from `at` on where `text` can be cut: not after a space, which a token may yet take. */
static size_t window_end(ls_text text, size_t at) {
    if (at >= text.size)
        return text.size;
    at = ls_utf8_start(text.data, at);
    ls_char previous = ls_utf8_next(text.data, &at);
    for (size_t next = at; at < text.size; at = next) {
        ls_char c = ls_utf8_next(text.data, &next);
        if (!(previous & LS_CHAR_SPACE) && ls_normalizer_can_cut_before(c))
            break;
        previous = c;
    }
    return at;
}

static ls_status encode_raw(encoder *e, ls_text text) {
    const ls_tokenizer *tokenizer = e->tokenizer;
    ls_added_search raw = {0};
    size_t limit = 0;
    while (LS_MIN(raw.done, raw.searched) < text.size && !has_enough(e)) {
        /* A word that waits is read again, so the window grows with it and the time stays linear. */
        if (limit <= LS_MIN(raw.done, raw.searched))
            limit = window_end(text, raw.done + LS_MAX(WINDOW_BYTES, e->normalized.size - e->search.done));
        ls_span span;
        const ls_added_token *token = ls_added_tokens_next(&tokenizer->raw_tokens, text, limit, &raw, &span);
        size_t end = LS_MAX(raw.done, token ? span.start : limit);
        LS_TRY(ls_normalize(&tokenizer->normalizer, (ls_text){text.data + raw.done, end - raw.done},
                            &e->normalized));
        LS_TRY(encode_normalized(e, token || end == text.size));
        raw.done = end;
        if (token) {
            LS_TRY(append_ids(e->list, &token->id, 1));
            raw.done = span.end;
            e->normalized.size = 0;
            e->search = (ls_added_search){0};
        }
    }
    return LS_OK;
}

/* Appends at most `room` ids, without special tokens. */
static ls_status append_text(const ls_tokenizer *tokenizer, ls_text text, size_t room, ls_token_list *list,
                             bool *cut) {
    size_t first = list->count;
    bool needs_all = tokenizer->cuts_left || room > SIZE_MAX - first;
    encoder e = {.tokenizer = tokenizer, .list = list, .wanted = needs_all ? SIZE_MAX : first + room};
    ls_status status = encode_raw(&e, text);
    ls_normalized_release(&e.normalized);
    LS_TRY(status);
    *cut = list->count - first > room;
    if (*cut) {
        if (tokenizer->cuts_left)
            memmove(list->ids + first, list->ids + list->count - room, room * sizeof *list->ids);
        list->count = first + room;
    }
    return LS_OK;
}

static ls_status append_single(const ls_tokenizer *tokenizer, ls_text text, size_t room, ls_token_list *list,
                               bool *cut) {
    const ls_template *single = &tokenizer->single;
    LS_TRY(append_ids(list, single->ids, single->text_at));
    LS_TRY(append_text(tokenizer, text, room, list, cut));
    return append_ids(list, single->ids + single->text_at, single->count - single->text_at);
}

ls_status ls_tokenizer_append(const ls_tokenizer *tokenizer, ls_text text, size_t max_length,
                              ls_token_list *list, bool *cut) {
    *cut = false;
    if (max_length < tokenizer->single.count)
        return ls_fail(LS_ERR_ARGUMENT, "a maximum length of %zu leaves no room for the %zu special tokens",
                       max_length, tokenizer->single.count);
    size_t valid_size = ls_utf8_valid_size(text);
    if (valid_size < text.size)
        return ls_fail(LS_ERR_FORMAT, "the text is not valid UTF-8 at byte %zu", valid_size + 1);
    size_t count = list->count;
    ls_status status = append_single(tokenizer, text, max_length - tokenizer->single.count, list, cut);
    if (status != LS_OK)
        list->count = count;
    return status;
}

ls_status ls_tokenizer_encode(const ls_tokenizer *tokenizer, ls_text text, int32_t *ids, size_t capacity,
                              size_t *count) {
    if (!tokenizer || !count || (!text.data && text.size) || (!ids && capacity))
        return ls_fail(LS_ERR_ARGUMENT, "ls_tokenizer_encode: an argument is NULL");
    ls_token_list list = {0};
    bool cut;
    ls_status status = ls_tokenizer_append(tokenizer, text, SIZE_MAX, &list, &cut);
    *count = list.count;
    for (size_t i = 0; i < LS_MIN(list.count, capacity); i++)
        ids[i] = list.ids[i];
    ls_free(list.ids);
    return status;
}
