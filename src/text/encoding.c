/* The public calls that give tokens with their places. */
#include "text/encode.h"

#include "core/memory.h"
#include "core/options.h"

struct ls_encoding {
    const ls_tokenizer *tokenizer;
    ls_encoding_options options;
    ls_text_tokens tokens[2];

    size_t length;
    bool truncated;
    int32_t *numbers;    /* ids, type ids, text indices, then word indices: `length` of each */
    ls_text_span *spans; /* byte offsets, then character offsets */
    size_t number_capacity, span_capacity;
};

enum {
    IDS,
    TYPE_IDS,
    TEXT_INDICES,
    WORD_INDICES,
    NUMBER_COLUMNS
};

enum {
    BYTE_OFFSETS,
    CHAR_OFFSETS,
    SPAN_COLUMNS
};

static const ls_encoding_options default_options = {.size = sizeof default_options};

void ls_encoding_options_init(ls_encoding_options *options, size_t size) {
    ls_options_init(options, size, &default_options, sizeof default_options);
}

ls_status ls_encoding_create(ls_encoding **out, const ls_tokenizer *tokenizer,
                             const ls_encoding_options *options) {
    LS_REQUIRE(out);
    *out = NULL;
    LS_REQUIRE(tokenizer);
    ls_encoding_options known = default_options;
    LS_TRY(ls_options_read(&known, sizeof known, options, "ls_encoding_options"));
    *out = ls_alloc(1, sizeof **out);
    if (!*out)
        return ls_fail_nomem();
    **out = (ls_encoding){.tokenizer = tokenizer, .options = known};
    return LS_OK;
}

void ls_encoding_free(ls_encoding *encoding) {
    if (!encoding)
        return;
    ls_text_tokens_release(&encoding->tokens[0]);
    ls_text_tokens_release(&encoding->tokens[1]);
    ls_free(encoding->numbers);
    ls_free(encoding->spans);
    ls_free(encoding);
}

static int32_t *numbers(const ls_encoding *encoding, size_t column) {
    return encoding && encoding->length ? encoding->numbers + column * encoding->length : NULL;
}

static ls_text_span *spans(const ls_encoding *encoding, size_t column) {
    return encoding && encoding->length ? encoding->spans + column * encoding->length : NULL;
}

/* A place between two characters of a text. */
typedef struct cursor {
    size_t byte, character;
} cursor;

static void step(cursor *at, ls_text text, bool forwards) {
    at->byte =
        forwards ? at->byte + ls_utf8_size(text.data[at->byte]) : ls_utf8_start(text.data, at->byte - 1);
    at->character = forwards ? at->character + 1 : at->character - 1;
}

static void seek(cursor *at, ls_text text, size_t byte) {
    while (at->byte != byte)
        step(at, text, at->byte < byte);
}

/* Moves the ends of a token past its spaces. It counts characters, as the reference does for Python. */
static void trim(const ls_encoding *encoding, const ls_token_place *place, bool is_first, ls_text text,
                 cursor *start, cursor *end) {
    bool has_prefix =
        encoding->tokenizer->post_processor.has_prefix_space || encoding->options.add_prefix_space;
    size_t leading = place->leading_spaces, trailing = place->trailing_spaces;
    if (has_prefix && leading == 1 && (is_first || start->byte == 0))
        leading = 0;
    for (; leading > 0 && start->byte < end->byte; leading--)
        step(start, text, true);
    if (trailing <= end->character)
        for (; trailing > 0 && end->byte > start->byte; trailing--)
            step(end, text, false);
}

static void put_numbers(ls_encoding *encoding, size_t at, const ls_template_item *item, int32_t id,
                        int32_t word) {
    numbers(encoding, IDS)[at] = id;
    numbers(encoding, TYPE_IDS)[at] = item->type_id;
    numbers(encoding, TEXT_INDICES)[at] = item->text;
    numbers(encoding, WORD_INDICES)[at] = word;
}

/* Writes the kept tokens of the item's text from `at` on, and returns where they end. */
static size_t put_text(ls_encoding *encoding, size_t at, const ls_template_item *item, const ls_text *texts,
                       bool are_words) {
    const ls_text_tokens *tokens = &encoding->tokens[item->text];
    cursor start = {0}, end = {0};
    for (size_t i = tokens->kept.start; i < tokens->kept.end; i++, at++) {
        const ls_token_place *place = &tokens->places[i];
        ls_text text = texts[are_words ? place->word : item->text];
        if (are_words && i > 0 && place->word != place[-1].word)
            start = end = (cursor){0};
        seek(&start, text, place->bytes.start);
        seek(&end, text, place->bytes.end);
        trim(encoding, place, i == tokens->kept.start, text, &start, &end);
        put_numbers(encoding, at, item, tokens->list.ids[i], place->word);
        spans(encoding, BYTE_OFFSETS)[at] = (ls_text_span){start.byte, end.byte};
        spans(encoding, CHAR_OFFSETS)[at] = (ls_text_span){start.character, end.character};
    }
    return at;
}

static ls_status fill_template(ls_encoding *encoding, const ls_template *form, const ls_text *texts,
                               bool are_words) {
    const ls_encoding_options *options = &encoding->options;
    size_t length = options->no_special_tokens ? 0 : form->special_count, room;
    LS_TRY(ls_room_for_texts(form, length, options->max_length ? options->max_length : SIZE_MAX, &room));
    bool truncated = ls_truncate(encoding->tokenizer, encoding->tokens, room);
    for (size_t i = 0; i < 2; i++)
        length += encoding->tokens[i].kept.end - encoding->tokens[i].kept.start;
    LS_TRY(LS_RESERVE(encoding->numbers, encoding->number_capacity, NUMBER_COLUMNS * length));
    LS_TRY(LS_RESERVE(encoding->spans, encoding->span_capacity, SPAN_COLUMNS * length));
    encoding->length = length;
    encoding->truncated = truncated;
    for (size_t i = 0, at = 0; i < form->count && at < length; i++) {
        const ls_template_item *item = &form->items[i];
        if (item->text != LS_NO_TEXT) {
            at = put_text(encoding, at, item, texts, are_words);
        } else if (!options->no_special_tokens) {
            put_numbers(encoding, at, item, item->id, -1);
            spans(encoding, BYTE_OFFSETS)[at] = spans(encoding, CHAR_OFFSETS)[at] = (ls_text_span){0};
            at++;
        }
    }
    return LS_OK;
}

static void clear(ls_encoding *encoding) {
    encoding->length = encoding->tokens[0].list.count = encoding->tokens[1].list.count = 0;
    encoding->truncated = false;
}

static ls_status add_text(ls_encoding *encoding, size_t index, ls_text text) {
    if (!text.data && text.size)
        return ls_fail(LS_ERR_ARGUMENT, "a text has a size but no data");
    ls_encode_request request = {SIZE_MAX, true, encoding->options.add_prefix_space};
    return ls_encode(encoding->tokenizer, text, &request, &encoding->tokens[index]);
}

ls_status ls_encoding_set_text(ls_encoding *encoding, ls_text text) {
    LS_REQUIRE(encoding);
    clear(encoding);
    LS_TRY(add_text(encoding, 0, text));
    return fill_template(encoding, &encoding->tokenizer->post_processor.single, &text, false);
}

ls_status ls_encoding_set_pair(ls_encoding *encoding, ls_text first, ls_text second) {
    LS_REQUIRE(encoding);
    clear(encoding);
    LS_TRY(add_text(encoding, 0, first));
    LS_TRY(add_text(encoding, 1, second));
    return fill_template(encoding, &encoding->tokenizer->post_processor.pair, (ls_text[]){first, second},
                         false);
}

ls_status ls_encoding_set_words(ls_encoding *encoding, const ls_text *words, size_t count) {
    LS_REQUIRE(encoding);
    clear(encoding);
    LS_REQUIRE((words || count == 0) && count <= INT32_MAX);
    ls_text_tokens *tokens = &encoding->tokens[0];
    for (size_t word = 0, at = 0; word < count; word++) {
        ls_status status = add_text(encoding, 0, words[word]);
        if (status != LS_OK)
            return ls_fail(status, "word %zu: %s", word + 1, ls_last_error());
        for (; at < tokens->list.count; at++)
            tokens->places[at].word = (int32_t)word;
    }
    return fill_template(encoding, &encoding->tokenizer->post_processor.single, words, true);
}

size_t ls_encoding_length(const ls_encoding *encoding) {
    return encoding ? encoding->length : 0;
}

bool ls_encoding_truncated(const ls_encoding *encoding) {
    return encoding && encoding->truncated;
}

const int32_t *ls_encoding_ids(const ls_encoding *encoding) {
    return numbers(encoding, IDS);
}

const int32_t *ls_encoding_type_ids(const ls_encoding *encoding) {
    return numbers(encoding, TYPE_IDS);
}

const int32_t *ls_encoding_text_indices(const ls_encoding *encoding) {
    return numbers(encoding, TEXT_INDICES);
}

const int32_t *ls_encoding_word_indices(const ls_encoding *encoding) {
    return numbers(encoding, WORD_INDICES);
}

const ls_text_span *ls_encoding_byte_offsets(const ls_encoding *encoding) {
    return spans(encoding, BYTE_OFFSETS);
}

const ls_text_span *ls_encoding_char_offsets(const ls_encoding *encoding) {
    return spans(encoding, CHAR_OFFSETS);
}
