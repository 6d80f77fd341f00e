/* Where the stages allow it, text goes through them a window at a time, so that work stops soon after the
 * last id that is wanted. */
#include "text/encode.h"

#include "core/float_env.h"
#include "core/memory.h"
#include "text/byte_level.h"

enum {
    WINDOW_BYTES = 1024,
    MAX_WORD_BYTES = (1 << 30) - 1,
    MAX_TRACED_BYTES = (1 << 30) - 1
};

typedef struct encoder {
    const ls_tokenizer *tokenizer;
    const ls_encode_request *request;
    ls_text text;
    ls_text_tokens *out;
    int32_t word_count;
    ls_normalized normalized; /* the text since the latest raw added token */
    ls_added_search search;   /* in `normalized` */
    ls_splitter splitter;
    ls_pieces pieces;
} encoder;

static bool has_enough(const encoder *e) {
    return e->out->list.count > e->request->wanted;
}

static bool is_blank(ls_char c) {
    return (c & LS_CHAR_SPACE) || ls_char_code(c) == ls_code_of_byte(' ');
}

/* Notes the place of the latest token, which is spelled `token`. */
static ls_status add_place(encoder *e, ls_text_span bytes, ls_text token) {
    ls_text_tokens *out = e->out;
    LS_TRY(LS_RESERVE(out->places, out->place_capacity, out->list.count));
    ls_token_place *place = &out->places[out->list.count - 1];
    *place = (ls_token_place){.bytes = bytes, .word = e->word_count};
    if (!e->tokenizer->post_processor.trims_offsets)
        return LS_OK;
    for (size_t at = 0; at < token.size && is_blank(ls_utf8_next(token.data, &at));)
        place->leading_spaces++;
    for (size_t at = token.size; at > 0 && is_blank(ls_utf8_previous(token.data, &at));)
        place->trailing_spaces++;
    return LS_OK;
}

static ls_text_span original_span(const encoder *e, ls_traced text, size_t start, size_t end) {
    size_t last = ls_origin_at(text, end - 1);
    return (ls_text_span){ls_origin_at(text, start), last + ls_utf8_size(e->text.data[last])};
}

static ls_status add_id(encoder *e, int32_t id) {
    ls_token_list *list = &e->out->list;
    if (list->count == list->capacity)
        LS_TRY(LS_RESERVE(list->ids, list->capacity, list->count + 1));
    list->ids[list->count++] = id;
    return LS_OK;
}

static ls_status take_word(void *user, ls_traced word) {
    encoder *e = user;
    const ls_tokenizer *tokenizer = e->tokenizer;
    if (word.size > MAX_WORD_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "a word is longer than the limit of 1 GiB");
    e->pieces.count = 0;
    LS_TRY(LS_RESERVE(e->pieces.items, e->pieces.capacity, word.size));
    LS_TRY(tokenizer->model->split(tokenizer->model, ls_traced_text(word), &e->pieces));
    for (size_t i = 0, at = 0; i < e->pieces.count; at += e->pieces.items[i++].size) {
        ls_piece piece = e->pieces.items[i];
        LS_TRY(add_id(e, piece.id));
        if (e->request->wants_places)
            LS_TRY(add_place(e, original_span(e, word, at, at + piece.size),
                             ls_vocabulary_token(&tokenizer->vocabulary, piece.id)));
    }
    e->word_count += e->request->wants_places;
    e->splitter.stopped = has_enough(e);
    return LS_OK;
}

/* An added token is a word of its own. */
static ls_status take_added(encoder *e, int32_t id, ls_text_span bytes, ls_text token) {
    LS_TRY(add_id(e, id));
    if (e->request->wants_places) {
        LS_TRY(add_place(e, bytes, token));
        e->word_count++;
    }
    return LS_OK;
}

/* Encodes the words of the normalised text up to `end`. Unless `end` is known to close the last, it waits. */
static ls_status encode_words(encoder *e, size_t end, bool closed) {
    ls_traced text = ls_text_buffer_view(&e->normalized.text);
    unsigned separators = e->tokenizer->pre_tokenizer.separators;
    for (size_t at = end; !closed && at > e->search.done && !(ls_utf8_previous(text.data, &at) & separators);)
        end = at;
    if (end <= e->search.done)
        return LS_OK;
    LS_TRY(ls_split(&e->splitter, ls_traced_part(text, e->search.done, end)));
    e->search.done = end;
    return LS_OK;
}

/* Encodes the normalised text. Unless it is `complete`, a tail that more text could change waits. */
static ls_status encode_normalized(encoder *e, bool complete) {
    const ls_added_tokens *added = &e->tokenizer->normalized_tokens;
    ls_traced text = ls_text_buffer_view(&e->normalized.text);
    size_t limit = text.size;
    if (!complete && added->count)
        limit = text.size > added->longest ? ls_utf8_start(text.data, text.size - added->longest) : 0;
    while (!has_enough(e)) {
        ls_text_span span;
        const ls_added_token *token =
            ls_added_tokens_next(added, ls_traced_text(text), limit, &e->search, &span);
        if (!token)
            return encode_words(e, limit, complete);
        LS_TRY(encode_words(e, span.start, true));
        LS_TRY(take_added(e, token->id, original_span(e, text, span.start, span.end),
                          (ls_text){text.data + span.start, span.end - span.start}));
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

static ls_status encode_raw(encoder *e) {
    const ls_tokenizer *tokenizer = e->tokenizer;
    ls_text text = e->text;
    ls_text_buffer *normalized = &e->normalized.text;
    bool has_windows =
        !normalized->traces && !tokenizer->normalizer.needs_whole_text && tokenizer->pre_tokenizer.separators;
    ls_added_search raw = {0};
    size_t limit = has_windows ? 0 : text.size;
    while (LS_MIN(raw.done, raw.searched) < text.size && !has_enough(e)) {
        /* A word that waits is read again, so the window grows with it and the time stays linear. */
        if (limit <= LS_MIN(raw.done, raw.searched))
            limit = window_end(text, raw.done + LS_MAX(WINDOW_BYTES, normalized->size - e->search.done));
        ls_text_span span;
        const ls_added_token *token = ls_added_tokens_next(&tokenizer->raw_tokens, text, limit, &raw, &span);
        size_t end = LS_MAX(raw.done, token ? span.start : limit);
        LS_TRY(ls_normalize(&tokenizer->normalizer, (ls_text){text.data + raw.done, end - raw.done}, raw.done,
                            &e->normalized));
        LS_TRY(encode_normalized(e, token || end == text.size));
        raw.done = end;
        if (token) {
            LS_TRY(take_added(e, token->id, span, (ls_text){text.data + span.start, span.end - span.start}));
            raw.done = span.end;
            normalized->size = 0;
            e->search = (ls_added_search){0};
        }
    }
    return LS_OK;
}

ls_status ls_encode(const ls_tokenizer *tokenizer, ls_text text, const ls_encode_request *request,
                    ls_text_tokens *out) {
    size_t valid_size = ls_utf8_valid_size(text);
    if (valid_size < text.size)
        return ls_fail(LS_ERR_FORMAT, "the text is not valid UTF-8 at byte %zu", valid_size + 1);
    encoder e = {.tokenizer = tokenizer, .request = request, .text = text, .out = out};
    e.splitter = (ls_splitter){.pre_tokenizer = &tokenizer->pre_tokenizer,
                               .take_word = take_word,
                               .user = &e,
                               .adds_prefix_space = request->adds_prefix_space};
    e.normalized.text.traces = request->wants_places || tokenizer->pre_tokenizer.needs_origins;
    if (e.normalized.text.traces && text.size > MAX_TRACED_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "the text is longer than the limit of 1 GiB");
    fenv_t callers = ls_float_env_enter();
    ls_status status = ls_float_env_leave(&callers, encode_raw(&e));
    ls_normalized_release(&e.normalized);
    ls_splitter_release(&e.splitter);
    ls_free(e.pieces.items);
    ls_free(e.pieces.scratch);
    return status;
}

static void keep(const ls_tokenizer *tokenizer, ls_text_tokens *text, size_t count) {
    text->kept.start = tokenizer->cuts_left ? text->list.count - count : 0;
    text->kept.end = text->kept.start + count;
}

bool ls_truncate(const ls_tokenizer *tokenizer, ls_text_tokens texts[2], size_t room) {
    /* The shorter is whole if it fits in half the room. Of two as long, the first counts as the shorter. */
    size_t shorter = texts[0].list.count > texts[1].list.count;
    size_t count = LS_MIN(texts[shorter].list.count, room / 2);
    keep(tokenizer, &texts[shorter], count);
    keep(tokenizer, &texts[!shorter], LS_MIN(texts[!shorter].list.count, room - count));
    return texts[0].list.count + texts[1].list.count > room;
}

ls_status ls_room_for_texts(const ls_template *form, size_t special_count, size_t max_length, size_t *room) {
    if (form->count == 0)
        return ls_fail(LS_ERR_UNSUPPORTED,
                       "the tokenizer has no template that holds each text of a pair once");
    if (max_length < special_count)
        return ls_fail(LS_ERR_ARGUMENT, "a maximum length of %zu leaves no room for the %zu special tokens",
                       max_length, special_count);
    *room = max_length - special_count;
    return LS_OK;
}

void ls_text_tokens_release(ls_text_tokens *tokens) {
    ls_free(tokens->list.ids);
    ls_free(tokens->places);
}
