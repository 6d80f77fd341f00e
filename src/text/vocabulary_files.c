/* A vocabulary is nearly all of tokenizer.json, and building it as JSON values would take several times as
 * long as the rest of start-up. So it is scanned in place and cut out, and jansson parses what remains. The
 * scanner judges nothing: when it meets anything unexpected, jansson gets the whole file. */
#include "text/vocabulary_files.h"

#include "core/files.h"
#include "core/memory.h"
#include "formats/json.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <string.h>

enum {
    MAX_FILE_BYTES = 256 << 20,
    MAX_ID_DIGITS = 9
};

/* The text ends in a NUL, which stops every scan. A function that returns bool may move *at when it fails. */

static void skip_blanks(char **at) {
    while (**at == ' ' || **at == '\n' || **at == '\r' || **at == '\t')
        ++*at;
}

static bool take(char **at, char expected) {
    skip_blanks(at);
    if (**at != expected)
        return false;
    ++*at;
    return true;
}

/* *body receives what is between the quotes, as written. */
static bool take_string(char **at, ls_text *body, bool *escaped) {
    if (!take(at, '"'))
        return false;
    char *end = *at;
    *escaped = false;
    for (; *end != '"'; end++) {
        if (*end == '\\') {
            *escaped = true;
            end++;
        }
        if ((unsigned char)*end < ' ')
            return false;
    }
    *body = (ls_text){*at, (size_t)(end - *at)};
    *at = end + 1;
    return true;
}

static bool take_id(char **at, int32_t *id) {
    skip_blanks(at);
    const char *first = *at;
    for (*id = 0; **at >= '0' && **at <= '9' && *at - first < MAX_ID_DIGITS; ++*at)
        *id = *id * 10 + (**at - '0');
    return *at > first && (*first != '0' || *at == first + 1);
}

/* Moves past a member's value and the comma after it. */
static bool skip_value(char **at) {
    for (size_t depth = 0;;) {
        ls_text body;
        bool escaped;
        char next = **at;
        if (next == '"') {
            if (!take_string(at, &body, &escaped))
                return false;
            continue;
        }
        bool closes = next == '}' || next == ']';
        if (!next || (closes && depth == 0))
            return false;
        ++*at;
        if (next == ',' && depth == 0)
            return true;
        depth += next == '{' || next == '[';
        depth -= closes;
    }
}

/* From just inside an object, moves to just inside the object that is its member `name`. */
static bool enter_member(char **at, const char *name) {
    ls_text key;
    bool escaped;
    while (take_string(at, &key, &escaped) && take(at, ':')) {
        if (key.size == strlen(name) && memcmp(key.data, name, key.size) == 0)
            return take(at, '{');
        if (!skip_value(at))
            break;
    }
    return false;
}

static bool add_escaped(ls_vocabulary *vocabulary, ls_text body, int32_t id) {
    json_t *token = json_loadb(body.data - 1, body.size + 2, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool added = token && ls_vocabulary_add(vocabulary, ls_json_text(token), id) == LS_OK;
    json_decref(token);
    return added;
}

/* Takes the members of an object of tokens and ids, and its closing brace. */
static bool take_tokens(char **at, ls_vocabulary *vocabulary) {
    do {
        ls_text body;
        bool escaped;
        int32_t id;
        if (!take_string(at, &body, &escaped) || !take(at, ':') || !take_id(at, &id))
            return false;
        if (escaped ? !add_escaped(vocabulary, body, id) : ls_vocabulary_add(vocabulary, body, id) != LS_OK)
            return false;
    } while (take(at, ','));
    return take(at, '}');
}

static json_t *vocab_of(const json_t *root) {
    return json_object_get(json_object_get(root, "model"), "vocab");
}

/* Returns the file less its vocabulary, or NULL. Overwrites `text`. */
static json_t *scan(char *text, size_t size, ls_vocabulary *vocabulary) {
    char *at = text;
    if (!take(&at, '{') || !enter_member(&at, "model") || !enter_member(&at, "vocab"))
        return NULL;
    char *first = at;
    if (!take_tokens(&at, vocabulary))
        return NULL;
    char *brace = at - 1;
    ls_text tokens = {first, (size_t)(brace - first)};
    if (ls_utf8_valid_size(tokens) < tokens.size)
        return NULL;
    memmove(first, brace, (size_t)(text + size - brace));
    return json_loadb(text, size - tokens.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
}

static ls_status add_members(ls_vocabulary *vocabulary, json_t *tokens) {
    const char *token;
    json_t *number;
    json_object_foreach(tokens, token, number) {
        int32_t id;
        if (!ls_json_token_id(number, &id))
            return ls_fail(LS_ERR_FORMAT, "the token \"%.80s\" has no valid id", token);
        LS_TRY(ls_vocabulary_add(vocabulary, (ls_text){token, strlen(token)}, id));
    }
    return LS_OK;
}

static ls_status read_whole(const char *folder, const char *name, char **text, size_t *size) {
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s/%s", folder, name));
    return ls_read_file(path.text, MAX_FILE_BYTES, text, size);
}

ls_status ls_read_tokenizer_json(const char *folder, ls_vocabulary *vocabulary, json_t **rest) {
    *rest = NULL;
    char *text;
    size_t size;
    LS_TRY(read_whole(folder, "tokenizer.json", &text, &size));
    *rest = scan(text, size, vocabulary);
    ls_free(text);
    if (*rest)
        return LS_OK;
    ls_vocabulary_release(vocabulary);
    LS_TRY(ls_json_load(rest, folder, "tokenizer.json", JSON_OBJECT, true));
    return ls_in_file(add_members(vocabulary, vocab_of(*rest)), folder, "tokenizer.json");
}

static size_t size_without_end_spaces(ls_text line) {
    for (size_t at = line.size; at > 0 && (ls_utf8_previous(line.data, &at) & LS_CHAR_SPACE);)
        line.size = at;
    return line.size;
}

static ls_status add_lines(ls_vocabulary *vocabulary, ls_text text) {
    size_t valid_size = ls_utf8_valid_size(text);
    int32_t id = 0;
    for (size_t at = 0; at < text.size; id++) {
        const char *line_feed = memchr(text.data + at, '\n', text.size - at);
        size_t end = line_feed ? (size_t)(line_feed - text.data) : text.size;
        if (valid_size < end)
            return ls_fail(LS_ERR_FORMAT, "line %d is not valid UTF-8", id + 1);
        ls_text line = {text.data + at, end - at};
        LS_TRY(ls_vocabulary_add(vocabulary, (ls_text){line.data, size_without_end_spaces(line)}, id));
        at = end + 1;
    }
    return LS_OK;
}

ls_status ls_read_vocab_txt(const char *folder, ls_vocabulary *vocabulary) {
    char *text;
    size_t size;
    LS_TRY(read_whole(folder, "vocab.txt", &text, &size));
    ls_status status = add_lines(vocabulary, (ls_text){text, size});
    ls_free(text);
    return ls_in_file(status, folder, "vocab.txt");
}
