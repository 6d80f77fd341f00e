#include "formats/table/json_value.h"

#include "core/memory.h"
#include "formats/json.h"

#include <errno.h>
#include <string.h>

enum {
    DECODE_FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
    LONGEST_BROKEN_TOKEN = 12 /* a surrogate pair's two escapes */
};

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

/* Follows quotes and escapes. Returns whether `c` is part of a string. */
static bool step_string(ls_json_scan *scan, char c) {
    bool inside = scan->in_string;
    if (c == '"' && !scan->escaped)
        scan->in_string = !inside;
    scan->escaped = inside && c == '\\' && !scan->escaped;
    return inside || scan->in_string;
}

bool ls_json_scan_value(ls_json_scan *scan, ls_text text) {
    while (scan->size < text.size) {
        char c = text.data[scan->size];
        bool closes = c == ']' || c == '}';
        if (!scan->depth && !scan->in_string && (closes || c == ',' || is_space(c)))
            return true;
        scan->size++;
        if (step_string(scan, c)) {
            if (!scan->in_string && !scan->depth)
                return true;
        } else if (c == '[' || c == '{') {
            scan->depth++;
            scan->deepest = LS_MAX(scan->deepest, scan->depth);
        } else if (closes && --scan->depth == 0) {
            return true;
        }
    }
    return false;
}

static void drop_white_space(ls_row *row, size_t column) {
    char *text = row->bytes + row->spans[column].start;
    size_t size = 0;
    ls_json_scan scan = {0};
    for (size_t i = 0; i < row->spans[column].size; i++)
        if (step_string(&scan, text[i]) || !is_space(text[i]))
            text[size++] = text[i];
    text[size] = '\0';
    row->spans[column].size = size;
}

static bool spells(ls_text text, const char *word) {
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

/* Most strings have nothing to decode. */
static bool is_plain_string(ls_text value) {
    if (value.size < 2 || value.data[0] != '"' || value.data[value.size - 1] != '"')
        return false;
    for (size_t i = 1; i + 1 < value.size; i++)
        if ((unsigned char)value.data[i] < ' ' || value.data[i] == '\\' || value.data[i] == '"')
            return false;
    return true;
}

ls_status ls_json_set_field(ls_row *row, size_t column, ls_text value) {
    if (is_plain_string(value))
        return ls_row_set(row, column, (ls_text){value.data + 1, value.size - 2});
    /* Python writes NaN, which is not JSON, for a missing value. */
    if (spells(value, "null") || spells(value, "NaN"))
        return ls_row_set(row, column, (ls_text){"", 0});
    if (spells(value, "Infinity") || spells(value, "-Infinity"))
        return ls_row_set(row, column, value);
    if (!value.size)
        return ls_fail(LS_ERR_BAD_ROW, "not valid JSON: a value is missing");
    json_error_t error = {0};
    errno = 0;
    json_t *parsed = json_loadb(value.data, value.size, DECODE_FLAGS, &error);
    /* jansson's lexer reports a failed allocation as a syntax error, or drops a character and goes on. */
    if (errno == ENOMEM || (!parsed && !error.text[0])) {
        json_decref(parsed);
        return ls_fail_nomem();
    }
    if (!parsed)
        return ls_fail(LS_ERR_BAD_ROW, "not valid JSON: %s", error.text);
    bool string = json_is_string(parsed);
    ls_status status = ls_row_set(
        row, column, string ? (ls_text){json_string_value(parsed), json_string_length(parsed)} : value);
    json_decref(parsed);
    if (status == LS_OK && !string)
        drop_white_space(row, column);
    return status;
}

ls_status ls_json_starts_validly(ls_text text, bool cut, bool *valid) {
    *valid = false;
    ls_json_scan scan = {0};
    bool complete = ls_json_scan_value(&scan, text);
    if (scan.deepest > LS_MAX_JSON_DEPTH || (scan.in_string && !cut))
        return LS_OK;
    json_error_t error = {0};
    json_t *parsed;
    LS_TRY(ls_json_parse(&parsed, text, DECODE_FLAGS, &error));
    json_decref(parsed);
    /* Python's NaN and a wrong encoding are faults in a record, and no sign of prose. */
    *valid = parsed || strstr(error.text, "'NaN'") || json_error_code(&error) == json_error_invalid_utf8 ||
             (!complete && (json_error_code(&error) == json_error_premature_end_of_input ||
                            (cut && (size_t)error.position + LONGEST_BROKEN_TOKEN >= text.size)));
    return LS_OK;
}
