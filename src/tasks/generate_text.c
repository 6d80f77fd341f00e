#include "tasks/generate_text.h"

#include "core/memory.h"
#include "core/utf8.h"

#include <string.h>

ls_status ls_stops_check(ls_stops stops) {
    if (stops.count > LS_MAX_STOPS)
        return ls_fail(LS_ERR_ARGUMENT, "there are %zu stop strings; the most is %d", stops.count,
                       LS_MAX_STOPS);
    for (size_t i = 0; i < stops.count; i++) {
        ls_text stop = stops.list ? stops.list[i] : (ls_text){0};
        if (!stop.data || stop.size == 0 || stop.size > LS_MAX_STOP_BYTES)
            return ls_fail(LS_ERR_ARGUMENT, "stop string %zu has %zu bytes; it must have from 1 to %d", i + 1,
                           stop.data ? stop.size : 0, LS_MAX_STOP_BYTES);
        if (ls_utf8_valid_size(stop) < stop.size)
            return ls_fail(LS_ERR_ARGUMENT, "stop string %zu is not valid UTF-8", i + 1);
    }
    return LS_OK;
}

void ls_growing_text_restart(ls_growing_text *text, bool after_prompt) {
    text->bytes.size = text->text.size = text->settled = 0;
    text->started = after_prompt;
    text->stopped = false;
}

/* Moves bytes into the text as ls_tokenizer_decode() would, but for those that a later token may complete. */
static ls_status take_characters(ls_growing_text *text, bool is_last) {
    ls_text rest = {text->bytes.data, text->bytes.size};
    while (rest.size > 0) {
        size_t valid = ls_utf8_valid_size(rest), size = valid ? valid : ls_utf8_broken_size(rest);
        if (!valid && size == rest.size && !is_last) {
            memmove(text->bytes.data, rest.data, rest.size);
            break;
        }
        LS_TRY(valid ? ls_text_buffer_add(&text->text, rest.data, valid)
                     : ls_text_buffer_add(&text->text, "\uFFFD", strlen("\uFFFD")));
        rest = (ls_text){rest.data + size, rest.size - size};
    }
    text->bytes.size = rest.size;
    return LS_OK;
}

/* Settles up to the first whole stop string or, if there is none, the first that the text ends within. */
static void settle(ls_growing_text *text, ls_stops stops, bool is_last) {
    size_t size = text->text.size, held = size;
    for (size_t at = text->settled; at < size; at++)
        for (const ls_text *stop = stops.list; stop && stop < stops.list + stops.count; stop++) {
            if (memcmp(text->text.data + at, stop->data, LS_MIN(stop->size, size - at)) != 0)
                continue;
            if (stop->size <= size - at) {
                text->settled = at;
                text->stopped = true;
                return;
            }
            held = LS_MIN(held, at);
        }
    text->settled = is_last ? size : held;
}

/* A special token is no part of the text, but a stop string may name it. */
static ls_status stop_at_special_token(ls_growing_text *text, const ls_tokenizer *tokenizer, int32_t id,
                                       ls_stops stops) {
    char name[LS_MAX_STOP_BYTES];
    size_t size;
    LS_TRY(ls_tokenizer_decode(tokenizer, &id, 1, false, name, sizeof name, &size));
    for (size_t i = 0; i < stops.count && !text->stopped; i++)
        if (stops.list[i].size == size && memcmp(stops.list[i].data, name, size) == 0) {
            LS_TRY(ls_growing_text_finish(text, stops));
            text->stopped = true;
        }
    return LS_OK;
}

ls_status ls_growing_text_add(ls_growing_text *text, const ls_tokenizer *tokenizer, int32_t id,
                              ls_stops stops) {
    size_t before = text->bytes.size;
    LS_TRY(ls_tokenizer_decode_token(tokenizer, id, &text->started, &text->bytes));
    if (text->bytes.size == before)
        return stops.count ? stop_at_special_token(text, tokenizer, id, stops) : LS_OK;
    LS_TRY(take_characters(text, false));
    settle(text, stops, false);
    return LS_OK;
}

ls_status ls_growing_text_finish(ls_growing_text *text, ls_stops stops) {
    if (text->stopped)
        return LS_OK;
    LS_TRY(take_characters(text, true));
    settle(text, stops, true);
    return LS_OK;
}

void ls_growing_text_release(ls_growing_text *text) {
    ls_text_buffer_release(&text->bytes);
    ls_text_buffer_release(&text->text);
}
