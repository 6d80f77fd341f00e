/* The vocabulary and merges are nearly all of tokenizer.json, and building them as JSON values would take
 * several times as long as the rest of start-up. So they are scanned in place and cut out, and jansson parses
 * what remains. The scanner judges nothing: when it meets anything unexpected, jansson gets the whole file.
 */
#include "text/vocabulary_files.h"

#include "core/files.h"
#include "core/memory.h"
#include "formats/json.h"
#include "text/fields.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_FILE_BYTES = 256 << 20,
    MAX_ID_DIGITS = 9,
    MAX_SCORE_DIGITS = 19,
    MAX_EXACT_POWER = 22 /* of ten, in a double */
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

static size_t take_digits(char **at, uint64_t *digits, size_t *significant) {
    size_t count = 0;
    for (; **at >= '0' && **at <= '9'; ++*at, count++) {
        *digits = *digits * 10 + (uint64_t)(**at - '0');
        *significant += *significant || **at != '0';
    }
    return count;
}

/* digits / 10^places, to the nearest double. strtod() sees no decimal point, which a locale could change. */
static double exact_quotient(uint64_t digits, size_t places) {
    char text[] = "0000000000000000000e-00";
    for (size_t at = MAX_SCORE_DIGITS; digits; digits /= 10)
        text[--at] = (char)('0' + digits % 10);
    text[MAX_SCORE_DIGITS + 2] = (char)('0' + places / 10);
    text[MAX_SCORE_DIGITS + 3] = (char)('0' + places % 10);
    return strtod(text, NULL);
}

/* Takes a number with no exponent. */
static bool take_score(char **at, bool rounds_twice, double *score) {
    bool negative = take(at, '-');
    const char *first = *at;
    uint64_t digits = 0;
    size_t significant = 0, whole = take_digits(at, &digits, &significant), places = 0;
    if (**at == '.') {
        ++*at;
        if (!(places = take_digits(at, &digits, &significant)))
            return false;
    }
    if (!whole || (*first == '0' && whole > 1) || significant >= MAX_SCORE_DIGITS || places > MAX_EXACT_POWER)
        return false;
    double power = 1;
    for (size_t i = 0; i < places; i++)
        power *= 10;
    bool is_exact = (uint64_t)(double)digits == digits;
    *score = rounds_twice || is_exact ? (double)digits / power : exact_quotient(digits, places);
    *score = negative ? -*score : *score;
    return true;
}

/* Moves past a member's value, to the comma or brace after it. */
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
        if (!next || (depth == 0 && (closes || next == ',')))
            return next != '\0';
        ++*at;
        depth += next == '{' || next == '[';
        depth -= closes;
    }
}

static ls_status add_scored(ls_model_lists *lists, ls_text token, double score) {
    LS_TRY(ls_vocabulary_add(lists->vocabulary, token, (int32_t)lists->score_count));
    LS_TRY(LS_RESERVE(lists->scores, lists->score_capacity, lists->score_count + 1));
    lists->scores[lists->score_count++] = score;
    return LS_OK;
}

static ls_status add_merge(ls_model_lists *lists, ls_text left, ls_text right) {
    if (lists->merges.entry_count == LS_MAX_TOKENS)
        return ls_fail(LS_ERR_UNSUPPORTED, "there are more than %d merges", LS_MAX_TOKENS / 2);
    if (left.size + right.size > LS_MAX_TOKEN_BYTES)
        return ls_fail(LS_ERR_UNSUPPORTED, "merge %zu is longer than the limit of %d bytes",
                       lists->merges.entry_count / 2 + 1, LS_MAX_TOKEN_BYTES);
    LS_TRY(ls_vocabulary_add(&lists->merges, left, 0));
    return ls_vocabulary_add(&lists->merges, right, 0);
}

/* The older form of a merge: its halves with a blank between. */
static ls_status add_merge_line(ls_model_lists *lists, ls_text line) {
    static const char heading[] = "#version";
    if (line.size >= strlen(heading) && memcmp(line.data, heading, strlen(heading)) == 0)
        return LS_OK;
    const char *blank = line.size ? memchr(line.data, ' ', line.size) : NULL;
    if (!blank || blank != memrchr(line.data, ' ', line.size))
        return ls_fail(LS_ERR_FORMAT, "merge %zu is not two tokens", lists->merges.entry_count / 2 + 1);
    size_t left = (size_t)(blank - line.data);
    return add_merge(lists, (ls_text){line.data, left}, (ls_text){blank + 1, line.size - left - 1});
}

/* Takes a string, and overwrites it with what its escapes mean. */
static bool take_text(char **at, ls_text *text) {
    bool escaped;
    if (!take_string(at, text, &escaped))
        return false;
    if (!escaped)
        return true;
    json_t *meaning = json_loadb(text->data - 1, text->size + 2, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!meaning)
        return false;
    char *start = *at - 1 - text->size;
    text->size = json_string_length(meaning);
    memcpy(start, json_string_value(meaning), text->size);
    json_decref(meaning);
    return true;
}

static bool take_numbered_token(char **at, ls_model_lists *lists) {
    ls_text token;
    int32_t id;
    return take_text(at, &token) && take(at, ':') && take_id(at, &id) &&
           ls_vocabulary_add(lists->vocabulary, token, id) == LS_OK;
}

static bool take_scored_token(char **at, ls_model_lists *lists) {
    ls_text token;
    double score;
    return take(at, '[') && take_text(at, &token) && take(at, ',') &&
           take_score(at, lists->rounds_scores_twice, &score) && take(at, ']') &&
           add_scored(lists, token, score) == LS_OK;
}

static bool take_merge(char **at, ls_model_lists *lists) {
    ls_text left, right;
    if (!take(at, '['))
        return take_text(at, &left) && add_merge_line(lists, left) == LS_OK;
    return take_text(at, &left) && take(at, ',') && take_text(at, &right) && take(at, ']') &&
           add_merge(lists, left, right) == LS_OK;
}

/* Takes items and the bracket that closes them. Then moves the rest of the text, which ends at *end, over
 * them. */
static bool cut_items(char **at, char **end, char bracket, bool take_item(char **, ls_model_lists *),
                      ls_model_lists *lists) {
    char *first = *at;
    if (take(at, bracket))
        return true;
    do {
        if (!take_item(at, lists))
            return false;
    } while (take(at, ','));
    if (!take(at, bracket))
        return false;
    char *closing = *at - 1;
    memmove(first, closing, (size_t)(*end - closing) + 1);
    *end -= closing - first;
    *at = first + 1;
    return true;
}

static bool is_key(ls_text key, const char *name) {
    return key.size == strlen(name) && memcmp(key.data, name, key.size) == 0;
}

/* Takes the members of the file or of its model, and the brace that closes them. */
static bool cut_lists(char **at, char **end, bool in_model, ls_model_lists *lists) {
    do {
        ls_text key;
        bool escaped, taken;
        if (!take_string(at, &key, &escaped) || escaped || !take(at, ':'))
            return false;
        if (!in_model && is_key(key, "model"))
            taken = take(at, '{') && cut_lists(at, end, true, lists);
        else if (in_model && is_key(key, "vocab") && take(at, '{'))
            taken = cut_items(at, end, '}', take_numbered_token, lists);
        else if (in_model && is_key(key, "vocab"))
            taken = take(at, '[') && cut_items(at, end, ']', take_scored_token, lists);
        else if (in_model && is_key(key, "merges"))
            taken = take(at, '[') && cut_items(at, end, ']', take_merge, lists);
        else
            taken = skip_value(at);
        if (!taken)
            return false;
    } while (take(at, ','));
    return take(at, '}');
}

/* Returns the file with its lists emptied, or NULL. Overwrites `text`. */
static json_t *scan(char *text, size_t size, ls_model_lists *lists) {
    char *at = text, *end = text + size;
    if (ls_utf8_valid_size((ls_text){text, size}) < size || !take(&at, '{') ||
        !cut_lists(&at, &end, false, lists))
        return NULL;
    return json_loadb(text, (size_t)(end - text), JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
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

ls_status ls_add_parsed_lists(ls_model_lists *lists, const json_t *model) {
    json_t *tokens = ls_field(model, "vocab"), *merges = ls_field(model, "merges");
    LS_TRY(add_members(lists->vocabulary, tokens));
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *item = json_array_get(tokens, i), *score = json_array_get(item, 1);
        ls_text token = ls_json_text(json_array_get(item, 0));
        if (json_array_size(item) != 2 || !token.data || !json_is_number(score))
            return ls_fail(LS_ERR_FORMAT, "token %zu is not a string and a score", i);
        LS_TRY(add_scored(lists, token, json_number_value(score)));
    }
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *item = json_array_get(merges, i);
        ls_text left = ls_json_text(json_array_get(item, 0)), right = ls_json_text(json_array_get(item, 1));
        bool is_pair = json_array_size(item) == 2 && left.data && right.data;
        LS_TRY(is_pair ? add_merge(lists, left, right) : add_merge_line(lists, ls_json_text(item)));
    }
    return LS_OK;
}

static ls_status read_whole(const char *folder, const char *name, char **text, size_t *size) {
    ls_path path;
    LS_TRY(ls_path_format(&path, "%s/%s", folder, name));
    return ls_read_file(path.text, MAX_FILE_BYTES, text, size);
}

ls_status ls_read_tokenizer_json(const char *folder, ls_model_lists *lists, json_t **rest) {
    *rest = NULL;
    char *text;
    size_t size;
    LS_TRY(read_whole(folder, "tokenizer.json", &text, &size));
    *rest = scan(text, size, lists);
    ls_free(text);
    if (*rest)
        return LS_OK;
    ls_vocabulary_release(lists->vocabulary);
    ls_model_lists_release(lists);
    LS_TRY(ls_json_load(rest, folder, "tokenizer.json", JSON_OBJECT, true));
    return ls_in_file(ls_add_parsed_lists(lists, ls_field(*rest, "model")), folder, "tokenizer.json");
}

typedef ls_status line_reader(ls_model_lists *lists, ls_text line);

static ls_status add_lines(ls_model_lists *lists, ls_text text, line_reader *add_line) {
    size_t valid_size = ls_utf8_valid_size(text);
    for (size_t at = 0, number = 1; at < text.size; number++) {
        const char *line_feed = memchr(text.data + at, '\n', text.size - at);
        size_t end = line_feed ? (size_t)(line_feed - text.data) : text.size;
        if (valid_size < end)
            return ls_fail(LS_ERR_FORMAT, "line %zu is not valid UTF-8", number);
        LS_TRY(
            add_line(lists, (ls_text){text.data + at, end - at - (end > at && text.data[end - 1] == '\r')}));
        at = end + 1;
    }
    return LS_OK;
}

static ls_status read_lines(const char *folder, const char *name, ls_model_lists *lists,
                            line_reader *add_line) {
    char *text;
    size_t size;
    LS_TRY(read_whole(folder, name, &text, &size));
    ls_status status = add_lines(lists, (ls_text){text, size}, add_line);
    ls_free(text);
    return ls_in_file(status, folder, name);
}

static ls_status add_token_line(ls_model_lists *lists, ls_text line) {
    for (size_t at = line.size; at > 0 && (ls_utf8_previous(line.data, &at) & LS_CHAR_SPACE);)
        line.size = at;
    return ls_vocabulary_add(lists->vocabulary, line, (int32_t)lists->vocabulary->entry_count);
}

ls_status ls_read_vocab_txt(const char *folder, ls_model_lists *lists) {
    return read_lines(folder, "vocab.txt", lists, add_token_line);
}

ls_status ls_read_vocab_json(const char *folder, ls_model_lists *lists) {
    json_t *tokens;
    LS_TRY(ls_json_load(&tokens, folder, "vocab.json", JSON_OBJECT, true));
    ls_status status = add_members(lists->vocabulary, tokens);
    json_decref(tokens);
    LS_TRY(ls_in_file(status, folder, "vocab.json"));
    return read_lines(folder, "merges.txt", lists, add_merge_line);
}

void ls_model_lists_release(ls_model_lists *lists) {
    ls_vocabulary_release(&lists->merges);
    ls_free(lists->scores);
    lists->scores = NULL;
    lists->score_count = lists->score_capacity = 0;
}
