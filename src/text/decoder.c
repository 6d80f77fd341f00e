#include "text/decoder.h"

#include "core/memory.h"
#include "text/byte_level.h"
#include "text/fields.h"
#include "text/pipeline.h"

#include <stdlib.h>
#include <string.h>

/* In the text from `from` on. `content` is no longer than `wanted`. */
static void shorten_all(ls_text_buffer *text, size_t from, const char *wanted, const char *content) {
    ls_text whole = {text->data, text->size};
    for (text->size = from; from < whole.size;) {
        ls_text_span match = ls_find_string(whole, from, (ls_text){wanted, strlen(wanted)});
        ls_text_buffer_put(text, whole.data + from, match.start - from, 0);
        if (match.end > match.start)
            ls_text_buffer_put(text, content, strlen(content), 0);
        from = match.end;
    }
}

static ls_status append_spaced(const ls_decoder *decoder, ls_text token, bool is_first, ls_text_buffer *out) {
    (void)decoder;
    LS_TRY(ls_text_buffer_add(out, " ", !is_first));
    return ls_text_buffer_add(out, token.data, token.size);
}

static ls_status append_wordpiece(const ls_decoder *decoder, ls_text token, bool is_first,
                                  ls_text_buffer *out) {
    static const char *const cleanups[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    size_t start = out->size, size = strlen(decoder->prefix);
    if (!is_first && token.size >= size && memcmp(token.data, decoder->prefix, size) == 0)
        LS_TRY(ls_text_buffer_add(out, token.data + size, token.size - size));
    else
        LS_TRY(append_spaced(decoder, token, is_first, out));
    for (size_t i = 0; decoder->cleans_up && i < LS_COUNT(cleanups); i++)
        shorten_all(out, start, cleanups[i][0], cleanups[i][1]);
    return LS_OK;
}

static ls_status append_metaspace(const ls_decoder *decoder, ls_text token, bool is_first,
                                  ls_text_buffer *out) {
    size_t start = out->size;
    LS_TRY(ls_text_buffer_add(out, token.data, token.size));
    shorten_all(out, start, decoder->replacement,
                is_first && decoder->prepends != LS_PREFIX_NEVER ? "" : " ");
    return LS_OK;
}

/* A token with a character that stands for no byte, as an added one may have, stands for itself. */
static ls_status append_bytes(const ls_decoder *decoder, ls_text token, bool is_first, ls_text_buffer *out) {
    (void)decoder, (void)is_first;
    size_t start = out->size;
    LS_TRY(ls_text_buffer_reserve(out, token.size));
    for (size_t at = 0; at < token.size;) {
        int byte = ls_byte_of_code(ls_utf8_next_code(token.data, &at));
        if (byte < 0) {
            out->size = start;
            return ls_text_buffer_add(out, token.data, token.size);
        }
        out->data[out->size++] = (char)byte;
    }
    return LS_OK;
}

/* The byte that a token such as <0x0A> stands for, or -1. */
static int fallback_byte(ls_text token) {
    if (token.size != 6 || memcmp(token.data, "<0x", 3) != 0 || token.data[5] != '>')
        return -1;
    const char digits[] = {token.data[3], token.data[4], '\0'};
    return strspn(digits, "0123456789abcdefABCDEF") == 2 ? (int)strtol(digits, NULL, 16) : -1;
}

static ls_status append_with_fallback(const ls_decoder *decoder, ls_text token, bool is_first,
                                      ls_text_buffer *out) {
    int byte = fallback_byte(token);
    if (byte >= 0)
        return ls_text_buffer_add(out, (char[]){(char)byte},
                                  !(is_first && decoder->strips_space && byte == ' '));
    size_t start = out->size;
    LS_TRY(ls_text_buffer_add(out, token.data, token.size));
    shorten_all(out, start, "\u2581", " ");
    if (is_first && decoder->strips_space && out->size > start && out->data[start] == ' ')
        memmove(out->data + start, out->data + start + 1, --out->size - start);
    return LS_OK;
}

json_t *ls_byte_fallback_decoder(bool strips_space) {
    json_t *strip = json_pack("{ss ss si si}", "type", "Strip", "content", " ", "start", 1, "stop", 0);
    json_t *whole = strip ? json_pack("{ss s[{ss s{ss} ss} {ss} {ss} O*]}", "type", "Sequence", "decoders",
                                      "type", "Replace", "pattern", "String", "\u2581", "content", " ",
                                      "type", "ByteFallback", "type", "Fuse", strips_space ? strip : NULL)
                          : NULL;
    json_decref(strip);
    return whole;
}

/* Sets the decoder's `append` if `json` is Llama's. */
static ls_status read_sequence(ls_decoder *decoder, const json_t *json) {
    decoder->strips_space = json_array_size(ls_field(json, "decoders")) == 4;
    json_t *known = ls_byte_fallback_decoder(decoder->strips_space);
    if (!known)
        return ls_fail_nomem();
    decoder->append = json_equal(json, known) ? append_with_fallback : NULL;
    json_decref(known);
    return LS_OK;
}

static ls_status read_wordpiece(ls_decoder *decoder, const json_t *json) {
    ls_text prefix = {"##", 2};
    decoder->cleans_up = true;
    LS_TRY(ls_field_text(json, "prefix", &prefix));
    LS_TRY(ls_field_flag(json, "cleanup", &decoder->cleans_up));
    decoder->prefix = ls_copy_string(prefix.data, prefix.size);
    return decoder->prefix ? LS_OK : ls_fail_nomem();
}

ls_status ls_decoder_init(ls_decoder *decoder, const json_t *json) {
    *decoder = (ls_decoder){.append = append_spaced};
    if (!json)
        return LS_OK;
    const char *type;
    LS_TRY(ls_field_type(json, "decoder", &type));
    if (strcmp(type, "ByteLevel") == 0) {
        decoder->append = append_bytes;
        return LS_OK;
    }
    if (strcmp(type, "WordPiece") == 0) {
        decoder->append = append_wordpiece;
        return read_wordpiece(decoder, json);
    }
    if (strcmp(type, "Metaspace") == 0) {
        decoder->append = append_metaspace;
        return ls_metaspace_read(json, decoder->replacement, &decoder->prepends);
    }
    if (strcmp(type, "Sequence") == 0) {
        LS_TRY(read_sequence(decoder, json));
        if (decoder->append)
            return LS_OK;
    }
    *decoder = (ls_decoder){.name = ls_copy_string(type, strlen(type))};
    return decoder->name ? LS_OK : ls_fail_nomem();
}

void ls_decoder_release(ls_decoder *decoder) {
    ls_free(decoder->name);
    ls_free(decoder->prefix);
}

static ls_status check_supported(const ls_decoder *decoder) {
    if (!decoder->append)
        return ls_fail(LS_ERR_UNSUPPORTED, "the tokenizer's decoder %.80s is not supported", decoder->name);
    return LS_OK;
}

static ls_status append_token(const ls_tokenizer *tokenizer, int32_t id, bool skips_special, bool *started,
                              ls_text_buffer *out) {
    ls_text token = ls_vocabulary_token(&tokenizer->added_vocabulary, id);
    if (!token.data)
        token = ls_vocabulary_token(&tokenizer->vocabulary, id);
    if (!token.data ||
        (skips_special && ls_vocabulary_find(&tokenizer->special_tokens, token) != LS_NO_TOKEN))
        return LS_OK;
    bool is_first = !*started;
    *started = true;
    return tokenizer->decoder.append(&tokenizer->decoder, token, is_first, out);
}

ls_status ls_tokenizer_decode_token(const ls_tokenizer *tokenizer, int32_t id, bool *started,
                                    ls_text_buffer *out) {
    LS_TRY(check_supported(&tokenizer->decoder));
    return append_token(tokenizer, id, true, started, out);
}

/* A run of byte tokens that is not all characters decodes as one U+FFFD for each. 0xFF is never valid. */
static void spoil_if_broken(ls_text_buffer *out, size_t start, size_t end) {
    if (end > start && ls_utf8_valid_size((ls_text){out->data + start, end - start}) < end - start)
        memset(out->data + start, 0xFF, end - start);
}

static ls_status append_tokens(const ls_tokenizer *tokenizer, const int32_t *ids, size_t count,
                               bool skips_special, ls_text_buffer *out) {
    LS_TRY(check_supported(&tokenizer->decoder));
    bool started = false;
    bool falls_back = tokenizer->decoder.append == append_with_fallback;
    size_t run = 0; /* where the latest byte tokens start */
    for (size_t i = 0; i < count; i++) {
        size_t before = out->size;
        LS_TRY(append_token(tokenizer, ids[i], skips_special, &started, out));
        if (falls_back && out->size > before &&
            fallback_byte(ls_vocabulary_token(&tokenizer->vocabulary, ids[i])) < 0) {
            spoil_if_broken(out, run, before);
            run = out->size;
        }
    }
    if (falls_back)
        spoil_if_broken(out, run, out->size);
    return LS_OK;
}

size_t ls_utf8_broken_size(ls_text rest) {
    size_t size = 1;
    for (; size < LS_MIN(rest.size, 3); size++) {
        char completed[] = "\x80\x80\x80\x80";
        memcpy(completed, rest.data, size + 1);
        if (ls_utf8_valid_size((ls_text){completed, ls_utf8_size(completed[0])}) == 0)
            break;
    }
    return size;
}

static void write_part(ls_text part, char *text, size_t capacity, size_t *size) {
    if (*size < capacity)
        memcpy(text + *size, part.data, LS_MIN(part.size, capacity - *size));
    *size += part.size;
}

ls_status ls_tokenizer_decode(const ls_tokenizer *tokenizer, const int32_t *ids, size_t count,
                              bool skip_special_tokens, char *text, size_t capacity, size_t *size) {
    LS_REQUIRE(tokenizer && size && (ids || count == 0) && (text || capacity == 0));
    *size = 0;
    ls_text_buffer bytes = {0};
    ls_status status = append_tokens(tokenizer, ids, count, skip_special_tokens, &bytes);
    for (size_t at = 0; status == LS_OK && at < bytes.size;) {
        ls_text rest = {bytes.data + at, bytes.size - at};
        size_t valid_size = ls_utf8_valid_size(rest);
        write_part(valid_size ? (ls_text){rest.data, valid_size} : (ls_text){"\uFFFD", 3}, text, capacity,
                   size);
        at += valid_size ? valid_size : ls_utf8_broken_size(rest);
    }
    ls_text_buffer_release(&bytes);
    return status;
}
